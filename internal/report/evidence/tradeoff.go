package evidence

import (
	"cmp"
	"slices"

	"autotune/internal/record"
	"autotune/internal/report"
	"autotune/objectives"
)

// TradeOff is two competing metrics.
type TradeOff struct {
	X objectives.Objective `json:"x"`
	Y objectives.Objective `json:"y"`
	// Front lists the trials within the limits that no other beats on both, by the search's readings.
	Front []int `json:"front"`
}

// tradeOff is between two objectives, or latency and throughput, or a measure command's objective and a limit.
func (r *Report) tradeOff(s *record.Snapshot) *TradeOff {
	first := r.Objectives[0]
	if len(r.Objectives) > 1 {
		t := &TradeOff{X: r.Objectives[1], Y: first, Front: append([]int{}, s.Study.Outcome.Front...)}
		slices.SortFunc(t.Front, func(a, b int) int { return t.compare(r.Trials[a-1], r.Trials[b-1]) })
		return t
	}
	var limited []objectives.Objective
	for _, limit := range r.Limits {
		limited = append(limited, objectives.Objective{Metric: limit.Reads(), Maximize: *report.Direction(s, limit.Reads())})
	}
	others := []objectives.Objective{{Metric: "throughput", Maximize: true}}
	if !first.IsLatency() {
		others = slices.DeleteFunc(slices.Clone(limited), func(o objectives.Objective) bool { return !o.IsLatency() })
		others = append(others, objectives.Objective{Metric: "p99-latency"})
	}
	for _, other := range append(others, limited...) {
		if _, measured := r.Sides[0].Metrics[other.Metric]; !measured || other.Metric == first.Metric {
			continue
		}
		t := &TradeOff{X: other, Y: first}
		if other.IsLatency() {
			t.X, t.Y = first, other
		}
		t.findFront(r.Trials)
		return t
	}
	return nil
}

// Has reports whether readings have both metrics.
func (t *TradeOff) Has(metrics objectives.Metrics) bool {
	_, x := metrics[t.X.Metric]
	_, y := metrics[t.Y.Metric]
	return x && y
}

func (t *TradeOff) compare(a, b Trial) int {
	return cmp.Or(order(t.X, a.Metrics[t.X.Metric], b.Metrics[t.X.Metric]), order(t.Y, a.Metrics[t.Y.Metric], b.Metrics[t.Y.Metric]))
}

func (t *TradeOff) findFront(trials []Trial) {
	trials = slices.DeleteFunc(slices.Clone(trials), func(trial Trial) bool { return !trial.Feasible || !t.Has(trial.Metrics) })
	slices.SortStableFunc(trials, t.compare)
	t.Front = []int{}
	var best float64
	for i, trial := range trials {
		if y := trial.Metrics[t.Y.Metric]; i == 0 || order(t.Y, y, best) < 0 {
			t.Front, best = append(t.Front, trial.Number), y
		}
	}
}
