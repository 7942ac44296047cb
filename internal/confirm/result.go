package confirm

import (
	"fmt"
	"slices"

	"autotune/internal/plan"
	"autotune/internal/record"
	"autotune/objectives"
)

// result turns evidence into the record that reports read.
func (c Confirmer) result(e evidence, finalist plan.Launch) *record.Confirmation {
	r := &record.Confirmation{
		Verdict: e.studyVerdict(), Lossy: finalist.Space.Lossy(finalist.Config), FinalistFailed: e.finalistFailed != nil, Launches: len(e.pairs),
		Sequential: c.Plan.Options.Sequential,
		Baseline:   c.Baseline.Configuration(objectives.Mean(e.baselineLaunches())), Finalist: finalist.Configuration(objectives.Mean(e.finalistLaunches())),
	}
	if e.twoSided {
		r.Verdict = e.comparisonVerdict()
	}
	for _, objective := range c.Plan.Goal.Objectives {
		before, after := e.readings(objective.Metric)
		r.Gains = append(r.Gains, objective.Compare(before, after, 1-2*e.chance))
	}
	if e.better && e.worse {
		r.Notes = append(r.Notes, "this is a trade-off: better on one objective, and worse on the other")
	}
	if undecided := r.Verdict == record.NoDifference || r.Verdict == record.KeepBaseline && !e.isRejected(); undecided && e.gains[0].n > 1 && !e.objectivesAreClear() {
		r.PairsNeeded = e.gains[0].pairsNeeded()
	}
	e.recordLimits(r)
	e.recordFailures(r)
	r.Drift = e.drift(c.Plan.Goal.First().Metric)
	return r
}

func (e evidence) recordLimits(r *record.Confirmation) {
	for _, l := range e.limits {
		if l.Baseline.Status == record.LimitBroken {
			r.BaselineUnmet = append(r.BaselineUnmet, l.SLO.String())
		}
		if len(e.pairs) == 0 {
			continue
		}
		// A guard rail that the mean is within is no news, however wide the interval.
		if l.isGuardRail && l.Finalist.Status == record.LimitClose && l.isAcceptable() {
			l.Finalist.Status = record.LimitMet
		}
		if r.Limits = append(r.Limits, l.LimitCheck); l.finalistBreaks() || !l.isAcceptable() && !e.twoSided {
			r.Unmet = append(r.Unmet, l.SLO.String())
		}
	}
}

func (e evidence) recordFailures(r *record.Confirmation) {
	if t := e.finalistFailed; t != nil {
		r.Unmet = []string{fmt.Sprintf("its launch (%s: %s)", t.Failure.Code, t.Failure.Message)}
	}
	if e.damaged {
		r.Unmet = append(r.Unmet, record.QualityCheckName)
	}
	if failed := slices.DeleteFunc(slices.Clone(e.pairs), pair.isComplete); len(failed) > 0 {
		first := failed[0].baseline.Failure
		r.Notes = append(r.Notes, fmt.Sprintf("the baseline failed in %d of its launches (%s: %s)", len(failed), first.Code, first.Message))
	}
	if e.baselineMostlyFails() {
		r.BaselineUnmet = append(r.BaselineUnmet, "most of its launches")
	}
}

// drift is the share by which a metric changed with each launch, or 0 where that may be noise.
func (e evidence) drift(metric string) float64 {
	var trials []record.Trial
	for _, p := range e.complete() {
		trials = append(trials, p.baseline, p.finalist)
	}
	slices.SortStableFunc(trials, func(a, b record.Trial) int { return a.Number - b.Number })
	var readings []float64
	var isFinalist []bool
	for _, t := range trials {
		readings, isFinalist = append(readings, t.Metrics[metric]), append(isFinalist, t.Role.Is(record.SideFinalist))
	}
	if drift, found := objectives.Drift(readings, isFinalist); found {
		return drift
	}
	return 0
}

// recheck sets the winner's launches now against those in the study that found it.
func (c Confirmer) recheck(e evidence, study *record.Snapshot) *record.Recheck {
	baseline, winner := study.Result()
	var before []objectives.Metrics
	for _, t := range study.Trials {
		if t.Role.Is(record.SideFinalist) && t.State == record.OK && t.Command == winner.Command && t.Has(winner.Params) {
			before = append(before, t.Metrics)
		}
	}
	if before == nil {
		before = []objectives.Metrics{winner.Metrics}
	}
	r := &record.Recheck{Engine: study.Study.Engine, Baseline: baseline.Metrics, Winner: winner.Metrics}
	objective := c.Plan.Goal.First()
	if _, measured := winner.Metrics[objective.Metric]; measured && c.Plan.SameLoadAsEarlier() {
		r.Change = objective.Compare(readingsOf(before, objective.Metric), readingsOf(e.finalistLaunches(), objective.Metric), 1-2*objectiveError)
	}
	return r
}
