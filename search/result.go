package search

import (
	"cmp"
	"slices"

	"gonum.org/v1/gonum/floats"
)

// A result is the mean of the measurements of one point.
type result struct {
	first        int // the index of its first measurement
	count        int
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

// complete reports whether every objective was measured.
func (r result) complete() bool { return finite(floats.Sum(r.loss)) }

// results has an entry for each point that was measured and never failed, in the history's order.
func (p *problem) results() []result {
	failed := map[string]bool{}
	for _, point := range p.pointsIn(Failed) {
		failed[point.key()] = true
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
			results = append(results, result{first: i, loss: make([]float64, len(o.Values)), excess: make([]float64, p.limitCount)})
		}
		r := &results[at[key]]
		r.count++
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
				sums[k] /= float64(r.count)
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

// completeResults returns the results that have every objective, best first, starting with the Pareto
// front.
func (p *problem) completeResults() []result {
	completeResults := p.paretoResults()
	onFront := map[int]bool{}
	for _, r := range completeResults {
		onFront[r.first] = true
	}
	for _, r := range p.ranked() {
		if r.complete() && !onFront[r.first] {
			completeResults = append(completeResults, r)
		}
	}
	return completeResults
}

func recommendByMean(p *problem) (result, bool) {
	ranked := p.ranked()
	if len(ranked) == 0 {
		return result{}, false
	}
	return ranked[0], true
}
