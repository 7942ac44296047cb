package engine

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"autotune/internal/serverlog"
)

// Metric is something that engines report on /metrics, each under a name of its own.
type Metric int

// The metrics. Those from Preemptions on are counters, which mean something only as differences.
const (
	Running Metric = iota
	Waiting
	KVUsage       // a fraction
	AcceptLength  // tokens for each speculative step
	PrefixHitRate // where there are no counters for it
	KVTokens      // the cache's capacity
	Preemptions
	PrefixHits
	PrefixQueries
	DraftAccepted
	DraftTokens
	Drafts // speculative steps
)

// Metrics describes an engine's Prometheus metrics.
type Metrics struct {
	Names map[string]Metric
	// Value, if set, replaces a sample's value: by one from its labels, or by 0 if another sample already counts it.
	Value func(metric Metric, labels map[string]string, value float64) float64

	Traffic Traffic
}

// Scrape is one reading of an engine's /metrics. What the engine does not report is absent.
type Scrape map[Metric]float64

// ReadMetrics scrapes the server at url. It knows every engine's names, as a generic server may be any of them.
func ReadMetrics(ctx context.Context, url, apiKey string) (Scrape, error) {
	page, err := fetch(ctx, url+"/metrics", apiKey)
	if err != nil {
		return nil, err
	}
	defer page.Close()
	return parseMetrics(page)
}

// fetch returns the body of a successful response, cut to a size that is safe to hold.
func fetch(ctx context.Context, url, apiKey string) (io.ReadCloser, error) {
	const maxBytes = 16 << 20
	response, err := get(ctx, url, apiKey)
	if err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusOK {
		response.Body.Close()
		return nil, fmt.Errorf("%s answered %s", url, response.Status)
	}
	return struct {
		io.Reader
		io.Closer
	}{io.LimitReader(response.Body, maxBytes), response.Body}, nil
}

// metricsWith returns the description that has this name, or nil.
func metricsWith(name string) *Metrics {
	for _, e := range registered {
		if _, known := e.Metrics.Names[name]; known {
			return &e.Metrics
		}
	}
	return nil
}

// parseMetrics gives the parser only the samples that are wanted. That saves the load generator's CPU, and one
// repeated TYPE line elsewhere would fail the whole page.
func parseMetrics(page io.Reader) (Scrape, error) {
	var wanted strings.Builder
	lines := bufio.NewScanner(page)
	lines.Buffer(nil, 1<<20)
	for lines.Scan() {
		if line := lines.Text(); metricsWith(line[:max(strings.IndexAny(line, "{ "), 0)]) != nil {
			wanted.WriteString(line + "\n")
		}
	}
	if err := lines.Err(); err != nil {
		return nil, err
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(strings.NewReader(wanted.String()))
	if err != nil {
		return nil, err
	}
	scrape := Scrape{}
	for name, family := range families {
		metrics := metricsWith(name)
		metric, total := metrics.Names[name], 0.0
		for _, sample := range family.GetMetric() {
			value := sample.GetUntyped().GetValue()
			if metrics.Value != nil {
				labels := map[string]string{}
				for _, label := range sample.GetLabel() {
					labels[label.GetName()] = label.GetValue()
				}
				value = metrics.Value(metric, labels, value)
			}
			switch {
			case !(value >= 0 && value < 1e18):
			case metric == KVUsage, metric == AcceptLength, metric == PrefixHitRate: // ratios do not add up over replicas
				total = max(total, value)
			default:
				total += value
			}
		}
		scrape[metric] = total // an old and a new name for one metric count once
	}
	return scrape, nil
}

// LogMetrics collects from a server's log what its /metrics lack. Its zero value is ready for use.
type LogMetrics struct {
	cacheTokens, slotTokens, slots int
	accepted, drafted              float64
}

// Add takes the next event of the log.
func (m *LogMetrics) Add(e *serverlog.Event) {
	switch {
	case e.Kind == serverlog.CacheSize:
		m.cacheTokens, _ = strconv.Atoi(strings.ReplaceAll(e.Value, ",", ""))
	case e.Kind == serverlog.SlotSize:
		m.slotTokens, _ = strconv.Atoi(e.Value)
		m.slots++
	case e.LogOnly && e.Accepted >= 0 && e.Drafted > 0:
		m.accepted, m.drafted = m.accepted+e.Accepted, m.drafted+e.Drafted
	}
}

// Complete adds them to a scrape. sharedCache says that the server's slots draw on one pool.
func (m LogMetrics) Complete(scrape Scrape, sharedCache bool) {
	switch {
	case m.cacheTokens > 0 && scrape[KVTokens] == 0:
		scrape[KVTokens] = float64(m.cacheTokens)
	case m.slots > 0 && sharedCache:
		scrape[KVTokens] = float64(m.slotTokens)
	case m.slots > 0:
		scrape[KVTokens] = float64(m.slotTokens * m.slots)
	}
	if m.drafted > 0 {
		scrape[DraftAccepted], scrape[DraftTokens] = m.accepted, m.drafted
	}
}
