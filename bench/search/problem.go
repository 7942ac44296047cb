package main

import (
	"cmp"
	"iter"
	"math"
	"math/rand/v2"
	"slices"

	"autotune/search"
)

const (
	noise        = 0.05 // the standard deviation of a measurement's logarithm
	sloTolerance = 1.05 // a breach within the noise is not held against a sampler
)

// A problem is a finite space in which every configuration's true metrics are known.
type problem struct {
	domain   search.Domain
	maximize bool
	limits   []float64
	// metrics returns the objective and then each limited metric, or nil for a crash.
	metrics  func(search.Point) []float64
	baseline search.Point
	optimum  float64
}

// solve finds the optimum among the points. Unless a baseline is set, it is the median of those
// that meet the limits. It reports whether any does.
func (p *problem) solve(points iter.Seq[search.Point]) bool {
	type entry struct {
		point search.Point
		cost  float64
	}
	var ranked []entry
	for point := range points {
		if m := p.metrics(point); m != nil && p.within(m, 1) {
			ranked = append(ranked, entry{slices.Clone(point), p.cost(m)})
		}
	}
	if len(ranked) == 0 {
		return false
	}
	slices.SortFunc(ranked, func(a, b entry) int {
		if a.cost == b.cost {
			return slices.Compare(a.point, b.point)
		}
		return cmp.Compare(a.cost, b.cost)
	})
	p.optimum = ranked[0].cost
	if p.baseline == nil {
		p.baseline = ranked[len(ranked)/2].point
	}
	return true
}

func (p *problem) cost(metrics []float64) float64 {
	if p.maximize {
		return -math.Log(metrics[0])
	}
	return math.Log(metrics[0])
}

func (p *problem) within(metrics []float64, tolerance float64) bool {
	for i, limit := range p.limits {
		if metrics[1+i] > limit*tolerance {
			return false
		}
	}
	return true
}

func (p *problem) launch(point search.Point, rng *rand.Rand) search.Observation {
	m := p.metrics(point)
	if m == nil {
		return search.Observation{Point: point, State: search.Failed}
	}
	o := search.Observation{Point: point, Values: []float64{m[0] * math.Exp(noise*rng.NormFloat64())}}
	for i, limit := range p.limits {
		o.Excess = append(o.Excess, math.Log(m[1+i]/limit)+noise*rng.NormFloat64())
	}
	return o
}

// gap is 0 at the optimum, 0.5 when twice as bad, and 1 for a crash or a broken limit.
func (p *problem) gap(point search.Point) float64 {
	m := p.metrics(point)
	if m == nil || !p.within(m, sloTolerance) {
		return 1
	}
	return max(0, 1-math.Exp(p.optimum-p.cost(m)))
}
