package search

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

// BenchmarkPropose has 12 parameters of all kinds, two limits that bind, one that does not, and crashes.
func BenchmarkPropose(b *testing.B) {
	domain := Domain{Dimensions: slices.Repeat([]Dimension{
		{Min: 0.5, Max: 1}, {Min: 16, Max: 4096, Step: 16, Log: true}, {Values: []float64{1, 2, 4, 8, 16}}, {Choices: 3},
	}, 3)}
	for _, trials := range []int{30, 100, 1000} {
		rng := rand.New(rand.NewPCG(1, 1))
		history := run(b, domain, Options{Sampler: "random"}, nil, trials, func(p Point) Observation {
			if p[0]*p[4] > 0.75 {
				return Observation{Point: p, State: Failed}
			}
			value := (1 + math.Abs(math.Log(p[1]/512))) * (2 + p[3]) / p[0] / math.Sqrt(p[2]+p[6]) * math.Exp(0.05*rng.NormFloat64())
			return Observation{Point: p, Values: []float64{value}, Excess: []float64{math.Log(p[1] / 600), math.Log(p[2] * p[8] / 8), -1}}
		})
		b.Run(fmt.Sprint(trials, "-trials"), func(b *testing.B) {
			for b.Loop() {
				if _, err := Propose(domain, history, Options{Sampler: "gp"}); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
