package notify

import (
	"errors"
	"strings"
	"testing"
	"unicode/utf8"

	. "github.com/onsi/gomega"
)

// The scheme is fixed, because some of shoutrrr's services connect as soon as they are given a URL.
func FuzzWebhookURL(f *testing.F) {
	for _, rest := range []string{"example.com/services/s3cret", "user:pass@example.com?key=a%20b\r", "/no-host", "a b", "%zz"} {
		f.Add(rest)
	}
	f.Fuzz(func(t *testing.T, rest string) {
		g, line := NewWithT(t), "https://"+strings.ReplaceAll(rest, "\n", "")
		targets, problems := parseTargets(map[string][]byte{"urls": []byte(line)})
		g.Expect(len(targets) + len(problems)).To(Equal(1))
		for _, problem := range problems {
			g.Expect(problem.Error()).NotTo(ContainSubstring("://"))
		}
		for _, target := range targets {
			echoed := errors.New(strings.TrimPrefix(target.url, "https://"))
			g.Expect(redact(echoed, target.url).Error()).NotTo(MatchRegexp(`[\pL\pN]`))
		}
	})
}

func FuzzText(f *testing.F) {
	f.Add("<!channel> @here [fix](https://example.com) <b>\x1b[2J\u202e")
	f.Fuzz(func(t *testing.T, text string) {
		g := NewWithT(t)
		g.Expect(slackText(text)).NotTo(MatchRegexp(`[<>\x1b]|\]\(|@(everyone|here)`))
		g.Expect(plainText(text)).NotTo(MatchRegexp(`<[!@#/A-Za-z]|\x1b|\]\(|@(everyone|here)`))
		g.Expect(utf8.ValidString(plainText(text))).To(BeTrue())
	})
}
