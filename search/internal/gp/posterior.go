package gp

import "math"

// Posterior is a normal distribution for the function's value, without the noise.
type Posterior struct{ Mean, StdDev float64 }

// ProbBelow is the probability that the value is less than level.
func (p Posterior) ProbBelow(level float64) float64 {
	return math.Erfc((p.Mean-level)/p.StdDev/math.Sqrt2) / 2
}

// ExpectedImprovement is the expectation of max(0, level - value).
func (p Posterior) ExpectedImprovement(level float64) float64 {
	z := (level - p.Mean) / p.StdDev
	return p.StdDev * max(0, z*p.ProbBelow(level)+math.Exp(-z*z/2)/math.Sqrt(2*math.Pi))
}

// Posteriors has one posterior for each member of an ensemble.
type Posteriors []Posterior

// Mean is the ensemble's expected value.
func (ps Posteriors) Mean() float64 {
	total := 0.0
	for _, p := range ps {
		total += p.Mean
	}
	return total / float64(len(ps))
}

// ProbBelow is the ensemble's probability that the value is less than level.
func (ps Posteriors) ProbBelow(level float64) float64 {
	total := 0.0
	for _, p := range ps {
		total += p.ProbBelow(level)
	}
	return total / float64(len(ps))
}
