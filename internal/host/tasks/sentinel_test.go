package tasks

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

func FuzzSentinelNegation(f *testing.F) {
	for _, script := range []string{"! needs-restarting -r", " ! a 2>&1 | b;\n", "! a || b", "! a; b", "!a"} {
		f.Add(script)
	}
	f.Fuzz(func(t *testing.T, script string) {
		g, command := NewWithT(t), []string{"sh", "-c", script}
		plain, wasNegated := withoutNegation(command)
		if !wasNegated {
			g.Expect(plain).To(Equal(command))
			return
		}
		g.Expect(strings.TrimSpace(script)).To(HavePrefix("!"))
		g.Expect(script).To(ContainSubstring(plain[2]))
		g.Expect(plain[2]).NotTo(ContainSubstring("||"), "a ! applies to one pipeline only")
	})
}
