package diagnose

import (
	"fmt"
	"math"

	"autotune/internal/serverlog"
)

const (
	collapsedShare = 0.2  // of the usual generation rate, in all and for each request
	crawlingRate   = 2    // tokens/s for each request
	burstRate      = 1000 // prompt tokens/s
	// The rises in KV usage that show a prefill which the engine has not yet credited, with and without its burst.
	weakPrefillRise, strongPrefillRise = 0.02, 0.05

	longPrefillSteps, longPrefillTokens, longPrefillSeconds = 8, 32768, 10

	noProgressReports = 6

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
	noProgress                 int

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

func (l *load) trackReplica(e *serverlog.Event) {
	if l.replicas == nil {
		l.replicas = map[int]*replica{}
	}
	r := l.replicas[e.Replica%maxReplicas]
	if r == nil {
		r = &replica{usage: serverlog.Absent}
		l.replicas[e.Replica%maxReplicas] = r
	}
	r.peakUsage = max(r.peakUsage, e.KVUsage)
	r.blocked = r.blocked || e.Waiting > 0 && e.KVUsage >= blockingCache
	keepFirst := func(kept *func() string, evidence func() string) {
		if *kept == nil {
			*kept = evidence
		}
	}
	hitRate := e.HitRate
	switch e.Kind {
	case serverlog.Statistics:
		keepFirst(&l.starved, r.trackRates(e))
		keepFirst(&l.noProgress, r.trackProgress(e))
		r.usage = e.KVUsage
	case serverlog.PrefillStep:
		keepFirst(&l.starved, r.trackPrefills(e))
		hitRate = r.recentHitRate(e)
	case serverlog.DecodeStep:
		r.prefills = prefills{}
	}
	keepFirst(&l.thrashed, r.trackHitRate(hitRate, e.Text))
}

// trackRates looks for generation that crawls while prompts are read. An engine may credit a prompt's tokens only
// when its prefill ends, so until then it shows as KV usage that climbs with a prompt rate of 0.
func (r *replica) trackRates(e *serverlog.Event) (evidence func() string) {
	perRequest := e.GenerationRate / max(e.Running, 1)
	collapsed := e.GenerationRate < collapsedShare*r.usualRate && perRequest < collapsedShare*r.usualPerRequest
	// One request alone cannot starve another.
	slow := (e.Running > 1 || e.Running == 1 && r.stall.reports > 0) && (collapsed || perRequest <= crawlingRate)
	s := &r.stall
	if slow {
		if s.reports++; s.reports == 1 || e.GenerationRate < s.slowest {
			s.slowest, s.slowestText = e.GenerationRate, e.Text
		}
		s.collapsed = s.collapsed || collapsed
		if e.PromptRate == 0 && r.usage != serverlog.Absent {
			s.uncredited += max(e.KVUsage-r.usage, 0)
		}
	}
	s.burst = max(s.burst, e.PromptRate)
	if s.reports >= 2 && s.burst >= burstRate && (s.collapsed || s.uncredited >= weakPrefillRise) ||
		s.reports >= minReports && s.collapsed && s.uncredited >= strongPrefillRise {
		evidence = s.describe(r.usualRate)
	}
	if !slow {
		*s = stall{}
		if e.Running > 0 {
			r.usualRate, r.usualPerRequest = smooth(r.usualRate, e.GenerationRate), smooth(r.usualPerRequest, perRequest)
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

func (r *replica) trackProgress(e *serverlog.Event) (evidence func() string) {
	if r.noProgress++; e.Running <= 0 || e.PromptRate > 0 || e.GenerationRate > 0 || e.KVUsage != r.usage || e.KVUsage == serverlog.Absent {
		r.noProgress = 0
	}
	if r.noProgress != noProgressReports {
		return nil
	}
	text := e.Text
	return func() string {
		return fmt.Sprintf("running requests made no progress in %d reports in a row: %s", noProgressReports, quote(text))
	}
}

func (r *replica) trackPrefills(e *serverlog.Event) (evidence func() string) {
	p := &r.prefills
	if e.Running <= 0 || e.Clock == serverlog.Absent {
		*p = prefills{}
		return nil
	}
	if p.steps == 0 {
		p.since = e.Clock
	}
	p.steps, p.tokens = p.steps+1, p.tokens+e.NewTokens
	const day = 24 * 60 * 60
	seconds := math.Remainder(e.Clock-p.since, day)
	if p.steps < longPrefillSteps || p.tokens < longPrefillTokens || seconds < longPrefillSeconds {
		return nil
	}
	run, text := *p, e.Text
	return func() string {
		return fmt.Sprintf("%d prefill batches of %.0f tokens in all took %.0f s, with requests running and no decode batch reported: %s", run.steps, run.tokens, seconds, quote(text))
	}
}

// recentHitRate is the share of cached tokens over every hitRateSteps prefill steps, and Absent between.
func (r *replica) recentHitRate(e *serverlog.Event) float64 {
	r.steps, r.fresh, r.cached = r.steps+1, r.fresh+e.NewTokens, r.cached+e.CachedTokens
	if r.steps < hitRateSteps || r.fresh == 0 {
		return serverlog.Absent
	}
	rate := r.cached / (r.cached + r.fresh)
	r.steps, r.fresh, r.cached = 0, 0, 0
	return rate
}

// trackHitRate needs a full cache too: without one, a falling rate is only a change of traffic.
func (r *replica) trackHitRate(rate float64, text string) (evidence func() string) {
	if rate > r.bestHitRate {
		r.bestHitRate = rate
	}
	if rate == serverlog.Absent || r.bestHitRate < warmHitRate || rate > lostHitShare*r.bestHitRate || r.peakUsage < evictingCache && !r.blocked {
		return nil
	}
	best, usage := r.bestHitRate, r.peakUsage
	return func() string {
		return fmt.Sprintf("the prefix cache's hit rate fell from %.0f%% to %.0f%%, and KV usage reached %.0f%%: %s", 100*best, 100*rate, 100*usage, quote(text))
	}
}
