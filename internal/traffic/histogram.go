package traffic

import (
	"cmp"
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat/distuv"

	"autotune/internal/workload"
)

// Histogram is how many values fell in each range, and their exact sum.
type Histogram struct {
	Count   float64  `json:"count"`
	Sum     float64  `json:"sum"`
	Buckets []Bucket `json:"buckets,omitempty"` // those that are not empty, from the lowest
}

// Bucket is a lower bound, an upper bound and a count. An array keeps the stored history small.
type Bucket [3]float64

func (b Bucket) low() float64   { return b[0] }
func (b Bucket) high() float64  { return b[1] }
func (b Bucket) count() float64 { return b[2] }

func (h Histogram) find(b Bucket) (int, bool) {
	return slices.BinarySearchFunc(h.Buckets, b, func(x, y Bucket) int { return cmp.Or(cmp.Compare(x.high(), y.high()), cmp.Compare(x.low(), y.low())) })
}

func (h *Histogram) add(other Histogram) {
	h.Count, h.Sum = h.Count+other.Count, h.Sum+other.Sum
	for _, b := range other.Buckets {
		if i, found := h.find(b); found {
			h.Buckets[i][2] += b.count()
		} else {
			h.Buckets = slices.Insert(h.Buckets, i, b)
		}
	}
}

// Mean is 0 for an empty histogram.
func (h Histogram) Mean() float64 { return h.Sum / cmp.Or(h.Count, 1) }

// centres is each bucket's mean before the sum is considered. Lengths and latencies thin out towards the upper bound.
func (h Histogram) centres() []float64 {
	centres := make([]float64, len(h.Buckets))
	for i, b := range h.Buckets {
		centres[i] = cmp.Or(math.Sqrt(b.low()*b.high()), b.high()/2)
	}
	return centres
}

// matchSum moves the buckets' means, each by the same part of the room that it has, until they give the exact sum.
func (h Histogram) matchSum(means []float64) {
	var count, sum, up, down float64
	for i, b := range h.Buckets {
		count, sum = count+b.count(), sum+b.count()*means[i]
		up, down = up+b.count()*(b.high()-means[i]), down+b.count()*(means[i]-b.low())
	}
	missing := h.Mean()*count - sum
	for i, b := range h.Buckets {
		if missing > 0 && up > 0 {
			means[i] += missing / up * (b.high() - means[i])
		} else if missing < 0 && down > 0 {
			means[i] += max(missing/down, -1) * (means[i] - b.low())
		}
	}
}

// reach is how far values that are spread evenly around a mean can lie from it, within the bucket.
func (b Bucket) reach(mean float64) float64 { return max(min(mean-b.low(), b.high()-mean), 0) }

// quantile is an estimate within the bucket that holds it. There must be one.
func (h Histogram) quantile(q float64) float64 {
	var count, below float64
	for _, b := range h.Buckets {
		count += b.count()
	}
	i := 0
	for ; i < len(h.Buckets)-1 && below+h.Buckets[i].count() < q*count; i++ {
		below += h.Buckets[i].count()
	}
	b := h.Buckets[i]
	if b.low() > 0 && 2*b.count() <= count { // a tail thins out quickly, as a log-normal's does
		z := func(rank float64) float64 { return distuv.UnitNormal.Quantile((rank + 0.5) / (count + 1)) }
		return b.low() * math.Pow(b.high()/b.low(), (z(q*count)-z(below))/(z(below+b.count())-z(below)))
	}
	means := h.centres() // the sum says most about the fullest bucket
	h.matchSum(means)
	return means[i] + b.reach(means[i])*(2*(q*count-below)/b.count()-1)
}

// lengthsOf estimates the distribution behind the histograms of successive intervals.
//
// An engine's buckets are wide: one holds all prompts of 2,001 to 5,000 tokens. But each interval also has the exact
// sum of its few requests, so a regression of the sums on the counts finds each bucket's own mean, and its residuals
// how far the lengths spread around that.
func lengthsOf(parts []Histogram) workload.Lengths {
	var whole Histogram
	for _, part := range parts {
		whole.add(part)
	}
	if whole.Count == 0 || whole.Sum == 0 {
		return nil
	} else if len(whole.Buckets) == 0 {
		return workload.Lengths{lengthRange(whole.Mean(), 0, 1)}
	}
	means, spread := whole.regress(parts)
	whole.matchSum(means)
	var count float64
	for _, b := range whole.Buckets {
		count += b.count()
	}
	var lengths workload.Lengths
	for i, b := range whole.Buckets {
		lengths = append(lengths, lengthRange(means[i], min(b.reach(means[i]), spread*(b.high()-b.low())), b.count()/count))
	}
	return lengths
}

func lengthRange(mean, reach, share float64) workload.Range {
	reach = min(reach, max(mean-1, 0)) // a bucket may begin at 0, and no length does
	return workload.Range{Low: max(int(math.Round(mean-reach)), 1), High: max(int(math.Round(mean+reach)), 1), Share: share}
}

// regress returns each bucket's mean, and how far the values reach from it as a share of the bucket's width.
func (h Histogram) regress(parts []Histogram) (means []float64, spread float64) {
	const spareParts = 10 // beyond one for each bucket, to estimate the spread from
	means, n := h.centres(), len(h.Buckets)
	// The unknowns are shifts from the centres, in widths. The identity is a prior as strong as one request.
	normal, right := mat.NewSymDense(n, nil), mat.NewVecDense(n, nil)
	for i := range n {
		normal.SetSym(i, i, 1)
	}
	var squares, rows float64
	for _, part := range parts {
		row, residual, variance := mat.NewVecDense(n, nil), part.Sum, 0.0
		for _, b := range part.Buckets {
			i, _ := h.find(b)
			width := b.high() - b.low()
			row.SetVec(i, b.count()*width)
			residual, variance = residual-b.count()*means[i], variance+b.count()*width*width
		}
		if variance > 0 {
			normal.SymRankOne(normal, 1/variance, row)
			right.AddScaledVec(right, residual/variance, row)
			squares, rows = squares+residual*residual/variance, rows+1
		}
	}
	var shifts mat.VecDense
	if rows < float64(n+spareParts) || shifts.SolveVec(normal, right) != nil {
		return means, 0.5
	}
	for i, b := range h.Buckets {
		means[i] = min(max(means[i]+shifts.AtVec(i)*(b.high()-b.low()), b.low()), b.high())
	}
	unexplained := max(squares-mat.Dot(&shifts, right)-mat.Dot(&shifts, &shifts), 0)
	return means, math.Sqrt(3 * unexplained / (rows - float64(n))) // an even spread reaches √3 standard deviations
}

// lengthTally sums exact lengths in ranges that grow by half, so that a log of any size takes little memory.
type lengthTally map[int]struct{ count, sum, squares, low, high float64 }

func (t lengthTally) add(tokens int) {
	if tokens <= 0 {
		return
	}
	x := float64(tokens)
	key := int(math.Log(x) / math.Log(1.5))
	r := t[key]
	r.count, r.sum, r.squares, r.low, r.high = r.count+1, r.sum+x, r.squares+x*x, min(cmp.Or(r.low, x), x), max(r.high, x)
	t[key] = r
}

func (t lengthTally) lengths() (lengths workload.Lengths) {
	var count float64
	for _, r := range t {
		count += r.count
	}
	for _, r := range t {
		mean := r.sum / r.count
		reach := min(math.Sqrt(3*max(r.squares/r.count-mean*mean, 0)), mean-r.low, r.high-mean)
		lengths = append(lengths, lengthRange(mean, reach, r.count/count))
	}
	slices.SortFunc(lengths, func(a, b workload.Range) int { return a.Low - b.Low })
	return lengths
}
