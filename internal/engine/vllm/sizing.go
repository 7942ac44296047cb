package vllm

import (
	"cmp"
	"strconv"
	"strings"

	"autotune/internal/engine"
	"autotune/internal/memory"
)

var memoryRules = engine.Memory{
	ContextFlag:     "max-model-len",
	ShareFlag:       shareFlag,
	PrefixCacheFlag: "enable-prefix-caching",
	Lower:           []string{"max-num-batched-tokens", "max-num-seqs", "max-cudagraph-capture-size", "max-seq-len-to-capture"},
	Raise:           []string{"tensor-parallel-size", "pipeline-parallel-size", "cpu-offload-gb"},
	Requirements:    requirements,
	SizingFlags: []string{
		"tensor-parallel-size", "pipeline-parallel-size", "data-parallel-size", "data-parallel-size-local", "nnodes", "distributed-executor-backend",
		"dtype", "quantization", "kv-cache-dtype", "cpu-offload-gb", "max-model-len", shareFlag, "kv-cache-memory-bytes",
		"max-num-batched-tokens", "max-num-seqs", "enable-chunked-prefill", "performance-mode", "language-model-only", "limit-mm-per-prompt",
	},
	OpaqueFlags: []string{
		"hf-overrides", "hf-config-path", "num-gpu-blocks-override", "decode-context-parallel-size", "prefill-context-parallel-size",
		"offload-group-size", "quantization-config", "disable-sliding-window",
	},
}

func parallelism(f engine.Flags) engine.Parallelism {
	return engine.Parallelism{
		Tensor: f.Count("tensor-parallel-size"), Pipeline: f.Count("pipeline-parallel-size"), Data: f.Count("data-parallel-size"),
		PrefillContext: f.Count("prefill-context-parallel-size"),
	}
}

func requirements(f engine.Flags, model *memory.Model, gpu engine.GPU) engine.Requirements {
	r := f.BaseRequirements()
	r.SetPrecision(f.Text("dtype"), f.Text("quantization"), f.Text("kv-cache-dtype"))
	r.Policy, r.ExpertReplicas = memory.ShareOfTotal, r.Replicas
	r.CacheBytes, r.OffloadBytes = f.Number("kv-cache-memory-bytes"), f.Number("cpu-offload-gb")*memory.GiB
	r.ContextMustFit = r.Context > 0 || f.Text("max-model-len") == "" // -1 and auto fit it to the cache
	if f.Count("nnodes") > 1 || f.Text("distributed-executor-backend") == "ray" || f.Text("data-parallel-size-local") != "" {
		r.GPUs = 0
	}

	stated, _ := strconv.ParseFloat(f.Flag(shareFlag).Default, 64)
	r.Share, r.ClaimsShare = cmp.Or(f.Number(shareFlag), stated, 0.92), r.CacheBytes == 0
	if f.Lists("enable-extensible-kv-cache") && f.Text(shareFlag) == "" {
		r.Share, r.ClaimsShare = 1, false
	}

	step, sequences := 2048, 256
	switch {
	case gpu.Total >= 160*memory.GiB:
		step, sequences = 16384, 1024
	case gpu.Total >= 70*memory.GiB && !strings.Contains(gpu.Name, "A100"):
		step, sequences = 8192, 1024
	}
	if f.Text("performance-mode") == "throughput" {
		step, sequences = 2*step, 2*sequences
	}
	if strings.EqualFold(f.Text("enable-chunked-prefill"), "false") {
		step = max(step, cmp.Or(r.Context, model.Context))
	}
	r.StepTokens, r.Sequences = cmp.Or(f.Count("max-num-batched-tokens"), step), cmp.Or(f.Count("max-num-seqs"), sequences)
	r.TextOnly = f.IsOn("language-model-only") || f.Text("limit-mm-per-prompt") != ""
	r.WholeImages = f.Count("max-num-batched-tokens") > 0 && !r.TextOnly // left unset, the step is raised to hold an image

	if r.OnCPU = isCPUBuild(f) && !gpu.Assumed; r.OnCPU {
		gibibytes, _ := strconv.Atoi(f.Getenv(cpuCacheVariable))
		r.CacheBytes = cmp.Or(float64(gibibytes)*memory.GiB, r.CacheBytes)
	}
	return r
}
