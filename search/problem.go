package search

import (
	"fmt"
	"math"
)

// A problem is the validated arguments of one call.
type problem struct {
	*space
	history    []Observation
	options    Options
	sampler    sampler
	limitCount int // entries in each Excess
}

func newProblem(domain Domain, history []Observation, options Options) (*problem, error) {
	chosen, err := samplerNamed(options.Sampler)
	if err != nil {
		return nil, err
	}
	s, err := newSpace(domain, history)
	if err != nil {
		return nil, err
	}
	if len(options.Maximize) == 0 {
		options.Maximize = []bool{false}
	}
	p := &problem{space: s, history: history, options: options, sampler: chosen}
	for i, o := range history {
		if err := p.check(o); err != nil {
			return nil, fmt.Errorf("observation %d: %w", i, err)
		}
		p.limitCount = max(p.limitCount, len(o.Excess))
	}
	for i, o := range options.Prior {
		if err := p.check(o); err != nil {
			return nil, fmt.Errorf("prior observation %d: %w", i, err)
		}
	}
	return p, nil
}

func (p *problem) check(o Observation) error {
	switch {
	case len(o.Point) != len(p.axes):
		return fmt.Errorf("%d coordinates for %d dimensions", len(o.Point), len(p.axes))
	case o.State < Measured || o.State > Stopped:
		return fmt.Errorf("unknown state %d", o.State)
	case o.State == Measured && len(o.Values) != len(p.options.Maximize):
		return fmt.Errorf("%d values for %d objectives", len(o.Values), len(p.options.Maximize))
	}
	return nil
}

// loss is an objective's value, signed so that lower is better. A missing value is +Inf.
func (p *problem) loss(o Observation, objective int) float64 {
	switch {
	case objective >= len(o.Values) || !finite(o.Values[objective]):
		return math.Inf(1)
	case p.options.Maximize[objective]:
		return -o.Values[objective]
	}
	return o.Values[objective]
}

func (p *problem) pointsIn(state State) []Point {
	var points []Point
	for _, o := range p.history {
		if o.State == state {
			points = append(points, o.Point)
		}
	}
	return points
}

// excess is how far o is past a limit. A limit that o has no entry for did not apply to it.
func (o Observation) excess(limit int) float64 {
	switch {
	case limit >= len(o.Excess):
		return 0
	case math.IsNaN(o.Excess[limit]):
		return math.Inf(1)
	}
	return max(o.Excess[limit], -math.MaxFloat32) // so that no sum is NaN
}
