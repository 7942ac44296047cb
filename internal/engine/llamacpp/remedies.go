package llamacpp

import (
	"autotune/internal/engine"
	"autotune/internal/serverlog"
)

var remedies = map[engine.Remedy]string{
	engine.ShorterPrefills: "a lower --batch-size and --ubatch-size (128 to 512)",
	engine.MoreCache:       "a higher --ctx-size, a lower --parallel, or --cache-type-k q8_0 --cache-type-v q8_0 (lossy)",
	engine.KeepPrefixes:    "--swa-full, more --ctx-checkpoints, a higher --cache-ram, or a --parallel slot for each conversation",
	engine.FewerDrafts:     "another --model-draft, a lower --spec-draft-n-max (formerly --draft-max), or --spec-type none",
	engine.FillGPU:         "--n-gpu-layers all, a lower --n-cpu-moe or a higher --parallel",
	engine.LessMemory:      "a lower --ctx-size, --ubatch-size or --n-gpu-layers, or a higher --n-cpu-moe",
	engine.ShorterContext:  "a lower --ctx-size",
	engine.ListFlags:       "`llama-server --help`",
}

var explanations = []serverlog.Explanation{
	serverlog.Explain(`unknown (?:model architecture|pre-tokenizer type): ('[^']*')`,
		"This build of llama.cpp does not know $1. Upgrade it."),
	serverlog.Explain(`invalid magic|not within the file bounds|failed to read (?:magic|tensor)|wrong number of tensors|missing tensor`,
		"The file is not a whole GGUF model that this build can read. Download it again, with all of its parts, or upgrade llama.cpp."),
	serverlog.Explain(`(?i)V cache quantization requires flash_attn`,
		"A quantized value cache needs flash attention. Add --flash-attn on, or leave out --cache-type-v."),
	serverlog.Explain(`allocating ([\d.]+ MiB) on device (\d+)`,
		"GPU $2 had no room for $1 more. Try a lower --ctx-size, --ubatch-size or --n-gpu-layers, or a higher --n-cpu-moe."),
	serverlog.Explain(`ggml_cuda_init: failed|no usable GPU found`,
		"llama.cpp found no GPU, so --n-gpu-layers has no effect. Use a build with GPU support, and check the driver and the container's --gpus."),
}
