package llamacpp

import (
	"regexp"

	"autotune/internal/engine"
)

var draftFlags = regexp.MustCompile(`^(spec-|draft|(ngl|cd|dev)d$)|-draft$`)

func advise(a *engine.Adviser) {
	// Otherwise another number of slots would give each request another context length.
	if !a.IsOn("kv-unified") {
		a.Drop("parallel")
	}
	if a.Text("cpu-moe", "cmoe", "override-tensor", "ot") != "" {
		a.Drop("n-cpu-moe")
	}
	tokens := engine.Param{Name: "spec-draft-n-max", Values: []any{2, 4, 8, 16}}
	for _, old := range []string{"draft-max", "draft"} {
		if a.Text("spec-draft-n-max") == "" && a.Text(old) != "" {
			tokens.Name = old
		}
	}
	for _, flag := range []string{"model-draft", "md", "spec-draft-model", "spec-type"} {
		if value := a.Text(flag); value != "" && value != "none" {
			a.TuneSpeculation(flag, draftFlags, tokens)
			return
		}
	}
}
