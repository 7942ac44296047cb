package engine

import (
	"cmp"
	"math"
	"strconv"
	"strings"
	"time"

	"autotune/internal/memory"
)

var vllmSizing = sizingRules{
	modelFlag: "model",
	flags: []string{
		"tensor-parallel-size", "pipeline-parallel-size", "data-parallel-size", "data-parallel-size-local", "nnodes", "distributed-executor-backend",
		"dtype", "quantization", "kv-cache-dtype", "cpu-offload-gb", "max-model-len", "gpu-memory-utilization", "kv-cache-memory-bytes",
		"max-num-batched-tokens", "max-num-seqs", "enable-chunked-prefill", "performance-mode",
	},
	opaque: []string{
		"hf-overrides", "hf-config-path", "num-gpu-blocks-override", "decode-context-parallel-size", "prefill-context-parallel-size",
		"offload-group-size", "quantization-config", "disable-sliding-window",
	},
	demand:    vllmDemand,
	usualLoad: 90 * time.Second,
}

func vllmDemand(f flagValues, model *memory.Model, gpu Device) Demand {
	in, d := f.installed, f.torchDemand()
	d.Policy, d.ExpertReplicas, d.CacheBytes = memory.ShareOfTotal, d.Replicas, f.number("kv-cache-memory-bytes")
	d.ContextMustFit = d.Context > 0 || f.text("max-model-len") == "" // -1 and auto fit it to the cache
	if f.text("distributed-executor-backend") == "ray" || f.text("data-parallel-size-local") != "" {
		d.GPUs = 0
	}

	stated, _ := strconv.ParseFloat(in.help["gpu-memory-utilization"].flag.Default, 64)
	d.Share, d.ClaimsShare = cmp.Or(f.number("gpu-memory-utilization"), stated, 0.92), d.CacheBytes == 0
	if _, grows := in.help["enable-extensible-kv-cache"]; grows && f.text("gpu-memory-utilization") == "" {
		d.Share, d.ClaimsShare = 1, false
	}

	step, sequences := 2048, 256
	switch {
	case gpu.Total >= 160*memory.GiB:
		step, sequences = 16384, 1024
	case gpu.Total >= 70*memory.GiB && !strings.Contains(gpu.Name, "A100"):
		step, sequences = 8192, 1024
	}
	if f.text("performance-mode") == "throughput" {
		step, sequences = 2*step, 2*sequences
	}
	if strings.EqualFold(f.text("enable-chunked-prefill"), "false") {
		step = max(step, cmp.Or(d.Context, model.Context))
	}
	d.StepTokens, d.Sequences = cmp.Or(f.count("max-num-batched-tokens"), step), cmp.Or(f.count("max-num-seqs"), sequences)

	if d.OnCPU = in.isCPUBuild(f.command) && !gpu.Supposed; d.OnCPU {
		gibibytes, _ := strconv.Atoi(in.getenv(f.command, cpuCacheVariable))
		d.CacheBytes = cmp.Or(float64(gibibytes)*memory.GiB, d.CacheBytes)
	}
	return d
}

var sglangSizing = sizingRules{
	modelFlag: "model-path",
	flags: []string{
		"tp-size", "pp-size", "dp-size", "nnodes", "enable-dp-attention", "dtype", "quantization", "kv-cache-dtype", "cpu-offload-gb",
		"context-length", "mem-fraction-static", "max-total-tokens", "chunked-prefill-size", "device", "mamba-full-memory-ratio",
	},
	opaque:    []string{"json-model-override-args", "offload-group-size", "kt-weight-path", "attn-dp-size", "attn-cp-size", "enable-dp-attention"},
	demand:    sglangDemand,
	usualLoad: 60 * time.Second,
}

func sglangDemand(f flagValues, _ *memory.Model, gpu Device) Demand {
	d := f.torchDemand()
	d.Policy, d.MaxTokens, d.OnCPU = memory.ShareOfFree, f.count("max-total-tokens"), f.text("device") == "cpu"
	d.StateRatio = cmp.Or(f.number("mamba-full-memory-ratio"), 0.9)
	d.StepTokens = math.MaxInt32                 // its sliding layers have a pool nearly as large as the others'
	if f.text("enable-dp-attention") == "true" { // the replicas share the tensor-parallel GPUs
		d.GPUs /= d.Replicas
	}
	if d.Share = f.number("mem-fraction-static"); d.Share > 0 || gpu.Total == 0 {
		return d
	}
	// SGLang's own default, which keeps memory back for a chunk's activations and for graphs.
	chunk, batch := 16384.0, 512.0
	switch {
	case gpu.Total < 20*memory.GiB:
		chunk, batch = 2048, 8
	case gpu.Total < 60*memory.GiB:
		chunk, batch = 4096, 128
	case gpu.Total < 160*memory.GiB:
		chunk, batch = 8192, 256
	}
	chunk = max(cmp.Or(f.number("chunked-prefill-size"), chunk), 2048)
	reserved := (512 + 1.5*chunk + 2*batch + 128*float64(d.Tensor*d.Pipeline)) * memory.MiB
	if gpu.Total > 60*memory.GiB {
		reserved = max(reserved, 10*memory.GiB)
	}
	d.Share, d.Opaque = 1-reserved/gpu.Total, true // other versions keep less back
	return d
}

var llamacppSizing = sizingRules{
	modelFlag: "model",
	flags:     []string{"ctx-size", "ubatch-size", "cache-type-k", "cache-type-v", "n-gpu-layers", "n-cpu-moe"},
	opaque:    []string{"cpu-moe", "override-tensor", "kv-offload", "rpc", "device"},
	demand:    llamacppDemand,
	usualLoad: 5 * time.Second,
}

// ggmlBytes is an element of each cache type: blocks of 32, with their scales.
var ggmlBytes = map[string]float64{"f32": 4, "q8_0": 34.0 / 32, "q5_1": 24.0 / 32, "q5_0": 22.0 / 32, "q4_1": 20.0 / 32, "q4_0": 18.0 / 32, "iq4_nl": 18.0 / 32}

func llamacppDemand(f flagValues, model *memory.Model, _ Device) Demand {
	d := Demand{Replicas: 1}
	d.Policy, d.Context, d.StepTokens = memory.WholeContext, f.contextLength(), cmp.Or(f.count("ubatch-size"), 512)
	d.KeyBytes, d.ValueBytes = ggmlBytes[f.text("cache-type-k")], ggmlBytes[f.text("cache-type-v")]
	// What the command leaves open, llama.cpp fits to the memory that it finds.
	d.ContextMustFit, d.GPULayers = d.Context > 0, f.count("n-gpu-layers")
	if f.text("n-gpu-layers") == "all" {
		d.GPULayers = model.Layers
	}
	d.Opaque = f.count("n-cpu-moe") > 0 || f.installed.getenv(f.command, "GGML_CUDA_ENABLE_UNIFIED_MEMORY") != ""
	return d
}
