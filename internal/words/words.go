// Package words puts lists, counts, times and outside text into messages, which
// stay short in a large cluster and the same while the facts do.
package words

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
)

// Some lists the first items and counts the rest, so that a message stays short in a large cluster.
func Some(items []string, shown int) string {
	if len(items) <= shown {
		return strings.Join(items, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(items[:shown], ", "), len(items)-shown)
}

// Count gives "1 node" or "2 nodes".
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// Time is absolute, so that a message does not change as time passes.
func Time(t time.Time) string { return t.UTC().Format(time.RFC3339) }

// Truncate cuts text to at most limit bytes, and marks the cut.
func Truncate(text string, limit int) string {
	const mark = "..."
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:max(limit-len(mark), 0)], "") + mark
}

// Line makes outside text one printable line of at most limit bytes.
func Line(text string, limit int) string {
	return Truncate(strings.Map(func(r rune) rune {
		switch {
		case unicode.IsPrint(r):
			return r
		case unicode.IsSpace(r):
			return ' '
		}
		return '?'
	}, text), limit)
}

// Quote shows a user's word in an error.
func Quote(text string) string { return strconv.Quote(Line(text, 80)) }

// PlainCause drops the URL and the local port from a network error, which would
// make its text differ from one attempt to the next.
func PlainCause(err error) error {
	if errors.Is(err, context.DeadlineExceeded) {
		return errors.New("no answer in time")
	}
	if lookup, ok := errors.AsType[*net.DNSError](err); ok {
		return fmt.Errorf("cannot resolve %s", lookup.Name)
	}
	if operation, ok := errors.AsType[*net.OpError](err); ok {
		return operation.Err
	}
	if request, ok := errors.AsType[*url.Error](err); ok {
		return request.Err
	}
	return err
}

// Sorted is Some for items in any order, so that a message does not change with it.
func Sorted(items []string) string { return Some(slices.Sorted(slices.Values(items)), 5) }

// About puts the name of a node, if there is one, before a message.
func About(node, message string) string {
	if node == "" {
		return message
	}
	return node + ": " + message
}
