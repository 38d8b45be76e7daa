package gates

import (
	"fmt"
	"slices"
	"strings"
)

// enum is a string type with a fixed set of values, read in any case.
type enum interface{ choices() []string }

func words[T ~string](values ...T) []string {
	texts := make([]string, len(values))
	for i, value := range values {
		texts[i] = string(value)
	}
	return texts
}

func choose(text string, choices []string) (string, error) {
	for _, choice := range choices {
		if strings.EqualFold(text, choice) {
			return choice, nil
		}
	}
	return "", fmt.Errorf("unknown value %s%s", quote(text), hint(text, choices))
}

// hint ends a complaint about a word with the likely one, or else all choices.
func hint(word string, choices []string) string {
	if likely := likelyWord(word, choices); likely != "" {
		return fmt.Sprintf("; did you mean %q?", likely)
	}
	if len(choices) == 0 {
		return ""
	}
	return "; use " + oneOf(choices)
}

func oneOf(choices []string) string {
	choices = slices.Compact(slices.Clone(choices))
	last := len(choices) - 1
	if last == 0 {
		return choices[0]
	}
	return strings.Join(choices[:last], ", ") + " or " + choices[last]
}

func quote(text string) string { return fmt.Sprintf("%q", clip(text, 80)) }

var separators = strings.NewReplacer("-", "", "_", "", " ", "")

// likelyWord returns the choice that word is a slip away from, if there is one.
func likelyWord(word string, choices []string) string {
	const longestWord = 64
	if len(word) > longestWord {
		return ""
	}
	plain := func(s string) string { return separators.Replace(strings.ToLower(s)) }
	word = plain(word)
	best, tolerated := "", min(len(word)/3, 2)
	for _, choice := range choices {
		if len(choice) > longestWord {
			continue
		}
		if distance := editDistance(word, plain(choice)); distance <= tolerated {
			best, tolerated = choice, distance-1
		}
	}
	return best
}

// editDistance counts insertions, deletions, changes and swaps of neighbours.
func editDistance(a, b string) int {
	before, above, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		before, above, row = above, row, before
		row[0] = i + 1
		for j := range len(b) {
			change := above[j]
			if a[i] != b[j] {
				change++
			}
			row[j+1] = min(change, above[j+1]+1, row[j]+1)
			if i > 0 && j > 0 && a[i] == b[j-1] && a[i-1] == b[j] {
				row[j+1] = min(row[j+1], before[j-1]+1)
			}
		}
	}
	return row[len(b)]
}
