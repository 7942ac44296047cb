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

// errHopeless ends a measurement whose outcome can no longer be good.
var errHopeless = errors.New("the outcome can no longer be good enough")

// Cutoff stops a measurement once it is sure to end badly.
type Cutoff struct {
	// Hopeless is given the best that each metric can still become.
	Hopeless func(bounds map[string]float64) bool
	// OutputTokens is about how many the whole run holds.
	OutputTokens int
}

// outlook follows the requests in flight, whose waits so far count towards the bounds.
type outlook struct {
	inFlight  map[*answer]*atomic.Int64 // when its first token came, or 0
	checked   time.Duration
	doomed    time.Duration // when the run was found hopeless, or 0
	bounds    map[string]float64
	confirmed bool
}

func (o *outlook) started(a *answer) {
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

// ended confirms a hopeless run only when the server has begun and finished an answer since. One that has hung
// must be reported as hung, not as slow.
func (o *outlook) ended(a *answer) {
	delete(o.inFlight, a)
	o.confirmed = o.confirmed || o.doomed > 0 && a.failure == nil && a.first > o.doomed
}

// hopeless is called with the phase's lock held.
func (p *phase) hopeless(now time.Duration) bool {
	o := &p.outlook
	if p.cutoff == nil || p.traffic.Total == 0 || now < earliestStop || !o.confirmed && now-o.checked < boundsInterval {
		return false
	}
	o.checked, o.bounds = now, p.bounds(now)
	if o.doomed == 0 && p.cutoff.Hopeless(o.bounds) {
		o.doomed = now
	}
	// A run that is all but over is worth more whole.
	return o.confirmed && p.tally.ok+p.tally.failed < p.traffic.Total*9/10
}

// bounds supposes that every request still to come is answered at once.
func (p *phase) bounds(now time.Duration) map[string]float64 {
	requests, tokens := p.traffic.Total, max(p.cutoff.OutputTokens, p.tally.outputTokens)
	bounds := map[string]float64{
		"request-rate": float64(requests) / now.Seconds(),
		"goodput":      float64(requests-p.tally.failed-(p.tally.ok-p.tally.good)) / now.Seconds(),
		"throughput":   float64(tokens) / now.Seconds(),
	}
	waits := map[string][]float64{}
	for a, first := range p.outlook.inFlight {
		firstToken := time.Duration(first.Load())
		if firstToken == 0 {
			firstToken = now
		}
		waits["ttft"] = append(waits["ttft"], milliseconds(firstToken-a.scheduled))
		waits["latency"] = append(waits["latency"], milliseconds(now-a.scheduled))
	}
	for name, ended := range p.tally.timings() {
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
