package report

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"autotune/internal/record"
	"autotune/internal/termtext"
	"autotune/objectives"
	"autotune/spaces"
)

// This file holds the descriptions that the terminal, the report and the dashboard share.

// Timings are the times of which a trial keeps the distribution.
var Timings = []string{"ttft", "tpot", "itl", "latency"}

const notSet = "not set"

var defaultMetrics = []string{"p50-ttft", "p99-ttft", "p50-tpot", "p99-itl", "p50-latency", "p99-latency", "throughput", "error-rate"}

// Side is one of the two configurations that a result compares.
type Side struct {
	Title string `json:"title"`
	Trial int    `json:"trial,omitempty"` // in the search
	record.Configuration
}

// SidesOf returns the baseline and the best, or the finalist that failed to beat it.
func SidesOf(s *record.Snapshot, best Best) (baseline, other Side) {
	side := func(name string, trial int, c record.Configuration) Side {
		return Side{Title: fmt.Sprintf("%s (#%d)", name, trial), Trial: trial, Configuration: c}
	}
	outcome := s.Study.Outcome
	baseline, other = side("baseline", outcome.Baseline, best.Baseline), side("best", best.Trial, best.Configuration)
	switch confirmation := outcome.Confirmation; {
	case confirmation != nil && confirmation.Trial == 0:
		baseline.Title, other.Title = "first", "second"
	case best.Verdict == record.Infeasible:
		other = side("nearest miss", best.Trial, best.Configuration)
	case best.Verdict == record.KeepBaseline && confirmation.Trial != outcome.Baseline:
		other = side("finalist", confirmation.Trial, confirmation.Finalist)
	}
	return baseline, other
}

// IsComparison reports whether a folder holds a comparison of two commands, and no search.
func IsComparison(s *record.Snapshot) bool {
	confirmation := s.Study.Outcome.Confirmation
	return s.Study.Compared || confirmation != nil && confirmation.Trial == 0
}

// KeyMetrics names the objective, and then what was measured of a second one, the limits and the usual metrics.
func KeyMetrics(s *record.Snapshot, measured objectives.Metrics) []string {
	var wanted []string
	for _, objective := range s.Study.Objectives() {
		wanted = append(wanted, objective.Metric)
	}
	for _, limit := range s.Study.Outcome.Limits {
		wanted = append(wanted, limit.Reads())
	}
	names := []string{s.Study.Objective.Metric}
	for _, name := range append(wanted, defaultMetrics...) {
		if _, has := measured[name]; has && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// ParamNames lists the parameters that any of the configurations has, sorted.
func ParamNames(configs ...spaces.Config) []string {
	all := spaces.Config{}
	for _, config := range configs {
		maps.Copy(all, config)
	}
	return slices.Sorted(maps.Keys(all))
}

// Setting is a parameter's value, for people.
func Setting(config spaces.Config, name string) string {
	if value := config[name]; !value.IsNull() {
		return termtext.Printable(value.String())
	}
	return notSet
}

// Result is a configuration's command or, where no server is launched, its parameters as JSON.
func Result(c record.Configuration) string {
	params, _ := json.Marshal(c.Params) // they were stored as JSON
	return cmp.Or(c.Command, string(params))
}

// PhaseOf is a trial's phase, with its pair and side if it is part of a confirmation.
func PhaseOf(t *record.Trial) string {
	if t.Role == nil {
		return string(t.Phase)
	}
	return fmt.Sprintf("%s %d, %s", t.Phase, t.Role.Pair, t.Role.Label())
}

// ProblemOf says what went wrong with a trial, if anything.
func ProblemOf(s *record.Snapshot, t *record.Trial) string {
	switch t.Excluded {
	case record.OutsideSpace:
		return "no longer counts, as it is outside the changed space"
	case record.StoppedForAnotherGoal:
		return "no longer counts, as it was stopped early under an earlier goal"
	}
	if t.Failure != nil {
		return string(t.Failure.Code) + ": " + t.Failure.Message
	}
	if t.State == record.OK && !s.Study.Compared && s.NeedsQualityCheck(t.Lossy) && s.Damaging()(t.Lossy) {
		return "its lossy settings fail " + record.QualityCheckName
	}
	if t.State == record.Stopped {
		return "stopped early, as it could no longer win"
	}
	if broken := objectives.Unmet(s.Study.Outcome.Limits, t.Metrics); t.State == record.OK && t.Role == nil && len(broken) > 0 {
		return "breaks " + strings.Join(broken, " and ")
	}
	return ""
}
