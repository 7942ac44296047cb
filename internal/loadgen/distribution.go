package loadgen

import (
	"maps"
	"math"
	"slices"
	"sort"

	"gonum.org/v1/gonum/stat/distuv"

	"autotune/internal/record"
)

// distribution collects non-negative values in bounded memory. Values within 0.1% of each other share a bucket
// and are read back as its mean, so a small sample is nearly always exact and a large one is right to 0.1%.
type distribution struct {
	buckets map[uint32]bucket
	count   int
	sum     float64
}

type bucket struct {
	count int
	sum   float64
}

func (d *distribution) add(x float64) {
	if d.buckets == nil {
		d.buckets = map[uint32]bucket{}
	}
	x = max(x, 0)
	key := math.Float32bits(float32(x)) >> 13 // the exponent and ten bits of the fraction, which sort as the values do
	b := d.buckets[key]
	d.buckets[key] = bucket{b.count + 1, b.sum + x}
	d.count++
	d.sum += x
}

func (d *distribution) mean() float64 { return d.sum / float64(d.count) }

// ranked is a distribution in order.
type ranked struct {
	values []float64
	upTo   []int // how many values lie in this bucket and those before it
	count  int
}

func (d *distribution) ranked() ranked {
	var r ranked
	for _, key := range slices.Sorted(maps.Keys(d.buckets)) {
		b := d.buckets[key]
		r.count += b.count
		r.values = append(r.values, b.sum/float64(b.count))
		r.upTo = append(r.upTo, r.count)
	}
	return r
}

// at is the value of a rank, counted from 0.
func (r ranked) at(rank int) float64 {
	i, _ := slices.BinarySearch(r.upTo, rank+1)
	return r.values[i]
}

// percentile interpolates between ranks as NumPy does by default: the median of 1, 2, 3 is 2.
func (r ranked) percentile(p float64) float64 {
	position := p / 100 * float64(r.count-1)
	below := int(position)
	low, high := r.at(below), r.at(min(below+1, r.count-1))
	return low + (high-low)*(position-float64(below))
}

// curvePercentiles are closer together in the tail, where configurations differ most.
var curvePercentiles = []float64{0, 5, 10, 20, 30, 40, 50, 60, 70, 80, 85, 90, 95, 98, 99, 99.9, 100}

func (r ranked) curve() record.Curve {
	c := record.Curve{Samples: r.count}
	for _, p := range curvePercentiles {
		c.Points = append(c.Points, [2]float64{p, math.Round(r.percentile(p)*1000) / 1000})
	}
	return c
}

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
