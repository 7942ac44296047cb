package sglang

import (
	"cmp"
	"regexp"
	"strings"

	"autotune/internal/engine"
)

var draftFlags = regexp.MustCompile(`^speculative-`)

func advise(a *engine.Adviser) {
	if a.Preset == "agent" {
		a.Tune("prefill-decode-interval", "Decode rounds between prefills, so that a long prompt does not stall the others.", nil, 1, 4, 16)
	}
	if a.IsOn("disable-cuda-graph") || a.IsOn("disable-decode-cuda-graph") {
		a.Drop("cuda-graph-max-bs", "cuda-graph-max-bs-decode")
	}
	for _, adapter := range a.LoRANames("lora-paths") {
		a.Models = append(a.Models, cmp.Or(a.Text("served-model-name"), a.Model())+":"+adapter)
	}
	tokens := engine.Param{Name: "speculative-num-draft-tokens", Values: []any{2, 3, 4, 5, 6, 8, 16, 32}}
	switch strings.ToUpper(a.Text("speculative-algorithm")) {
	case "":
	case "EAGLE", "EAGLE3", "NEXTN", "STANDALONE":
		a.TuneSpeculation("speculative-algorithm", draftFlags,
			engine.Param{Name: "speculative-num-steps", Values: []any{1, 2, 3, 4, 5}}, engine.Param{Name: "speculative-eagle-topk", Values: []any{1, 2, 4, 8}}, tokens)
		// No more tokens than the draft tree has, and no fewer than it is deep: with one branch, exactly steps + 1.
		a.Constraints = []string{
			"speculative_num_draft_tokens > speculative_num_steps",
			"speculative_num_draft_tokens <= 1 + speculative_eagle_topk + (speculative_num_steps - 1) * speculative_eagle_topk ** 2",
		}
	case "NGRAM":
		a.TuneSpeculation("speculative-algorithm", draftFlags, tokens)
	default:
		a.TuneSpeculation("speculative-algorithm", draftFlags)
	}
}
