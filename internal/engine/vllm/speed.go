package vllm

import (
	"cmp"
	"fmt"

	"autotune/internal/engine"
	"autotune/internal/memory"
	"autotune/internal/perfmodel"
)

var speedRules = engine.Speed{
	Scheduler: scheduler,
	Exact: []string{
		"max-num-batched-tokens", "max-num-scheduled-tokens", "max-num-seqs", "max-num-active-seqs", "long-prefill-token-threshold",
		"enable-chunked-prefill", shareFlag, "kv-cache-memory-bytes", "max-model-len", "max-cudagraph-capture-size",
	},
	Rough: []string{
		"kv-cache-dtype", "quantization", "dtype", "tensor-parallel-size", "pipeline-parallel-size", "data-parallel-size",
		"enable-prefix-caching", "enforce-eager", "async-scheduling", "performance-mode",
	},
	Unmodelled: []string{"speculative-config", "enable-lora", "cpu-offload-gb", "kv-transfer-config", "compilation-config", "attention-backend", "enable-expert-parallel"},
}

func scheduler(f engine.Flags, r engine.Requirements, gpu engine.GPU) (perfmodel.Scheduler, error) {
	if f.Count("max-num-seqs") > r.StepTokens {
		return perfmodel.Scheduler{}, fmt.Errorf("vLLM refuses --max-num-seqs %d above --max-num-batched-tokens %d", r.Sequences, r.StepTokens)
	}
	s := perfmodel.Scheduler{
		StepTokens: min(cmp.Or(f.Count("max-num-scheduled-tokens"), r.StepTokens), r.StepTokens),
		Sequences:  min(cmp.Or(f.Count("max-num-active-seqs"), r.Sequences), r.Sequences, r.StepTokens),

		LongPrefill: f.Count("long-prefill-token-threshold"), Unchunked: f.IsOff("enable-chunked-prefill"), PrefixCaching: !f.IsOff("enable-prefix-caching"),
	}
	if r.OnCPU {
		return s, nil
	}
	const overlapsFrom = 14                           // by default
	if minor := minorVersion(f.Version); minor >= 0 { // or else turning it on might be no change
		s.Overlap = f.IsOn("async-scheduling") || minor >= overlapsFrom && !f.IsOff("async-scheduling")
	}
	largest := 512
	if gpu.Total >= 160*memory.GiB {
		largest = 1024
	}
	if !f.IsOn("enforce-eager") {
		s.GraphTokens = min(cmp.Or(f.Count("max-cudagraph-capture-size"), min(2*s.Sequences, largest)), r.StepTokens)
	}
	return s, nil
}
