package capacity

import (
	"cmp"
	"math"
	"slices"

	"autotune/objectives"
)

// Point is an open loop at one rate.
type Point struct {
	Rate    float64            `json:"rate"` // requests a second, as sent
	Metrics objectives.Metrics `json:"metrics"`
	// Requests weighs the point. A prediction may leave it 0.
	Requests int `json:"requests,omitempty"`
	// Saturation, if positive, says that a queue built up, and is the rate at which the server worked it off.
	Saturation float64 `json:"saturation,omitempty"`
}

// Curve is a server's latency against its load.
type Curve []Point

// Sorted returns a copy in order of rate.
func (c Curve) Sorted() Curve {
	return slices.SortedStableFunc(slices.Values(c), func(a, b Point) int { return cmp.Compare(a.Rate, b.Rate) })
}

// TokensPerRequest is the mean length of an answer, or 0 if the metrics do not tell.
func (c Curve) TokensPerRequest() float64 {
	var tokens, weights float64
	for _, p := range c {
		if requests := p.Metrics["request-rate"]; requests > 0 {
			tokens, weights = tokens+p.weight()*p.Metrics["throughput"]/requests, weights+p.weight()
		}
	}
	return tokens / max(weights, 1)
}

func (p Point) weight() float64 { return float64(max(p.Requests, 1)) }

// Limits leaves out the SLOs that more load does not break: those on a rate or on efficiency.
func Limits(slos []objectives.SLO) []objectives.SLO {
	return slices.DeleteFunc(slices.Clone(slos), func(slo objectives.SLO) bool { return slo.Op[0] == '>' })
}

// MaxRate is the highest rate that meets the SLOs and builds no queue, or 0. atLeast says that the curve ends before it.
//
// A tail percentile is noisy, so one lucky or unlucky point does not decide: points that contradict each other are
// averaged, and the rate is interpolated between the two on either side of the limit.
func (c Curve) MaxRate(slos []objectives.SLO) (rate float64, atLeast bool) {
	blocks := c.isotonic(Limits(slos))
	i := slices.IndexFunc(blocks, func(b block) bool { return b.excess > 0 })
	switch {
	case len(c) == 0 || i == 0:
		return 0, false
	case i < 0:
		rate, atLeast = c.Sorted()[len(c)-1].Rate, true
	case blocks[i].excess >= broken || blocks[i-1].excess <= -broken: // no slope to follow
		rate = blocks[i-1].last
	default:
		below, above := blocks[i-1], blocks[i]
		rate = below.rate + (above.rate-below.rate)*below.excess/(below.excess-above.excess)
	}
	// A short run at saturation can end before its queue breaks an SLO. A long one would not.
	if saturation := c.Saturation(); saturation > 0 && MaxUtilization*saturation < rate {
		return MaxUtilization * saturation, false
	}
	if atLeast {
		rate = c.highestSettled()
	}
	return rate, atLeast
}

// Settled reports whether a point's run was long enough to tell a rate from a burst: its latency is about that of the
// curve's lowest rate, or it lasted three times as long as a request.
func (c Curve) Settled(p Point) bool {
	seconds := p.Metrics["p50-latency"] / 1000
	return p.Requests == 0 || float64(p.Requests)/p.Rate >= 3*seconds || seconds <= 1.5*c.Sorted()[0].Metrics["p50-latency"]/1000
}

func (c Curve) highestSettled() (rate float64) {
	for _, p := range c {
		if c.Settled(p) {
			rate = max(rate, p.Rate)
		}
	}
	return rate
}

// MaxUtilization is the share of saturation above which a queue of random arrivals does not settle in any usual run.
const MaxUtilization = 0.95

// Saturation is the rate served at the point where the longest queue built up, or 0 if none did. A short queue says
// less: a burst makes one by chance, and a server works the first requests off faster than it could go on.
func (c Curve) Saturation() (rate float64) {
	longest := math.Inf(-1)
	for _, p := range c {
		if queued := p.weight() * (1 - p.Saturation/p.Rate); p.Saturation > 0 && queued > longest {
			rate, longest = p.Saturation, queued
		}
	}
	return rate
}

// broken is the excess of a point that failed outright. As a log ratio, it is a limit missed 150 times over.
const broken = 5

// excess is how far the point is past its nearest limit, as a log ratio.
func (p Point) excess(slos []objectives.SLO) float64 {
	worst := math.Inf(-1)
	for _, slo := range slos {
		if slo.Metric != "error-rate" { // it is 0 until it breaks, and so has no slope
			worst = max(worst, slo.Excess(p.Metrics))
		}
	}
	if worst <= 0 && !objectives.Sustained(slos, p.Metrics) {
		return broken
	}
	return min(max(worst, -broken), broken)
}

// block is some neighbouring points, averaged. last is their highest rate.
type block struct{ rate, last, excess, weight float64 }

// isotonic makes the excess rise with the rate, by centred isotonic regression (Oron and Flournoy, 2017).
func (c Curve) isotonic(slos []objectives.SLO) (blocks []block) {
	for _, p := range c.Sorted() {
		b := block{p.Rate, p.Rate, p.excess(slos), p.weight()}
		for n := len(blocks); n > 0 && (blocks[n-1].excess > b.excess || blocks[n-1].last == p.Rate); n-- {
			a := blocks[n-1]
			weight := a.weight + b.weight
			b = block{(a.rate*a.weight + b.rate*b.weight) / weight, b.last, (a.excess*a.weight + b.excess*b.weight) / weight, weight}
			blocks = blocks[:n-1]
		}
		blocks = append(blocks, b)
	}
	return blocks
}
