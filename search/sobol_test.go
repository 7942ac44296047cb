package search

import (
	"math"
	"slices"
	"testing"
)

func unitCube(dimensions int) Domain {
	return Domain{Dimensions: slices.Repeat([]Dimension{{Max: 1}}, dimensions)}
}

// emptyCells counts the cells of a 4 by 4 grid that hold no point, over every pair of axes.
func emptyCells(history []Observation) (empty int) {
	for i := range history[0].Point {
		for j := range i {
			cells := map[[2]int]bool{}
			for _, o := range history {
				cells[[2]int{int(4 * o.Point[i]), int(4 * o.Point[j])}] = true
			}
			empty += 16 - len(cells)
		}
	}
	return empty
}

func TestSobolIsMoreEvenThanRandom(t *testing.T) {
	halfCube := unitCube(4)
	halfCube.Resolve = func(p Point) (Point, bool) { return slices.Clone(p), math.Mod(31*p[0]+17*p[1], 1) < 0.5 }
	for name, domain := range map[string]Domain{"unconstrained": unitCube(4), "constrained": halfCube} {
		empty := map[string]int{}
		for seed := range 20 {
			for _, sampler := range []string{"sobol", "random"} {
				empty[sampler] += emptyCells(run(t, domain, Options{Sampler: sampler, Seed: uint64(seed)}, nil, 32, sumOfActive))
			}
		}
		if 3*empty["sobol"] > 2*empty["random"] {
			t.Errorf("%s: empty cells: %v", name, empty)
		}
	}
}

func TestACandidatePoolHasOnePointInEachSliceOfEveryAxis(t *testing.T) {
	s, err := newSpace(unitCube(12), nil)
	if err != nil {
		t.Fatal(err)
	}
	pool, err := s.candidatePool(newRand(1, 1))
	if err != nil {
		t.Fatal(err)
	}
	for i := range s.axes {
		filled := map[int]bool{}
		for _, p := range pool {
			filled[int(p[i]*poolSize)] = true
		}
		if len(filled) != poolSize {
			t.Errorf("axis %d: %d of %d slices hold a point", i, len(filled), poolSize)
		}
	}
}

func TestStartingPointsComeFromOneSequence(t *testing.T) {
	for _, sampler := range []string{"gp", "tpe"} {
		history := run(t, line, Options{Sampler: sampler, Seed: 1}, nil, 16, func(p Point) Observation {
			return Observation{Point: p, State: Stopped}
		})
		filled := map[int]bool{}
		for _, o := range history {
			filled[int(o.Point[0]*8)] = true
		}
		if len(filled) != 8 {
			t.Errorf("%s: 16 starting points lie in %d of 8 slices", sampler, len(filled))
		}
	}
}
