package loadgen

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"autotune/internal/capacity"
)

// sessionStats sums up the sessions of a phase. A request that stands alone is a session of one turn.
//
// Turns follow each other's answers. So a run sends less than its rate until its first sessions have ended, and a slow
// server slows its own load: it shows an overload only by the sessions that pile up.
type sessionStats struct {
	count     int
	lastStart time.Duration
	// Of those with several turns:
	long     int
	longTime time.Duration
}

func (s *sessionStats) add(turns int, start, end time.Duration) {
	if s.count, s.lastStart = s.count+1, max(s.lastStart, start); turns > 1 {
		s.long, s.longTime = s.long+1, s.longTime+end-start
	}
}

// length is how long a session of several turns lasts on average, or 0 if there was none.
func (s *sessionStats) length() time.Duration { return s.longTime / time.Duration(max(s.long, 1)) }

// point is an open loop's place on the curve. A closed loop has none.
func (p *phase) point(r *Result) capacity.Curve {
	t, rate := &p.stats, p.spec.Rate
	if rate == 0 && p.spec.Timed() && t.lastSent > 0 {
		rate = threeDigits(float64(r.Sent-1) / t.lastSent.Seconds())
	}
	if rate <= 0 || r.Sent == 0 {
		return nil
	}
	saturation := t.saturation()
	if t.sessions.long > 0 && saturation == 0 {
		rate = min(rate, cmp.Or(t.peakRate(), rate))
	}
	return capacity.Curve{{Rate: rate, Metrics: maps.Clone(r.Metrics), Requests: r.Sent, Saturation: saturation}}
}

// backlog compares the median wait for a first token in the first and last thirds of an open loop.
// It has grown if it doubled, and by a tenth of the time that passed: that is a queue fed 10% faster than it drains.
// A session queues one of its turns at a time, so their waits grow that much more slowly, and only while sessions arrive.
func (t *stats) backlog() (early, late time.Duration, grew bool) {
	spans := slices.SortedFunc(slices.Values(t.timeline), func(a, b span) int { return cmp.Compare(a.scheduled, b.scheduled) })
	if early, late, grew = waitGrew(spans, 1); grew || t.sessions.long == 0 {
		return early, late, grew
	}
	arriving := slices.DeleteFunc(spans, func(s span) bool { return s.scheduled > t.sessions.lastStart })
	return waitGrew(arriving, float64(t.ok+t.failed)/float64(t.sessions.count))
}

func waitGrew(spans []span, turns float64) (early, late time.Duration, grew bool) {
	if len(spans) < minTrendRequests {
		return 0, 0, false
	}
	third := len(spans) / 3
	head, tail := spans[:third], spans[len(spans)-third:]
	early, late = medianWait(head), medianWait(tail)
	passed := tail[third/2].scheduled - head[third/2].scheduled
	return early, late, late > 2*early && turns*float64(late-early) > float64(passed/10)
}

func medianWait(spans []span) time.Duration {
	waits := make([]time.Duration, len(spans))
	for i, s := range spans {
		waits[i] = s.first - s.scheduled
	}
	slices.Sort(waits)
	return waits[len(waits)/2]
}

// saturation is the rate of first tokens while a backlog grew, or 0 if none did.
func (t *stats) saturation() float64 {
	if _, _, grew := t.backlog(); !grew {
		return 0
	}
	firsts, third := t.firstTokens(), len(t.timeline)/3
	if t.sessions.long > 0 { // the last sessions left the server idle between their turns
		firsts = firsts[:len(firsts)-third]
	}
	return rateOf(firsts[third:]) // the first requests found an empty server
}

// peakRate is the highest rate of first tokens over half of the requests in a row, or 0 if they are too few to tell.
func (t *stats) peakRate() (rate float64) {
	firsts, half := t.firstTokens(), len(t.timeline)/2
	for i := 0; half > 1 && i+half < len(firsts); i++ {
		rate = max(rate, rateOf(firsts[i:i+half+1]))
	}
	return rate
}

func rateOf(sorted []time.Duration) float64 {
	return threeDigits(float64(len(sorted)-1) / max(sorted[len(sorted)-1]-sorted[0], time.Microsecond).Seconds())
}

func (t *stats) firstTokens() []time.Duration {
	times := make([]time.Duration, len(t.timeline))
	for i, s := range t.timeline {
		times[i] = s.first
	}
	slices.Sort(times)
	return times
}
