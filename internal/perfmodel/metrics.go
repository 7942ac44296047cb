package perfmodel

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/stat"

	"autotune/objectives"
)

var percentiles = []struct {
	name  string
	share float64
}{{"p50-", 0.5}, {"p90-", 0.9}, {"p95-", 0.95}, {"p99-", 0.99}}

// timings collects what a load generator would, in milliseconds.
type timings struct {
	limits              map[string]float64
	ttft, tpot, latency []float64
	// Gaps between tokens are too many to sort, so they are summed in bins: 64 to each doubling, from 1/16 ms on.
	gaps         [24 << binBits]struct{ count, sum float64 }
	tokens, good float64
	end          float64 // in seconds
}

const binBits = 6

func newTimings(load Load) *timings {
	n := len(load.Requests)
	return &timings{limits: load.Limits, ttft: make([]float64, 0, n), tpot: make([]float64, 0, n), latency: make([]float64, 0, n)}
}

func (t *timings) addGaps(seconds float64, count int) {
	const shift, first = 52 - binBits, (1023 - 4) << binBits // a float's leading bits are its logarithm
	gap := 1000 * seconds
	bin := &t.gaps[min(max(int(math.Float64bits(gap)>>shift)-first, 0), len(t.gaps)-1)]
	bin.count, bin.sum = bin.count+float64(count), bin.sum+float64(count)*gap
}

func (t *timings) add(q *sequence) {
	ttft, tpot, latency := 1000*(q.first-q.sent), 1000*(q.last-q.first)/float64(max(q.generated-1, 1)), 1000*(q.last-q.sent)
	t.ttft, t.latency = append(t.ttft, ttft), append(t.latency, latency)
	if q.generated > 1 {
		t.tpot = append(t.tpot, tpot)
	}
	t.tokens, t.end = t.tokens+float64(q.generated), max(t.end, q.last)
	for timing, limit := range t.limits {
		if timing == "ttft" && ttft > limit || timing == "latency" && latency > limit || (timing == "tpot" || timing == "itl") && tpot > limit {
			return
		}
	}
	t.good++
}

func (t *timings) metrics(gpus int) objectives.Metrics {
	m := make(objectives.Metrics, 32)
	if len(t.ttft) == 0 {
		return m
	}
	m["throughput"], m["throughput-per-gpu"], m["request-rate"] = t.tokens/t.end, t.tokens/t.end/float64(gpus), float64(len(t.ttft))/t.end
	if len(t.limits) > 0 {
		m["goodput"] = t.good / t.end
	}
	summarize(m, "ttft", t.ttft)
	summarize(m, "tpot", t.tpot)
	summarize(m, "latency", t.latency)

	count, sum := 0.0, 0.0
	for _, bin := range t.gaps {
		count, sum = count+bin.count, sum+bin.sum
	}
	if count == 0 {
		return m
	}
	m["mean-itl"] = sum / count
	left, below := percentiles, 0.0
	for _, bin := range t.gaps {
		for below += bin.count; len(left) > 0 && below >= left[0].share*count; left = left[1:] {
			m[left[0].name+"itl"] = bin.sum / bin.count
		}
	}
	return m
}

// summarize interpolates between ranks, as the load generator does.
func summarize(m objectives.Metrics, timing string, values []float64) {
	if len(values) == 0 {
		return
	}
	slices.Sort(values)
	m["mean-"+timing] = stat.Mean(values, nil)
	for _, p := range percentiles {
		below, between := math.Modf(p.share * float64(len(values)-1))
		low, high := values[int(below)], values[min(int(below)+1, len(values)-1)]
		m[p.name+timing] = low + between*(high-low)
	}
}
