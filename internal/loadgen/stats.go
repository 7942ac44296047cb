package loadgen

import (
	"fmt"
	"time"

	"autotune/internal/record"
)

var percentiles = []float64{50, 90, 95, 99}

// The timeline is only for detecting trends, which need a few requests but not all.
const (
	minTrendRequests = 9
	maxTimeline      = 100_000
)

// span is the timing of one successful request.
type span struct {
	scheduled, first, last time.Duration
	tokens                 int
}

// stats sums up the answers of one phase.
type stats struct {
	ok, failed int
	limited    bool // requests had limits to keep ...
	good       int  // ... and this many kept them
	errors     map[string]int
	firstError string

	ttft, tpot, itl, latency distribution
	promptTokens             int
	outputTokens             int
	askedTokens              int
	notStreamed, noUsage     int
	endedEarly, longest      int
	hidden                   int // answers that hide when their tokens were made

	lastSent, end time.Duration
	timeline      []span
	sessions      sessionStats
}

func (t *stats) add(a *answer, limits map[string]float64) {
	t.limited = len(limits) > 0
	t.lastSent, t.end = max(t.lastSent, a.sent), max(t.end, a.end)
	if a.failure != nil {
		t.fail(a.failure, 1)
		return
	}
	tokens := a.tokens()
	t.ok++
	if a.meetsLimits(limits) {
		t.good++
	}
	t.promptTokens += a.usage.prompt
	t.outputTokens += tokens
	t.longest = max(t.longest, a.usage.prompt+tokens)
	t.askedTokens += max(a.asked, tokens)
	t.latency.add(milliseconds(a.end - a.scheduled))
	if a.usage.output == 0 {
		t.noUsage++
	} else if tokens < a.asked-1 {
		t.endedEarly++
	}
	if len(t.timeline) < maxTimeline {
		t.timeline = append(t.timeline, span{a.scheduled, a.first, a.last, tokens})
	}
	if !a.streamed() {
		t.notStreamed++
		return
	}
	t.ttft.add(milliseconds(a.first - a.scheduled))
	if tpot, known := a.tpot(); known {
		t.tpot.add(tpot)
	} else if tokens > 1 && (a.chunks > 1 || a.usage.output > 0) {
		t.hidden++
	}
	for _, gap := range a.gaps {
		t.itl.add(float64(gap))
	}
}

func (t *stats) fail(f *failure, requests int) {
	if t.errors == nil {
		t.errors, t.firstError = map[string]int{}, f.message
	}
	t.errors[f.cause] += requests
	t.failed += requests
}

func (t *stats) timings() map[string]*distribution {
	return map[string]*distribution{"ttft": &t.ttft, "tpot": &t.tpot, "itl": &t.itl, "latency": &t.latency}
}

// summarize returns every metric that the answers support. Rates are over the whole phase, which ended at end.
func (t *stats) summarize(end time.Duration) (m map[string]float64, intervals map[string]record.Interval, curves map[string]record.Curve) {
	m, intervals, curves = map[string]float64{}, map[string]record.Interval{}, map[string]record.Curve{}
	if sent := t.ok + t.failed; sent > 0 {
		m["error-rate"] = float64(t.failed) / float64(sent)
	}
	if t.ok > 0 && end > 0 {
		m["throughput"] = float64(t.outputTokens) / end.Seconds()
		m["request-rate"] = float64(t.ok) / end.Seconds()
	}
	if t.limited && end > 0 {
		m["goodput"] = float64(t.good) / end.Seconds()
	}
	for name, d := range t.timings() {
		if d.count == 0 {
			continue
		}
		m["mean-"+name] = d.mean()
		sorted := d.ranked()
		curves[name] = sorted.curve()
		for _, p := range percentiles {
			m[percentileName(p, name)] = sorted.percentile(p)
			intervals[percentileName(p, name)] = sorted.interval(p)
		}
	}
	return m, intervals, curves
}

func percentileName(p float64, timing string) string { return fmt.Sprintf("p%g-%s", p, timing) }

// steadyRate is the requests per second of a closed loop while all of its users were busy, which is until its last
// request was sent. An answer under way then counts in part. The whole phase would understate it, because of the ramp-down.
func (t *stats) steadyRate() float64 {
	if t.ok == 0 || t.end == 0 {
		return 0
	}
	overall := float64(t.ok) / t.end.Seconds()
	if t.lastSent < t.end/4 || len(t.timeline) < t.ok {
		return overall
	}
	tokens := 0.0
	for _, s := range t.timeline {
		if s.last <= t.lastSent {
			tokens += float64(s.tokens)
		} else if s.first < t.lastSent {
			tokens += float64(s.tokens) * float64(t.lastSent-s.first) / float64(s.last-s.first)
		}
	}
	meanTokens := float64(t.outputTokens) / float64(t.ok)
	return max(overall, tokens/meanTokens/t.lastSent.Seconds())
}
