package engine

import "strings"

// Lever is a change that most engines can make, each with flags of its own.
type Lever int

// The levers.
const (
	ShorterPrefills Lever = iota
	MoreCache
	KeepPrefixes
	FewerDrafts
	GraphLargerBatches
	GraphLongerSequences
	GraphsOn
	FillGPU
	LessMemory
	SmallerShare
	LargerShare
	ShorterContext
	ListFlags
)

var levers = map[Lever]map[*Engine]string{
	ShorterPrefills: {
		&vllm:     "a lower --max-num-batched-tokens (512 to 2048) with --enable-chunked-prefill, and --long-prefill-token-threshold (256 to 2048)",
		&sglang:   "a lower --chunked-prefill-size (1024 to 4096), --enable-mixed-chunk or --prefill-decode-interval",
		&llamacpp: "a lower --batch-size and --ubatch-size (128 to 512)",
	},
	MoreCache: {
		&vllm:     "a higher --gpu-memory-utilization, a lower --max-num-seqs, --kv-cache-dtype fp8 (lossy) or a higher --tensor-parallel-size",
		&sglang:   "a higher --mem-fraction-static or --schedule-conservativeness, a lower --max-running-requests, or --kv-cache-dtype fp8_e4m3 (lossy)",
		&llamacpp: "a higher --ctx-size, a lower --parallel, or --cache-type-k q8_0 --cache-type-v q8_0 (lossy)",
	},
	KeepPrefixes: {
		&vllm:     "a lower --max-num-seqs, a higher --gpu-memory-utilization, --kv-offloading-size or --kv-cache-dtype fp8 (lossy)",
		&sglang:   "--schedule-policy lpm, a lower --max-running-requests, a higher --mem-fraction-static or --enable-hierarchical-cache",
		&llamacpp: "--swa-full, more --ctx-checkpoints, a higher --cache-ram, or a --parallel slot for each conversation",
	},
	FewerDrafts: {
		&vllm:     "another model or method, or a lower num_speculative_tokens, in --speculative-config, or leaving that flag out",
		&sglang:   "another --speculative-draft-model-path, lower --speculative-num-steps and --speculative-num-draft-tokens, or leaving out --speculative-algorithm",
		&llamacpp: "another --model-draft, a lower --spec-draft-n-max (formerly --draft-max), or --spec-type none",
	},
	GraphLargerBatches: {
		&vllm:   "a higher --max-cudagraph-capture-size, or a --max-num-seqs within it",
		&sglang: "a higher --cuda-graph-max-bs-decode (formerly --cuda-graph-max-bs), or a --max-running-requests within it",
	},
	GraphLongerSequences: {
		&vllm: "a --max-seq-len-to-capture as high as the longest prompt plus its answer",
	},
	GraphsOn: {
		&vllm:   "leaving out --enforce-eager",
		&sglang: "leaving out --disable-decode-cuda-graph (formerly --disable-cuda-graph), or a higher --cuda-graph-max-bs-decode (formerly --cuda-graph-max-bs)",
	},
	FillGPU: {
		&vllm:     "--async-scheduling, a higher --max-num-seqs or --api-server-count, and no --enforce-eager",
		&sglang:   "a higher --max-running-requests or --tokenizer-worker-num, and no --disable-overlap-schedule",
		&llamacpp: "--n-gpu-layers all, a lower --n-cpu-moe or a higher --parallel",
	},
	LessMemory: {
		&vllm:     "a lower --gpu-memory-utilization, --max-num-batched-tokens or --max-num-seqs; if the weights do not fit, a higher --tensor-parallel-size",
		&sglang:   "a lower --mem-fraction-static, --chunked-prefill-size or --max-running-requests; if the weights do not fit, a higher --tp-size",
		&llamacpp: "a lower --ctx-size, --ubatch-size or --n-gpu-layers, or a higher --n-cpu-moe",
	},
	SmallerShare: {
		&vllm:   "a lower --gpu-memory-utilization",
		&sglang: "a lower --mem-fraction-static",
	},
	LargerShare: {
		&vllm:   "a higher --gpu-memory-utilization or --tensor-parallel-size, or a lower --max-num-batched-tokens or --max-num-seqs",
		&sglang: "a higher --mem-fraction-static or --tp-size",
	},
	ShorterContext: {
		&vllm:     "a lower --max-model-len, a higher --gpu-memory-utilization or --kv-cache-dtype fp8 (lossy)",
		&sglang:   "a lower --context-length or a higher --mem-fraction-static",
		&llamacpp: "a lower --ctx-size",
	},
	ListFlags: {
		&vllm:     "`vllm serve --help=all`",
		&sglang:   "`python -m sglang.launch_server --help`",
		&llamacpp: "`llama-server --help`",
	},
}

// Try is a sentence that names the flags for a lever, or "" if the engine has none. A nil engine is one that is not
// known, and gets those of all.
func (e *Engine) Try(lever Lever) string {
	if flags := levers[lever][e]; flags != "" {
		return "Try " + flags + "."
	}
	var sentences []string
	for _, other := range registered {
		if flags := levers[lever][other]; e == nil && flags != "" {
			sentences = append(sentences, "On "+other.Name+", try "+flags+".")
		}
	}
	return strings.Join(sentences, " ")
}
