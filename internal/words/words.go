// Package words puts lists and counts into messages.
package words

import (
	"fmt"
	"strings"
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
