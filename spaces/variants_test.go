package spaces

import (
	"slices"
	"strings"
	"testing"
)

const twoEngines = `
env: {A: "1", B: "1"}
engines:
  one:
    engine: openai
    command: serve {model} --port 1 --api-key first-key
    model: [full, small]
    params: {size: [1, 2], extra: {values: [1, 2], when: size == 2}}
  two:
    engine: openai
    command: other {model} --port 1 --api-key second-key
    env: {B: "2"}
    model: {values: [converted], lossy: []}
    params: {size: [3, 4]}
    constraints: [size == 4]`

func TestEachEngineHasItsOwnParameters(t *testing.T) {
	s, err := Parse("s.yaml", []byte(twoEngines), nil)
	if err != nil {
		t.Fatal(err)
	}
	all := Config{"one.model": {text, "small"}, "one.size": Number(2), "one.extra": Number(1), "two.size": Number(3)}
	for engine, want := range map[string]struct {
		active, own, lossy, env string
		variant                 int
		allowed                 bool
	}{
		"one": {"engine=one one.extra=1 one.model=small one.size=2", "extra=1 size=2", "one.model=small", "A=1 B=1", 1, true},
		"two": {"engine=two two.size=3", "size=3", "", "B=2 A=1", 2, false},
	} {
		all["engine"] = Value{text, engine}
		active, allowed := s.Clone().Resolve(all)
		i, own := s.Select(active)
		if active.String() != want.active || allowed != want.allowed || i != want.variant || own.String() != want.own || s.Joined(i, own).String() != want.active {
			t.Errorf("%s: %v (%v) is variant %d with %v", engine, active, allowed, i, own)
		}
		if lossy, env := strings.Join(s.Lossy(active), " "), strings.Join(s.Render(nil, active).Env, " "); lossy != want.lossy || env != want.env {
			t.Errorf("%s: lossy %q, env %q", engine, lossy, env)
		}
	}
	if args := s.Variants[2].Command.Reveal(s.Secrets).Args; !slices.Contains(args, "second-key") || len(s.Secrets) != 2 {
		t.Errorf("%v, with %d secrets", args, len(s.Secrets))
	}
}

func TestEngineWithNoParamsHasItsShippedOnes(t *testing.T) {
	s, err := Parse("s.yaml", []byte("model: m\nengines: [vllm, SGLang]\nworkload: rag"), nil)
	if err != nil {
		t.Fatal(err)
	}
	if s.Param("vllm.max-num-seqs") == nil || s.Param("SGLang.tp-size").Line != 2 || s.Param("engine").Lossy != nil || !s.LoadPerGPU || s.Workload[0].Value != "rag" {
		t.Errorf("%+v", s)
	}
}

func TestBadChoicesNameTheirLine(t *testing.T) {
	for file, want := range map[string]string{
		"engine: vllm\nmodel: [a, a]":                            "s.yaml:2: model lists a twice",
		"engine: vllm\nmodel: []":                                "s.yaml:2: model must list from 1",
		"engine: vllm\nmodel: [a, null]":                         "s.yaml:2: model has an empty entry",
		"engine: vllm\nmodel: {values: [a, b], lossy: [c]}":      `s.yaml:2: the lossy value "c"`,
		"model: [a, b]\ncommand: vllm serve a":                   "s.yaml:2: to choose between checkpoints, the command needs {model}",
		"engine: vllm\nmodel: [a, b]\nparams: {model: [c, d]}":   "s.yaml:3: model is already a list",
		"engines: [vllm]":                                        "s.yaml:1: engines must list from 2",
		"engines: [vllm, vllm]":                                  "s.yaml:1: engines lists vllm twice",
		"engines: [vllm, sglang]\nparams: {a: [1, 2]}":           "s.yaml:2: with engines, params belongs under each",
		"engines:\n  vllm:\n  sglang: {workload: chat}":          `s.yaml:3: unknown key "workload" in sglang`,
		"engines:\n  vllm: {constraints: [nope > 1]}\n  sglang:": "s.yaml:2: in \"nope > 1\"",
	} {
		if _, err := Parse("s.yaml", []byte(file), nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: %v", file, err)
		}
	}
}
