package report

import (
	"fmt"
	"slices"
	"strings"

	"autotune/internal/record"
	"autotune/objectives"
)

// This file is what the terminal, the report and the dashboard say alike.

const commandIndent = "  "

var usualMetrics = []string{"p50-ttft", "p99-ttft", "p50-tpot", "p99-itl", "p50-latency", "p99-latency", "throughput", "error-rate"}

// Side is one of the two configurations that a result compares.
type Side struct {
	Title string `json:"title"`
	Trial int    `json:"trial,omitempty"` // in the search
	record.Configuration
}

// SidesOf sets the baseline against the best, or against the finalist that failed to beat it.
func SidesOf(s *record.Snapshot, best Best) (baseline, other Side) {
	side := func(name string, trial int, c record.Configuration) Side {
		return Side{Title: fmt.Sprintf("%s (#%d)", name, trial), Trial: trial, Configuration: c}
	}
	outcome := s.Study.Outcome
	baseline, other = side("baseline", outcome.Baseline, best.Baseline), side("best", best.Trial, best.Configuration)
	switch proof := outcome.Confirmation; {
	case proof != nil && proof.Trial == 0:
		baseline.Title, other.Title = "first", "second"
	case best.Verdict == record.Infeasible:
		other = side("nearest miss", best.Trial, best.Configuration)
	case best.Verdict == record.KeepBaseline && proof.Trial != outcome.Baseline:
		other = side("finalist", proof.Trial, proof.Finalist)
	}
	return baseline, other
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
	for _, name := range append(wanted, usualMetrics...) {
		if _, has := measured[name]; has && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// Remark is a sentence about a result, which may introduce a command.
type Remark struct {
	Text    string `json:"text"`
	Command string `json:"command,omitempty"`
}

// Remarks is what the closing summary says below the verdict. Some trial must have been measured.
func Remarks(s *record.Snapshot, best Best) []Remark {
	var remarks []Remark
	for _, line := range slices.Concat(verdict(s, best)[1:], caveats(s, best)) {
		if command, is := strings.CutPrefix(line, commandIndent); is {
			remarks[len(remarks)-1].Command = command
		} else {
			remarks = append(remarks, Remark{Text: line})
		}
	}
	return remarks
}

// DescribeTrial gives a trial's part in the study, and what went wrong with it, if anything.
func DescribeTrial(s *record.Snapshot, t *record.Trial) (phase, problem string) {
	return phaseOf(t), problemOf(s, t)
}

// Duration writes a number of seconds briefly.
func Duration(s float64) string { return briefly(seconds(s)) }
