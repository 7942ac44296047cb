package e2e

import (
	"fmt"
	"hash/crc32"
	"math"
	"net/http"
	"strings"
	"testing"
)

// answerWithLogprobs is sure of one of two tokens at each position.
func (s *scriptedServer) answerWithLogprobs(w http.ResponseWriter, prompt string, tokens int) {
	if !s.Logprobs {
		http.Error(w, `{"error":{"message":"logprobs are not supported"}}`, http.StatusBadRequest)
		return
	}
	var positions []string
	for i := range tokens {
		first, second := "yes", "no"
		if s.WrongEvery > 0 && int(crc32.ChecksumIEEE(fmt.Append(nil, prompt, i)))%s.WrongEvery == 0 {
			first, second = second, first
		}
		positions = append(positions, fmt.Sprintf(`{"token":%q,"top_logprobs":[{"token":%[1]q,"logprob":-0.6},{"token":%q,"logprob":-0.8}]}`, first, second))
	}
	fmt.Fprintf(w, `{"choices":[{"logprobs":{"content":[%s]}}]}`, strings.Join(positions, ","))
}

type qualityJSON struct {
	Status                      string
	Agreement, Divergence, Loss float64
	OwnPrompts                  int `json:"own_prompts"`
	Noise                       struct{ Agreement float64 }
}

type measuredJSON struct {
	configuration
	Curve []struct {
		Rate    float64
		Metrics map[string]float64
	}
	Capacity struct {
		MaxRate        float64 `json:"max_rate"`
		Replicas, GPUs int
		Cost           float64 `json:"cost_per_million_tokens"`
	}
}

type resultJSON struct {
	Verdict string
	measuredJSON
	Baseline, Lossless measuredJSON
	Quality            qualityJSON
}

func (j *job) decoded() (result resultJSON) {
	j.Helper()
	j.decode(&result)
	return result
}

func TestDamagingSettingDoesNotWinUntilTheLimitIsMoved(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	var prompts strings.Builder
	for i := range 40 {
		fmt.Fprintf(&prompts, `{"prompt": "A private question, number %d"}`+"\n", i)
	}
	u.write("prompts.jsonl", prompts.String())
	u.write("space.yaml", `
command: vllm serve model --chat-template plain
params: {chat-template: {values: [plain, mild, harsh], lossy: [mild, harsh]}}
workload: {file: prompts.jsonl, api: chat, concurrency: 40, requests: 40, warmup: 0, output-tokens: 2}
objective: p50-ttft
guard-rails: false`)
	u.script(rule{When: "harsh", Logprobs: true, WrongEvery: 4}, rule{When: "mild", Logprobs: true, WrongEvery: 50, FirstTokenMS: 150}, rule{Logprobs: true, FirstTokenMS: 400})
	flags := []string{"--no-output-check", "--no-early-stop", "--json"}
	got := u.tune(3, flags...).expect(0, "chat-template=harsh was kept from winning", "40 of your prompts", "the baseline with itself: 100.0%").decoded()
	if q := got.Quality; got.Params["chat-template"] != "mild" || got.Lossless.Params["chat-template"] != "plain" ||
		q.Status != "passed" || math.Abs(q.Agreement-0.98) > 0.015 || q.OwnPrompts != 40 || q.Noise.Agreement != 1 {
		t.Errorf("%+v", got)
	}
	got = u.tune(3, append(flags, "--max-quality-loss", "40%")...).expect(0).decoded()
	if got.Params["chat-template"] != "harsh" || math.Abs(got.Quality.Agreement-0.75) > 0.08 || len(u.launches()) != 3 {
		t.Errorf("with a limit of 40%%, after %d launches: %+v", len(u.launches()), got)
	}
	u.tune(3, "--max-quality-loss", "5").expect(2, "write it as 5% or 0.05")
}

func TestCompareJudgesQualityOrSaysThatItCannot(t *testing.T) {
	t.Parallel()
	for said, c := range map[string]struct {
		second rule
		status int
	}{
		"the second command fails the quality check":                                    {rule{Logprobs: true, WrongEvery: 3}, 4},
		"unchecked: its server gave no token probabilities: HTTP 400: logprobs are not": {rule{}, 0},
	} {
		u := newUser(t)
		c.second.When = "fp8"
		u.script(c.second, rule{Logprobs: true, FirstTokenMS: 50})
		u.start(append([]string{"compare", "vllm serve m", "vllm serve m --kv-cache-dtype fp8"}, strings.Fields(
			"--objective p50-ttft --confirm 2 --concurrency 2 --requests 2 --warmup 0 --output-tokens 2 --no-guard-rails --no-curve --fail-on regressed")...)...).expect(c.status, said)
	}
}

func TestOwnEvaluationReplacesTokenProbabilities(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	space := func(script string) {
		u.write("space.yaml", "command: vllm serve model\nparams: {kv-cache-dtype: {values: [auto, fp8], lossy: [fp8]}}\nquality:\n  command: |\n    "+script+quickLoad)
	}
	u.script(rule{When: "fp8"}, rule{FirstTokenMS: 200})
	space(`echo "$AUTOTUNE_URL $AUTOTUNE_MODEL" >> runs; case $AUTOTUNE_PARAMS in *fp8*) echo .7;; *) echo '{"score": 0.8}';; esac`)
	got := u.tune(2, "--no-output-check", "--json").expect(0, "a loss of 12.5%, and the limit is 2%", "score is 0.7 (the baseline's: 0.8)").decoded()
	if got.Params["kv-cache-dtype"] != "auto" || strings.Contains(u.read("bodies.log"), "logprobs") {
		t.Errorf("%+v", got)
	}
	expectContains(t, u.read("runs"), "http://127.0.0.1:", " scripted\n")

	space("no-such-evaluation")
	got = u.tune(2, "--no-output-check", "--json", "--study", "other").expect(0, "No lossy setting could win", "exit status 127", "not found").decoded()
	if got.Params["kv-cache-dtype"] != "auto" {
		t.Errorf("%+v", got)
	}
}
