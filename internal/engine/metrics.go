package engine

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
)

const maxScrapeBytes = 16 << 20

// Quantity is something that engines report, each under a name of its own.
type Quantity int

// The quantities. Those from Preemptions on are counters, which mean something only as differences.
const (
	Running Quantity = iota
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

// Scrape is one reading of an engine's /metrics. What the engine does not report is absent.
type Scrape map[Quantity]float64

// quantities has every engine's names, as a plain server may be any of them.
var quantities = map[string]Quantity{
	"vllm:num_requests_running": Running, "sglang:num_running_reqs": Running, "llamacpp:requests_processing": Running,
	"vllm:num_requests_waiting": Waiting, "sglang:num_queue_reqs": Waiting, "llamacpp:requests_deferred": Waiting,
	"vllm:kv_cache_usage_perc": KVUsage, "vllm:gpu_cache_usage_perc": KVUsage, "sglang:token_usage": KVUsage,
	"vllm:num_preemptions_total": Preemptions, "sglang:num_retracted_requests_total": Preemptions,
	"vllm:prefix_cache_hits_total": PrefixHits, "vllm:gpu_prefix_cache_hits_total": PrefixHits, "sglang:cached_tokens_total": PrefixHits,
	"vllm:prefix_cache_queries_total": PrefixQueries, "vllm:gpu_prefix_cache_queries_total": PrefixQueries, "sglang:prompt_tokens_total": PrefixQueries,
	"vllm:gpu_prefix_cache_hit_rate":             PrefixHitRate,
	"vllm:spec_decode_num_accepted_tokens_total": DraftAccepted,
	"vllm:spec_decode_num_draft_tokens_total":    DraftTokens,
	"vllm:spec_decode_num_drafts_total":          Drafts,
	"sglang:spec_accept_length":                  AcceptLength,
	"vllm:cache_config_info":                     KVTokens,
}

// ReadMetrics asks the server at url for its own metrics.
func ReadMetrics(ctx context.Context, url, apiKey string) (Scrape, error) {
	response, err := get(ctx, url+"/metrics", apiKey)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("/metrics answered %s", response.Status)
	}
	return parseMetrics(io.LimitReader(response.Body, maxScrapeBytes))
}

// parseMetrics hands the parser only the samples that are wanted. That saves the load generator's CPU, and one
// repeated TYPE line elsewhere would fail the whole page.
func parseMetrics(page io.Reader) (Scrape, error) {
	var wanted strings.Builder
	lines := bufio.NewScanner(page)
	lines.Buffer(nil, 1<<20)
	for lines.Scan() {
		name := lines.Text()[:max(strings.IndexAny(lines.Text(), "{ "), 0)]
		if _, known := quantities[name]; known {
			wanted.WriteString(lines.Text() + "\n")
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
		quantity := quantities[name]
		// Replicas add up, but their shares do not. An old and a new name for one quantity count once.
		isShare, total := slices.Contains([]Quantity{KVUsage, AcceptLength, PrefixHitRate}, quantity), 0.0
		for _, sample := range family.GetMetric() {
			labels := map[string]string{}
			for _, label := range sample.GetLabel() {
				labels[label.GetName()] = label.GetValue()
			}
			switch value := sample.GetUntyped().GetValue(); {
			case quantity == KVTokens:
				total += capacityIn(labels)
			case !(value >= 0 && value < 1e18), isRepeat(quantity, labels):
			case isShare:
				total = max(total, value)
			default:
				total += value
			}
		}
		scrape[quantity] = total
	}
	return scrape, nil
}

// isRepeat finds SGLang's samples that another already counts: those of a replica's further GPUs, and the parts of a
// queue by priority. With data-parallel attention, a replica's first tensor rank is not 0.
func isRepeat(quantity Quantity, labels map[string]string) bool {
	isFurther := func(rank string) bool { return labels[rank] != "" && labels[rank] != "0" }
	return isFurther("pp_rank") || isFurther("tp_rank") && !isFurther("dp_rank") || labels["priority"] != "" && (quantity == Running || quantity == Waiting)
}

func capacityIn(labels map[string]string) float64 {
	if tokens, err := strconv.Atoi(labels["kv_cache_size_tokens"]); err == nil {
		return float64(tokens)
	}
	blocks, _ := strconv.Atoi(labels["num_gpu_blocks"])
	size, _ := strconv.Atoi(labels["block_size"])
	return float64(blocks * size)
}

var (
	capacityLine = regexp.MustCompile(`KV cache size: ([\d,]+) tokens|max_total_num_tokens=(\d+)`)
	slotLine     = regexp.MustCompile(`new slot, n_ctx = (\d+)`)
	draftLine    = regexp.MustCompile(`draft acceptance rate = [\d.]+ \( *(\d+) accepted / *(\d+) generated`)
)

// LogFacts gathers from a server's log what its /metrics do not say.
type LogFacts struct {
	capacity, slotContext, slots int
	draftAccepted, draftTokens   int
}

// Read takes the next line of the log.
func (f *LogFacts) Read(line string) {
	number := func(text string) int {
		n, _ := strconv.Atoi(strings.ReplaceAll(text, ",", ""))
		return n
	}
	if match := capacityLine.FindStringSubmatch(line); match != nil {
		f.capacity = number(match[1] + match[2])
	} else if match := slotLine.FindStringSubmatch(line); match != nil {
		f.slotContext, f.slots = number(match[1]), f.slots+1
	} else if match := draftLine.FindStringSubmatch(line); match != nil {
		f.draftAccepted, f.draftTokens = f.draftAccepted+number(match[1]), f.draftTokens+number(match[2])
	}
}

// Complete adds the log's facts to a scrape. sharedCache says that the server's slots draw on one pool.
func (f LogFacts) Complete(scrape Scrape, sharedCache bool) {
	switch {
	case f.capacity > 0 && scrape[KVTokens] == 0:
		scrape[KVTokens] = float64(f.capacity)
	case f.slots > 0 && sharedCache:
		scrape[KVTokens] = float64(f.slotContext)
	case f.slots > 0:
		scrape[KVTokens] = float64(f.slotContext * f.slots)
	}
	if f.draftTokens > 0 {
		scrape[DraftAccepted], scrape[DraftTokens] = float64(f.draftAccepted), float64(f.draftTokens)
	}
}
