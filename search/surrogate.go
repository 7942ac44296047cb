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
	// typicalCurvature expects the ends of a range to be worse than its middle. Without it the first launches
	// go to the corners, where a model is least certain and a server most often slow or broken.
	typicalCurvature = 0.25
	maxTop           = 64

	// The ensemble size is memberBudget divided by the number of points, within these bounds. With more
	// points each member costs more, and the members differ less.
	memberBudget = 720
	minMembers   = 4
	maxMembers   = 24
)

// A surrogate holds the models of the objectives and the limits, fitted to the history.
type surrogate struct {
	*problem
	rng      *rand.Rand
	training []trainingPoint
	pending  [][]float64
	members  int // of each model's ensemble

	top        []result // the best complete results
	objectives []objectiveModel
	limits     []*gp.Model // of those that may be violated; each is met below 0
}

// newSurrogate needs at least one complete result.
func newSurrogate(p *problem, pending []Point, rng *rand.Rand) *surrogate {
	s := &surrogate{problem: p, rng: rng, training: p.training(rng), top: p.completeResults()}
	s.top = s.top[:min(len(s.top), maxTop)]
	for _, point := range pending {
		s.pending = append(s.pending, p.features(point))
	}
	s.members = max(minMembers, min(maxMembers, memberBudget/(len(s.training)+len(pending))))

	for k := range p.options.Maximize {
		observations, c := p.objectiveObservations(s.training, k)
		prior := priorFor(observations)
		prior.Curvature = typicalCurvature
		s.objectives = append(s.objectives, objectiveModel{s.fit(observations, s.pending, prior), c})
	}
	for k := range p.limitCount {
		if observations := s.limitObservations(k); mayBeViolated(observations) {
			s.limits = append(s.limits, s.fit(observations, s.pending, priorFor(observations)))
		}
	}
	return s
}

func (s *surrogate) fit(observations []gp.Observation, pending [][]float64, prior gp.Prior) *gp.Model {
	return gp.Fit(gp.Data{Inputs: s.inputs(), Observations: observations, Pending: pending, Prior: prior}, s.members, s.rng)
}

func ys(observations []gp.Observation) []float64 {
	values := make([]float64, len(observations))
	for i, o := range observations {
		values[i] = o.Y
	}
	return values
}

// priorFor uses the observations' own mean and variance. It adds one pseudo-observation that is 20% off,
// so that a few equal values do not imply a flat function.
func priorFor(observations []gp.Observation) gp.Prior {
	mean, variance := stat.PopMeanVariance(ys(observations), nil)
	return gp.Prior{Mean: mean, Scale: math.Sqrt(variance + 0.2*0.2/float64(len(observations))), Noise: typicalNoise}
}

// limitObservations compresses the excess on both sides, because only its sign matters.
func (s *surrogate) limitObservations(k int) []gp.Observation {
	const knee = 0.3
	var observations []gp.Observation
	for _, t := range s.training {
		if t.State == Failed || k >= len(t.Excess) {
			continue
		}
		if excess := t.excess(k); !math.IsInf(excess, 1) {
			x := clamp(excess, -10, 10) / knee
			o := t.observation(knee * math.Asinh(x))
			o.NoiseScale = 1 / math.Hypot(1, x)
			observations = append(observations, o)
		} else if t.State == Measured {
			o := t.observation(knee)
			o.Bound = gp.AtLeast
			observations = append(observations, o)
		}
	}
	return observations
}

// mayBeViolated is false for a limit that is further from every observation than they are from each other.
// Most guard rails are, and need no model.
func mayBeViolated(observations []gp.Observation) bool {
	if len(observations) == 0 {
		return false
	}
	low, high := slices.Min(ys(observations)), slices.Max(ys(observations))
	return high+(high-low) > -5*typicalNoise
}

// probWithinLimits is the probability that a point meets every limit. The margin keeps a noiseless
// measurement that is exactly on its limit from getting a probability of one half.
func (s *surrogate) probWithinLimits(features []float64) float64 {
	prob := 1.0
	for _, limit := range s.limits {
		prob *= limit.Predict(features).ProbBelow(0.01)
	}
	return prob
}

// fitCost returns a model of the logarithm of a launch's duration, relative to the shortest so
// far, or nil if none was timed.
func (s *surrogate) fitCost() *gp.Model {
	var observations []gp.Observation
	for _, t := range s.training {
		if !t.warmStart && t.Seconds > 0 && finite(t.Seconds) {
			observations = append(observations, gp.Observation{X: t.features, Y: math.Log(t.Seconds), NoiseScale: 1})
		}
	}
	if len(observations) == 0 {
		return nil
	}
	shortest := slices.Min(ys(observations))
	for i := range observations {
		observations[i].Y -= shortest
	}
	return s.fit(observations, nil, priorFor(observations))
}
