package sglang

import (
	"autotune/internal/engine"
	"autotune/internal/serverlog"
)

var remedies = map[engine.Remedy]string{
	engine.ShorterPrefills:    "a lower --chunked-prefill-size (1024 to 4096), --enable-mixed-chunk or --prefill-decode-interval",
	engine.MoreCache:          "a higher --mem-fraction-static or --schedule-conservativeness, a lower --max-running-requests, or --kv-cache-dtype fp8_e4m3 (lossy)",
	engine.KeepPrefixes:       "--schedule-policy lpm, a lower --max-running-requests, a higher --mem-fraction-static or --enable-hierarchical-cache",
	engine.FewerDrafts:        "another --speculative-draft-model-path, lower --speculative-num-steps and --speculative-num-draft-tokens, or leaving out --speculative-algorithm",
	engine.GraphLargerBatches: "a higher --cuda-graph-max-bs-decode (formerly --cuda-graph-max-bs), or a --max-running-requests within it",
	engine.GraphsOn:           "leaving out --disable-decode-cuda-graph (formerly --disable-cuda-graph), or a higher --cuda-graph-max-bs-decode (formerly --cuda-graph-max-bs)",
	engine.FillGPU:            "a higher --max-running-requests or --tokenizer-worker-num, and no --disable-overlap-schedule",
	engine.LessMemory:         "a lower --mem-fraction-static, --chunked-prefill-size or --max-running-requests; if the weights do not fit, a higher --tp-size",
	engine.SmallerShare:       "a lower --mem-fraction-static",
	engine.LargerShare:        "a higher --mem-fraction-static or --tp-size",
	engine.ShorterContext:     "a lower --context-length or a higher --mem-fraction-static",
	engine.ListFlags:          "`python -m sglang.launch_server --help`",
}

var explanations = []serverlog.Explanation{
	serverlog.Explain(`Raise --mem-fraction-static above ([\d.]*\d)`,
		"The weights leave no room for a KV cache. Raise --mem-fraction-static above $1, or raise --tp-size."),
	serverlog.Explain(`state cache is too small to serve any requests. max_mamba_cache_size=(-?\d+)`,
		"The pool of linear attention states has $1 slots, too few for one request. Raise --mem-fraction-static, --mamba-full-memory-ratio or --max-mamba-cache-size."),
	serverlog.Explain(`derived context_length \((\d+)\)`,
		"The model's context is $1 tokens. Set --context-length to $1 or less, or extend it with RoPE scaling in --json-model-override-args."),
	serverlog.Explain(`has no SG[Ll]ang implementation|Unsupported architectures:`,
		"This version of SGLang does not support the architecture. Upgrade it, or try --model-impl transformers."),
	serverlog.Explain(`(?i)Watchdog timeout \(self.watchdog_timeout=([\d.]*\d)`,
		"A step took more than $1 seconds. Memory that is nearly full can do this: lower --mem-fraction-static, --chunked-prefill-size or --cuda-graph-max-bs-decode (formerly --cuda-graph-max-bs). Otherwise look for a GPU fault (Xid in dmesg) or a stuck link between GPUs."),
}
