package gp

import "math"

// Belief is a normal distribution for the function's value, without the noise.
type Belief struct{ Mean, Deviation float64 }

// ChanceBelow is the probability that the value is less than level.
func (b Belief) ChanceBelow(level float64) float64 {
	return math.Erfc((b.Mean-level)/b.Deviation/math.Sqrt2) / 2
}

// Shortfall is the expectation of max(0, level - value): the expected improvement on level.
func (b Belief) Shortfall(level float64) float64 {
	z := (level - b.Mean) / b.Deviation
	return b.Deviation * max(0, z*b.ChanceBelow(level)+math.Exp(-z*z/2)/math.Sqrt(2*math.Pi))
}

// Beliefs has one belief for each member of an ensemble.
type Beliefs []Belief

// Mean is the ensemble's expected value.
func (bs Beliefs) Mean() float64 {
	total := 0.0
	for _, b := range bs {
		total += b.Mean
	}
	return total / float64(len(bs))
}

// ChanceBelow is the ensemble's probability that the value is less than level.
func (bs Beliefs) ChanceBelow(level float64) float64 {
	total := 0.0
	for _, b := range bs {
		total += b.ChanceBelow(level)
	}
	return total / float64(len(bs))
}
