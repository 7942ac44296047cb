package diagnose

import (
	"cmp"
	"fmt"

	"autotune/internal/record"
	"autotune/internal/serverlog"
)

const (
	maxReplicas = 256
	// minReports keeps one odd moment from being a finding.
	minReports = 3

	nearlyFullCache, fullCache = 0.90, 0.95
	minEagerShare              = 0.2

	// Below these, drafting costs about what it saves.
	usefulAcceptLength = 1.3
	usefulAcceptance   = 0.15
	minDrafted         = 100
)

// load is what a log's periodic messages add up to.
type load struct {
	reports  int
	previous serverlog.Event
	replicas map[int]*replica

	starved, thrashed, noProgress   func() string // evidence, formatted only if it is reported
	queued, preemptions, recomputed occurrences
	peakQueuedUsage                 float64
	evictedIdleSlot                 bool
	corrupted                       occurrences

	drafts                        drafts
	decodes, graphed              int
	eager, tooLarge, tooLong      occurrences
	capturedBatch, capturedLength int
}

// occurrences counts messages, and keeps one to quote.
type occurrences struct {
	count   int
	example string
}

func (o *occurrences) add(text string) {
	o.count++
	o.example = cmp.Or(o.example, text)
}

type drafts struct {
	reports, lengths            int
	lengthSum, accepted, tokens float64
	example                     string
	lowest                      float64
}

func (l *load) observe(e *serverlog.Event, graphs serverlog.Graphs) {
	switch e.Kind {
	case serverlog.Statistics, serverlog.PrefillStep, serverlog.DecodeStep:
		l.reports++
		l.observeCache(e)
		l.observeGraphs(e, graphs)
		l.trackReplica(e)
		if e.AcceptLength > 0 {
			l.drafts.add(e)
		}
	case serverlog.PrefixHitRate:
		l.trackReplica(e)
	case serverlog.Speculation:
		l.drafts.add(e)
	case serverlog.IdleSlotEvicted:
		l.evictedIdleSlot = true
	case serverlog.Preemption:
		if !l.evictedIdleSlot {
			l.preemptions.add(e.Text)
		}
		l.evictedIdleSlot = false
	case serverlog.PromptRecomputed:
		l.recomputed.add(e.Text)
	}
}

func (l *load) observeCache(e *serverlog.Event) {
	if e.Preempted > 0 {
		l.preemptions.add(e.Text)
	}
	if e.Corrupted > 0 {
		l.corrupted.add(e.Text)
	}
	// A report is one instant, so a queue in the one before or after belongs to the same period.
	if e.KVUsage >= fullCache && l.previous.Waiting > 0 || e.KVUsage >= nearlyFullCache && e.Waiting > 0 {
		l.addQueued(e.KVUsage, e.Text)
	} else if e.Waiting > 0 && l.previous.KVUsage >= fullCache && l.previous.Waiting <= 0 {
		l.addQueued(l.previous.KVUsage, l.previous.Text)
	}
	l.previous = *e
}

func (l *load) addQueued(usage float64, text string) {
	if l.queued.add(text); usage > l.peakQueuedUsage {
		l.peakQueuedUsage, l.queued.example = usage, text
	}
}

func (l *load) observeGraphs(e *serverlog.Event, graphs serverlog.Graphs) {
	if e.Kind == serverlog.PrefillStep || e.Running <= 0 {
		return
	}
	l.decodes++
	switch {
	case e.Graphed:
		l.graphed++
	case e.Eager:
		l.eager.add(e.Text)
	case graphs.Batch > 0 && e.Running > float64(graphs.Batch):
		l.tooLarge.add(e.Text)
		l.capturedBatch = graphs.Batch
	case graphs.Length > 0 && e.KVUsage*float64(graphs.CacheTokens)/e.Running > float64(graphs.Length):
		l.tooLong.add(e.Text)
		l.capturedLength = graphs.Length
	}
}

func (d *drafts) add(e *serverlog.Event) {
	yield := e.AcceptLength
	switch {
	case e.AcceptLength > 0:
		d.lengths, d.lengthSum = d.lengths+1, d.lengthSum+e.AcceptLength
	case e.Drafted > 0 && e.Accepted >= 0:
		yield = e.Accepted / e.Drafted
	default:
		return
	}
	d.accepted, d.tokens = d.accepted+max(e.Accepted, 0), d.tokens+max(e.Drafted, 0)
	if d.reports++; d.reports == 1 || yield < d.lowest {
		d.lowest, d.example = yield, e.Text
	}
}

func (l *load) reportFailures(found *findings) {
	if l.noProgress != nil {
		found.add(record.Hung, onFailure[record.Hung], "%s", l.noProgress())
	}
	if l.corrupted.count > 0 {
		found.add(record.BadOutput, onFailure[record.BadOutput], "the engine found NaN values: %s", quote(l.corrupted.example))
	}
}

func (l *load) report(found *findings) {
	if l.starved != nil {
		found.add(record.PrefillStarvesDecode, onStarvation, "%s", l.starved())
	}
	if l.queued.count >= minReports || l.peakQueuedUsage >= fullCache {
		found.add(record.KVPressure, onKVPressure, "requests waited with the KV cache up to %.0f%% full, in %s: %s", 100*l.peakQueuedUsage, plural(l.queued.count, "report"), quote(l.queued.example))
	}
	if l.preemptions.count > 0 {
		found.add(record.KVPressure, onKVPressure, "the KV cache ran out under running requests, in %s: %s", plural(l.preemptions.count, "message"), quote(l.preemptions.example))
	}
	if l.thrashed != nil {
		found.add(record.PrefixCacheThrash, onThrash, "%s", l.thrashed())
	}
	if l.recomputed.count >= minReports {
		found.add(record.PrefixCacheThrash, onThrash, "%d prompts were computed again in full: %s", l.recomputed.count, quote(l.recomputed.example))
	}
	l.drafts.report(found)

	often := func(o occurrences) bool {
		return o.count >= minReports && float64(o.count) >= minEagerShare*float64(l.decodes)
	}
	if often(l.eager) {
		advice := onLargeBatch
		if l.graphed == 0 {
			advice = onGraphsOff
		}
		found.add(record.GraphsMissed, advice, "%d of %d decode batches ran without a CUDA graph: %s", l.eager.count, l.decodes, quote(l.eager.example))
	}
	if often(l.tooLarge) {
		found.add(record.GraphsMissed, onLargeBatch, "graphs cover %d requests, and %d of %d reports show more: %s", l.capturedBatch, l.tooLarge.count, l.decodes, quote(l.tooLarge.example))
	}
	if often(l.tooLong) {
		found.add(record.GraphsMissed, onLongSeqs, "graphs cover sequences of %d tokens, and the KV usage in %d of %d reports means longer ones: %s", l.capturedLength, l.tooLong.count, l.decodes, quote(l.tooLong.example))
	}
}

// report prefers the length: a tree of drafts pays although few of its tokens are accepted.
func (d drafts) report(found *findings) {
	switch {
	case d.lengths > 0:
		if mean := d.lengthSum / float64(d.lengths); mean < usefulAcceptLength && (d.lengths > 1 || d.tokens >= minDrafted) {
			found.add(record.SpeculationIneffective, onSpeculation, "a speculative step gave %.2f tokens on average, where 1 is no gain, in %s: %s", mean, plural(d.lengths, "report"), quote(d.example))
		}
	case d.tokens >= minDrafted && d.accepted < usefulAcceptance*d.tokens:
		found.add(record.SpeculationIneffective, onSpeculation, "%.0f%% of the drafted tokens were accepted: %s", 100*d.accepted/d.tokens, quote(d.example))
	}
}

func plural(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
