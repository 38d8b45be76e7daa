//go:build dist

package dist_test

import (
	"crypto/sha256"
	"debug/buildinfo"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"sigs.k8s.io/yaml"

	"github.com/nodegate/nodegate/hack/programs"
)

func read(path ...string) []byte {
	GinkgoHelper()
	content, err := os.ReadFile(filepath.Join(path...))
	Expect(err).NotTo(HaveOccurred())
	return content
}

func checksum(path ...string) string {
	GinkgoHelper()
	return fmt.Sprintf("%x", sha256.Sum256(read(path...)))
}

// decode reads JSON or YAML.
func decode[T any](content []byte) (value T) {
	GinkgoHelper()
	Expect(yaml.Unmarshal(content, &value)).To(Succeed())
	return value
}

func eachPlatform(visit func(system, arch string)) {
	for _, system := range systems {
		for _, arch := range arches {
			visit(system, arch)
		}
	}
}

type sbomPackage struct{ Name, VersionInfo string }

type krewPlatform struct {
	URI, SHA256 string
	Selector    struct{ MatchLabels map[string]string }
}

var _ = Describe("The release's files", func() {
	It("are the documented ones, with their checksums", func() {
		names := []string{chartArchive, "nodegate-image.tar"}
		eachPlatform(func(system, arch string) {
			names = append(names, archiveName(system, arch), archiveName(system, arch)+".spdx.json")
		})
		Expect(fs.Glob(os.DirFS(downloads), "*")).To(ConsistOf(append([]string{"SHA256SUMS", "nodegate.yaml"}, names...)))
		verified := strings.ReplaceAll(run(downloads, "sha256sum", "--check", "--strict", "SHA256SUMS"), ": OK", "")
		Expect(strings.Fields(verified)).To(ConsistOf(names))
	})

	It("have for each platform a static binary, the licence, and an SBOM with every module in that binary", func() {
		eachPlatform(func(system, arch string) {
			binary := unpack(system, arch)
			Expect(filepath.Join(filepath.Dir(binary), "LICENSE")).To(BeARegularFile())
			built, err := buildinfo.ReadFile(binary)
			Expect(err).NotTo(HaveOccurred())
			Expect(built.Settings).To(ContainElements([]debug.BuildSetting{
				{Key: "GOOS", Value: system}, {Key: "GOARCH", Value: arch}, {Key: "CGO_ENABLED", Value: "0"},
			}))

			want := []sbomPackage{{module, "v" + version}, {"stdlib", built.GoVersion}}
			for _, dependency := range built.Deps {
				want = append(want, sbomPackage{dependency.Path, dependency.Version})
			}
			Expect(want).To(ContainElement(HaveField("Name", "k8s.io/client-go")))
			sbom := decode[struct{ Packages []sbomPackage }](read(downloads, archiveName(system, arch)+".spdx.json"))
			Expect(sbom.Packages).To(ContainElements(want))
		})
	})

	It("have a krew manifest with each platform's archive and checksum", func() {
		var want []krewPlatform
		eachPlatform(func(system, arch string) {
			platform := krewPlatform{URI: hub.download(archiveName(system, arch)), SHA256: checksum(downloads, archiveName(system, arch))}
			platform.Selector.MatchLabels = map[string]string{"os": system, "arch": arch}
			want = append(want, platform)
		})
		manifest := decode[struct {
			Spec struct{ Platforms []krewPlatform }
		}](read(downloads, "nodegate.yaml"))
		Expect(manifest.Spec.Platforms).To(ConsistOf(want))
	})

	It("install with krew as a kubectl plugin", func(ctx SpecContext) {
		home := GinkgoT().TempDir()
		GinkgoT().Setenv("KREW_ROOT", home)
		GinkgoT().Setenv("KREW_NO_UPGRADE_CHECK", "1")
		GinkgoT().Setenv("PATH", filepath.Join(home, "bin")+string(os.PathListSeparator)+os.Getenv("PATH"))
		// Otherwise krew first clones its index from GitHub.
		run(home, programs.Krew.Path("krew"), "install", "--no-update-index", "--manifest-url", hub.download("nodegate.yaml"))
		Expect(c.Kubectl(ctx, "nodegate", "version").Output()).To(ContainSubstring(" %s ", version))
		Expect(c.Kubectl(ctx, "nodegate", "drain", "--help").Stdout).To(ContainSubstring("kubectl nodegate drain"))
	})
})
