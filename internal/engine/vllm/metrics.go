package vllm

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"autotune/internal/engine"
)

var metrics = engine.Metrics{
	Names: map[string]engine.Metric{
		"vllm:num_requests_running":                  engine.Running,
		"vllm:num_requests_waiting":                  engine.Waiting,
		"vllm:kv_cache_usage_perc":                   engine.KVUsage,
		"vllm:gpu_cache_usage_perc":                  engine.KVUsage,
		"vllm:cache_config_info":                     engine.KVTokens,
		"vllm:num_preemptions_total":                 engine.Preemptions,
		"vllm:prefix_cache_hits_total":               engine.PrefixHits,
		"vllm:gpu_prefix_cache_hits_total":           engine.PrefixHits,
		"vllm:prefix_cache_queries_total":            engine.PrefixQueries,
		"vllm:gpu_prefix_cache_queries_total":        engine.PrefixQueries,
		"vllm:gpu_prefix_cache_hit_rate":             engine.PrefixHitRate,
		"vllm:spec_decode_num_accepted_tokens_total": engine.DraftAccepted,
		"vllm:spec_decode_num_draft_tokens_total":    engine.DraftTokens,
		"vllm:spec_decode_num_drafts_total":          engine.Drafts,
	},
	// The cache's capacity is in the labels of a sample whose value is 1.
	Value: func(metric engine.Metric, labels map[string]string, value float64) float64 {
		if metric != engine.KVTokens {
			return value
		}
		if tokens, err := strconv.Atoi(labels["kv_cache_size_tokens"]); err == nil {
			return float64(tokens)
		}
		blocks, _ := strconv.Atoi(labels["num_gpu_blocks"])
		size, _ := strconv.Atoi(labels["block_size"])
		return float64(blocks * size)
	},
	Traffic: engine.Traffic{
		Names: map[string]engine.Metric{
			"vllm:request_success_total":                 engine.Requests,
			"vllm:prompt_tokens_total":                   engine.PromptTokens,
			"vllm:generation_tokens_total":               engine.OutputTokens,
			"vllm:request_prompt_tokens":                 engine.PromptLengths,
			"vllm:request_generation_tokens":             engine.OutputLengths,
			"vllm:time_to_first_token_seconds":           engine.TTFT,
			"vllm:request_time_per_output_token_seconds": engine.TPOT,
			"vllm:inter_token_latency_seconds":           engine.ITL,
			"vllm:time_per_output_token_seconds":         engine.ITL, // its old name
			"vllm:e2e_request_latency_seconds":           engine.Latency,
		},
		VersionRoutes: []string{"/version"}, VersionField: "version",
	},
}

var watchedFlags = []string{
	"max-model-len", "max-num-batched-tokens", "enable-chunked-prefill", "enable-prefix-caching", "block-size", "kv-cache-dtype",
	"gpu-memory-utilization", "async-scheduling", "enforce-eager", "max-cudagraph-capture-size", "max-seq-len-to-capture",
}

var (
	cacheConfigLine = regexp.MustCompile(`(?m)^vllm:cache_config_info\{.*`)
	cacheLabel      = regexp.MustCompile(`[{,](block_size|cache_dtype|enable_prefix_caching|gpu_memory_utilization)="([^"]*)"`)
	labelToFlag     = strings.NewReplacer("cache_dtype", "kv-cache-dtype", "_", "-")
)

func querySettings(applied *engine.Applied, get func(path string) string) {
	if applied.Asked["max-model-len"] != "" {
		applied.Set("/v1/models", "max-model-len", gjson.Get(get("/v1/models"), "data.0.max_model_len").String(), "")
	}
	for _, label := range cacheLabel.FindAllStringSubmatch(cacheConfigLine.FindString(get("/metrics")), -1) {
		if label[2] != "None" {
			applied.Set("/metrics", labelToFlag.Replace(label[1]), label[2], "")
		}
	}
}
