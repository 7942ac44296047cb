package vllm

import (
	"cmp"
	"regexp"
	"strconv"
	"strings"

	"autotune/internal/engine"
	"autotune/internal/record"
	"autotune/internal/serverlog"
)

var observability = engine.Observability{
	Log: logFormat, Metrics: metrics, WatchedFlags: watchedFlags, QuerySettings: querySettings, AskedGraphs: askedGraphs, Remedies: remedies,
}

// configDump is in the line that lists the engine's settings.
const configDump = "LLM engine (v"

var logFormat = serverlog.Format{
	Hints: []string{"vllm", "EngineCore"}, HintRank: 1, // its GGUF kernels have llama.cpp's names

	Stamp:  serverlog.Stamp{Shape: " 00-00 00:00:00", AfterLevel: true},
	Prefix: `(?:INFO|WARNING|ERROR|CRITICAL) [\d-]+ [\d:.]+ (?:\[[^\]]+\] |\S+\] )`,

	RequestLogs:  []string{"Received request ", "Generated response "},
	RemovePrompt: removePrompt,

	Messages: []serverlog.Message{
		{Phrase: "Avg prompt throughput:", Kind: serverlog.Statistics, Read: readStatistics},
		{Phrase: "SpecDecoding metrics:", Kind: serverlog.Speculation, Read: readSpeculation},
		{Phrase: "Speculative metrics:", Kind: serverlog.Speculation, Read: readSpeculation},
		{Phrase: "hit rate: GPU:", Kind: serverlog.PrefixHitRate, Read: func(e *serverlog.Event) { e.HitRate = serverlog.Percent(e.Text, "GPU:") }},
		{Phrase: "is preempted by", Kind: serverlog.Preemption},
		{Phrase: "No available shared memory broadcast block", Kind: serverlog.Waiting},
		{Phrase: "No available block found in", Kind: serverlog.Waiting},
		{Phrase: "Waiting for creating a placement group", Kind: serverlog.Waiting},
		{Phrase: "Model loading took", Kind: serverlog.Loaded},
		{Phrase: "Loading model weights took", Kind: serverlog.Loaded},
		{Phrase: configDump, Kind: serverlog.Config},
		{Phrase: "# GPU blocks:", Kind: serverlog.Config},
		{Phrase: "args: Namespace(", Kind: serverlog.Config},
		{Phrase: "non-default args:", Kind: serverlog.Starting},
		{Phrase: "vLLM API server version", Kind: serverlog.Starting},
		{Phrase: "[shutdown]", Kind: serverlog.Stopping},
	},
	Details: []serverlog.Detail{
		{Phrase: "Error in memory profiling. Initial free memory", Kind: serverlog.Interference},
		{Phrase: "JIT compilation during inference", Kind: serverlog.Compiled},
		{Phrase: "Triton autotuning for function", Kind: serverlog.Compiled},
		{Phrase: "KV cache size: ", Kind: serverlog.CacheSize, Pattern: regexp.MustCompile(`KV cache size: ([\d,]+) tokens`)},
		serverlog.SettingIn(configDump, "max-model-len", ` max_seq_len=(\d+)`),
		serverlog.SettingIn(configDump, "kv-cache-dtype", ` kv_cache_dtype=(\w+)`),
		serverlog.SettingIn(configDump, "enforce-eager", ` enforce_eager=(True|False)`),
		serverlog.SettingIn(configDump, "enable-prefix-caching", ` enable_prefix_caching=(True|False)`),
		serverlog.SettingIn(configDump, "enable-chunked-prefill", ` (?:enable_chunked_prefill|chunked_prefill_enabled)=(True|False)`),
		serverlog.SettingIn(configDump, "max-cudagraph-capture-size", `max_cudagraph_capture_size['"]: ?(\w+)`),
		serverlog.SettingIn("Chunked prefill is enabled with", "max-num-batched-tokens", `max_num_batched_tokens=(\d+)`),
		serverlog.SettingIn("Asynchronous scheduling is", "async-scheduling", `scheduling is (enabled|disabled)`),
	},
	ReadGraphs: readGraphs,

	Symptoms: map[record.Symptom][]string{
		record.ContextTooLong: {"larger than the available kv cache", "estimated maximum model length is", "larger than the maximum number of tokens"},
		record.NoRoomForCache: {"no available memory for the cache blocks", "exceeds available mamba cache"},
		record.MemoryTaken:    {"on startup is less than", "less than requested memory for kv"},
		record.FlagConflict: {
			"is smaller than max_model_len", "must be greater than or equal to max_num_seqs", "is greater than the derived max_model_len",
			"must be divisible by tensor parallel size", "is larger than the number of available gpus", "bfloat16 is only supported on gpus",
			"does not match the quantization method", "is not aligned with the quantized",
		},
		record.NotInstalled: {"failed to infer device type"},

		record.SharedMemoryFull: {"insufficient space in /dev/shm"},
	},
	Exits: map[serverlog.ExitCause][]string{
		serverlog.StartTimeout: {"timed out waiting for engine"},
		serverlog.Hung:         {"engine iteration timed out", "timeouterror: rpc call to"},
		serverlog.Crashed: {
			"enginecore encountered", "enginecore failed to start", "engine core initialization failed", "enginedeaderror", "died unexpectedly",
			"engine process failed to start",
		},
	},
	Relays:         []string{"initialization failed", "enginedeaderror", "see root cause", "enginecore encountered"},
	Explanations:   explanations,
	FittingContext: regexp.MustCompile(`(?i)estimated maximum model length is (\d+)|stored in KV cache \((\d+)\)`),
}

var loggedPrompt = regexp.MustCompile(`prompt: ['"].*?['"], (?:sampling_)?params:`)

func removePrompt(line string) string {
	if !strings.Contains(line, "prompt: ") {
		return line
	}
	return loggedPrompt.ReplaceAllString(line, "prompt: ..., params:")
}

func readStatistics(e *serverlog.Event) {
	text := e.Text
	e.Replica = int(max(serverlog.Number(text, "Engine "), 0))
	e.PromptRate, e.GenerationRate = serverlog.Number(text, "prompt throughput:"), serverlog.Number(text, "generation throughput:")
	e.Running, e.Waiting = serverlog.Number(text, "Running:"), serverlog.Number(text, "Waiting:", "Pending:")
	e.KVUsage, e.HitRate = serverlog.Percent(text, "KV cache usage:"), serverlog.Percent(text, "Prefix cache hit rate:")
	e.Preempted, e.Corrupted = serverlog.Number(text, "Preemptions:", "Swapped:"), serverlog.Number(text, "Corrupted:")
	if min(e.PromptRate, e.GenerationRate, e.Running) == serverlog.Absent { // cut short by a pager
		e.Kind = serverlog.Other
	}
}

func readSpeculation(e *serverlog.Event) {
	e.AcceptLength = serverlog.Number(e.Text, "acceptance length:")
	e.Accepted, e.Drafted = serverlog.Number(e.Text, "Accepted:", "accepted tokens:"), serverlog.Number(e.Text, "Drafted:", "draft tokens:")
}

// The defaults of the V0 engine, the only one whose graphs limit the length of a sequence.
const (
	defaultCapturedLength = 8192
	defaultBlockSize      = 16
)

var (
	capturedBatch = regexp.MustCompile(`max_(?:cudagraph_)?capture_size['"]?[:=] ?(\d+)`)
	draftsPerStep = regexp.MustCompile(`num_spec(?:ulative)?_tokens=(\d+)`)
)

func askedGraphs(asked engine.Asked) serverlog.Graphs {
	length := asked.Int("max-seq-len-to-capture")
	return serverlog.Graphs{Batch: asked.Int("max-cudagraph-capture-size"), Length: length, AskedLength: length}
}

func readGraphs(g *serverlog.Graphs, text string) {
	if strings.Contains(text, "Namespace(") {
		g.AskedLength, g.BlockSize = int(max(serverlog.Number(text, "max_seq_len_to_capture="), 0)), int(max(serverlog.Number(text, " block_size="), 0))
		return
	}
	if blocks := serverlog.Number(text, "# GPU blocks:"); blocks > 0 {
		g.CacheTokens = int(blocks) * cmp.Or(g.BlockSize, defaultBlockSize)
		return
	}
	const forcedEager = "enforce_eager=True"
	eager := strings.Contains(text, forcedEager)
	if g.Off = ""; eager && strings.Contains(text, "device_config=cuda") {
		g.Off = forcedEager
	}
	if eager || strings.Contains(text, "device_config=cpu") {
		g.Batch, g.Length = 0, 0
		return
	}
	if match := capturedBatch.FindStringSubmatch(text); match != nil {
		g.Batch, _ = strconv.Atoi(match[1])
	}
	if !strings.Contains(text, "V1 LLM engine") {
		g.Length = cmp.Or(g.AskedLength, defaultCapturedLength)
		return
	}
	g.Length = 0
	// V1's sizes count tokens, and each request brings its drafts.
	if match := draftsPerStep.FindStringSubmatch(text); match != nil {
		drafts, _ := strconv.Atoi(match[1])
		g.Batch /= max(1+drafts, 1)
	}
}
