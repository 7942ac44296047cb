package llamacpp

import "autotune/internal/engine"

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
