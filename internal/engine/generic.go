package engine

import (
	"math"
	"regexp"
	"slices"

	"autotune/spaces"
)

// generic is any OpenAI-compatible server. Nothing is known of its flags, so they are passed as they are named.
var generic = withDefaults(Engine{
	Name: "openai",
	CLI: CLI{
		Find: func([]string) (int, bool) { return 0, false },
		UnknownFlag: func(name string) spaces.Flag {
			flag := pairedAsWritten(name)
			flag.ID, flag.Off = Dashed(flag.ID), nil
			return flag
		},
		ModelFlags: []string{"model", "model-path"},
	},
	Server:    Server{Port: 8000, ReadyPaths: []string{"/health", "/v1/models"}, KeyVariable: "OPENAI_API_KEY"},
	Placement: Placement{UsesAllGPUs: true, Parallelism: func(f Flags) Parallelism { return Parallelism{Tensor: f.Count("num-shard")} }},
})

// IsKnown reports whether the engine is a registered one, rather than any compatible server.
func (e *Engine) IsKnown() bool { return e != nil && e != generic }

// candidates are the engines that the server may be: an unknown one may be any of them behind a script.
func (in *Installed) candidates() []*Installed {
	candidates := []*Installed{in}
	if !in.IsKnown() {
		for _, e := range registered {
			candidates = append(candidates, e.Defaults(in.environ))
		}
	}
	return candidates
}

// What a flag's name suggests, where nothing else is known of it.
var (
	soundsTunable      = regexp.MustCompile(`(?i)batch|seqs|requests|concurren|slots|chunk|prefill|workers|threads`)
	soundsMemoryHungry = regexp.MustCompile(`(?i)batch|seqs|requests|concurren|parallel$|slots|cache|graph|chunk|prefill|layers|mem`)
)

// guessParams advises an engine that ships no space, from the command alone.
func (a *Adviser) guessParams() {
	for _, given := range a.GreedyArguments(a.Command) {
		name := WithKey(given.Name, given.Key)
		if n := a.Number(name); n >= 1 && n == math.Trunc(n) && soundsTunable.MatchString(name) {
			own := int(n)
			a.Tune(name, "A guess from the flag's name.", slices.Compact([]any{max(own/2, 1), own, own * 2, own * 4})...)
		}
	}
	if len(a.Params) > 0 {
		return
	}
	threads := []any{1, 2, 4, 8}
	if a.Getenv("OMP_NUM_THREADS") == "" {
		threads = append([]any{nil}, threads...)
	}
	a.Tune("env.OMP_NUM_THREADS", "This server's flags are not known: list the ones to tune here. autotune bench measures it as it is.", threads...)
}
