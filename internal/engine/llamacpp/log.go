package llamacpp

import (
	"regexp"
	"strings"

	"autotune/internal/engine"
	"autotune/internal/record"
	"autotune/internal/serverlog"
)

var observability = engine.Observability{Log: logFormat, Metrics: metrics, WatchedFlags: watchedFlags, QuerySettings: querySettings, Remedies: remedies}

var logFormat = serverlog.Format{
	Hints: []string{"llama_model_load", "llama-server", "ggml_", "error: invalid argument: -", "error while handling argument"},

	Stamp:     serverlog.Stamp{Shape: "0.00.000.000 "}, // the uptime
	Prefix:    `[\d.]+ [EWI] `,
	IsRoutine: func(entry string) bool { return hasLevel(entry, "IWD") },
	IsError:   func(entry string) bool { return hasLevel(entry, "E") },

	Messages: []serverlog.Message{
		{Phrase: "request: POST /", Kind: serverlog.Response, Read: readResponse},
		{Phrase: "draft acceptance", Kind: serverlog.Speculation, Read: readSpeculation},
		{Phrase: "failed to find free space in the KV cache", Kind: serverlog.Preemption},
		{Phrase: "purging slot ", Kind: serverlog.IdleSlotEvicted},
		{Phrase: "forcing full prompt re-processing", Kind: serverlog.PromptRecomputed},
		{Phrase: " layers to GPU", Kind: serverlog.LayersOnCPU, Read: readOffload},
		{Phrase: "system_info: n_threads", Kind: serverlog.Starting},
		{Phrase: "server is listening on", Kind: serverlog.Listening},
		{Phrase: "cleaning up before exit", Kind: serverlog.Stopping},
	},
	Details: []serverlog.Detail{
		{Phrase: " buffer size", Kind: serverlog.GPUInUse, Pattern: gpuName},
		{Phrase: "using device ", Kind: serverlog.GPUInUse, Pattern: gpuName},
		{Phrase: "ggml_cuda_init: found", Kind: serverlog.GPUInUse},
		{Phrase: "ggml_cuda_init: failed", Kind: serverlog.LayersOnCPU},
		{Phrase: "no usable GPU found", Kind: serverlog.LayersOnCPU},
		{Phrase: "new slot, n_ctx = ", Kind: serverlog.SlotSize, Pattern: regexp.MustCompile(`new slot, n_ctx = (\d+)`)},
		serverlog.SettingIn(": n_batch ", "batch-size", `: n_batch += (\d+)`),
		serverlog.SettingIn(": n_ubatch ", "ubatch-size", `: n_ubatch += (\d+)`),
		serverlog.SettingIn("setting n_batch = n_ubatch", "batch-size", `n_ubatch = (\d+) to avoid`),
		serverlog.SettingIn("exceeds the training context", "ctx-size", `of the model \((\d+)\) - capping`),
		{Phrase: "--gpu-layers option will be ignored", Kind: serverlog.Setting, Flag: "n-gpu-layers", Value: "0"},
		{Phrase: "flash_attn is not compatible", Kind: serverlog.Setting, Flag: "flash-attn", Value: "off"},
		{Phrase: "cache_reuse is not supported", Kind: serverlog.Setting, Flag: "cache-reuse", Value: "0"},
		{Phrase: "ctx_shift is not supported", Kind: serverlog.Setting, Flag: "context-shift", Value: "false"},
		{Phrase: "swa_full is not supported", Kind: serverlog.Setting, Flag: "swa-full", Value: "false"},
	},

	Symptoms: map[record.Symptom][]string{
		record.CacheFull:    {"context size has been exceeded"},
		record.FlagRefused:  {"error: invalid argument", "error while handling argument"},
		record.FlagConflict: {"v cache quantization requires flash_attn"},
		record.NotInstalled: {"failed to open gguf file"},
		record.PortTaken:    {"couldn't bind"},
	},
	Exits:        map[serverlog.ExitCause][]string{serverlog.Crashed: {"exiting due to", "ggml_assert("}},
	Harmless:     []string{"ggml_cuda_init: failed", "MiB of pinned memory"}, // it goes on without them
	Explanations: explanations,
}

var gpuName = regexp.MustCompile(`\b((?:CUDA|ROCm|Vulkan|SYCL|MTL)\d+|Metal)\b`)

// hasLevel reads the letter that follows the stamp.
func hasLevel(entry, letters string) bool {
	rest := strings.TrimLeft(entry, "0123456789.")
	return len(rest) < len(entry) && len(rest) > 2 && rest[0] == ' ' && rest[2] == ' ' && strings.Contains(letters, rest[1:2])
}

func readResponse(e *serverlog.Event) {
	_, request, _ := strings.Cut(e.Text, "POST /")
	if words := strings.SplitN(request, " ", 3); len(words) == 3 { // path, client, status
		e.Status = int(serverlog.Number(words[2], ""))
	}
}

func readSpeculation(e *serverlog.Event) {
	_, counts, _ := strings.Cut(e.Text, "draft acceptance")
	e.Accepted, e.Drafted, e.LogOnly = serverlog.Number(counts, "("), serverlog.Number(counts, "accepted /"), true
}

func readOffload(e *serverlog.Event) {
	_, counts, _ := strings.Cut(e.Text, "offloaded")
	switch onGPU := serverlog.Number(counts, ""); {
	case onGPU == 0:
		e.Kind = serverlog.NoLayersOnGPU
	case onGPU < 0 || onGPU >= serverlog.Number(counts, "/"):
		e.Kind = serverlog.Other
	}
}
