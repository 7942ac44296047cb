// Package termtext makes untrusted text, such as a server's output, safe to print on a terminal.
package termtext

import (
	"regexp"
	"strings"
	"unicode"
)

var escapeSequence = regexp.MustCompile(`\x1b(\[[0-9;?]*[ -/]*[@-~]|\][^\a\x1b]*(\a|\x1b\\))`)

// StripEscapes removes escape sequences, such as those for colors.
func StripEscapes(text string) string { return escapeSequence.ReplaceAllString(text, "") }

// Printable removes escape sequences, and replaces other control characters by spaces.
func Printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, StripEscapes(text))
}

// Truncate cuts a text after limit runes, and marks the cut.
func Truncate(text string, limit int) string {
	if runes := []rune(text); len(runes) > limit {
		return string(runes[:limit]) + "..."
	}
	return text
}
