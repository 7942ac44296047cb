package search

import (
	"math"
	"math/rand/v2"
	"slices"

	"autotune/search/internal/gp"

	"gonum.org/v1/gonum/stat"
)

const (
	// typicalNoise is how much two launches of one configuration are expected to differ.
	typicalNoise = 0.04
	maxLeaders   = 64

	// An ensemble has memberBudget members over the number of points, within these bounds: with
	// more points each member costs more, and they differ less.
	memberBudget = 720
	minMembers   = 4
	maxMembers   = 24
)

// A surrogate is what the history implies about any point.
type surrogate struct {
	*problem
	rng       *rand.Rand
	witnesses []witness
	pending   [][]float64
	members   int // of each model's ensemble

	leaders    []result // the best of the contenders
	objectives []objectiveModel
	limits     []*gp.Model // of those that may be broken; each is met below 0
}

// newSurrogate needs at least one contender.
func newSurrogate(p *problem, pending []Point, rng *rand.Rand) *surrogate {
	s := &surrogate{problem: p, rng: rng, witnesses: p.witnesses(rng), leaders: p.contenders()}
	s.leaders = s.leaders[:min(len(s.leaders), maxLeaders)]
	for _, point := range pending {
		s.pending = append(s.pending, p.features(point))
	}
	s.members = max(minMembers, min(maxMembers, memberBudget/(len(s.witnesses)+len(pending))))

	for k := range p.options.Maximize {
		readings, q := p.objectiveReadings(s.witnesses, k)
		s.objectives = append(s.objectives, objectiveModel{s.fit(readings, s.pending, priorFor(readings)), q})
	}
	for k := range p.limitCount {
		if readings := s.limitReadings(k); mayBreak(readings) {
			s.limits = append(s.limits, s.fit(readings, s.pending, priorFor(readings)))
		}
	}
	return s
}

func (s *surrogate) fit(readings []gp.Reading, pending [][]float64, prior gp.Prior) *gp.Model {
	return gp.Fit(gp.Data{Inputs: s.inputs(), Readings: readings, Pending: pending, Prior: prior}, s.members, s.rng)
}

func ys(readings []gp.Reading) []float64 {
	values := make([]float64, len(readings))
	for i, r := range readings {
		values[i] = r.Y
	}
	return values
}

// priorFor takes the readings' own mean and spread. It adds one deviation of 20%, so that a few
// equal readings do not prove the function flat.
func priorFor(readings []gp.Reading) gp.Prior {
	mean, variance := stat.PopMeanVariance(ys(readings), nil)
	return gp.Prior{Mean: mean, Scale: math.Sqrt(variance + 0.2*0.2/float64(len(readings))), Noise: typicalNoise}
}

// limitReadings squashes the excess on both sides, as only its sign matters in the end.
func (s *surrogate) limitReadings(k int) []gp.Reading {
	const knee = 0.3
	var readings []gp.Reading
	for _, w := range s.witnesses {
		if w.State == Failed || k >= len(w.Excess) {
			continue
		}
		if excess := w.excess(k); !math.IsInf(excess, 1) {
			x := clamp(excess, -10, 10) / knee
			r := w.reading(knee * math.Asinh(x))
			r.NoiseGain = 1 / math.Hypot(1, x)
			readings = append(readings, r)
		} else if w.State == Measured {
			r := w.reading(knee)
			r.Bound = gp.AtLeast
			readings = append(readings, r)
		}
	}
	return readings
}

// mayBreak is false for a limit that is further from every reading than they are from each other.
// Most guard rails are, and need no model.
func mayBreak(readings []gp.Reading) bool {
	if len(readings) == 0 {
		return false
	}
	low, high := slices.Min(ys(readings)), slices.Max(ys(readings))
	return high+(high-low) > -5*typicalNoise
}

// chanceWithinLimits is the probability that the point with these features meets every limit. The
// margin keeps an exact reading that sits on its limit from counting as a toss of a coin.
func (s *surrogate) chanceWithinLimits(features []float64) float64 {
	chance := 1.0
	for _, limit := range s.limits {
		chance *= limit.Predict(features).ChanceBelow(0.01)
	}
	return chance
}

// fitCrashes returns a model that is below 0 where a server starts, or nil if all have.
func (s *surrogate) fitCrashes() *gp.Model {
	if !slices.ContainsFunc(s.witnesses, func(w witness) bool { return w.State == Failed }) {
		return nil
	}
	readings := make([]gp.Reading, len(s.witnesses))
	for i, w := range s.witnesses {
		readings[i] = w.reading(0)
		readings[i].Bound = gp.AtMost
		if w.State == Failed {
			readings[i].Bound = gp.AtLeast
		}
	}
	return s.fit(readings, nil, gp.Prior{Mean: -0.7, Scale: 1, Noise: 0.15})
}

// fitCost returns a model of the logarithm of a launch's duration, relative to the shortest so
// far, or nil if none was timed.
func (s *surrogate) fitCost() *gp.Model {
	var readings []gp.Reading
	for _, w := range s.witnesses {
		if !w.foreign && w.Seconds > 0 && finite(w.Seconds) {
			readings = append(readings, gp.Reading{X: w.features, Y: math.Log(w.Seconds), NoiseGain: 1})
		}
	}
	if len(readings) == 0 {
		return nil
	}
	shortest := slices.Min(ys(readings))
	for i := range readings {
		readings[i].Y -= shortest
	}
	return s.fit(readings, nil, priorFor(readings))
}
