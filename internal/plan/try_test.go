package plan

import (
	"strings"
	"testing"

	"autotune/spaces"
)

func TestReadTry(t *testing.T) {
	space, err := spaces.Parse("s.yaml", []byte(`measure: x
params:
  max-seqs: [8, 16]
  share: {min: 0.5, max: 0.9}
  cache: {values: [auto, fp8], lossy: [fp8]}
  eager: [false, true]
  draft: [null, {method: ngram, tokens: 3}]
  block: {values: [1, 2], when: eager}
constraints: [max_seqs * share < 100]
`), nil)
	if err != nil {
		t.Fatal(err)
	}
	p := &Plan{Space: space, Options: Options{Lossless: true}}
	p.Baseline = p.baseline()
	for text, want := range map[string]string{
		" --max_seqs = 12 , share=0.70":                  "max-seqs=12 share=0.70",
		"eager=on,block=2":                               "block=2 eager=true",
		`draft={"method":"ngram","tokens":3},cache=auto`: `cache=auto draft={"method":"ngram","tokens":3}`,
		"max-seq=8":           "max-seqs",
		"share":               "write NAME=VALUE",
		"":                    "write NAME=VALUE",
		"share=":              `share cannot be ""`,
		"share=0.6,share=0.7": "set twice",
		"cache=int4":          `cache cannot be "int4"`,
		"cache=fp8":           "--lossless",
		"block=2":             "no effect",
		"max-seqs=400":        "constraints do not allow",
	} {
		changes, err := p.readTry(text)
		if err == nil && changes.String() != want || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %s, %v; want %s", text, changes, err, want)
		}
	}
}

func TestTryMayDependOnASettingLeftToTheEngine(t *testing.T) {
	space, err := spaces.Parse("s.yaml", []byte("measure: x\nparams: {chunked: [true, false], budget: {values: [512, 1024], when: chunked}}"), nil)
	if err != nil {
		t.Fatal(err)
	}
	if got, allowed := (&Plan{Space: space}).Try(nil, spaces.Config{"budget": spaces.Number(512)}); !allowed || got.String() != "budget=512" {
		t.Errorf("%s, allowed: %v", got, allowed)
	}
}
