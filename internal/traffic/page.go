package traffic

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"autotune/internal/engine"
)

const (
	maxPageBytes = 64 << 20
	startMetric  = "process_start_time_seconds"
)

var errNoEngineMetrics = errors.New("it has no metrics of an engine that autotune knows")

// Reading is one replica's metrics at one time.
type Reading struct {
	Engine *engine.Engine
	Gauges engine.Scrape

	// replica tells it from the others on its page, or behind its URL. With luck it changes when the process does.
	replica string
	at      time.Time // zero unless the samples have timestamps, or the reader knows
	started float64   // a Unix time, or 0
	counts  map[series]float64
}

// series is one counter, or one part of a histogram.
type series struct {
	metric engine.Metric
	labels string
	part   string  // of a histogram: _sum, _count or _bucket
	bound  float64 // of a bucket
}

// meaning is what a sample's name stands for. One name may have several.
type meaning struct {
	engine *engine.Engine
	metric engine.Metric
	part   string
}

// foldName undoes the exporters that allow no colon in a name.
func foldName(name string) string { return strings.ReplaceAll(name, ":", "_") }

var meanings = sync.OnceValue(func() map[string][]meaning {
	all := map[string][]meaning{}
	for _, e := range engine.All() {
		for _, names := range []map[string]engine.Metric{e.Metrics.Names, e.Metrics.Traffic.Names} {
			for name, metric := range names {
				parts := []string{""}
				if metric >= engine.PromptLengths {
					parts = []string{"_sum", "_count", "_bucket"}
				}
				for _, part := range parts {
					all[foldName(name+part)] = append(all[foldName(name+part)], meaning{e, metric, part})
				}
			}
		}
	}
	return all
})

func sampleName(line string) string { return foldName(line[:max(strings.IndexAny(line, "{ "), 0)]) }

// parsePage returns a reading for each replica: a page that Prometheus gathered has several. Only the wanted samples
// are parsed, as one repeated TYPE line elsewhere would fail them all.
func parsePage(page io.Reader) ([]*Reading, error) {
	var wanted strings.Builder
	var numbers []int // of the lines in wanted
	limited := &io.LimitedReader{R: page, N: maxPageBytes}
	lines := bufio.NewScanner(limited)
	lines.Buffer(nil, 1<<20)
	for number := 1; lines.Scan(); number++ {
		if line := strings.TrimSpace(lines.Text()); meanings()[sampleName(line)] != nil || sampleName(line) == startMetric {
			wanted.WriteString(line + "\n")
			numbers = append(numbers, number)
		}
	}
	if limited.N == 0 {
		return nil, fmt.Errorf("it is larger than the limit of %d MiB", maxPageBytes>>20)
	} else if err := lines.Err(); err != nil {
		return nil, err
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(strings.NewReader(wanted.String()))
	if bad, ok := errors.AsType[expfmt.ParseError](err); ok {
		return nil, fmt.Errorf("line %d: %s", numbers[min(max(bad.Line, 1), len(numbers))-1], bad.Msg)
	} else if err != nil {
		return nil, err
	}
	replicas, nameOf := map[string]*Reading{}, map[meaning]string{}
	for _, name := range slices.Sorted(maps.Keys(families)) {
		for _, sample := range families[name].GetMetric() {
			labels := map[string]string{}
			for _, label := range sample.GetLabel() {
				labels[label.GetName()] = label.GetValue()
			}
			id := cmp.Or(labels["pod"], labels["instance"])
			if replicas[id] == nil {
				replicas[id] = &Reading{replica: id, Gauges: engine.Scrape{}, counts: map[series]float64{}}
			}
			r, value := replicas[id], sample.GetUntyped().GetValue()
			if name == startMetric {
				r.started = value
			} else if sample.TimestampMs != nil {
				r.at = time.UnixMilli(sample.GetTimestampMs())
			}
			for _, m := range meanings()[foldName(name)] {
				if nameOf[m] = cmp.Or(nameOf[m], name); nameOf[m] == name { // an old and a new name count once
					r.add(m, labels, value)
				}
			}
		}
	}
	var readings []*Reading
	for _, id := range slices.Sorted(maps.Keys(replicas)) {
		if replicas[id].Engine != nil {
			readings = append(readings, replicas[id])
		}
	}
	if readings == nil {
		return nil, errNoEngineMetrics
	}
	return readings, nil
}

func (r *Reading) add(m meaning, labels map[string]string, value float64) {
	if r.Engine = m.engine; m.engine.Metrics.Value != nil {
		value = m.engine.Metrics.Value(m.metric, labels, value)
	}
	switch {
	case !(value >= 0 && value < 1e18):
	case m.metric == engine.KVUsage, m.metric == engine.AcceptLength, m.metric == engine.PrefixHitRate:
		r.Gauges[m.metric] = max(r.Gauges[m.metric], value)
	case m.metric < engine.Preemptions:
		r.Gauges[m.metric] += value
	default:
		bound, err := strconv.ParseFloat(cmp.Or(labels["le"], "0"), 64)
		others := maps.Clone(labels)
		if delete(others, "le"); err == nil && bound >= 0 {
			r.counts[series{m.metric, fmt.Sprint(others), m.part, bound}] = value
		}
	}
}

// since returns by how much each series has grown, or false if the process has restarted. A series that is new has
// grown from 0.
func (r *Reading) since(before *Reading) (increases, bool) {
	if r.started != before.started {
		return nil, false
	}
	for s, earlier := range before.counts {
		if r.counts[s] < earlier {
			return nil, false
		}
	}
	grown := increases{}
	for s, value := range r.counts {
		earlier := before.counts[s]
		s.labels = ""
		grown[s] += value - earlier
	}
	return grown, true
}

// increases are summed over all labels.
type increases map[series]float64

func (g increases) counter(metric engine.Metric) float64 { return g[series{metric: metric}] }

func (g increases) histogram(metric engine.Metric) Histogram {
	const openEnded = 2.5 // the last bucket is taken to end at this many times its lower bound
	h := Histogram{Count: g[series{metric: metric, part: "_count"}], Sum: g[series{metric: metric, part: "_sum"}]}
	var bounds []float64
	for s := range g {
		if s.metric == metric && s.part == "_bucket" {
			bounds = append(bounds, s.bound)
		}
	}
	slices.Sort(bounds)
	var low, below float64
	for _, high := range bounds {
		upTo := g[series{metric: metric, part: "_bucket", bound: high}]
		if math.IsInf(high, 1) {
			high = openEnded * low
		}
		if upTo > below && high > low {
			h.Buckets = append(h.Buckets, Bucket{low, high, upTo - below})
		}
		low, below = high, max(upTo, below)
	}
	return h
}

func (g increases) interval(seconds float64) Interval {
	v := Interval{
		Seconds: seconds, PromptTokens: g.counter(engine.PromptTokens), OutputTokens: g.counter(engine.OutputTokens),
		Prompt: g.histogram(engine.PromptLengths), Output: g.histogram(engine.OutputLengths),
		TTFT: g.histogram(engine.TTFT), TPOT: g.histogram(engine.TPOT), ITL: g.histogram(engine.ITL), Latency: g.histogram(engine.Latency),
		PrefixHits: g.counter(engine.PrefixHits), PrefixQueries: g.counter(engine.PrefixQueries),
	}
	v.Requests = cmp.Or(v.Prompt.Count, g.counter(engine.Requests), v.Latency.Count)
	if !g.has(engine.PromptLengths) {
		v.Prompt = Histogram{Count: v.Requests, Sum: v.PromptTokens}
	}
	if !g.has(engine.OutputLengths) {
		v.Output = Histogram{Count: v.Requests, Sum: v.OutputTokens}
	}
	// A request is counted at its end, but its first token comes much closer to its arrival.
	if v.Arrivals = []Slot{{seconds, v.Requests}}; g.has(engine.TTFT) {
		v.Arrivals[0].Requests = v.TTFT.Count
	}
	return v
}

func (g increases) has(histogram engine.Metric) bool {
	_, has := g[series{metric: histogram, part: "_count"}]
	return has
}
