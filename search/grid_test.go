package search

import (
	"math"
	"slices"
	"testing"
)

func TestTheGridIsCoarseFirstAndThenRefined(t *testing.T) {
	domain := Domain{Dimensions: []Dimension{{Min: 16, Max: 4096, Step: 1, Log: true}}}
	var got []float64
	for _, o := range run(t, domain, Options{Sampler: "grid"}, nil, 9, sumOfActive) {
		got = append(got, o.Point[0])
	}
	slices.Sort(got[:5])
	slices.Sort(got[5:])
	if want := []float64{16, 64, 256, 1024, 4096, 32, 128, 512, 2048}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestAGridCutShortHasTriedEveryLevel(t *testing.T) {
	domain := Domain{Dimensions: []Dimension{{Choices: 5}, {Max: 1}, {Min: 1, Max: 5, Step: 1}}}
	history := run(t, domain, Options{Sampler: "grid"}, nil, 5, sumOfActive)
	for i := range domain.Dimensions {
		levels := map[uint64]bool{}
		for _, o := range history {
			levels[math.Float64bits(o.Point[i])] = true
		}
		if len(levels) != 5 {
			t.Errorf("dimension %d: %d levels in 5 trials", i, len(levels))
		}
	}
}
