package spaces

import (
	"fmt"
	"strings"

	"github.com/agnivade/levenshtein"
)

// DidYouMean returns a clause to end a message about an unknown word, naming the nearest known one.
// It is empty when none is near.
func DidYouMean(word string, known []string) string {
	const longestWord = 200
	if len(word) > longestWord {
		return ""
	}
	word = strings.ToLower(word)
	nearest, distance := "", max(2, len(word)/3)+1
	for _, candidate := range known {
		if d := levenshtein.ComputeDistance(word, strings.ToLower(candidate)); d < distance && d < len(word) {
			nearest, distance = candidate, d
		}
	}
	if nearest == "" {
		return ""
	}
	return fmt.Sprintf("; did you mean %q?", nearest)
}
