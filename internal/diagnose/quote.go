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
	// noSecret is a count of tokens, as in "#token: 512", or Python's word for a setting that is not given.
	noSecret = regexp.MustCompile(`^(?i:([a-z][\w-]*)?token)['"]? ?[:=] ?\d{1,9}(\.\d*)?[)}\]]*$|[:=] ?(None|True|False)[)}\]]*$`)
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
		if end := at[1] + len(firstValue.FindString(text[at[1]:])); end > at[1] && !noSecret.MatchString(text[at[0]:end]) {
			kept.WriteString(text[done:at[1]] + "${SECRET}")
			done = end
		}
	}
	return furtherKeys.ReplaceAllString(kept.String()+text[done:], "${1}${2}")
}

func maskSecrets(text string) string {
	return spaces.Secrets{}.Hide(maskNamedSecrets(termtext.Printable(text)))
}

// quote shortens a log's text, and removes collectors' prefixes, secrets and escape sequences.
func quote(text string) string {
	text = strings.Join(strings.Fields(maskSecrets(serverlog.TrimCollectorPrefixes(text))), " ")
	return `"` + strings.ToValidUTF8(termtext.Truncate(text, maxQuoteRunes), "?") + `"`
}
