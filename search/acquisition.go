package search

import (
	"math"
	"slices"

	"autotune/search/internal/gp"
)

// searchRisk handicaps a leader by the doubt that it meets the limits. An equally good point that
// surely does is then a gain, so the search does not rest on a leader that may be just outside.
const searchRisk = 0.3

// An acquisition says what launching a point is worth: roughly, the share by which it is
// expected to improve on the best so far.
type acquisition struct {
	*surrogate
	fronts        []front // what each member believes has been reached
	boldness      float64 // multiplies each belief's deviation
	crashes, cost *gp.Model
}

func newAcquisition(s *surrogate, boldness float64) *acquisition {
	a := &acquisition{surrogate: s, boldness: boldness, crashes: s.fitCrashes()}
	points := slices.Clone(s.pending)
	for _, r := range s.leaders {
		points = append(points, s.features(s.history[r.first].Point))
	}
	reached := make([][][]float64, s.members)
	dreadful := slices.Repeat([]float64{math.Inf(-1)}, len(s.objectives))
	for _, features := range points {
		beliefs := s.predict(features)
		chance := s.chanceWithinLimits(features)
		for m := range s.members {
			losses := make([]float64, len(beliefs))
			for k, b := range beliefs {
				losses[k] = b[m].Mean - searchRisk*math.Log(chance)
				dreadful[k] = max(dreadful[k], b[m].Mean+3*b[m].Deviation)
			}
			if chance >= 0.01 {
				reached[m] = append(reached[m], losses)
			}
		}
	}
	for _, losses := range reached {
		if len(losses) == 0 {
			losses = [][]float64{dreadful} // anything within the limits will be a gain
		}
		a.fronts = append(a.fronts, newFront(losses))
	}
	return a
}

// predict returns the beliefs about each objective.
func (s *surrogate) predict(features []float64) []gp.Beliefs {
	beliefs := make([]gp.Beliefs, len(s.objectives))
	for k, objective := range s.objectives {
		beliefs[k] = objective.Predict(features)
	}
	return beliefs
}

// worth is the expected improvement, times the chances of meeting the limits and of starting,
// over the cost. Each factor can only lower it, so it stops once it is down to the floor.
func (a *acquisition) worth(p Point, floor float64) float64 {
	features := a.features(p)
	worth := a.improvement(features)
	if worth > floor {
		worth *= a.chanceWithinLimits(features)
	}
	if worth > floor && a.crashes != nil && !a.tried[p.key()] {
		// Cubed, because the objectives stay unknown where servers crash, and so stay tempting.
		starts := a.crashes.Predict(features).ChanceBelow(0)
		worth *= starts * starts * starts
	}
	if worth > floor && a.cost != nil {
		worth /= math.Exp(max(0, a.cost.Predict(features).Mean()))
	}
	return worth
}

// improvement is discounted where the noise would hide it (Huang's augmented expected
// improvement). That is also what decides between a repeat and a new point.
func (a *acquisition) improvement(features []float64) float64 {
	beliefs := a.predict(features)
	outcome := make([]gp.Belief, len(beliefs))
	total := 0.0
	for m, front := range a.fronts {
		visible := 0.0
		for k, b := range beliefs {
			noise := a.objectives[k].Noise(m)
			visible = max(visible, 1-noise/math.Hypot(noise, b[m].Deviation))
			outcome[k] = gp.Belief{Mean: b[m].Mean, Deviation: a.boldness * b[m].Deviation}
		}
		total += visible * front.improvement(outcome)
	}
	return total / float64(a.members)
}
