package schedule

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

func stanzaOf(name, version, architecture string) string {
	return fmt.Sprintf("Package: %s\nVersion: %s\nArchitecture: %s\nDescription: a tool\n Version: 9.9.9\n .\n\n", name, version, architecture)
}

func packages(architecture string, versions ...string) string {
	var text strings.Builder
	for _, version := range versions {
		text.WriteString(stanzaOf("kubeadm", version, architecture) + stanzaOf("kubelet", version, architecture))
	}
	return text.String()
}

func TestIndexGivesOnlyWhatEveryNodeCanInstall(t *testing.T) {
	text := packages("amd64", "1.34.10-1.1", "1.34.2-2.1", "1.34.2-1.1", "1.34.11-1.1", "1.34.13~rc.0-1.1", "1.34.14-rc.0", "1.35.0-1.1") +
		packages("ppc64el", "1:1.34.2-00", "1.34.10-1.1") +
		stanzaOf("kubeadm", "1.34.12-1.1", "amd64") + stanzaOf("cri-tools", "1.34.20-1.1", "amd64")
	for name, saved := range map[string]string{
		"clean":            text,
		"Windows":          "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n"),
		"no last newline":  strings.TrimSpace(text),
		"more blank lines": "\n" + strings.ReplaceAll(text, "\n\n", "\n \n\n"),
	} {
		t.Run(name, func(t *testing.T) {
			g := NewWithT(t)
			x, err := parseIndex(strings.NewReader(saved))
			g.Expect(err).NotTo(HaveOccurred())
			g.Expect(x.releases(34, []string{"amd64"})).To(Equal([]Version{{34, 2}, {34, 10}, {34, 11}}))
			g.Expect(x.releases(34, []string{"amd64", "ppc64le"})).To(Equal([]Version{{34, 2}, {34, 10}}))
		})
	}
}

func TestIndexRefusesOtherThingsAndInputPastItsLimits(t *testing.T) {
	for cause, text := range map[string]string{
		"line 1 is not a field": `<a href="https://portal">Sign in</a>`,
		"longer than 256 KiB":   "Package: " + strings.Repeat("x", maxLineBytes),
		"larger than 16 MiB":    strings.Repeat(" "+strings.Repeat("x", 1<<10)+"\n", 17<<10),
	} {
		NewWithT(t).Expect(parseIndex(strings.NewReader(text))).Error().To(MatchError(ContainSubstring(cause)))
	}
}

func FuzzIndex(f *testing.F) {
	f.Add(packages("amd64", "1.34.3-1.1", "1.34.0-2.1"))
	f.Add(packages("all", "1:1.34.007"))
	f.Add("<Error><Code>AccessDenied</Code></Error>")
	f.Fuzz(func(t *testing.T, text string) {
		x, err := parseIndex(strings.NewReader(text))
		if err != nil {
			return
		}
		g := NewWithT(t)
		releases := x.releases(34, []string{"amd64"})
		g.Expect(slices.IsSortedFunc(releases, Version.compare)).To(BeTrue())
		for _, v := range releases {
			g.Expect(text).To(ContainSubstring(fmt.Sprint(v.Patch)))
			g.Expect(parseVersion(v.String())).To(Equal(Version{34, v.Patch}))
		}
	})
}
