package loadgen

import (
	"math"
	"sort"

	"gonum.org/v1/gonum/stat/distuv"
)

// Interval holds the true percentile with 95% confidence, if the samples are independent. It assumes no distribution:
// its ends are two of the samples. An end that the samples cannot place is nil.
type Interval struct {
	Low     *float64 `json:"low,omitempty"`
	High    *float64 `json:"high,omitempty"`
	Samples int      `json:"samples"`
	// TooFew is set where there is no upper end: a p99 needs 368 samples, a p95 72, a p90 36 and a median 6.
	TooFew bool `json:"too_few,omitempty"`
}

const (
	intervalTail = 0.025
	// From here on the binomial is as good as normal, and its exact form converges slowly.
	normalFrom = 20_000
)

// interval follows from the number of samples below the true percentile, which is binomial.
func (r ranked) interval(p float64) Interval {
	n, share := float64(r.count), p/100
	atMost := distuv.Binomial{N: n, P: share}.CDF
	if r.count >= normalFrom {
		atMost = distuv.Normal{Mu: n*share - 0.5, Sigma: math.Sqrt(n * share * (1 - share))}.CDF
	}
	low := sort.Search(r.count, func(k int) bool { return atMost(float64(k)) > intervalTail }) - 1
	high := sort.Search(r.count, func(k int) bool { return atMost(float64(k)) >= 1-intervalTail })
	i := Interval{Samples: r.count, TooFew: high == r.count}
	if low >= 0 {
		i.Low = new(r.at(low))
	}
	if !i.TooFew {
		i.High = new(r.at(high))
	}
	return i
}

func (t *tally) intervals() map[string]Interval {
	intervals := map[string]Interval{}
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
