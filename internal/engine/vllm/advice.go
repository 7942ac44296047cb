package vllm

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"autotune/internal/engine"
	"autotune/spaces"
)

var draftFlags = regexp.MustCompile(`^(spec-|speculative-|num-speculative-|ngram-prompt-lookup-)`)

func advise(a *engine.Adviser) {
	const longestUnchunked = 32768
	// Without chunks a step must hold the whole context.
	if context := a.Number("max-model-len"); (context > longestUnchunked || a.Preset == "agent") && a.Text("enable-chunked-prefill") != "false" {
		a.Drop("enable-chunked-prefill")
	}
	if a.Preset == "agent" && a.Text("enable-prefix-caching") != "false" { // every turn repeats the last
		a.Drop("enable-prefix-caching")
	}
	if a.Text("kv-cache-memory-bytes", "num-gpu-blocks-override") != "" {
		a.Drop(shareFlag)
	}
	if a.IsOn("enforce-eager") {
		a.Tune("enforce-eager", "CUDA graphs cost memory and start-up time, and speed up decoding.", true, false)
	}
	if a.IsOn("enforce-eager") || a.Text("cudagraph-capture-sizes") != "" || strings.Contains(a.Text("compilation-config"), "capture_size") {
		a.Drop("max-cudagraph-capture-size", "max-seq-len-to-capture")
	}
	if a.Models = a.LoRANames("lora-modules"); len(a.Models) > 1 {
		a.Tune("max-loras", "Adapters in one batch.", slices.Compact([]any{1, (len(a.Models) + 1) / 2, len(a.Models)})...)
	}
	if len(a.Models) > 0 { // most versions refuse speculation with adapters
		a.Drop(speculationFlag)
	}
	before := len(a.Params)
	if adviseSpeculation(a); len(a.Params) > before { // the command's own takes the shipped space's place
		a.Drop(speculationFlag, "async-scheduling")
	}
}

func adviseSpeculation(a *engine.Adviser) {
	const config = speculationFlag
	tokens := func(name string) engine.Param { return engine.Param{Name: name, Values: []any{1, 2, 3, 4, 5, 6}} }
	hasKey := func(key string) bool {
		_, isSet := (&spaces.Param{Name: config + "." + key}).In(a.Command, a.Installed)
		return isSet
	}
	switch {
	case json.Valid([]byte(a.Text(config))):
		a.TuneSpeculation(config, draftFlags, tokens(config+".num_speculative_tokens"))
	case hasKey("method"):
		a.TuneSpeculation(config+".method", draftFlags, tokens(config+".num_speculative_tokens"))
	case hasKey("model"):
		a.TuneSpeculation(config+".model", draftFlags, tokens(config+".num_speculative_tokens"))
	case a.Text("spec-method") != "":
		a.TuneSpeculation("spec-method", draftFlags, tokens("spec-tokens"))
	case a.Text("spec-model") != "":
		a.TuneSpeculation("spec-model", draftFlags, tokens("spec-tokens"))
	case a.Text("speculative-model") != "":
		a.TuneSpeculation("speculative-model", draftFlags, tokens("num-speculative-tokens"))
	}
}
