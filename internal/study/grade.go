package study

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"autotune/internal/plan"
	"autotune/internal/record"
)

// grade sets a trial's state from its reading. A reading that lacks what the goal needs is a failure too.
func grade(t *record.Trial, goal plan.Goal, baseline *record.Trial) {
	if t.Bounds != nil {
		t.State = record.Stopped
		return
	}
	required := goal.Metrics()
	if t.Phase != record.PhaseBaseline {
		required = required[:len(goal.Objectives)] // once the baseline has shown an SLO's metric, its absence is a breach
	}
	for _, metric := range required {
		noRateHeld := plan.IsMaxRate(metric) && t.Levels != nil
		if _, measured := t.Metrics[metric]; !measured && !noRateHeld && t.Failure == nil {
			known := strings.Join(slices.Sorted(maps.Keys(t.Metrics)), ", ")
			t.Failure = &record.Failure{Code: record.BadOutput, Message: fmt.Sprintf("%s was not measured; the metrics were: %s", metric, cmp.Or(known, "none"))}
		}
	}
	if baseline != nil && t.Failure == nil {
		t.Failure = truncated(baseline, t)
	}
	if t.State = record.OK; t.Failure != nil {
		t.State = record.Failed
	}
}

// truncated fails a trial that is fast only because its answers are shorter than the baseline's.
func truncated(baseline, t *record.Trial) *record.Failure {
	if baseline.AskedTokens == 0 || t.AskedTokens == 0 {
		return nil
	}
	usual, share := float64(baseline.OutputTokens)/float64(baseline.AskedTokens), float64(t.OutputTokens)/float64(t.AskedTokens)
	least := 0.9 * usual
	if usual < 0.98 { // the model ends its own answers, so their lengths vary by chance
		least = 0.5 * usual
	}
	if share >= least {
		return nil
	}
	return &record.Failure{Code: record.BadOutput, Message: fmt.Sprintf("its answers had %.0f%% of the requested tokens, against %.0f%% for the baseline", 100*share, 100*usual)}
}

// lacksObjective reports whether a trial that was measured for an earlier goal would fail under this one.
func lacksObjective(t *record.Trial, goal plan.Goal) bool {
	again := *t
	grade(&again, goal, nil)
	return t.State == record.OK && again.State == record.Failed
}
