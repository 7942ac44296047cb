package study

import (
	"cmp"
	"slices"

	"autotune/internal/bias"
	"autotune/internal/plan"
	"autotune/internal/record"
	"autotune/objectives"
)

// Rerank returns a stored study as its search's readings stand under another goal. It launches and stores nothing,
// so the result is unconfirmed, unless the goal is the study's own.
func Rerank(stored *record.Snapshot, flags plan.Options) (*record.Snapshot, error) {
	if stored.Study.Compared {
		return nil, plan.InputErrorf("%s holds a comparison, which has no search to rank; run compare with the new goal", stored.Dir)
	}
	goal, err := plan.Regoal(stored, flags)
	if err != nil || goal.Is(stored.Study) {
		return stored, err
	}
	s := *stored
	goal.Store(&s.Study)
	baseline, outcome := s.Baseline(), &s.Study.Outcome
	readings := func(t *record.Trial) objectives.Metrics { return bias.Normalize(outcome.Slow, t.Where, t.Metrics) }
	*outcome = record.Outcome{Baseline: baseline.Number, Limits: goal.Limits(readings(baseline)), Slow: outcome.Slow, Ended: outcome.Ended, Reranked: true}
	excess := func(t *record.Trial) (worst float64) {
		for _, limit := range outcome.Limits {
			worst = max(worst, limit.Excess(readings(t)))
		}
		return worst
	}
	by := func(o objectives.Objective, a, b *record.Trial) int {
		if o.Maximize {
			a, b = b, a
		}
		return cmp.Compare(readings(a)[o.Metric], readings(b)[o.Metric])
	}
	first, last := goal.First(), goal.Objectives[len(goal.Objectives)-1]
	damaging := s.Damaging()
	trials := slices.DeleteFunc(s.Ended(), func(t *record.Trial) bool {
		lacks := func(o objectives.Objective) bool { _, measured := t.Metrics[o.Metric]; return !measured }
		return t != baseline && (t.State != record.OK || t.Context != baseline.Context || slices.ContainsFunc(goal.Objectives, lacks) || s.FailedAgain(t) || damaging(t.Lossy))
	})
	slices.SortStableFunc(trials, func(a, b *record.Trial) int {
		return cmp.Or(cmp.Compare(excess(a), excess(b)), by(first, a, b), by(last, a, b))
	})
	outcome.Best, outcome.Feasible = trials[0].Number, excess(trials[0]) == 0
	for _, t := range slices.DeleteFunc(trials, func(t *record.Trial) bool { return excess(t) > 0 }) {
		if len(t.Lossy) == 0 && outcome.Lossless == 0 {
			outcome.Lossless = t.Number
		}
		if n := len(outcome.Front); first != last && (n == 0 || by(last, t, s.Trial(outcome.Front[n-1])) < 0) {
			outcome.Front = append(outcome.Front, t.Number)
		}
	}
	return &s, nil
}
