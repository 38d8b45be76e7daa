package cluster

import (
	"testing"

	. "github.com/onsi/gomega"
)

func TestAnImagesTagIsItsVersion(t *testing.T) {
	NewWithT(t).Expect(imageTag("example.com:5000/k8s/kube-apiserver:v1.34.3_vendor.1@sha256:abc")).To(Equal("v1.34.3+vendor.1"))
}
