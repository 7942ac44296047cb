package spaces

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/agnivade/levenshtein"
	"golang.org/x/text/width"
)

// DidYouMean returns a clause to end a message about an unknown word, naming the nearest known one.
// It is empty when none is near.
func DidYouMean(word string, known []string) string {
	const longestWord = 200
	if len(word) > longestWord {
		return ""
	}
	word = strings.ToLower(width.Fold.String(word))
	length := utf8.RuneCountInString(word)
	nearest, distance := "", max(2, length/3)+1
	for _, candidate := range known {
		d := levenshtein.ComputeDistance(word, strings.ToLower(candidate))
		if d == 2 && slices.Equal(sortedLetters(word), sortedLetters(strings.ToLower(candidate))) {
			d = 1 // a transposition counts as one edit
		}
		if d < distance && d < length {
			nearest, distance = candidate, d
		}
	}
	if nearest == "" {
		return ""
	}
	return fmt.Sprintf("; did you mean %q?", nearest)
}

func sortedLetters(word string) []rune { return slices.Sorted(slices.Values([]rune(word))) }
