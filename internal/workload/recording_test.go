package workload

import (
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

func chooseRecording(t *testing.T, text string) (spec Spec, err error) {
	path := filepath.Join(t.TempDir(), "traffic.yaml")
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
	err = spec.Choose(path)
	return spec, err
}

func TestRecordingSurvivesItsFile(t *testing.T) {
	want := &Recording{
		Source: "a: #b.log", Duration: time.Hour, Replicas: 2, Requests: 1_234_567, Rate: 0.0005, PeakRate: 12.5, PeakWindow: time.Minute, Burstiness: 1.5,
		Prompt: Lengths{{10, 20, 0.75}, {500, 500, 0.25}}, Output: Lengths{{7, 7, 1}}, PrefixHitRate: new(0.0), Notes: []string{"One: two.", strings.Repeat("Long. ", 40) + "End."},
	}
	spec, err := chooseRecording(t, "\ufeff"+strings.ReplaceAll(string(want.Text()), "\n", "\r\n"))
	if diff := cmp.Diff(Spec{Recording: want}, spec); diff != "" || err != nil {
		t.Errorf("%v\n%s\n%s", err, diff, want.Text())
	}
}

func TestBadRecordingsNameTheLine(t *testing.T) {
	for text, want := range map[string]string{
		"1\nrat: 3":                         `:2: unknown key "rat"`,
		"1\nrate: -3":                       ":2: rate:",
		"1\nrate: 3\nrate: 4":               ":3: rate is listed twice",
		"1\nprompt-tokens:\n  9-5: 100%":    ":3:",
		"1\nprompt-tokens:\n  1-5: 50%":     ":2: prompt-tokens: the shares add up to 50%",
		"1\nprompt-tokens: [1]":             ":2: prompt-tokens: write one length",
		"1\nrate: 1\nprefix-hit-rate: 1.5":  ":3: prefix-hit-rate",
		"2\nrate: 1":                        "upgrade autotune",
		"1\n":                               "neither lengths nor a rate",
		"1\n#" + strings.Repeat("x", 1<<20): "limit of 1 MiB",
	} {
		if _, err := chooseRecording(t, recordingKey+": "+text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: %v", text, err)
		}
	}
}

func TestRecordingIsPlayedBack(t *testing.T) {
	spec, err := chooseRecording(t, recordingKey+": 1\nrate: 8\nburstiness: 2\nprefix-hit-rate: 40%\nprompt-tokens:\n  100-300: 75%\n  2000: 25%\noutput-tokens: 50")
	if err != nil {
		t.Fatal(err)
	}
	inSpace := Spec{Preset: "rag", Concurrency: 4, PromptTokens: 9, API: APICompletions}
	if own := inSpace.Override(spec).Override(Spec{Rate: 3}).WithDefaults(); own.Rate != 3 || own.Burstiness != 2 {
		t.Errorf("with a rate of its own: %s", own)
	}
	if spec = inSpace.Override(spec).WithDefaults(); spec.Rate != 8 || spec.Arrival != Gamma || spec.Concurrency != 0 || spec.API != APICompletions || spec.Validate() != nil {
		t.Errorf("over a space's workload: %s", spec)
	}
	traffic, _ := Workload{Spec: spec}.Traffic(Stream{Seed: 1, Purpose: Measure})
	var pieces, hits float64
	var longest string // of the prefixes so far, as a cache would hold it
	for session, more := traffic.Next(); more; session, more = traffic.Next() {
		r := session.Turn(0)
		prefix := r.Messages[0].Text
		if strings.HasPrefix(longest, prefix) {
			hits += float64(len(piecePattern.FindAllString(prefix, -1)))
		} else {
			longest = prefix
		}
		pieces += float64(len(piecePattern.FindAllString(prefix+r.Messages[1].Text, -1)))
	}
	if mean := pieces / float64(traffic.Total); math.Abs(mean/650-1) > 0.04 || math.Abs(hits/pieces-0.4) > 0.02 {
		t.Errorf("prompts have %.0f pieces, of which %.2f are cached", mean, hits/pieces)
	}

	spec.Adaptation = &Adaptation{ContextTokens: 1500}
	if c := spec.recordedClass(); c.prompt.high > 1450 || c.prompt.quantile(0.375) != 200 {
		t.Errorf("in a small context: %s, with %d in the middle of the short ones", c, c.prompt.quantile(0.375))
	}
}

func TestRatesOfTokensStandInForLengths(t *testing.T) {
	spec := Spec{Recording: &Recording{PromptTokenRate: 5000, OutputTokenRate: 250}, OutputTokens: 50}
	w, err := Open(spec)
	if got := spec.recordedClass().prompt.mean(); err != nil || len(w.Notes) != 1 || spec.WithDefaults().Rate != 5 || math.Abs(got/1000-1) > 0.01 {
		t.Errorf("%s, with prompts of %.0f: %v %v", spec.WithDefaults(), got, w.Notes, err)
	}
}
