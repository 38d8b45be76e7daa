package cel

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

func FuzzExpression(f *testing.F) {
	for _, source := range []string{`object.state == "attached"`, `object.missing`, `int(object.token) > 1`, `object[object.token]`, `object.token`} {
		f.Add(source)
	}
	const secret = "hunter2"
	f.Fuzz(func(t *testing.T, source string) {
		test, err := compile(source)
		if err != nil || strings.Contains(source, secret) {
			return
		}
		if holds, err := test(map[string]any{"state": "attached", "token": secret}); err != nil {
			g := NewWithT(t)
			g.Expect(holds).To(BeFalse())
			g.Expect(err.Error()).NotTo(ContainSubstring(secret))
		}
	})
}
