package search

import (
	"cmp"
	"fmt"
	"math"
	"slices"
)

// A problem is the checked arguments of one call.
type problem struct {
	*space
	history []Observation
	options Options
	limits  int // entries in each Excess
}

func newProblem(domain Domain, history []Observation, options Options) (*problem, error) {
	s, err := newSpace(domain, history)
	if err != nil {
		return nil, err
	}
	if len(options.Maximize) == 0 {
		options.Maximize = []bool{false}
	}
	p := &problem{space: s, history: history, options: options}
	for i, o := range history {
		if err := p.check(o); err != nil {
			return nil, fmt.Errorf("observation %d: %w", i, err)
		}
		p.limits = max(p.limits, len(o.Excess))
	}
	return p, nil
}

func (p *problem) check(o Observation) error {
	switch {
	case len(o.Point) != len(p.axes):
		return fmt.Errorf("%d coordinates for %d dimensions", len(o.Point), len(p.axes))
	case o.State < Measured || o.State > Pending:
		return fmt.Errorf("unknown state %d", o.State)
	case o.State == Measured && len(o.Values) != len(p.options.Maximize):
		return fmt.Errorf("%d values for %d objectives", len(o.Values), len(p.options.Maximize))
	}
	return nil
}

// loss is an objective's reading, signed so that lower is better. No reading is the worst one.
func (p *problem) loss(o Observation, objective int) float64 {
	switch v := o.Values[objective]; {
	case math.IsNaN(v):
		return math.Inf(1)
	case p.options.Maximize[objective]:
		return -v
	default:
		return v
	}
}

// excess is how far o is past a limit. A limit that o has no entry for did not apply to it.
func (o Observation) excess(limit int) float64 {
	switch {
	case limit >= len(o.Excess):
		return 0
	case math.IsNaN(o.Excess[limit]):
		return math.Inf(1)
	}
	return o.Excess[limit]
}

// A result is the mean of the readings of one point.
type result struct {
	first        int // the index of its first measurement
	readings     int
	loss, excess []float64
}

// violation is 0 if every limit is met.
func (r result) violation() float64 {
	total := 0.0
	for _, e := range r.excess {
		total += max(e, 0)
	}
	return total
}

// results has an entry for each point that was measured and never failed, in the history's order.
func (p *problem) results() []result {
	failed := map[string]bool{}
	for _, o := range p.history {
		if o.State == Failed {
			failed[o.Point.key()] = true
		}
	}
	var results []result
	at := map[string]int{}
	for i, o := range p.history {
		key := o.Point.key()
		if o.State != Measured || failed[key] {
			continue
		}
		if _, ok := at[key]; !ok {
			at[key] = len(results)
			results = append(results, result{first: i, loss: make([]float64, len(o.Values)), excess: make([]float64, p.limits)})
		}
		r := &results[at[key]]
		r.readings++
		for k := range r.loss {
			r.loss[k] += p.loss(o, k)
		}
		for k := range r.excess {
			r.excess[k] += o.excess(k)
		}
	}
	for _, r := range results {
		for _, sums := range [][]float64{r.loss, r.excess} {
			for k := range sums {
				sums[k] /= float64(r.readings)
			}
		}
	}
	return results
}

// ranked returns the results from best to worst: those within the limits by the sum of their
// ranks on the objectives, which puts a point of the Pareto front first, then the nearest misses.
func (p *problem) ranked() []result {
	results := p.results()
	rankSum := make([]int, len(p.history))
	for k := range p.options.Maximize {
		losses := make([]float64, len(results))
		for i, r := range results {
			losses[i] = r.loss[k]
		}
		slices.Sort(losses)
		for _, r := range results {
			rank, _ := slices.BinarySearch(losses, r.loss[k])
			rankSum[r.first] += rank
		}
	}
	slices.SortStableFunc(results, func(a, b result) int {
		return cmp.Or(cmp.Compare(a.violation(), b.violation()), cmp.Compare(rankSum[a.first], rankSum[b.first]))
	})
	return results
}
