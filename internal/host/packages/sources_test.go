package packages

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/util/version"
)

func parsed(name, text string) sourceFile {
	parsers := map[string]func(string) []entry{".list": parseOneLine, ".sources": parseDeb822, ".repo": parseRepo}
	return sourceFile{path: name, entries: parsers[filepath.Ext(name)](text)}
}

// In each text, NN is a 33 that must become 34. Every other byte must stay.
func TestSwitchingMinorChangesOnlyTheMinor(t *testing.T) {
	keys := []string{"/keys/kubernetes-1.34.gpg", "/keys/k8s-v1-34-keyring.gpg"}
	for name, text := range map[string]string{
		"guide.list":      "deb [signed-by=/keys/kubernetes.gpg] https://example.com/core:/stable:/v1.NN/deb/ /\n",
		"by hand.list":    "# v1.33 since May\r\n\tdeb  [ arch=amd64 trusted=yes ]  https://example.com/k8s/v1.NN/deb/ /  # v1.33",
		"commented.list":  "#deb https://example.com/core:/stable:/v1.34/deb/ /\ndeb https://example.com/core:/stable:/v1.NN/deb/ /\n",
		"address.list":    "deb http://user:1.33@10.1.33.4:8081/repository/k8s-1.NN/ /\n",
		"suite.list":      "deb https://example.com/artifactory/apt kubernetes-1.NN main\n",
		"on disk.list":    "deb [trusted=yes] file:/srv/kubernetes/v1.NN ./\n",
		"kubernetes.list": "deb https://example.com/apt/1.NN/ /\n",
		"other.list":      "deb https://example.com/tool/1.33/ /\n",
		"flat k8s.list":   "deb https://example.com/kubernetes all main\n",
		"with cri-o.list": "deb https://k8s.example.com/addons:/cri-o:/stable:/v1.33/deb/ /\ndeb https://k8s.example.com/core:/stable:/v1.NN/deb/ /\n",
		"old too.list":    "deb https://example.com/core:/stable:/v1.32/deb/ /\ndeb https://example.com/core:/stable:/v1.NN/deb/ /\n",
		"new too.list":    "deb https://example.com/core:/stable:/v1.33/deb/ /\ndeb https://example.com/core:/stable:/v1.34/deb/ /\n",
		"next key.list":   "deb [signed-by=/keys/kubernetes-1.NN.gpg] https://example.com/core:/stable:/v1.NN/deb/ /\n",
		"dashed key.list": "deb [signed-by=/keys/k8s-v1-NN-keyring.gpg] https://example.com/core:/stable:/v1.NN/deb/ /\n",
		"only key.list":   "deb [signed-by=/keys/only-1.33.gpg] https://example.com/core:/stable:/v1.NN/deb/ /\n",
		"deb822.sources": "Types: deb\nURIs: https://example.com/debian\nSuites: bookworm\n\n" +
			"# v1.33\nTypes: deb\nuris:\n https://example.com/core:/stable:/v1.NN/deb/\nSuites: /\nSigned-By: /keys/kubernetes-1.NN.gpg\n\n" +
			"Enabled: no\nTypes: deb\nURIs: https://example.com/core:/stable:/v1.34/deb/\nSuites: /\n",
		"embedded.sources": "Types: deb\r\nURIs: https://example.com/core:/stable:/v1.NN/deb/\r\nSuites: /\r\nSigned-By:\r\n -----BEGIN-----\r\n .\r\n /a133b\r\n",
		"guide.repo": "[kubernetes]\nname=Kubernetes 1.33\nbaseurl=https://example.com/core:/stable:/v1.NN/rpm/\nenabled=1\n" +
			"gpgkey=https://example.com/core:/stable:/v1.NN/rpm/repodata/repomd.xml.key\nexclude=kubelet\n\n" +
			"[cri-o]\nbaseurl=https://example.com/isv:/cri-o:/stable:/v1.33/rpm/\n",
		"key files.repo": "[k]\nbaseurl = https://example.com/k8s/v1.NN/$basearch\ngpgkey = file:///keys/kubernetes-1.NN.gpg\n  file:///keys/only-1.33.gpg\n" +
			"[next]\nbaseurl = https://example.com/k8s/v1.34/$basearch\nenabled = 0\n",
	} {
		t.Run(name, func(t *testing.T) {
			files := []sourceFile{parsed(name, strings.ReplaceAll(text, "NN", "33"))}
			switched := switchMinor(files, 34, func(path string) bool { return slices.Contains(keys, path) })
			NewWithT(t).Expect(switched[0].text()).To(Equal(strings.ReplaceAll(text, "NN", "34")))
		})
	}
}

func TestASearchReadsOtherRepositoriesOnlyIfNoneNamesAMinor(t *testing.T) {
	const debian, kubernetes = "deb https://example.com/debian bookworm main\n", "deb https://example.com/k8s/v1.33/deb/ /\n"
	g := NewWithT(t)
	g.Expect(kubernetesOnly([]sourceFile{parsed("sources.list", debian+kubernetes)})[0].text()).To(Equal(kubernetes))
	g.Expect(kubernetesOnly([]sourceFile{parsed("sources.list", debian)})[0].text()).To(Equal(debian))
}

func TestSavingASourceKeepsItsLinkAndMode(t *testing.T) {
	g, directory := NewWithT(t), t.TempDir()
	target, link := filepath.Join(directory, "managed"), filepath.Join(directory, "kubernetes.list")
	g.Expect(os.WriteFile(target, nil, 0o400)).To(Succeed())
	g.Expect(os.Symlink(target, link)).To(Succeed())

	g.Expect(parsed(link, "# new\n").save()).To(Succeed())

	g.Expect(os.ReadFile(target)).To(BeEquivalentTo("# new\n"))
	g.Expect(os.Stat(target)).To(HaveField("Mode()", os.FileMode(0o400)))
	g.Expect(os.Readlink(link)).To(Equal(target))
}

func TestTheNewestRevisionOfTheNewestCompleteReleaseIsChosen(t *testing.T) {
	g := NewWithT(t)
	offers := []offer{
		{Kubeadm, "1.34.9-1.1"}, {Kubelet, "1.34.9-1.1"},
		{Kubeadm, "1.34.10-2.1"}, {Kubeadm, "1.34.10-10.1"}, {Kubeadm, "1.34.10-1.1"}, {Kubelet, "1:1.34.10-1.1"},
		{Kubeadm, "1.34.11-1.1"}, // The mirror is still catching up.
		{Kubeadm, "1.34.12~rc.0-1.1"}, {Kubelet, "1.34.12~rc.0-1.1"},
		{Kubeadm, "1.35.0-1.1"}, {Kubelet, "1.35.0-1.1"},
	}
	names := []string{Kubeadm, Kubelet}

	release, err := choose(offers, names, version.MustParseGeneric("v1.34"))
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(release.offers).To(ConsistOf(offer{Kubeadm, "1.34.10-10.1"}, offer{Kubelet, "1:1.34.10-1.1"}))

	for _, missing := range []string{"v1.34.11", "v1.34.0", "v1.34.1"} {
		g.Expect(choose(offers, names, version.MustParseGeneric(missing))).Error().To(MatchError(HaveSuffix("the newest is v1.34.10")))
	}
}
