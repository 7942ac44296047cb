package loadgen

import (
	"errors"
	"maps"
	"math"
	"sync/atomic"
	"time"
)

const (
	earliestStop   = time.Second // before this, a stop would save nothing
	boundsInterval = 250 * time.Millisecond
)

// errStoppedEarly ends a measurement whose outcome can no longer be good.
var errStoppedEarly = errors.New("the trial can no longer win or meet its limits")

// Cutoff stops a measurement once it is sure to end badly.
type Cutoff struct {
	// ShouldStop is given the best that each metric can still become.
	ShouldStop func(bounds map[string]float64) bool
	// OutputTokens is about how many the whole run holds.
	OutputTokens int
}

// earlyStop is the state of a Cutoff. The waits of the requests in flight count towards the bounds.
type earlyStop struct {
	inFlight  map[*answer]*atomic.Int64 // when its first token came, or 0
	checked   time.Duration
	triggered time.Duration // when the Cutoff first said to stop, or 0
	bounds    map[string]float64
	confirmed bool
}

func (o *earlyStop) started(a *answer) {
	first, onToken := new(atomic.Int64), a.onToken
	a.onToken = func(at time.Duration) {
		first.CompareAndSwap(0, int64(at))
		onToken(at)
	}
	if o.inFlight == nil {
		o.inFlight = map[*answer]*atomic.Int64{}
	}
	o.inFlight[a] = first
}

// ended confirms the stop only once the server has begun and finished an answer since the trigger. A hung server
// must be reported as hung, not as slow.
func (o *earlyStop) ended(a *answer) {
	delete(o.inFlight, a)
	o.confirmed = o.confirmed || o.triggered > 0 && a.failure == nil && a.first > o.triggered
}

// shouldStopEarly is called with the phase's lock held.
func (p *phase) shouldStopEarly(now time.Duration) bool {
	o := &p.earlyStop
	if p.cutoff == nil || p.traffic.Total == 0 || now < earliestStop || !o.confirmed && now-o.checked < boundsInterval {
		return false
	}
	o.checked, o.bounds = now, p.bounds(now)
	if o.triggered == 0 && p.cutoff.ShouldStop(o.bounds) {
		o.triggered = now
	}
	// Let a run that is nearly done finish.
	return o.confirmed && p.stats.ok+p.stats.failed < p.traffic.Total*9/10
}

// bounds assumes that every request still to come is answered at once.
func (p *phase) bounds(now time.Duration) map[string]float64 {
	requests, tokens := p.traffic.Total, max(p.cutoff.OutputTokens, p.stats.outputTokens)
	bounds := map[string]float64{
		"request-rate": float64(requests) / now.Seconds(),
		"goodput":      float64(requests-p.stats.failed-(p.stats.ok-p.stats.good)) / now.Seconds(),
		"throughput":   float64(tokens) / now.Seconds(),
	}
	waits := map[string][]float64{}
	for a, first := range p.earlyStop.inFlight {
		firstToken := time.Duration(first.Load())
		if firstToken == 0 {
			firstToken = now
		}
		waits["ttft"] = append(waits["ttft"], milliseconds(firstToken-a.scheduled))
		waits["latency"] = append(waits["latency"], milliseconds(now-a.scheduled))
	}
	for name, ended := range p.stats.timings() {
		known := distribution{buckets: maps.Clone(ended.buckets), count: ended.count, sum: ended.sum}
		for _, wait := range waits[name] {
			known.add(wait)
		}
		total := requests
		if name == "itl" {
			total = tokens
		}
		total = max(total, known.count, 1)
		bounds["mean-"+name] = known.sum / float64(total)
		sorted := known.ranked()
		for _, percentile := range percentiles {
			if rank := known.count - 1 - int(math.Ceil((1-percentile/100)*float64(total-1))); rank >= 0 {
				bounds[percentileName(percentile, name)] = sorted.at(rank)
			}
		}
	}
	return bounds
}
