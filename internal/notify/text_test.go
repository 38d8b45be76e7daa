package notify

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

func TestOutsideTextFormsNoMentionLinkOrTag(t *testing.T) {
	for _, c := range []struct{ text, slack, plain string }{
		{"v1.34.2 -> v1.34.3 by ann@example.com", "v1.34.2 -&gt; v1.34.3 by ann@example.com", "v1.34.2 -> v1.34.3 by ann@example.com"},
		{"<!channel> & free < 5", "&lt;!channel&gt; &amp; free &lt; 5", "‹!channel> & free < 5"},
		{"<https://x|here> <b>", "&lt;https://x|here&gt; &lt;b&gt;", "‹https://x|here> ‹b>"},
		{"@all x@everyone", "@\u200ball x@\u200beveryone", "@\u200ball x@\u200beveryone"},
		{"[fix](https://x)", "[fix] (https://x)", "[fix] (https://x)"},
		{"a\x1b[2J\u202eb\nc", "a [2J b\nc", "a [2J b\nc"},
	} {
		g := NewWithT(t)
		g.Expect(slackText(c.text)).To(Equal(c.slack))
		g.Expect(plainText(c.text)).To(Equal(c.plain))
	}
}

func TestLongTextIsCutBetweenCharacters(t *testing.T) {
	NewWithT(t).Expect(plainText(strings.Repeat("é", 5000))).To(Equal(strings.Repeat("é", maxRunes-1) + "…"))
}
