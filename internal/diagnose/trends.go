package diagnose

import (
	"fmt"
	"math"

	"autotune/internal/engine"
)

const (
	collapsedShare = 0.2  // of the usual generation rate, in all and for each request
	crawlingRate   = 2    // tokens/s for each request
	burstRate      = 1000 // prompt tokens/s
	// The rises in KV usage that show a prefill which the engine has not yet credited, with and without its burst.
	hintOfPrefill, proofOfPrefill = 0.02, 0.05

	longPrefillSteps, longPrefillTokens, longPrefillSeconds = 8, 32768, 10

	frozenReports = 6

	warmHitRate   = 0.3
	lostHitShare  = 1.0 / 3
	evictingCache = 0.8
	// A long request can find no room in a cache that is only this full.
	blockingCache = 0.5
	hitRateSteps  = 32
)

// replica follows one scheduler from report to report. Those of a data-parallel server interleave in its log.
type replica struct {
	usage, peakUsage           float64
	usualRate, usualPerRequest float64
	stall                      stall
	prefills                   prefills
	frozen                     int

	blocked       bool // requests have waited, with the cache well used
	bestHitRate   float64
	steps         int
	fresh, cached float64
}

// stall is a run of reports in which answers barely advanced.
type stall struct {
	reports     int
	collapsed   bool    // and they had been much faster
	uncredited  float64 // the rise in KV usage while no prompt tokens were reported
	burst       float64
	slowest     float64
	slowestText string
}

// prefills is a run of prefill steps with no decode step reported between them.
type prefills struct {
	steps         int
	tokens, since float64
}

func (l *load) follow(o *engine.Observation) {
	if l.replicas == nil {
		l.replicas = map[int]*replica{}
	}
	r := l.replicas[o.Replica%maxReplicas]
	if r == nil {
		r = &replica{usage: engine.Absent}
		l.replicas[o.Replica%maxReplicas] = r
	}
	r.peakUsage = max(r.peakUsage, o.KVUsage)
	r.blocked = r.blocked || o.Waiting > 0 && o.KVUsage >= blockingCache
	keepFirst := func(kept *func() string, evidence func() string) {
		if *kept == nil {
			*kept = evidence
		}
	}
	hitRate := o.HitRate
	switch o.Sign {
	case engine.Statistics:
		keepFirst(&l.starved, r.followRates(o))
		keepFirst(&l.frozen, r.followSilence(o))
		r.usage = o.KVUsage
	case engine.PrefillStep:
		keepFirst(&l.starved, r.followPrefills(o))
		hitRate = r.recentHitRate(o)
	case engine.DecodeStep:
		r.prefills = prefills{}
	}
	keepFirst(&l.thrashed, r.followHitRate(hitRate, o.Text))
}

// followRates looks for generation that crawls while prompts are read. vLLM credits a prompt's tokens only when its
// prefill ends, so until then it shows as KV usage that climbs with a prompt rate of 0.
func (r *replica) followRates(o *engine.Observation) (evidence func() string) {
	perRequest := o.GenerationRate / max(o.Running, 1)
	collapsed := o.GenerationRate < collapsedShare*r.usualRate && perRequest < collapsedShare*r.usualPerRequest
	// One request alone has nobody to starve.
	slow := (o.Running > 1 || o.Running == 1 && r.stall.reports > 0) && (collapsed || perRequest <= crawlingRate)
	s := &r.stall
	if slow {
		if s.reports++; s.reports == 1 || o.GenerationRate < s.slowest {
			s.slowest, s.slowestText = o.GenerationRate, o.Text
		}
		s.collapsed = s.collapsed || collapsed
		if o.PromptRate == 0 && r.usage != engine.Absent {
			s.uncredited += max(o.KVUsage-r.usage, 0)
		}
	}
	s.burst = max(s.burst, o.PromptRate)
	if s.reports >= 2 && s.burst >= burstRate && (s.collapsed || s.uncredited >= hintOfPrefill) ||
		s.reports >= leastReports && s.collapsed && s.uncredited >= proofOfPrefill {
		evidence = s.describe(r.usualRate)
	}
	if !slow {
		*s = stall{}
		if o.Running > 0 {
			r.usualRate, r.usualPerRequest = smooth(r.usualRate, o.GenerationRate), smooth(r.usualPerRequest, perRequest)
		}
	}
	return evidence
}

func smooth(mean, value float64) float64 {
	if mean == 0 {
		return value
	}
	return mean + (value-mean)/4
}

func (s stall) describe(usual float64) func() string {
	return func() string {
		text := fmt.Sprintf("generation was down to %.1f tokens/s", s.slowest)
		if s.collapsed {
			text = fmt.Sprintf("generation fell from about %.0f to %.1f tokens/s", usual, s.slowest)
		}
		if s.uncredited > 0 {
			text += fmt.Sprintf(" while KV usage climbed %.0f points with no prompt finished", 100*s.uncredited)
		}
		if s.burst >= burstRate {
			text += fmt.Sprintf(", and prompts were read at %.0f tokens/s", s.burst)
		}
		return text + ": " + quote(s.slowestText)
	}
}

func (r *replica) followSilence(o *engine.Observation) (evidence func() string) {
	if r.frozen++; o.Running <= 0 || o.PromptRate > 0 || o.GenerationRate > 0 || o.KVUsage != r.usage || o.KVUsage == engine.Absent {
		r.frozen = 0
	}
	if r.frozen != frozenReports {
		return nil
	}
	text := o.Text
	return func() string {
		return fmt.Sprintf("running requests made no progress in %d reports in a row: %s", frozenReports, quote(text))
	}
}

func (r *replica) followPrefills(o *engine.Observation) (evidence func() string) {
	p := &r.prefills
	if o.Running <= 0 || o.Clock == engine.Absent {
		*p = prefills{}
		return nil
	}
	if p.steps == 0 {
		p.since = o.Clock
	}
	p.steps, p.tokens = p.steps+1, p.tokens+o.NewTokens
	const day = 24 * 60 * 60
	seconds := math.Remainder(o.Clock-p.since, day)
	if p.steps < longPrefillSteps || p.tokens < longPrefillTokens || seconds < longPrefillSeconds {
		return nil
	}
	run, text := *p, o.Text
	return func() string {
		return fmt.Sprintf("%d prefill batches of %.0f tokens in all took %.0f s, with requests running and no decode batch reported: %s", run.steps, run.tokens, seconds, quote(text))
	}
}

// recentHitRate is the share of cached tokens in each so many prefill steps, and Absent between.
func (r *replica) recentHitRate(o *engine.Observation) float64 {
	r.steps, r.fresh, r.cached = r.steps+1, r.fresh+o.NewTokens, r.cached+o.CachedTokens
	if r.steps < hitRateSteps || r.fresh == 0 {
		return engine.Absent
	}
	rate := r.cached / (r.cached + r.fresh)
	r.steps, r.fresh, r.cached = 0, 0, 0
	return rate
}

// followHitRate needs a full cache too: without one, a falling rate is only a change of traffic.
func (r *replica) followHitRate(rate float64, text string) (evidence func() string) {
	if rate > r.bestHitRate {
		r.bestHitRate = rate
	}
	if rate == engine.Absent || r.bestHitRate < warmHitRate || rate > lostHitShare*r.bestHitRate || r.peakUsage < evictingCache && !r.blocked {
		return nil
	}
	best, usage := r.bestHitRate, r.peakUsage
	return func() string {
		return fmt.Sprintf("the prefix cache's hit rate fell from %.0f%% to %.0f%%, and KV usage reached %.0f%%: %s", 100*best, 100*rate, 100*usage, quote(text))
	}
}
