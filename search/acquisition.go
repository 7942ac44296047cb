package search

import (
	"math"
	"slices"

	"autotune/search/internal/gp"
)

// searchRiskPenalty worsens the best points' losses by the risk that they violate a limit. An equally good
// point that is safe then counts as an improvement, so the search goes on looking for one.
const searchRiskPenalty = 0.3

// An acquisition scores candidate points. A value is roughly the expected relative improvement on the best
// result so far.
type acquisition struct {
	*surrogate
	fronts           []front // the best losses so far, as each member predicts them
	explorationScale float64 // multiplies each posterior standard deviation
	crashes          crashModel
	cost             *gp.Model
}

func newAcquisition(s *surrogate, explorationScale float64) *acquisition {
	a := &acquisition{surrogate: s, explorationScale: explorationScale, crashes: s.explainCrashes(s.training, s.rng)}
	points := slices.Clone(s.pending)
	for _, r := range s.top {
		points = append(points, s.features(s.history[r.first].Point))
	}
	reached := make([][][]float64, s.members)
	pessimistic := slices.Repeat([]float64{math.Inf(-1)}, len(s.objectives))
	for _, features := range points {
		posteriors := s.predict(features)
		prob := s.probWithinLimits(features)
		for m := range s.members {
			losses := make([]float64, len(posteriors))
			for k, b := range posteriors {
				losses[k] = b[m].Mean - searchRiskPenalty*math.Log(prob)
				pessimistic[k] = max(pessimistic[k], b[m].Mean+3*b[m].StdDev)
			}
			if prob >= 0.01 {
				reached[m] = append(reached[m], losses)
			}
		}
	}
	for _, losses := range reached {
		if len(losses) == 0 {
			losses = [][]float64{pessimistic} // anything within the limits will be a gain
		}
		a.fronts = append(a.fronts, newFront(losses))
	}
	return a
}

func (s *surrogate) predict(features []float64) []gp.Posteriors {
	posteriors := make([]gp.Posteriors, len(s.objectives))
	for k, objective := range s.objectives {
		posteriors[k] = objective.Predict(features)
	}
	return posteriors
}

// value is the expected improvement, times the probabilities of meeting the limits and of not crashing,
// divided by the cost. Each factor can only lower it, so it stops early at the floor.
func (a *acquisition) value(p Point, floor float64) float64 {
	features := a.features(p)
	value := a.improvement(features)
	if value > floor {
		value *= a.probWithinLimits(features)
	}
	if value > floor && !a.tried[p.key()] {
		value *= a.crashes.discount(p, features)
	}
	if value > floor && a.cost != nil {
		value /= math.Exp(max(0, a.cost.Predict(features).Mean()))
	}
	return value
}

// improvement is the expected improvement, discounted where noise would hide it (Huang's augmented
// expected improvement). The discount also decides between a repeat and a new point.
func (a *acquisition) improvement(features []float64) float64 {
	posteriors := a.predict(features)
	outcome := make([]gp.Posterior, len(posteriors))
	total := 0.0
	for m, front := range a.fronts {
		discount := 0.0
		for k, b := range posteriors {
			noise := a.objectives[k].Noise(m)
			discount = max(discount, 1-noise/math.Hypot(noise, b[m].StdDev))
			outcome[k] = gp.Posterior{Mean: b[m].Mean, StdDev: a.explorationScale * b[m].StdDev}
		}
		total += discount * front.improvement(outcome)
	}
	return total / float64(a.members)
}
