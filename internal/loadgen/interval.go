package loadgen

import (
	"math"
	"sort"

	"autotune/internal/record"

	"gonum.org/v1/gonum/stat/distuv"
)

const (
	intervalTail = 0.025
	// From here on the binomial is as good as normal, and its exact form converges slowly.
	normalFrom = 20_000
)

// interval follows from the number of samples below the true percentile, which is binomial.
func (r ranked) interval(p float64) record.Interval {
	n, share := float64(r.count), p/100
	atMost := distuv.Binomial{N: n, P: share}.CDF
	if r.count >= normalFrom {
		atMost = distuv.Normal{Mu: n*share - 0.5, Sigma: math.Sqrt(n * share * (1 - share))}.CDF
	}
	low := sort.Search(r.count, func(k int) bool { return atMost(float64(k)) > intervalTail }) - 1
	high := sort.Search(r.count, func(k int) bool { return atMost(float64(k)) >= 1-intervalTail })
	i := record.Interval{Samples: r.count, TooFew: high == r.count}
	if low >= 0 {
		i.Low = new(r.at(low))
	}
	if !i.TooFew {
		i.High = new(r.at(high))
	}
	return i
}

func (t *tally) intervals() map[string]record.Interval {
	intervals := map[string]record.Interval{}
	for name, d := range t.timings() {
		if d.count == 0 {
			continue
		}
		sorted := d.ranked()
		for _, p := range percentiles {
			intervals[percentileName(p, name)] = sorted.interval(p)
		}
	}
	return intervals
}
