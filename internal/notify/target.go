package notify

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// maxLines bounds the URLs of one Secret, good or bad.
const maxLines = 20

type sender interface {
	send(ctx context.Context, text string) error
}

// target is one valid URL. The URL is a credential, so messages name its place in the Secret.
type target struct {
	url    string
	place  string
	sender sender
}

// parseTargets reads one URL a line from every key of a Secret. A bad line does not spoil the others.
func parseTargets(data map[string][]byte) (targets []target, problems []error) {
	seen := map[string]bool{}
	for _, key := range slices.Sorted(maps.Keys(data)) {
		for i, line := range strings.Split(string(data[key]), "\n") {
			address := strings.TrimFunc(line, isPadding)
			if address == "" || address[0] == '#' || seen[address] {
				continue
			}
			place := fmt.Sprintf("key %s, line %d", key, i+1)
			if len(seen) == maxLines {
				return targets, append(problems, fmt.Errorf("%s and later lines are ignored: the limit is %d URLs", place, maxLines))
			}
			seen[address] = true
			if s, err := newSender(address); err != nil {
				problems = append(problems, fmt.Errorf("%s is ignored: %w", place, err))
			} else {
				targets = append(targets, target{url: address, place: place, sender: s})
			}
		}
	}
	if len(seen) == 0 {
		problems = append(problems, errors.New("it holds no URL"))
	}
	return targets, problems
}

// isPadding matches what shells and editors leave around a value.
func isPadding(r rune) bool {
	return unicode.IsSpace(r) || strings.ContainsRune("\"'`“”‘’\ufeff", r)
}

func newSender(address string) (sender, error) {
	parsed, err := url.Parse(address)
	switch {
	case strings.ContainsFunc(address, unicode.IsSpace):
		return nil, errors.New("it contains a space; write one URL a line, and %20 for a space inside one")
	case err != nil || parsed.Scheme == "":
		return nil, errors.New("it is not a URL")
	case parsed.Scheme != "http" && parsed.Scheme != "https":
		return newService(address)
	case parsed.Hostname() == "":
		return nil, errors.New("it names no host")
	}
	return webhook(address), nil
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
