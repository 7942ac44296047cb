package diagnose

import (
	"regexp"
	"strings"

	"autotune/internal/serverlog"
	"autotune/internal/termtext"
	"autotune/spaces"
)

const maxQuoteRunes = 500

var (
	// beforeValue is a name as a command line or Python prints it, up to its value.
	beforeValue = regexp.MustCompile(`(--[\w-]+)(?:['"], |[ =]+)|([\w-]+)['"]? ?[:=] ?`)
	firstValue  = regexp.MustCompile(`^(?i:Bearer +|Basic +)?(\[[^\]]*\]|'[^']*'|"[^"]*"|[^\s,'"]+)`)
	tokenCount  = regexp.MustCompile(`^[\w-]*-token: \d+$`) // as in "#new-token: 512"
	// furtherKeys are those after the first of --api-key, which takes several.
	furtherKeys = regexp.MustCompile(`(?i)(--api[-_]key \$\{SECRET\})(?: \w[\w.-]*)+( |$)`)
)

// maskNamedSecrets hides the value after any name that [spaces.IsSecretName] accepts.
func maskNamedSecrets(text string) string {
	var kept strings.Builder
	done := 0
	for _, at := range beforeValue.FindAllStringSubmatchIndex(text, -1) {
		if at[0] < done || !spaces.IsSecretName(text[at[0]:max(at[3], at[5])]) {
			continue
		}
		if end := at[1] + len(firstValue.FindString(text[at[1]:])); end > at[1] && !tokenCount.MatchString(text[at[0]:end]) {
			kept.WriteString(text[done:at[1]] + "${SECRET}")
			done = end
		}
	}
	return furtherKeys.ReplaceAllString(kept.String()+text[done:], "${1}${2}")
}

// quote shortens a log's text, and removes collectors' prefixes, secrets and escape sequences.
func quote(text string) string {
	text = maskNamedSecrets(termtext.Printable(serverlog.TrimCollectorPrefixes(text)))
	text = strings.Join(strings.Fields(spaces.Secrets{}.Hide(text)), " ")
	return `"` + strings.ToValidUTF8(termtext.Truncate(text, maxQuoteRunes), "?") + `"`
}
