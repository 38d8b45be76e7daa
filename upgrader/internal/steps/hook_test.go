package steps

import (
	"testing"

	. "github.com/onsi/gomega"
)

func TestAVendorsSuffixIsNoPreRelease(t *testing.T) {
	NewWithT(t).Expect(inRange("1.33.x", "v1.33.4-eks-5")).To(BeTrue())
}
