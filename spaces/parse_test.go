package spaces

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"

	_ "autotune/internal/seeded"
)

const whole = `engine: vllm
model: Qwen/Qwen3-8B
command: vllm serve {model} --max-model-len 32768
env: {CUDA_VISIBLE_DEVICES: "0"}
params:
  max-num-seqs: [32, 64, 128, 256]
  max-num-batched-tokens: {min: 512, max: 32768, log: true, default: 2048}
  enable-chunked-prefill: [true, false]
  long-prefill-token-threshold: {values: [0, 1024, 4096], when: enable_chunked_prefill}
  kv-cache-dtype: {values: [auto, fp8], lossy: [fp8]}
  speculative-config.num_speculative_tokens: {min: 1, max: 6}
  env.OMP_NUM_THREADS: [4, 8]
constraints:
  - max_num_batched_tokens >= max_num_seqs
workload: {preset: chat, rate: 4}
objective: p99-ttft
slo: ["p99-itl < 80ms"]
timeouts: {start: 15m, request: 5m, stop: 30s}
`

func mustParse(t rapid.TB, text string, environ ...string) *Space {
	t.Helper()
	space, err := Parse("s.yaml", []byte(text), environ)
	if err != nil {
		t.Fatalf("%v", err)
	}
	return space
}

func describe(s *Space) string {
	text := fmt.Sprintln(s.Engine.Value, s.Model, s.Command.Shell(s.Secrets), s.Constraints(), s.Objective.Value, s.Timeouts)
	for _, p := range s.Params {
		text += fmt.Sprintln(p.Name+":", p)
	}
	for _, setting := range append(s.Workload, s.SLOs...) {
		text += setting.Value + ";"
	}
	return text
}

func TestWholeFile(t *testing.T) {
	const want = `vllm Qwen/Qwen3-8B CUDA_VISIBLE_DEVICES=0 vllm serve '{model}' --max-model-len 32768 [max_num_batched_tokens >= max_num_seqs] p99-ttft {15m0s 5m0s 30s 2h0m0s}
max-num-seqs: 32, 64, 128, 256
max-num-batched-tokens: 512 to 32768 by 1, log scale
enable-chunked-prefill: true, false
long-prefill-token-threshold: 0, 1024, 4096, when enable_chunked_prefill
kv-cache-dtype: auto, fp8 (lossy: fp8)
speculative-config.num_speculative_tokens: 1 to 6 by 1
env.OMP_NUM_THREADS: 4, 8
chat;4;p99-itl < 80ms;`
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(whole)
	for name, text := range map[string]string{
		"clean":                 whole,
		"CRLF and BOM":          "\ufeff" + strings.ReplaceAll(whole, "\n", "\r\n"),
		"UTF-16":                utf16,
		"no-break spaces":       strings.ReplaceAll(whole, " ", "\u00a0"),
		"letter case":           strings.NewReplacer("params:", "Params:", "slo:", "SLO:", "true", "True", "min:", "MIN:", "15m", "15M").Replace(whole),
		"document markers":      "---\n" + whole + "\t\n---\n",
		"Markdown fence":        "```yaml\n" + whole + "```\n",
		"dashes":                strings.Replace(whole, "max-num-seqs:", "--max-num-seqs:", 1),
		"folded continuation":   strings.Replace(whole, "{model} ", "{model} \\\n    ", 1),
		"block continuation":    strings.Replace(whole, "vllm serve {model} ", "|\n  $ vllm serve {model} \\  \n    ", 1),
		"no continuation marks": strings.Replace(whole, "vllm serve {model} ", "|\n  vllm serve {model} # mine\n    ", 1),
	} {
		if got := describe(mustParse(t, text)); got != want {
			t.Errorf("%s:\n%s\nwant\n%s", name, got, want)
		}
	}
}

func TestErrorsNameTheLineAndTheCause(t *testing.T) {
	const head = "command: serve\nparams:\n  a: [1, 2]\n"
	for text, want := range map[string]string{
		"":                                           "s.yaml: the file is empty",
		"- a":                                        ":1: a space must be a mapping",
		"command: serve":                             "no params",
		"params: {a: [1]}":                           "nothing to run",
		head + "objectve: x":                         `:4: unknown key "objectve" in a space; did you mean "objective"?`,
		"model: m\r\r\nobjectve: x":                  `:2: unknown key`,
		head + "ｍｏｄｅｌ: x":                            `did you mean "model"?`,
		head + "Command: x":                          `:4: "Command" is already set on line 1`,
		head + "  a: [3]":                            `:4: "a" is already set on line 3`,
		head + "  b-c: [3]\n  b_c: [3]":              `:5: "b_c" is already set on line 4`,
		head + "\tb: [3]":                            ":4: this line is indented with a tab",
		head + "  b: [caf\xe9]":                      ":4: this is not UTF-8",
		head + "---\nmodel: x":                       ":5: a second YAML document",
		head + "  b: {mn: 1, max: 2}":                `:4: unknown key "mn" in b; did you mean "min"?`,
		head + "  b: {min: 3, max: 2}":               ":4: the min of b is above its max",
		head + "  b: {min: 0, max: 2, log: true}":    ":4: b has a log scale",
		head + "  b: {min: 1, max: 8k}":              `:4: the max of b must be a plain number`,
		head + "  b: {min: 1, max: .nan}":            `:4: the max of b must be a plain number`,
		head + "  b: {min: 1, max: 2, step: 0}":      ":4: the step of b must be above 0",
		head + "  b: []":                             ":4: b must have from 1",
		head + "  b: 1, 2":                           ":4: b needs its values in brackets",
		head + "  b: [0.9, 0.90]":                    ":4: b lists 0.90 twice",
		head + "  b: [512, 1,024]":                   ":4: 1,024 is read as two values",
		head + "  b: {values: [fp8], lossy: [fp88]}": `did you mean "fp8"?`,
		head + "  b: {values: [x], default: y}":      `:4: the default "y" is not among`,
		head + "  b: {values: [1], when: b > 0}":     ":4: the condition of b depends on b",
		head + "  b: {values: [1], when: !a}":        ":4: a value begins with !",
		head + "constraints: !a or true":             ":4: a constraint begins with !",
		head + "  api-key: [x, y]":                   ":4: api-key is a secret",
		head + "constraints:\n- aa > 1":              `:5: in "aa > 1": no parameter is called aa; did you mean "a"?`,
		head + "  b-c: [1]\nconstraints: b-c > 1":    "write b-c as b_c",
		head + "constraints: a + 1":                  "expected bool",
		head + "constraints: a == 'x'":               "mismatched types",
		head + "  env.SET: [null, 1]":                ":4: SET is set in your environment",
		head + "timeouts: {stop: 30}":                ":4: the stop timeout must be a positive time with its unit",
		head + "env: {A: $UNSET/x}":                  ":4: env A: the variable UNSET is not set",
		"params: {a: [1]}\ncommand: serve | tee x":   ":2: command: it is run without a shell",
		"params: {a: [1]}\ncommand: serve $(id)":     ":2: command: $(...) needs a shell",
		"params: {a: [1]}\ncommand: serve 'x":        ":2: command: not valid shell syntax",
		"params: {a: [1]}\ncommand: serve –port 1":   ":2: command: it holds a typographic dash",
		"params: {a: [1]}\ncommand: s --x {\"a\":1}": ":2: command: a shell would drop the quotes",
	} {
		_, err := Parse("s.yaml", []byte(text), []string{"SET=1"})
		if !errors.As(err, new(*Error)) || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want %s", text, err, want)
		}
	}
}

func aliasBomb(leaf string) string {
	text := "command: serve\nparams:\n  a0: &a0 [" + leaf + "]\n"
	for i := 1; i < 30; i++ {
		text += fmt.Sprintf("  a%d: &a%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*a%d,", i-1), 10))
	}
	return text
}

var oversized = map[string]string{
	"larger than the limit of 1 MiB": whole + strings.Repeat("#", maxFileBytes),
	"too large":                      aliasBomb("x"),
	"2 MiB of text":                  aliasBomb(strings.Repeat("x", 500_000)),
	"refers to itself":               "command: serve\nparams: &p {a: *p}",
	"50000 values":                   "command: serve\nparams: {a: [" + strings.Repeat("1,", 500_000) + "]}",
}

func TestOversizedInputIsRefused(t *testing.T) {
	for want, text := range oversized {
		if _, err := Parse("s.yaml", []byte(text), nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
	if _, err := Load("/dev/zero", nil); err == nil || !strings.Contains(err.Error(), "1 MiB") {
		t.Errorf("an endless file gave %v", err)
	}
}

func BenchmarkRefusal(b *testing.B) {
	for name, text := range oversized {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if _, err := Parse("s.yaml", []byte(text), nil); err == nil {
					b.Fatal("accepted")
				}
			}
		})
	}
}

func TestValuesKeepTheirTextAndType(t *testing.T) {
	space := mustParse(t, "command: serve\nparams: {a: [010, 0.90, 1e3, .5, 0xff, 8k, on, False, '7', null, 2026-01-02, {k: [1]}]}")
	got, _ := json.Marshal(space.Params[0].Values)
	if want := `[10,0.90,1000,0.5,"0xff","8k","on",false,"7",null,"2026-01-02",{"k":[1]}]`; string(got) != want {
		t.Errorf("got %s, want %s", got, want)
	}
	var again []Value
	if err := json.Unmarshal(got, &again); err != nil || fmt.Sprintf("%#v", again) != fmt.Sprintf("%#v", space.Params[0].Values) {
		t.Errorf("read back as %v, %v", again, err)
	}
}

func TestShippedSpacesLoadAndNameNoModel(t *testing.T) {
	names, _ := fs.Glob(shipped, "*.yaml")
	t.Chdir(t.TempDir())
	for _, name := range names {
		if space, err := Load(name, nil); err != nil || space.Model != "" || !space.Adapt {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestDamagedFilesGiveASpaceOrALocatedError(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		from := rapid.IntRange(0, len(whole)).Draw(t, "from")
		to := min(len(whole), from+rapid.IntRange(0, 30).Draw(t, "length"))
		junk := rapid.StringOf(rapid.RuneFrom([]rune("{}[]:,&*!|>'\"$\\# \n\t-.0a~"))).Draw(t, "junk")
		space, err := Parse("s.yaml", []byte(whole[:from]+junk+whole[to:]), nil)
		if err == nil {
			_, config := space.Baseline(paired{})
			space.Render(paired{}, config).Shell(space.Secrets)
		} else if !errors.As(err, new(*Error)) {
			t.Fatalf("an error without its file: %v", err)
		}
	})
}
