package decode

import (
	"fmt"
	"slices"
	"strings"

	"github.com/nodegate/nodegate/internal/words"
)

// Choose finds text among the choices, in any case.
func Choose(text string, choices []string) (string, error) {
	for _, choice := range choices {
		if strings.EqualFold(text, choice) {
			return choice, nil
		}
	}
	return "", fmt.Errorf("unknown value %s%s", words.Quote(text), Hint(text, choices))
}

// Hint ends a complaint about a word with the likely one, or else all choices.
func Hint(word string, choices []string) string {
	if likely := LikelyWord(word, choices); likely != "" {
		return fmt.Sprintf("; did you mean %q?", likely)
	}
	if len(choices) == 0 {
		return ""
	}
	return "; use " + OneOf(choices)
}

// OneOf gives "a, b or c".
func OneOf(choices []string) string {
	choices = slices.Compact(slices.Clone(choices))
	last := len(choices) - 1
	if last == 0 {
		return choices[0]
	}
	return strings.Join(choices[:last], ", ") + " or " + choices[last]
}

var separators = strings.NewReplacer("-", "", "_", "", " ", "")

// LikelyWord returns the choice that word is a slip away from, if there is one.
func LikelyWord(word string, choices []string) string {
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
		if distance := EditDistance(word, plain(choice)); distance <= tolerated {
			best, tolerated = choice, distance-1
		}
	}
	return best
}

// EditDistance counts insertions, deletions, changes and swaps of neighbours.
func EditDistance(a, b string) int {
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
