package sglang

import (
	"cmp"
	"math"

	"autotune/internal/engine"
	"autotune/internal/memory"
)

var memoryRules = engine.Memory{
	ContextFlag:     "context-length",
	ShareFlag:       "mem-fraction-static",
	PrefixCacheFlag: "disable-radix-cache",
	ConcurrencyFlag: "max-running-requests",
	Lower:           []string{"chunked-prefill-size", "cuda-graph-max-bs", "cuda-graph-max-bs-decode", "max-running-requests"},
	Raise:           []string{"tp-size", "pp-size", "cpu-offload-gb"},
	Requirements:    requirements,
	SizingFlags: []string{
		"tp-size", "pp-size", "dp-size", "nnodes", "enable-dp-attention", "dtype", "quantization", "kv-cache-dtype", "cpu-offload-gb",
		"context-length", "mem-fraction-static", "max-total-tokens", "chunked-prefill-size", "device", "mamba-full-memory-ratio",
		"cuda-graph-max-bs", "cuda-graph-max-bs-decode",
	},
	OpaqueFlags: []string{"json-model-override-args", "offload-group-size", "kt-weight-path", "attn-dp-size", "attn-cp-size", "enable-dp-attention"},
}

func parallelism(f engine.Flags) engine.Parallelism {
	return engine.Parallelism{Tensor: f.Count("tp-size"), Pipeline: f.Count("pp-size"), Data: f.Count("dp-size"), SharedReplicas: f.IsOn("enable-dp-attention")}
}

func requirements(f engine.Flags, _ *memory.Model, gpu engine.GPU) engine.Requirements {
	r := f.BaseRequirements()
	r.SetPrecision(f.Text("dtype"), f.Text("quantization"), f.Text("kv-cache-dtype"))
	r.Policy, r.MaxTokens, r.OnCPU = memory.ShareOfFree, f.Count("max-total-tokens"), f.Text("device") == "cpu"
	r.StateRatio, r.OffloadBytes = cmp.Or(f.Number("mamba-full-memory-ratio"), 0.9), f.Number("cpu-offload-gb")*memory.GiB
	r.StepTokens = math.MaxInt32 // its sliding layers have a pool nearly as large as the others'
	if f.Count("nnodes") > 1 {
		r.GPUs = 0
	}
	if r.Share = f.Number("mem-fraction-static"); gpu.Total == 0 {
		return r
	}
	// SGLang's own default share keeps memory back for a chunk's activations and for graphs.
	chunk, batch := defaultSizes(gpu)
	chunk = max(cmp.Or(f.Number("chunked-prefill-size"), chunk), 2048)
	batch = cmp.Or(f.Number("cuda-graph-max-bs-decode"), f.Number("cuda-graph-max-bs"), batch)
	reserved := (512 + 1.5*chunk + 2*batch + 128*float64(r.Tensor*r.Pipeline)) * memory.MiB
	if r.Share > 0 {
		r.ReserveBytes = reserved
		return r
	}
	if gpu.Total > 60*memory.GiB {
		reserved = max(reserved, 10*memory.GiB)
	}
	r.Share, r.Opaque = 1-reserved/gpu.Total, true // other versions keep less back
	return r
}

// defaultSizes are the prefill chunk's tokens, and the largest batch that has a CUDA graph.
func defaultSizes(gpu engine.GPU) (chunk, batch float64) {
	switch {
	case gpu.Total < 20*memory.GiB:
		return 2048, 8
	case gpu.Total < 60*memory.GiB:
		return 4096, 128
	case gpu.Total < 160*memory.GiB:
		return 8192, 256
	}
	return 16384, 512
}
