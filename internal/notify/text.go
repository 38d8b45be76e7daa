package notify

import (
	"errors"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// maxRunes fits the tightest limit among the common services, Discord's 2,000 characters.
const maxRunes = 1500

var (
	mention       = regexp.MustCompile(`(^|[^\pL\pN])@|@(?:everyone|here)`)
	tagStart      = regexp.MustCompile(`<([!@#/A-Za-z])`)
	slackEntities = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")
)

// slackText escapes what Slack would read as a mention or a link.
func slackText(text string) string { return slackEntities.Replace(inert(text)) }

// plainText is for services that have no escapes in common. A look-alike keeps a tag from forming.
func plainText(text string) string { return tagStart.ReplaceAllString(inert(text), "‹$1") }

// inert bounds text, and breaks up @mentions and Markdown links.
func inert(text string) string {
	if runes := []rune(text); len(runes) > maxRunes {
		text = string(runes[:maxRunes-1]) + "…"
	}
	text = strings.Map(func(r rune) rune {
		if r != '\n' && (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)) {
			return ' '
		}
		return r
	}, text)
	text = mention.ReplaceAllStringFunc(text, func(match string) string {
		return strings.ReplaceAll(match, "@", "@\u200b")
	})
	return strings.ReplaceAll(text, "](", "] (")
}

var (
	urlPattern  = regexp.MustCompile(`[A-Za-z][A-Za-z0-9+.-]*://[^\s"]*`)
	wordPattern = regexp.MustCompile(`[\pL\pN]+`)
)

// redact removes from err every URL, and every word of address: services take
// the address apart and quote the pieces in their errors.
func redact(err error, address string) error {
	_, private, _ := strings.Cut(address, ":")
	if decoded, err := url.QueryUnescape(private); err == nil {
		private += " " + decoded
	}
	words := wordPattern.FindAllString(private, -1)
	text := urlPattern.ReplaceAllString(err.Error(), "***")
	return errors.New(wordPattern.ReplaceAllStringFunc(text, func(word string) string {
		if slices.Contains(words, word) {
			return "***"
		}
		return word
	}))
}
