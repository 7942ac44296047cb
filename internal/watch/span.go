package watch

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"autotune/internal/traffic"
	"autotune/objectives"
)

const (
	// partRequests makes a part's mean lengths good to about a tenth.
	partRequests = 100
	longestPart  = 48 // samples
	// fewestParts keeps two bursts from passing for a change, where parts last hours.
	fewestParts = 5
	// assumedAnswer turns tokens into requests, where the engine counts only those.
	assumedAnswer = 200
)

// row is what the Detector keeps of a sample.
type row struct {
	end    time.Time
	engine string
	missed []int // the indices of the SLOs
	sums
}

// sums add up over samples.
type sums struct {
	seconds, size                                   float64 // size is the requests, or an estimate of them
	prompts, promptTokens, outputs, outputTokens    float64
	hits, queries, uncountedPrompt, uncountedOutput float64
}

func sizeOf(v traffic.Interval) float64 {
	if v.CountsOnlyTokens() {
		return v.OutputTokens / assumedAnswer
	}
	return v.Requests
}

// Watchable reports whether an SLO is on a latency. A server's throughput says only how much it was asked for.
func Watchable(slo objectives.SLO) bool {
	_, timing, _ := strings.Cut(slo.Reads(), "-")
	return slices.Contains([]string{"ttft", "tpot", "itl", "latency"}, timing)
}

func rowOf(s Sample, slos []objectives.SLO) row {
	r := row{end: s.End, engine: s.Engine, sums: sums{
		seconds: s.Seconds, size: sizeOf(s.Interval), hits: s.PrefixHits, queries: s.PrefixQueries,
		prompts: s.Prompt.Count, promptTokens: s.Prompt.Sum, outputs: s.Output.Count, outputTokens: s.Output.Sum,
	}}
	if s.CountsOnlyTokens() {
		r.uncountedPrompt, r.uncountedOutput = s.PromptTokens, s.OutputTokens
	}
	if len(slos) > 0 {
		metrics := s.Metrics()
		for i, slo := range slos {
			if _, measured := metrics[slo.Reads()]; measured && Watchable(slo) && !slo.Met(metrics) {
				r.missed = append(r.missed, i)
			}
		}
	}
	return r
}

func (s *sums) add(o *sums) {
	s.seconds, s.size, s.hits, s.queries = s.seconds+o.seconds, s.size+o.size, s.hits+o.hits, s.queries+o.queries
	s.prompts, s.promptTokens, s.outputs, s.outputTokens = s.prompts+o.prompts, s.promptTokens+o.promptTokens, s.outputs+o.outputs, s.outputTokens+o.outputTokens
	s.uncountedPrompt, s.uncountedOutput = s.uncountedPrompt+o.uncountedPrompt, s.uncountedOutput+o.uncountedOutput
}

// levels describe a kind of traffic, whatever its rate. They are compared by ratio, and 0 is unknown.
type levels [4]float64

const (
	promptLength = iota
	outputLength
	uncached // the share of the prompt tokens that missed the cache, plus cacheFloor
	tokenMix // prompt tokens for each output token, where lengths are unknown

	// cacheFloor keeps a hit rate that goes from 98% to 96% from being a doubling.
	cacheFloor = 0.15
)

// part is successive samples that have enough requests to be judged.
type part struct {
	rows []row
	sums
	levels levels
}

func partOf(rows []row) (p part) {
	for i := range rows {
		p.add(&rows[i].sums)
	}
	p.rows = rows
	p.levels = levels{promptLength: p.promptTokens / cmp.Or(p.prompts, 1), outputLength: p.outputTokens / cmp.Or(p.outputs, 1)}
	if p.queries > 0 {
		p.levels[uncached] = max(1-p.hits/p.queries, 0) + cacheFloor
	}
	if p.prompts == 0 && p.uncountedOutput > 0 {
		p.levels[tokenMix] = p.uncountedPrompt / p.uncountedOutput
	}
	return p
}

// misses reports whether most of its requests came in samples that missed an SLO.
func (p part) misses(slo int) bool {
	size := 0.0
	for i := range p.rows {
		if slices.Contains(p.rows[i].missed, slo) {
			size += p.rows[i].size
		}
	}
	return 2*size > p.size
}

// span is successive parts of one length, so many that a burst of SamplesToSustain cannot touch them all.
// A change counts only if every part shows it.
type span []part

// spans cuts the latest rows into the shortest parts that will do. Either span is nil if there is too little traffic.
func spans(rows []row) (now, before span) {
	length := 1
	for ; length <= longestPart; length++ {
		if now = cut(rows, length); now != nil {
			break
		}
	}
	// The traffic before may have been thinner, and need longer parts.
	for rest := rows[:len(rows)-len(now)*length]; before == nil && length <= longestPart; length++ {
		before = cut(rest, length)
	}
	return now, before
}

func cut(rows []row, length int) (s span) {
	count := max((SamplesToSustain+length-1)/length+2, fewestParts)
	if len(rows) < count*length {
		return nil
	}
	rows = rows[len(rows)-count*length:]
	for rows := range slices.Chunk(rows, length) {
		size := 0.0
		for i := range rows {
			size += rows[i].size
		}
		if size < partRequests {
			return nil
		}
	}
	s = make(span, 0, count)
	for rows := range slices.Chunk(rows, length) {
		s = append(s, partOf(rows))
	}
	return s
}

// start leaves out the first part, in which a change may have begun.
func (s span) start() time.Time { return s[1].rows[0].end }

// bounds returns the lowest and the highest of each level.
func (s span) bounds() (low, high levels) {
	low = s[0].levels
	for j := range s {
		for i, level := range s[j].levels {
			low[i], high[i] = min(low[i], level), max(high[i], level)
		}
	}
	return low, high
}

func (s span) median() (median levels) {
	values := make([]float64, len(s))
	for i := range median {
		for j := range s {
			values[j] = s[j].levels[i]
		}
		slices.Sort(values)
		median[i] = (values[(len(s)-1)/2] + values[len(s)/2]) / 2
	}
	return median
}

// isSteady is false for a span that holds a burst, or the start of a change.
func (s span) isSteady() bool {
	const widest = 2
	low, high := s.bounds()
	for i := range low {
		if low[i] > 0 && high[i] > widest*low[i] {
			return false
		}
	}
	return true
}

// isBeyond reports whether some level is, in every part, outside a range by the margin.
func (s span) isBeyond(low, high levels, margin float64) bool {
	return s.beyond(low, high, margin) != nil
}

func (s span) beyond(low, high levels, margin float64) (which []int) {
	least, most := s.bounds()
	for i := range low {
		if least[i] > 0 && low[i] > 0 && (least[i] > margin*high[i] || most[i] < low[i]/margin) {
			which = append(which, i)
		}
	}
	return which
}

func (s span) sustainedRate() float64 {
	p := slices.MinFunc(s, func(a, b part) int { return cmp.Compare(a.size/a.seconds, b.size/b.seconds) })
	return p.size / p.seconds
}

// describeChange is "" if no level has moved by the margin.
func describeChange(from levels, s span, margin float64) string {
	var changes []string
	to := s.median()
	for _, i := range s.beyond(from, from, margin) {
		switch i {
		case promptLength:
			changes = append(changes, fmt.Sprintf("the mean prompt went from %.0f to %.0f tokens", from[i], to[i]))
		case outputLength:
			changes = append(changes, fmt.Sprintf("the mean answer went from %.0f to %.0f tokens", from[i], to[i]))
		case uncached:
			changes = append(changes, fmt.Sprintf("the prefix hit rate went from %.0f%% to %.0f%%", 100*max(1+cacheFloor-from[i], 0), 100*max(1+cacheFloor-to[i], 0)))
		case tokenMix:
			changes = append(changes, fmt.Sprintf("the prompt tokens for each output token went from %.2g to %.2g", from[i], to[i]))
		}
	}
	return strings.Join(changes, ", and ")
}

// Busiest returns the successive samples, from since on, in which a replica served the most tokens a second. They last
// as long as a change must, and longer if it takes that to have enough requests. It is empty if there are no samples.
func Busiest(samples []Sample, since time.Time) (busiest []Sample) {
	const wantedRequests = 4 * partRequests
	first, _ := slices.BinarySearchFunc(samples, since, func(s Sample, t time.Time) int { return s.End.Compare(t) })
	samples, most := samples[first:], -1.0
	for start := range samples {
		var seconds, size, tokens float64
		end := start
		for ; end < len(samples) && (end-start < SamplesToSustain || size < wantedRequests); end++ {
			s := &samples[end]
			seconds, size, tokens = seconds+s.Seconds, size+sizeOf(s.Interval), tokens+max(s.Prompt.Sum+s.Output.Sum, s.PromptTokens+s.OutputTokens)
		}
		if start > 0 && (end-start < SamplesToSustain || size < wantedRequests) {
			break
		}
		if tokens/seconds > most {
			busiest, most = samples[start:end], tokens/seconds
		}
	}
	return busiest
}
