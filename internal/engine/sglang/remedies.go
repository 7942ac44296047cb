package sglang

import "autotune/internal/engine"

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
