package search

import (
	"math"
	"testing"
)

var bowlDomain = Domain{Dimensions: []Dimension{{Max: 1}, {Min: 1, Max: 1024, Step: 1, Log: true}, {Min: -1, Max: 1}, {Choices: 3}}}

func square(x float64) float64 { return x * x }

// bowl is 1 at (0.3, 128, 0.5, choice 2), and crashes at the top of its first axis.
func bowl(p Point) Observation {
	if p[0] > 0.8 {
		return Observation{Point: p, State: Failed}
	}
	value := 1 + 4*square(p[0]-0.3) + square(math.Log2(p[1]/128)/5) + square(p[2]-0.5)
	if p[3] != 2 {
		value += 0.2
	}
	return measured(value, p...)
}

// bowlRegret is the mean distance of the recommended value from the optimum.
func bowlRegret(t *testing.T, sampler string, trials, seeds int) float64 {
	total := 0.0
	for seed := range seeds {
		options := Options{Sampler: sampler, Seed: uint64(seed)}
		history := run(t, bowlDomain, options, nil, trials, bowl)
		best, _ := Recommend(bowlDomain, history, options)
		total += history[best].Values[0] - 1
	}
	return total / float64(seeds)
}

func TestTPEBeatsRandom(t *testing.T) {
	if tpe, random := bowlRegret(t, "tpe", 50, 30), bowlRegret(t, "random", 50, 30); tpe > random/2 {
		t.Errorf("regret %.3f, against %.3f for random", tpe, random)
	}
}
