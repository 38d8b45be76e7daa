package packages

import (
	"testing"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/util/version"
)

func FuzzSources(f *testing.F) {
	f.Add("# note\r\ndeb [signed-by=/keys/k8s-1.33.gpg] https://example.com/core:/stable:/v1.33/deb/ /")
	f.Add("Types: deb\nURIs:\n https://example.com/core:/stable:/v1.33/deb/\nSuites: /\n\nEnabled: no\n")
	f.Add("[kubernetes]\nbaseurl=https://example.com/v1.33/rpm/\ngpgkey=https://example.com/v1.33/rpm/key\n")
	f.Fuzz(func(t *testing.T, text string) {
		g := NewWithT(t)
		for _, name := range []string{"a.list", "a.sources", "a.repo"} {
			file := parsed(name, text)
			g.Expect(file.text()).To(Equal(text))
			switched := switchMinor([]sourceFile{file}, 34, func(string) bool { return true })
			g.Expect(digits.ReplaceAllString(switched[0].text(), "N")).To(Equal(digits.ReplaceAllString(text, "N")), "only numbers may change")
		}
	})
}

func FuzzOffers(f *testing.F) {
	f.Add("kubeadm | 1.34.3-1.1 | https://example.com/deb  Packages\nkubelet | 1:1.34.3-2.1 | https://example.com/deb  Packages\n")
	f.Add("kubeadm 1.34.3-150500.1.1\nkubelet 1.34.3-150500.1.1\nkubelet 1.34.4~rc.1-1.1\n")
	f.Fuzz(func(t *testing.T, output string) {
		release, err := choose(append(parseMadison(output), parseOffers(output)...), []string{Kubeadm, Kubelet}, version.MustParseGeneric("1.34"))
		if err != nil {
			return
		}
		g := NewWithT(t)
		g.Expect(release.Version.Minor()).To(BeEquivalentTo(34))
		g.Expect(release.offers).To(HaveLen(2))
		for _, offer := range release.offers {
			g.Expect(upstream(offer.full).EqualTo(release.Version)).To(BeTrue(), "%v is not of %s", offer, release.Version)
		}
	})
}
