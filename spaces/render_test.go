package spaces

import (
	"encoding/json"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// paired is a dialect whose flags that begin with "enable" are switches, with a --no- form.
type paired struct{}

func (paired) FlagsStart([]string) int { return 1 }

func (paired) Flag(name string) Flag {
	id, negated := strings.CutPrefix(strings.ReplaceAll(name, "_", "-"), "no-")
	flag := Flag{ID: id, Spelling: "--" + id, Negated: negated, On: []string{"--" + id}}
	if strings.HasPrefix(id, "enable") {
		flag.Arity, flag.Off = NoValue, []string{"--no-" + id}
	}
	return flag
}

func configOf(t *testing.T, text string) (config Config) {
	if err := json.Unmarshal([]byte(text), &config); err != nil {
		t.Fatal(err)
	}
	return config
}

func TestRender(t *testing.T) {
	for _, c := range []struct{ command, params, config, want string }{
		{"s --a_b=1 --c -1 --a-b 2", "a-b: [3]", `{"a-b": 3}`, "s --a-b 3 --c -1"},
		{"s --a -1 --c", "a: [3]", `{"a": 3}`, "s --a 3 --c"},
		{"s --a=0.90", "a: [0.9]", `{"a": 0.9}`, "s --a=0.90"},
		{"s --a 1 --b 2", "a: [1], b: [null]", `{"b": null}`, "s"},
		{"s --enable-x model", "enable-x: [off]", `{"enable-x": "off"}`, "s --no-enable-x model"},
		{"s", "no-enable-x: [true]", `{"no-enable-x": true}`, "s --no-enable-x"},
		{"s --x", "x: [false]", `{"x": false}`, "s"},
		{"s --x true", "x: [false]", `{"x": false}`, "s --x false"},
		{"s", "x: {values: [true, false], default: true}", `{"x": false}`, "s --no-x"},
		{"A=1 B=1 s", "env.A: [2], env.B: [null]", `{"env.A": 2, "env.B": null}`, "A=2 s"},
		{`s --j '{"big":12345678901234567890}' --j.k x`, "j.n.m: [1]", `{"j.n.m": 1}`, `s --j '{"big":12345678901234567890,"k":"x","n":{"m":1}}'`},
		{`s --j '{"n":1}'`, "j.n: [1]", `{}`, "s"},
		{`s --j '{"m":1}'`, "j.n: [1], j: [null]", `{"j": null, "j.n": 1}`, "s"},
	} {
		space := mustParse(t, "command: |\n  "+c.command+"\nparams: {"+c.params+"}")
		if got := space.Render(paired{}, configOf(t, c.config)).Shell(nil); got != c.want {
			t.Errorf("%s with %s gave %s, want %s", c.command, c.config, got, c.want)
		}
	}
}

func TestBaselineIsTheCommandWithOnlyTheDefaultsAdded(t *testing.T) {
	space := mustParse(t, `
command: s --stated=48 --no-enable-x --j '{"n":2}'
params:
  stated: {values: [32, 64], default: 32}
  defaulted: {min: 1, max: 9, default: 4}
  unknown: [1, 2]
  bare: [true, false]
  enable-x: [true, false]
  inactive: {values: [1, 2], default: 1, when: enable_x}
  j.n: [1, 2]`)
	command, config := space.Baseline(paired{})
	if got := command.Shell(nil); got != `s --stated=48 --no-enable-x --j '{"n":2}' --defaulted 4` {
		t.Errorf("command %s", got)
	}
	if got := config.String(); got != "bare=false defaulted=4 enable-x=false j.n=2 stated=48" {
		t.Errorf("config %s", got)
	}
}

func TestResolve(t *testing.T) {
	space := mustParse(t, `
command: s
params:
  depth: {values: [1, 4], when: width > 1}
  width: {values: [1, 2], when: method != nil}
  method: [null, ngram]
constraints: [depth % width == 0, 'method == nil || width <= 2']`)
	for config, want := range map[string]string{
		`{"method": null, "width": 2, "depth": 1}`:    "method=null",
		`{"method": "ngram", "width": 1, "depth": 4}`: "method=ngram width=1",
		`{"method": "ngram", "width": 2, "depth": 4}`: "depth=4 method=ngram width=2",
		`{"method": "ngram", "width": 2, "depth": 1}`: "refused",
	} {
		active, allowed := space.Resolve(configOf(t, config))
		if got := map[bool]string{true: active.String(), false: "refused"}[allowed]; got != want {
			t.Errorf("%s gave %s, want %s", config, got, want)
		}
	}
}

func TestShellGivesAProgramExactlyItsArguments(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		letters := rapid.StringOf(rapid.RuneFrom([]rune("a-=é \t\n'\"\\$`!*?~#&|;<>(){}[],")))
		words := rapid.SliceOfN(letters, 1, 5).Draw(t, "words")
		command := Command{Args: append([]string{"printf", `%s\0`, words[0] + "${KEY}" + words[0]}, words...)}
		shell := exec.Command("sh", "-c", command.Shell(Secrets{"KEY": ""}))
		shell.Env = []string{"KEY=a *b"}
		out, err := shell.Output()
		want := slices.Concat([]string{words[0] + "a *b" + words[0]}, words, []string{""})
		if got := strings.Split(string(out), "\x00"); err != nil || !slices.Equal(got, want) {
			t.Fatalf("%s gave %q, %v", shell.Args[2], got, err)
		}
	})
}

func TestSecretsBecomeReferences(t *testing.T) {
	environ := []string{"HF_TOKEN=s3cret-inherited", "MINE=s3cret-mine", "DIR=/models", "HOME=/home/u"}
	for text, want := range map[string]string{
		"command: s --api-key s3cret1 s3cret2 --x 1":                          `s --api-key "${API_KEY}" "${API_KEY_2}" --x 1`,
		"command: s --api_key=s3cret -hft s3cret2":                            `s --api_key="${API_KEY}" -hft "${HF_TOKEN}"`,
		"command: s --api-key $MINE --hf-token \"$HF_TOKEN\" $DIR ~/m":        `s --api-key "${MINE}" --hf-token "${HF_TOKEN}" /models /home/u/m`,
		"command: |\n  s model --api-key model --header 'X-Api-Key: s3cret2'": `s model --api-key "${API_KEY}" --header 'X-Api-Key: '"${SECRET}"`,
		"command: env VLLM_API_KEY=s3cret s":                                  `VLLM_API_KEY="${VLLM_API_KEY}" s`,
		"command: nice env MY_TOKEN=s3cret s":                                 `nice env MY_TOKEN="${MY_TOKEN}" s`,
		"command: |\n  export HF_TOKEN=s3cret\n  s":                           `HF_TOKEN="${HF_TOKEN}" s`,
		"command: s\nenv: {HF_TOKEN: '${MINE}', DB_PASSWORD: s3cret$x}":       `HF_TOKEN="${MINE}" DB_PASSWORD="${DB_PASSWORD}" s`,
		"command: s --api-key $K\nenv: {K: s3cret}":                           `K="${K}" s --api-key "${K}"`,
		"command: s\nenv: {HTTPS_PROXY: 'http://u:s3cret@proxy'}":             `HTTPS_PROXY=http://u:"${URL_PASSWORD}"@proxy s`,
		`command: s --c '{"api_key":"s3cret"}'`:                               `s --c '{"api_key":"'"${SECRET}"'"}'`,

		"command: TOKENIZERS_PARALLELISM=false s --max-num-batched-tokens 2048 --ssl-keyfile k --eos-token x --bucket-time-to-first-token 1": `TOKENIZERS_PARALLELISM=false s --max-num-batched-tokens 2048 --ssl-keyfile k --eos-token x --bucket-time-to-first-token 1`,
	} {
		space := mustParse(t, text+"\nparams: {a: [1]}", environ...)
		if got := space.Command.Shell(space.Secrets); got != want {
			t.Errorf("%s\ngave %s\nwant %s", text, got, want)
		}
		revealed := space.Command.Reveal(space.Secrets).Shell(nil)
		if masked := space.Secrets.Masker(nil).Replace(revealed); strings.Contains(revealed, "${") || strings.Contains(masked, "s3cret") {
			t.Errorf("%s is launched as %s and logged as %s", text, revealed, masked)
		}
	}
}

func TestSecretsInAMeasureCommandAreMasked(t *testing.T) {
	space := mustParse(t, "params: {a: [1]}\nmeasure: |\n  MY_TOKEN=s3cret1 load --api-key 's3cret2' -H 'Authorization: Bearer s3cret3' --max-tokens 1000")
	if masked := space.Secrets.Masker(nil).Replace(space.Measure); strings.Contains(masked, "s3cret") || !strings.HasSuffix(masked, "1000") {
		t.Error(masked)
	}
}
