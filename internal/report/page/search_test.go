package page

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"autotune/internal/record"
	"autotune/internal/report"
	"autotune/internal/report/evidence"
	"autotune/objectives"
)

func TestProgressDrawsEveryReadingAndEndsItsLineWithTheSearch(t *testing.T) {
	r := &evidence.Report{
		Objectives: []objectives.Objective{{Metric: "cost"}}, Pairs: 1,
		Sides:  []evidence.Side{{Side: report.Side{Title: "baseline", Trial: 1}, Launches: []int{4}}},
		Trials: []evidence.Trial{{Searched: true, Feasible: true, BestSoFar: true}, {Searched: true, Slow: true}, {Phase: record.PhaseConfirm}, {Phase: record.PhaseConfirm}},
	}
	for i := range r.Trials {
		trial := &r.Trials[i]
		trial.Number, trial.EndedAt, trial.State, trial.Metrics = i+1, float64(i+1), record.OK, objectives.Metrics{"cost": 1}
	}
	drawn := map[string][]float64{}
	for _, series := range progress(r).Blocks[1].Plots[0].Series {
		for _, point := range series.Points {
			drawn[series.Name] = append(drawn[series.Name], point.X)
		}
	}
	want := map[string][]float64{"best so far": {1, 2}, "baseline": {1}, "on a slow worker": {2}, "other fresh launch": {3}, "baseline, relaunched": {4}}
	if diff := cmp.Diff(want, drawn); diff != "" {
		t.Error(diff)
	}
}
