// Package evidence gathers what a study shows into the figures of its report. It draws and formats nothing.
//
// Search readings are kept apart from confirmation readings, as only the latter support a verdict.
// The JSON of a Report is that of `autotune report --json`.
package evidence

import (
	"cmp"
	"slices"
	"time"

	"autotune/internal/record"
	"autotune/internal/report"
	"autotune/objectives"
)

// Report is a study's evidence at one moment. The result is Status.Best, which is nil until a trial has been measured.
type Report struct {
	Written    time.Time              `json:"written"`
	Status     report.Status          `json:"status"`
	Objectives []objectives.Objective `json:"objectives"`
	Limits     []objectives.SLO       `json:"limits,omitempty"`
	// CurveLimits are the SLOs that bound the capacity.
	CurveLimits []objectives.SLO `json:"-"`
	Remarks     []report.Remark  `json:"remarks,omitempty"`
	Headline    string           `json:"headline,omitempty"`
	// Account words the changed, better and worse of Status.Best.
	Account []report.Topic `json:"-"`
	// Confirmed marks a result that pairs have decided.
	Confirmed bool `json:"-"`
	// Closed says how an unfinished study ended for good, as in "was cancelled". Only the daemon knows.
	Closed string `json:"-"`
	// Compared marks a comparison of two commands, which has no search.
	Compared bool `json:"compared,omitempty"`
	// Sides are the baseline and, if there is one, the configuration that is set against it.
	Sides []Side `json:"sides,omitempty"`
	// Pairs counts the fresh launches behind each side's metrics. With 0 they are single readings from the search.
	Pairs        int             `json:"pairs"`
	Changes      []report.Change `json:"changes,omitempty"`
	LimitResults []LimitResult   `json:"judged_limits,omitempty"`
	TradeOff     *TradeOff       `json:"trade_off,omitempty"`
	Flags        []Flag          `json:"flags,omitempty"`
	Failures     []Cause         `json:"failures,omitempty"`
	// RequestErrors counts by cause the failed requests of all trials.
	RequestErrors map[string]int `json:"request_errors,omitempty"`
	// Findings are the baseline's or, if nothing could be measured, the first trial's.
	Findings []record.Finding `json:"findings"`
	// OtherFindings are the kinds that only other launches showed.
	OtherFindings []Cause `json:"other_findings,omitempty"`
	Setup         Setup   `json:"setup"`
	Trials        []Trial `json:"trials"`
}

// Of gathers a study's evidence. The study may be at any stage.
func Of(s *record.Snapshot, now time.Time) *Report {
	best := report.BestOf(s)
	r := &Report{
		Written: now, Status: report.StatusOf(s, now), Objectives: s.Study.Objectives(), Limits: s.Study.Outcome.Limits,
		CurveLimits: report.CurveLimits(s), Findings: best.Findings, Setup: setupOf(s), Trials: trialsOf(s),
	}
	r.Failures, r.RequestErrors = failuresOf(s)
	r.Compared, r.Confirmed = report.IsComparison(s), s.Study.Outcome.Confirmation.IsConfirmed()
	if r.Status.Best == nil {
		return r
	}
	r.Headline, r.Account, r.Remarks = report.Headline(s, best), report.Account(s, best), report.Remarks(s, best)
	r.compare(s, best)
	r.OtherFindings = r.otherFindings(s)
	if !r.Compared {
		r.TradeOff, r.Flags = r.tradeOff(s), flagsOf(s)
	}
	return r
}

// Change returns how a metric differs between the sides.
func (r *Report) Change(metric string) report.Change {
	if i := slices.IndexFunc(r.Changes, func(c report.Change) bool { return c.Metric == metric }); i >= 0 {
		return r.Changes[i]
	}
	return report.Change{Metric: metric}
}

// order sorts the better of two readings first.
func order(o objectives.Objective, a, b float64) int {
	if o.Maximize {
		return cmp.Compare(b, a)
	}
	return cmp.Compare(a, b)
}
