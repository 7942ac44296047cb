package workload

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	_ "autotune/internal/seeded"
)

// specOf builds a Spec from key=value words.
func specOf(t testing.TB, settings string) Spec {
	t.Helper()
	var spec Spec
	for _, setting := range strings.Fields(settings) {
		key, value, _ := strings.Cut(setting, "=")
		if err := spec.Set(key, value); err != nil {
			t.Fatal(err)
		}
	}
	return spec
}

func TestSetTakesOtherSpellings(t *testing.T) {
	got := specOf(t, "Preset=CHAT API=Completions prompt_tokens=1e3 OUTPUT-TOKENS=64.0 rate=.5 duration=1M30S warmup=0 arrival=Gamma timeout=2s")
	want := Spec{Preset: "chat", API: APICompletions, PromptTokens: 1000, OutputTokens: 64, Rate: 0.5,
		Duration: 90 * time.Second, Warmup: new(0), Arrival: Gamma, Timeout: 2 * time.Second}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestSetNamesWhatIsWrong(t *testing.T) {
	for setting, want := range map[string]string{
		"rate=NaN": "0.0001 to 100000", "rate=-1": "0.0001 to 100000", "rate=inf": "0.0001 to 100000", "rate=0,5": `"0,5"`,
		"concurrency=0": "1 to 100000", "requests=1.5": "whole number", "requests=1e12": "10000000", "warmup=-1": "from 0",
		"duration=30": "such as 30s", "timeout=-1s": "1ms", "api=grpc": "chat, completions", "preset=": "chat",
		"speed=1": "the keys are", "preset=chat=0,rag": "weight of chat", "preset=chat,chat": "twice", "models=a,,b": "empty name",
		"extra-body=[1]": "JSON object", `extra-body={"max_tokens":1}`: "output-tokens", "columns=when=ts": "time, prompt-tokens",
		"columns=time": "time=NAME", "window=-1h": "busiest",
	} {
		var spec Spec
		key, value, _ := strings.Cut(setting, "=")
		if err := spec.Set(key, value); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), key) {
			t.Errorf("%s: error %v, want it to name the key and %q", setting, err, want)
		}
	}
}

func TestWhateverSetTakesSurvivesJSON(t *testing.T) {
	values := rapid.OneOf(rapid.String(), rapid.StringMatching(`-?[0-9]{1,4}(\.[0-9])?(e[0-9]|s|ms|h)?|chat|gamma|nan|inf`))
	rapid.Check(t, func(t *rapid.T) {
		var spec, back Spec
		for range 8 {
			before := spec
			if err := spec.Set(rapid.SampledFrom(Keys()).Draw(t, "key").Name, values.Draw(t, "value")); err != nil && !cmp.Equal(spec, before) {
				t.Fatalf("a refused value changed the Spec: %v", err)
			}
		}
		data, err := json.Marshal(spec)
		if err != nil || json.Unmarshal(data, &back) != nil || !cmp.Equal(spec, back) {
			t.Fatalf("%s, error %v: %s", data, err, cmp.Diff(spec, back))
		}
	})
}

func TestValidate(t *testing.T) {
	for settings, valid := range map[string]bool{
		"": true, "rate=1 requests=2": true,
		"rate=1 concurrency=2": false, "requests=1 duration=1s": false, "rate=1000 duration=100h": false,
		"preset=vision api=completions": false, "preset=chat file=x": false, "speedup=2": false, "file=x speedup=2 rate=1": false, "burstiness=3": false,
	} {
		if _, err := specOf(t, settings).Resolve(""); (err == nil) != valid {
			t.Errorf("%q: %v", settings, err)
		}
	}
}

func TestFlagsClearWhatTheyExclude(t *testing.T) {
	for _, tc := range [][3]string{
		{"concurrency=4 requests=9 api=completions warmup=3", "rate=2 duration=5s warmup=0", "rate=2 duration=5s api=completions warmup=0"},
		{"rate=2 arrival=gamma duration=5s", "concurrency=4 requests=9", "concurrency=4 requests=9"},
		{"file=x window=2h speedup=2 arrival=trace", "preset=rag", "preset=rag"},
		{"preset=rag rate=2 arrival=gamma burstiness=3", "file=x speedup=2", "file=x speedup=2"},
		{"rate=2 timeout=1s", "", "rate=2 timeout=1s"},
	} {
		if diff := cmp.Diff(specOf(t, tc[2]), specOf(t, tc[0]).Override(specOf(t, tc[1]))); diff != "" {
			t.Errorf("%q under %q: %s", tc[0], tc[1], diff)
		}
	}
}

func TestString(t *testing.T) {
	want := "chat (prompts of 64-1536 tokens, answers of 50), chat API, 0.5 requests/s (poisson), 9 requests, timeout 5m0s"
	if got := specOf(t, "rate=0.5 output-tokens=50 requests=9").String(); got != want {
		t.Errorf("got %q", got)
	}
}
