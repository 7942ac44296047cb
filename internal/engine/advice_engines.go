package engine

import (
	"cmp"
	"encoding/json"
	"math"
	"regexp"
	"slices"
	"strings"

	"autotune/spaces"
)

var (
	vllmDraftFlags     = regexp.MustCompile(`^(spec-|speculative-|num-speculative-|ngram-prompt-lookup-)`)
	sglangDraftFlags   = regexp.MustCompile(`^speculative-`)
	llamaCppDraftFlags = regexp.MustCompile(`^(spec-|draft|(ngl|cd|dev)d$)|-draft$`)
)

func (a *adviser) adviseVLLM() {
	const longestUnchunked = 32768
	// Without chunks a step must hold the whole context.
	if context, _ := a.number(a.contextFlag); (context > longestUnchunked || a.Preset == "agent") && a.text("enable-chunked-prefill") != "false" {
		a.Drop = append(a.Drop, "enable-chunked-prefill")
	}
	if a.Preset == "agent" {
		a.add("long-prefill-token-threshold", "Caps one prompt's share of a step, so that others go on decoding. 0 is no cap.", 0, 512, 1024, 2048, 4096)
		if a.text("enable-prefix-caching") != "false" { // every turn repeats the last
			a.Drop = append(a.Drop, "enable-prefix-caching")
		}
	}
	if a.text("kv-cache-memory-bytes", "num-gpu-blocks-override") != "" {
		a.Drop = append(a.Drop, a.memoryShare)
	}
	if a.isOn("enforce-eager") {
		a.add("enforce-eager", "CUDA graphs cost memory and start-up time, and speed up decoding.", true, false)
	}
	if a.isOn("enforce-eager") || a.text("cudagraph-capture-sizes") != "" || strings.Contains(a.text("compilation-config"), "capture_size") {
		a.Drop = append(a.Drop, "max-cudagraph-capture-size", "max-seq-len-to-capture")
	}
	if a.Models = a.adapters("lora-modules"); len(a.Models) > 1 {
		a.add("max-loras", "Adapters in one batch.", slices.Compact([]any{1, (len(a.Models) + 1) / 2, len(a.Models)})...)
	}
	a.speculateVLLM()
}

func (a *adviser) speculateVLLM() {
	const config = "speculative-config"
	tokens := func(name string) Knob { return Knob{Name: name, Values: []any{1, 2, 3, 4, 5, 6}} }
	hasKey := func(key string) bool {
		_, isSet := (&spaces.Param{Name: config + "." + key}).In(a.command, a.Installed)
		return isSet
	}
	switch {
	case json.Valid([]byte(a.text(config))):
		a.speculate(config, vllmDraftFlags, tokens(config+".num_speculative_tokens"))
	case hasKey("method"):
		a.speculate(config+".method", vllmDraftFlags, tokens(config+".num_speculative_tokens"))
	case hasKey("model"):
		a.speculate(config+".model", vllmDraftFlags, tokens(config+".num_speculative_tokens"))
	case a.text("spec-method") != "":
		a.speculate("spec-method", vllmDraftFlags, tokens("spec-tokens"))
	case a.text("spec-model") != "":
		a.speculate("spec-model", vllmDraftFlags, tokens("spec-tokens"))
	case a.text("speculative-model") != "":
		a.speculate("speculative-model", vllmDraftFlags, tokens("num-speculative-tokens"))
	}
}

func (a *adviser) adviseSGLang() {
	if a.Preset == "agent" {
		a.add("prefill-decode-interval", "Decode rounds between prefills, so that a long prompt does not stall the others.", nil, 1, 4, 16)
	}
	if a.isOn("disable-cuda-graph") || a.isOn("disable-decode-cuda-graph") {
		a.Drop = append(a.Drop, "cuda-graph-max-bs", "cuda-graph-max-bs-decode")
	}
	for _, adapter := range a.adapters("lora-paths") {
		a.Models = append(a.Models, cmp.Or(a.text("served-model-name"), a.ModelOf(a.command))+":"+adapter)
	}
	tokens := Knob{Name: "speculative-num-draft-tokens", Values: []any{2, 3, 4, 5, 6, 8, 16, 32}}
	switch strings.ToUpper(a.text("speculative-algorithm")) {
	case "":
	case "EAGLE", "EAGLE3", "NEXTN", "STANDALONE":
		a.speculate("speculative-algorithm", sglangDraftFlags,
			Knob{Name: "speculative-num-steps", Values: []any{1, 2, 3, 4, 5}}, Knob{Name: "speculative-eagle-topk", Values: []any{1, 2, 4, 8}}, tokens)
		// No more tokens than the draft tree has, and no fewer than it is deep: with one branch, exactly steps + 1.
		a.Constraints = []string{
			"speculative_num_draft_tokens > speculative_num_steps",
			"speculative_num_draft_tokens <= 1 + speculative_eagle_topk + (speculative_num_steps - 1) * speculative_eagle_topk ** 2",
		}
	case "NGRAM":
		a.speculate("speculative-algorithm", sglangDraftFlags, tokens)
	default:
		a.speculate("speculative-algorithm", sglangDraftFlags)
	}
}

func (a *adviser) adviseLlamaCpp() {
	// Otherwise another number of slots would give each request another context length.
	if !a.isOn("kv-unified") {
		a.Drop = append(a.Drop, "parallel")
	}
	if a.text("cpu-moe", "cmoe", "override-tensor", "ot") != "" {
		a.Drop = append(a.Drop, "n-cpu-moe")
	}
	tokens := Knob{Name: "spec-draft-n-max", Values: []any{2, 4, 8, 16}}
	for _, old := range []string{"draft-max", "draft"} {
		if a.text("spec-draft-n-max") == "" && a.text(old) != "" {
			tokens.Name = old
		}
	}
	for _, flag := range []string{"model-draft", "md", "spec-draft-model", "spec-type"} {
		if value := a.text(flag); value != "" && value != "none" {
			a.speculate(flag, llamaCppDraftFlags, tokens)
			return
		}
	}
}

var soundsTunable = regexp.MustCompile(`(?i)batch|seqs|requests|concurren|slots|chunk|prefill|workers|threads`)

// adviseUnknown has only the command to go by.
func (a *adviser) adviseUnknown() {
	a.Shipped = ""
	for _, given := range a.flagsOf(a.command) {
		name := withKey(given.Name, given.Key)
		if n, ok := a.number(name); ok && n >= 1 && n == math.Trunc(n) && soundsTunable.MatchString(name) {
			own := int(n)
			a.add(name, "A guess from the flag's name.", slices.Compact([]any{max(own/2, 1), own, own * 2, own * 4})...)
		}
	}
	if len(a.Add) > 0 {
		return
	}
	threads := []any{1, 2, 4, 8}
	if a.getenv(a.command, "OMP_NUM_THREADS") == "" {
		threads = append([]any{nil}, threads...)
	}
	a.add("env.OMP_NUM_THREADS", "Nothing is known of this server's flags: list its own here. autotune bench measures it as it is.", threads...)
}
