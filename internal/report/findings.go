package report

import (
	"fmt"
	"io"
	"strings"

	"autotune/internal/diagnose"
	"autotune/internal/record"
	"autotune/internal/termtext"
)

// Diagnosis is the result of the diagnose command.
type Diagnosis struct {
	Findings []record.Finding `json:"findings"`
}

// WriteFindings writes findings for people.
func WriteFindings(w io.Writer, findings []record.Finding) {
	if len(findings) == 0 {
		fmt.Fprintln(w, "No findings.")
	}
	for i, finding := range findings {
		if i > 0 {
			fmt.Fprintln(w)
		}
		fmt.Fprintf(w, "%s\n  Evidence: %s\n  Advice:   %s\n", finding.Code, termtext.Printable(finding.Evidence), finding.Advice)
	}
}

func baselineFindings(s *record.Snapshot) []record.Finding {
	if baseline := s.Trial(s.Study.Outcome.Baseline); baseline != nil {
		return diagnose.AllFindings(baseline.Reading)
	}
	if ended := s.Ended(); len(ended) > 0 { // nothing ran, so the user's own command is all there is
		return diagnose.AllFindings(ended[0].Reading)
	}
	return []record.Finding{}
}

// findingCodes names what slowed a trial that ran.
func findingCodes(t *record.Trial) string {
	var codes []string
	for _, finding := range t.Findings {
		codes = append(codes, string(finding.Code))
	}
	if codes == nil || t.Failure != nil {
		return ""
	}
	return "findings: " + strings.Join(codes, ", ")
}
