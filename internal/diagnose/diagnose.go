// Package diagnose says what holds a server back, from its log or from a trial's samples.
//
// A log is whatever a user could paste, of any size: it is read once, in constant memory. A rule needs evidence that
// it can quote, and would rather miss a fault than accuse a healthy server. docs/diagnose.md lists the thresholds.
package diagnose

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"autotune/internal/engine"
	"autotune/internal/record"
	"autotune/spaces"
)

// findings keeps the first finding of each code.
type findings struct {
	engine *engine.Engine // whose flags to name; nil if it is not known
	list   []record.Finding
}

func (f *findings) add(code record.Code, advice advice, format string, args ...any) {
	if !slices.ContainsFunc(f.list, func(found record.Finding) bool { return found.Code == code }) {
		f.list = append(f.list, record.Finding{Code: code, Evidence: fmt.Sprintf(format, args...), Advice: advice.on(f.engine)})
	}
}

const maxQuoteRunes = 500

var (
	// beforeValue is a name as a command line or Python prints it, up to its value.
	beforeValue = regexp.MustCompile(`(--[\w-]+)(?:['"], |[ =]+)|([\w-]+)['"]? ?[:=] ?`)
	firstValue  = regexp.MustCompile(`^(?i:Bearer +|Basic +)?(\[[^\]]*\]|'[^']*'|"[^"]*"|[^\s,'"]+)`)
	tokenCount  = regexp.MustCompile(`^[\w-]*-token: \d+$`) // as in "#new-token: 512"
	// furtherKeys are those after the first of --api-key, which takes several.
	furtherKeys = regexp.MustCompile(`(?i)(--api[-_]key \$\{SECRET\})(?: \w[\w.-]*)+( |$)`)
)

func withoutNamedSecrets(text string) string {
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

// quote makes a log's words fit to show: without what collectors added, secrets or terminal codes, and short.
func quote(text string) string {
	text = withoutNamedSecrets(engine.Printable(withoutWrapping(text)))
	text = strings.Join(strings.Fields(spaces.Secrets{}.Hide(text)), " ")
	if runes := []rune(text); len(runes) > maxQuoteRunes {
		text = string(runes[:maxQuoteRunes]) + "..."
	}
	return `"` + strings.ToValidUTF8(text, "?") + `"`
}
