package evidence

import (
	"slices"

	"autotune/internal/diagnose"
	"autotune/internal/record"
	"autotune/internal/report"
)

// Cause is the trials that share a failure or a finding. Message and Advice are those of the first.
type Cause struct {
	Code    record.Code `json:"code"`
	Trials  []int       `json:"trials"`
	Message string      `json:"message"`
	Advice  string      `json:"advice,omitempty"`
}

// causes are in the order of their first trials, until they are ranked.
type causes []Cause

func (c *causes) add(trial int, f record.Finding) {
	i := slices.IndexFunc(*c, func(cause Cause) bool { return cause.Code == f.Code })
	if i < 0 {
		i, *c = len(*c), append(*c, Cause{Code: f.Code, Message: f.Evidence, Advice: f.Advice})
	}
	if cause := &(*c)[i]; !slices.Contains(cause.Trials, trial) {
		cause.Trials = append(cause.Trials, trial)
	}
}

func (c causes) ranked() []Cause {
	slices.SortStableFunc(c, func(a, b Cause) int { return len(b.Trials) - len(a.Trials) })
	return c
}

func failuresOf(s *record.Snapshot) (failures []Cause, requests map[string]int) {
	var found causes
	requests = map[string]int{}
	for _, t := range report.CurrentTrials(s) {
		for cause, count := range t.Errors {
			requests[cause] += count
		}
		if t.Failure == nil {
			continue
		}
		failure := record.Finding{Code: t.Failure.Code, Evidence: t.Failure.Message}
		for _, finding := range diagnose.AllFindings(t.Reading) {
			if finding.Code == failure.Code {
				failure.Advice = finding.Advice
			}
		}
		found.add(t.Number, failure)
	}
	return found.ranked(), requests
}

func (r *Report) otherFindings(s *record.Snapshot) []Cause {
	shown := r.Findings
	if len(r.Sides) > 1 {
		shown = slices.Concat(shown, r.Sides[1].Findings)
	}
	var found causes
	for _, t := range report.CurrentTrials(s) {
		for _, f := range t.Findings {
			if t.Failure == nil && !slices.ContainsFunc(shown, func(other record.Finding) bool { return other.Code == f.Code }) {
				found.add(t.Number, f)
			}
		}
	}
	return found.ranked()
}
