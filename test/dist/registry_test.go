//go:build dist

package dist_test

import (
	"crypto/x509"
	"os"
	"path/filepath"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

// pull unpacks one architecture of the published image, and returns its root and its configuration.
func pull(arch string) (string, v1.Config) {
	GinkgoHelper()
	root, platform := GinkgoT().TempDir(), "--platform=linux/"+arch
	run(root, crane, "export", platform, hub.image(), "files.tar")
	run(root, "tar", "-xf", "files.tar")
	return root, decode[v1.ConfigFile]([]byte(run(root, crane, "config", platform, hub.image()))).Config
}

var _ = Describe("The published image", func() {
	It("is an index of amd64 and arm64", func() {
		index := decode[v1.IndexManifest]([]byte(run("", crane, "manifest", hub.image())))
		Expect(index.Manifests).To(ConsistOf(
			HaveField("Platform.String()", "linux/amd64"), HaveField("Platform.String()", "linux/arm64")))
	})

	DescribeTable("runs the archive's binary as an ordinary user, with root certificates", func(arch string) {
		root, config := pull(arch)
		Expect(config.User).To(Equal("65532:65532"))
		Expect(config.Entrypoint).To(Equal([]string{"/usr/local/bin/nodegate"}))
		Expect(config.Labels).To(HaveKeyWithValue("org.opencontainers.image.version", version))
		Expect(config.Labels).To(HaveKeyWithValue("org.opencontainers.image.source", hub.homepage()))
		Expect(checksum(root, config.Entrypoint[0])).To(Equal(checksum(unpack("linux", arch))))
		Expect(x509.NewCertPool().AppendCertsFromPEM(read(root, "etc/ssl/certs/ca-certificates.crt"))).To(BeTrue())
	}, Entry("on amd64", "amd64"), Entry("on arm64", "arm64"))
})

var _ = Describe("make release", func() {
	DescribeTable("pushes nothing", func(chartVersion, tag, strayFile, complaint string) {
		clone := cloneAt(chartVersion)
		run(clone, "git", "tag", tag)
		if strayFile != "" {
			Expect(os.WriteFile(filepath.Join(clone, strayFile), nil, 0o600)).To(Succeed())
		}
		Expect(makeRelease(clone, hub.host+"/refused", version).Err()).To(MatchError(ContainSubstring(complaint)))
		Expect(strings.Fields(run("", crane, "catalog", hub.host))).To(ConsistOf("owner/nodegate", "owner/charts/nodegate"))
	},
		Entry("without the version's tag", version, "v0.98.0", "", "does not have the tag v"+version),
		Entry("if the chart has another version", "0.98.0", "v"+version, "", "Chart.yaml is not "+version),
		Entry("with a file that is not committed", version, "v"+version, "charts/nodegate/templates/stray.yaml", "not committed"),
	)
})
