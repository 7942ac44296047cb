package search

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"autotune/search/internal/gp"
)

func TestFront(t *testing.T) {
	both := func(latency, throughput, excess, x float64) Observation {
		return Observation{Point: Point{x}, Values: []float64{latency, throughput}, Excess: []float64{excess}}
	}
	history := []Observation{
		both(30, 300, -1, 0),
		both(20, 150, -1, 0.1), // beaten by the next
		both(20, 280, -1, 0.2),
		both(5, 900, 1, 0.3),  // past the limit
		both(6, 800, -1, 0.4), // crashes later
		both(18, 100, -1, 0.5),
		{Point: Point{0.4}, State: Failed},
		{Point: Point{0.6}, State: Stopped, Values: []float64{1, 1000}},
	}
	eachSampler(t, func(t *testing.T, options Options) {
		options.Maximize = []bool{false, true}
		front := Front(line, history, options)
		if want := []int{5, 2, 0}; !slices.Equal(front, want) {
			t.Errorf("got %v, want %v", front, want)
		}
		if best, _ := Recommend(line, history, options); !slices.Contains(front, best) {
			t.Errorf("recommended %d, which is not on the front", best)
		}
	})
}

// area is what the front dominates below (right, top).
func (f front) area(right, top float64) (area float64) {
	for _, p := range f {
		if p[0] < right && p[1] < top {
			area, top = area+(right-p[0])*(top-p[1]), p[1]
		}
	}
	return area
}

func TestExpectedAreaAgreesWithSimulation(t *testing.T) {
	f := newFront([][]float64{{1, 4}, {3, 1}, {2, 2}, {3, 3}})
	rng := rand.New(rand.NewPCG(1, 1))
	const draws = 40000
	want := 0.0
	for range draws {
		outcome := []float64{2 + rng.NormFloat64(), 2.5 + 1.5*rng.NormFloat64()}
		want += (newFront(append(slices.Clone(f), outcome)).area(4, 5) - f.area(4, 5)) / draws
	}
	if got := f.expectedArea([]gp.Posterior{{Mean: 2, StdDev: 1}, {Mean: 2.5, StdDev: 1.5}}, 4, 5); math.Abs(got/want-1) > 0.03 {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestGPFindsTheParetoFront(t *testing.T) {
	domain := Domain{Dimensions: []Dimension{{Max: 1}, {Max: 1}, {Max: 1}}}
	area := func(sampler string) float64 {
		options := Options{Sampler: sampler, Maximize: []bool{false, false}}
		history := run(t, domain, options, nil, 24, func(p Point) Observation {
			penalty := 3*square(p[1]-0.3) + p[2]
			return Observation{Point: p, Values: []float64{math.Exp(p[0] + penalty), math.Exp(1 - p[0] + penalty)}}
		})
		var f front
		for _, i := range Front(domain, history, options) {
			f = append(f, []float64{math.Log(history[i].Values[0]), math.Log(history[i].Values[1])})
		}
		return f.area(1, 1)
	}
	if got, random := area("gp"), area("random"); got < 0.4 || got < 1.3*random {
		t.Errorf("area %.2f of the true 0.5, against %.2f for random", got, random)
	}
}
