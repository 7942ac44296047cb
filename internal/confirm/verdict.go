package confirm

import (
	"slices"

	"autotune/internal/plan"
	"autotune/internal/record"
	"autotune/objectives"
)

// evidence is what the pairs so far show. Every verdict, and every decision to stop, is read from it.
type evidence struct {
	pairedSamples
	twoSided bool       // a comparison, which also looks for a loss
	chance   float64    // of a false win on each objective
	gains    []estimate // for each objective
	limits   []limitEvidence
	// better and worse say that the finalist is shown to be so on some objective.
	better, worse bool
}

// weigh spends a share of the error budget on the samples.
func (c Confirmer) weigh(s pairedSamples, share float64) evidence {
	goal := c.Plan.Goal
	e := evidence{pairedSamples: s, twoSided: c.Plan.Second != nil, chance: share * objectiveError / float64(len(goal.Objectives))}
	for _, objective := range goal.Objectives {
		before, after := s.readings(objective.Metric)
		gain := advantage(objective, before, after)
		e.gains, e.better, e.worse = append(e.gains, gain), e.better || gain.isPositive(e.chance), e.worse || gain.negated().isPositive(e.chance)
	}
	winChance := share * limitError / float64(max(len(goal.Limits(nil)), 1))
	for _, limit := range goal.Limits(objectives.Mean(s.baselineLaunches())) {
		e.limits = append(e.limits, judgeLimit(goal, limit, s, share*objectiveError, winChance))
	}
	return e
}

func (e evidence) anyLimit(holds func(limitEvidence) bool) bool {
	return slices.ContainsFunc(e.limits, holds)
}

func (e evidence) baselineMostlyFails() bool { return 2*len(e.complete()) < len(e.pairs) }

func (e evidence) baselineBreaks() bool {
	return e.baselineMostlyFails() || e.anyLimit(func(l limitEvidence) bool { return l.Baseline.Status == record.LimitBroken })
}

// isRejected reports whether the finalist may not be emitted, whatever it gains.
func (e evidence) isRejected() bool {
	return e.finalistFailed != nil || e.damaged || e.anyLimit(func(l limitEvidence) bool { return !l.isAcceptable() })
}

func (e evidence) wins() bool {
	baselineIsUnusable := e.baselineMostlyFails() && (len(e.pairs) >= plan.DefaultPairs || len(e.pairs) > 1 && len(e.complete()) == 0)
	return e.better && !e.worse || e.anyLimit(limitEvidence.rescues) || baselineIsUnusable
}

// objectivesAreClear reports whether more pairs would change nothing about the objectives.
func (e evidence) objectivesAreClear() bool {
	return e.better || e.worse || !slices.ContainsFunc(e.gains, func(gain estimate) bool {
		return !gain.isRuledOut() || e.twoSided && !gain.negated().isRuledOut()
	})
}

// isClear reports whether a sequential confirmation may stop.
func (e evidence) isClear() bool {
	broken := e.anyLimit(limitEvidence.finalistBreaks)
	switch {
	case e.wins() && !broken:
		return !e.anyLimit(limitEvidence.finalistInDoubt)
	case e.anyLimit(limitEvidence.baselineInDoubt):
		return false
	case broken && (!e.twoSided || e.anyLimit(limitEvidence.harms)):
		return true
	}
	return e.objectivesAreClear() && !e.anyLimit(limitEvidence.mayYetRescue)
}

func (e evidence) studyVerdict() record.Verdict {
	switch {
	case e.isRejected() && e.baselineBreaks():
		return record.Infeasible
	case e.isRejected():
		return record.KeepBaseline
	case e.wins():
		return record.Improved
	case len(e.complete()) < 2, e.baselineBreaks(): // the finalist is the one to run, but too few pairs say so
		return record.Unconfirmed
	}
	return record.KeepBaseline
}

func (e evidence) comparisonVerdict() record.Verdict {
	switch {
	case e.finalistFailed != nil, e.damaged, e.anyLimit(limitEvidence.harms):
		return record.Regressed
	case e.wins() && !e.anyLimit(limitEvidence.finalistBreaks), e.better && !e.worse && e.baselineBreaks():
		return record.Improved
	case e.worse && !e.better:
		return record.Regressed
	}
	return record.NoDifference
}
