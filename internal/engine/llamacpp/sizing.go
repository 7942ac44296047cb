package llamacpp

import (
	"cmp"
	"strings"

	"autotune/internal/engine"
	"autotune/internal/memory"
)

var memoryRules = engine.Memory{
	ContextFlag:     "ctx-size",
	ConcurrencyFlag: "parallel",
	Lower:           []string{"batch-size", "ubatch-size", "parallel", "n-gpu-layers"},
	Raise:           []string{"n-cpu-moe"},
	SplitsCache:     splitsCache,
	Requirements:    requirements,
	SizingFlags:     []string{"ctx-size", "ubatch-size", "cache-type-k", "cache-type-v", "n-gpu-layers", "n-cpu-moe"},
	OpaqueFlags:     []string{"cpu-moe", "override-tensor", "kv-offload", "rpc", "device"},
}

// parallelism counts the shares in --tensor-split, which by default are shares of the layers.
func parallelism(f engine.Flags) engine.Parallelism {
	return engine.Parallelism{Pipeline: len(strings.FieldsFunc(f.Text("tensor-split"), func(r rune) bool { return r == ',' || r == '/' }))}
}

// splitsCache is true once the number of slots is named, unless the cache is unified again.
func splitsCache(f engine.Flags) bool {
	if f.Text("kv-unified") != "" {
		return !f.IsOn("kv-unified")
	}
	return f.Count("parallel") > 0
}

// ggmlBytes is an element of each cache type: blocks of 32, with their scales.
var ggmlBytes = map[string]float64{"f32": 4, "q8_0": 34.0 / 32, "q5_1": 24.0 / 32, "q5_0": 22.0 / 32, "q4_1": 20.0 / 32, "q4_0": 18.0 / 32, "iq4_nl": 18.0 / 32}

func requirements(f engine.Flags, model *memory.Model, _ engine.GPU) engine.Requirements {
	r := engine.Requirements{Replicas: 1}
	r.Policy, r.Context, r.StepTokens = memory.WholeContext, f.Count("ctx-size"), cmp.Or(f.Count("ubatch-size"), 512)
	r.KeyBytes, r.ValueBytes = ggmlBytes[f.Text("cache-type-k")], ggmlBytes[f.Text("cache-type-v")]
	// What the command leaves open, llama.cpp fits to the memory that it finds.
	r.ContextMustFit, r.GPULayers = r.Context > 0, f.Count("n-gpu-layers")
	if f.Text("n-gpu-layers") == "all" {
		r.GPULayers = model.Layers
	}
	r.Opaque = f.Count("n-cpu-moe") > 0 || f.Getenv("GGML_CUDA_ENABLE_UNIFIED_MEMORY") != ""
	return r
}
