package vllm

import "autotune/internal/engine"

var remedies = map[engine.Remedy]string{
	engine.ShorterPrefills:      "a lower --max-num-batched-tokens (512 to 2048) with --enable-chunked-prefill, and --long-prefill-token-threshold (256 to 2048)",
	engine.MoreCache:            "a higher --gpu-memory-utilization, a lower --max-num-seqs, --kv-cache-dtype fp8 (lossy) or a higher --tensor-parallel-size",
	engine.KeepPrefixes:         "a lower --max-num-seqs, a higher --gpu-memory-utilization, --kv-offloading-size or --kv-cache-dtype fp8 (lossy)",
	engine.FewerDrafts:          "another model or method, or a lower num_speculative_tokens, in --speculative-config, or leaving that flag out",
	engine.GraphLargerBatches:   "a higher --max-cudagraph-capture-size, or a --max-num-seqs within it",
	engine.GraphLongerSequences: "a --max-seq-len-to-capture as high as the longest prompt plus its answer",
	engine.GraphsOn:             "leaving out --enforce-eager",
	engine.FillGPU:              "--async-scheduling, a higher --max-num-seqs or --api-server-count, and no --enforce-eager",
	engine.LessMemory:           "a lower --gpu-memory-utilization, --max-num-batched-tokens or --max-num-seqs; if the weights do not fit, a higher --tensor-parallel-size",
	engine.SmallerShare:         "a lower --gpu-memory-utilization",
	engine.LargerShare:          "a higher --gpu-memory-utilization or --tensor-parallel-size, or a lower --max-num-batched-tokens or --max-num-seqs",
	engine.ShorterContext:       "a lower --max-model-len, a higher --gpu-memory-utilization or --kv-cache-dtype fp8 (lossy)",
	engine.ListFlags:            "`vllm serve --help=all`",
}
