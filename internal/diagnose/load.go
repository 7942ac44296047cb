package diagnose

import (
	"fmt"

	"autotune/internal/engine"
	"autotune/internal/record"
)

const (
	maxReplicas = 256
	// leastReports keeps one odd moment from being a finding.
	leastReports = 3

	crowdedCache, fullCache = 0.90, 0.95
	leastEagerShare         = 0.2

	// Below these, drafting costs about what it saves.
	usefulAcceptLength = 1.3
	usefulAcceptance   = 0.15
	leastDrafted       = 100
)

// load is what a log's periodic messages add up to.
type load struct {
	reports  int
	previous engine.Observation
	replicas map[int]*replica

	starved, thrashed, frozen func() string // evidence, put into words only if it is reported
	crowded, ranOut, redone   occurrences
	peakCrowded               float64
	excused                   bool
	corrupted                 occurrences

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
	if o.count++; o.example == "" {
		o.example = text
	}
}

type drafts struct {
	reports, lengths            int
	lengthSum, accepted, tokens float64
	example                     string
	lowest                      float64
}

func (l *load) observe(o *engine.Observation, graphs engine.Graphs) {
	switch o.Sign {
	case engine.Statistics, engine.PrefillStep, engine.DecodeStep:
		l.reports++
		l.observeCache(o)
		l.observeGraphs(o, graphs)
		l.follow(o)
		if o.AcceptLength > 0 {
			l.drafts.add(o)
		}
	case engine.HitRateAlone:
		l.follow(o)
	case engine.Speculated:
		l.drafts.add(o)
	case engine.IdleCacheFreed:
		l.excused = true
	case engine.CacheRanOut:
		if !l.excused {
			l.ranOut.add(o.Text)
		}
		l.excused = false
	case engine.PromptRedone:
		l.redone.add(o.Text)
	}
}

func (l *load) observeCache(o *engine.Observation) {
	if o.Preempted > 0 {
		l.ranOut.add(o.Text)
	}
	if o.Corrupted > 0 {
		l.corrupted.add(o.Text)
	}
	// A report is one instant, so a queue in the one before or after belongs to the same spell.
	if o.KVUsage >= fullCache && l.previous.Waiting > 0 || o.KVUsage >= crowdedCache && o.Waiting > 0 {
		l.crowd(o.KVUsage, o.Text)
	} else if o.Waiting > 0 && l.previous.KVUsage >= fullCache && l.previous.Waiting <= 0 {
		l.crowd(l.previous.KVUsage, l.previous.Text)
	}
	l.previous = *o
}

func (l *load) crowd(usage float64, text string) {
	if l.crowded.add(text); usage > l.peakCrowded {
		l.peakCrowded, l.crowded.example = usage, text
	}
}

func (l *load) observeGraphs(o *engine.Observation, graphs engine.Graphs) {
	if o.Sign == engine.PrefillStep || o.Running <= 0 {
		return
	}
	l.decodes++
	switch {
	case o.Graphed:
		l.graphed++
	case o.Eager:
		l.eager.add(o.Text)
	case graphs.Batch > 0 && o.Running > float64(graphs.Batch):
		l.tooLarge.add(o.Text)
		l.capturedBatch = graphs.Batch
	case graphs.Length > 0 && o.KVUsage*float64(graphs.CacheTokens)/o.Running > float64(graphs.Length):
		l.tooLong.add(o.Text)
		l.capturedLength = graphs.Length
	}
}

func (d *drafts) add(o *engine.Observation) {
	yield := o.AcceptLength
	switch {
	case o.AcceptLength > 0:
		d.lengths, d.lengthSum = d.lengths+1, d.lengthSum+o.AcceptLength
	case o.Drafted > 0 && o.Accepted >= 0:
		yield = o.Accepted / o.Drafted
	default:
		return
	}
	d.accepted, d.tokens = d.accepted+max(o.Accepted, 0), d.tokens+max(o.Drafted, 0)
	if d.reports++; d.reports == 1 || yield < d.lowest {
		d.lowest, d.example = yield, o.Text
	}
}

func (l *load) reportFailures(found *findings) {
	if l.frozen != nil {
		found.add(record.Hung, onFailure[record.Hung], "%s", l.frozen())
	}
	if l.corrupted.count > 0 {
		found.add(record.BadOutput, onFailure[record.BadOutput], "the engine found values that are not numbers: %s", quote(l.corrupted.example))
	}
}

func (l *load) report(found *findings) {
	if l.starved != nil {
		found.add(record.PrefillStarvesDecode, onStarvation, "%s", l.starved())
	}
	if l.crowded.count >= leastReports || l.peakCrowded >= fullCache {
		found.add(record.KVPressure, onKVPressure, "requests waited with the KV cache up to %.0f%% full, in %s: %s", 100*l.peakCrowded, counted(l.crowded.count, "report"), quote(l.crowded.example))
	}
	if l.ranOut.count > 0 {
		found.add(record.KVPressure, onKVPressure, "the KV cache ran out under running requests, in %s: %s", counted(l.ranOut.count, "message"), quote(l.ranOut.example))
	}
	if l.thrashed != nil {
		found.add(record.PrefixCacheThrash, onThrash, "%s", l.thrashed())
	}
	if l.redone.count >= leastReports {
		found.add(record.PrefixCacheThrash, onThrash, "%d prompts were computed again in full: %s", l.redone.count, quote(l.redone.example))
	}
	l.drafts.report(found)

	often := func(o occurrences) bool {
		return o.count >= leastReports && float64(o.count) >= leastEagerShare*float64(l.decodes)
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
		if mean := d.lengthSum / float64(d.lengths); mean < usefulAcceptLength && (d.lengths > 1 || d.tokens >= leastDrafted) {
			found.add(record.SpeculationIneffective, onSpeculation, "a speculative step gave %.2f tokens on average, where 1 is no gain, in %s: %s", mean, counted(d.lengths, "report"), quote(d.example))
		}
	case d.tokens >= leastDrafted && d.accepted < usefulAcceptance*d.tokens:
		found.add(record.SpeculationIneffective, onSpeculation, "%.0f%% of the drafted tokens were accepted: %s", 100*d.accepted/d.tokens, quote(d.example))
	}
}

func counted(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
