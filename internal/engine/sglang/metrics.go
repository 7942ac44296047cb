package sglang

import (
	"strings"

	"github.com/tidwall/gjson"

	"autotune/internal/engine"
)

var metrics = engine.Metrics{
	Names: map[string]engine.Metric{
		"sglang:num_running_reqs":             engine.Running,
		"sglang:num_queue_reqs":               engine.Waiting,
		"sglang:token_usage":                  engine.KVUsage,
		"sglang:num_retracted_requests_total": engine.Preemptions,
		"sglang:cached_tokens_total":          engine.PrefixHits,
		"sglang:prompt_tokens_total":          engine.PrefixQueries,
		"sglang:spec_accept_length":           engine.AcceptLength,
	},
	// Each GPU of a replica repeats its samples, and a queue is also given in parts, by priority. With data-parallel
	// attention, a replica's first tensor rank is not 0.
	Value: func(metric engine.Metric, labels map[string]string, value float64) float64 {
		nonzero := func(rank string) bool { return labels[rank] != "" && labels[rank] != "0" }
		if nonzero("pp_rank") || nonzero("tp_rank") && !nonzero("dp_rank") || labels["priority"] != "" && (metric == engine.Running || metric == engine.Waiting) {
			return 0
		}
		return value
	},
	Traffic: engine.Traffic{
		Names: map[string]engine.Metric{
			"sglang:num_requests_total":                    engine.Requests,
			"sglang:prompt_tokens_total":                   engine.PromptTokens,
			"sglang:generation_tokens_total":               engine.OutputTokens,
			"sglang:prompt_tokens_histogram":               engine.PromptLengths,
			"sglang:generation_tokens_histogram":           engine.OutputLengths,
			"sglang:time_to_first_token_seconds":           engine.TTFT,
			"sglang:inter_token_latency_seconds":           engine.ITL,
			"sglang:request_time_per_output_token_seconds": engine.TPOT,
			"sglang:e2e_request_latency_seconds":           engine.Latency,
		},
		VersionRoutes: []string{"/server_info", "/get_server_info"}, VersionField: "version",
		NewRequestReader: newRequestReader, RequestLogFlag: "log-requests",
	},
}

var watchedFlags = []string{
	"context-length", "chunked-prefill-size", "max-prefill-tokens", "max-running-requests", "max-total-tokens", "mem-fraction-static",
	"page-size", "schedule-policy", "schedule-conservativeness", "kv-cache-dtype", "attention-backend", "enable-mixed-chunk",
	"enable-torch-compile", "disable-radix-cache", "disable-overlap-schedule", "cuda-graph-max-bs", "cuda-graph-max-bs-decode",
	"speculative-num-steps", "speculative-eagle-topk", "speculative-num-draft-tokens",
}

// schedulerFields hold what one replica applied, for the flags that the server only echoes under their own names.
var schedulerFields = map[string]string{
	"max-running-requests": "internal_states.0.effective_max_running_requests_per_dp",
	"max-total-tokens":     "max_total_num_tokens",
}

func querySettings(applied *engine.Applied, get func(path string) string) {
	route := "/server_info"
	info := get(route)
	if info == "" {
		route = "/get_server_info"
		info = get(route)
	}
	oneReplica := max(gjson.Get(info, "dp_size").Int(), gjson.Get(info, "attn_dp_size").Int()) <= 1
	for flag := range applied.Asked {
		field := schedulerFields[flag]
		if field == "" || !oneReplica || !gjson.Get(info, field).Exists() {
			field = strings.ReplaceAll(flag, "-", "_")
		}
		applied.Set(route, flag, gjson.Get(info, field).String(), "")
	}
}
