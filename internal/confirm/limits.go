package confirm

import (
	"math"
	"slices"

	"autotune/internal/plan"
	"autotune/internal/record"
	"autotune/objectives"
)

// limitEvidence is what the pairs say about one limit.
type limitEvidence struct {
	record.LimitCheck
	isGuardRail bool
	// gain is the finalist's over the baseline, on the limit's metric. better and worse say that it is beyond chance.
	gain          estimate
	better, worse bool
}

// judgeLimit spends chance on each side's standing, and winChance on the comparison between them.
func judgeLimit(goal plan.Goal, limit objectives.SLO, s pairedSamples, chance, winChance float64) limitEvidence {
	metric := objectives.Objective{Metric: limit.Reads(), Maximize: limit.Op[0] == '>'}
	e := limitEvidence{LimitCheck: record.LimitCheck{SLO: limit}, isGuardRail: !slices.Contains(goal.Limits(nil), limit)}
	var bounds, before, after []float64
	for _, p := range s.pairs {
		// A guard rail moves with the baseline, so each pair sets its own.
		bound := limit.Limit
		for _, own := range goal.Limits(p.baseline.Metrics) {
			if e.isGuardRail && own.Metric == limit.Metric {
				bound = own.Limit
			}
		}
		bounds = append(bounds, bound)
		if reading, measured := p.baseline.Metrics[metric.Metric]; measured && p.isComplete() {
			before, after = append(before, reading), append(after, p.finalist.Metrics[metric.Metric])
		}
	}
	// The baseline is judged by the launches that measured the metric. A finalist must measure it in all.
	measured := slices.DeleteFunc(s.baselineLaunches(), func(m objectives.Metrics) bool { _, has := m[metric.Metric]; return !has })
	e.Baseline = standing(limit, metric, slices.Repeat([]float64{limit.Limit}, len(measured)), measured, chance)
	if e.isGuardRail {
		e.Baseline = record.Standing{Status: record.LimitMet, Mean: e.Baseline.Mean}
	}
	e.Finalist = standing(limit, metric, bounds, s.finalistLaunches(), chance)
	e.gain = advantage(metric, before, after)
	e.better, e.worse = e.gain.isPositive(winChance), e.gain.negated().isPositive(winChance)
	return e
}

// standing judges one side's launches against their bounds. A single launch has no interval, and is taken at its word.
func standing(limit objectives.SLO, metric objectives.Objective, bounds []float64, launches []objectives.Metrics, chance float64) record.Standing {
	means := objectives.Mean(launches)
	mean, measured := means[metric.Metric]
	if !measured {
		return record.Standing{Status: record.LimitBroken}
	}
	s, margin, width := record.Standing{Status: record.LimitClose, Mean: &mean}, advantage(metric, bounds, readingsOf(launches, metric.Metric)), 0.0
	if margin.n > 1 {
		width = margin.halfWidth(chance, margin.n)
		if s.Low, s.High = new(mean-width), new(mean+width); margin.isLog {
			s.Low, s.High = new(mean/math.Exp(width)), new(min(mean*math.Exp(width), math.MaxFloat64))
		} else if mean >= 0 {
			*s.Low = max(*s.Low, 0)
		}
	}
	// Two noisy launches give an interval so wide that it would leave even a gross miss open.
	farPast := !slices.ContainsFunc(launches, func(m objectives.Metrics) bool { return !margin.isLog || limit.Excess(m) < math.Ln2 })
	switch within := limit.Met(means); {
	case within && (margin.mean >= width || width == 0):
		s.Status = record.LimitMet
	case !within && (-margin.mean >= width || width == 0 || farPast):
		s.Status = record.LimitBroken
	}
	return s
}

// isAcceptable needs a finalist that is not shown to break the limit, and whose mean is within it or at least no
// worse than the baseline's. Where the baseline is shown to break it, a mean past it must be shown to be better.
func (e limitEvidence) isAcceptable() bool {
	noWorse := e.gain.n > 0 && e.gain.mean >= 0 && (e.Baseline.Status != record.LimitBroken || e.better)
	return e.Finalist.Status != record.LimitBroken && (e.Holds(e.Finalist) || noWorse)
}

// rescues reports whether the baseline is to be given up for this limit.
func (e limitEvidence) rescues() bool { return e.Baseline.Status == record.LimitBroken && e.better }

// harms reports whether the finalist breaks a limit that the baseline does not.
func (e limitEvidence) harms() bool {
	return e.Finalist.Status == record.LimitBroken && e.Baseline.Status != record.LimitBroken && (e.isGuardRail || e.worse || e.Finalist.Mean == nil)
}

func (e limitEvidence) finalistBreaks() bool { return e.Finalist.Status == record.LimitBroken }

// finalistInDoubt is patient only with the user's own SLOs: a guard rail is always near.
func (e limitEvidence) finalistInDoubt() bool {
	return e.Finalist.Status == record.LimitClose && (!e.isGuardRail || !e.isAcceptable())
}

func (e limitEvidence) baselineInDoubt() bool {
	return e.Baseline.Status == record.LimitClose && !e.Holds(e.Baseline)
}

func (e limitEvidence) mayYetRescue() bool {
	return e.Baseline.Status == record.LimitBroken && !e.gain.isRuledOut()
}
