package loadgen

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"autotune/internal/workload"
)

func TestGoodputCountsRequestsThatMeetEverySLO(t *testing.T) {
	// One request of each kind, in 4 s together: on time, a late first token, one long gap, and failed.
	script := func(c *call) {
		switch c.number % 4 {
		case 0:
			c.answer(100*ms, 100*ms)
		case 1:
			c.answer(1500*ms, 100*ms)
		case 2:
			c.tokens(2, 100*ms, 100*ms)
			c.tokens(1, 800*ms, 0)
			c.finish("length", 1, 3)
		default:
			c.wait(1000 * ms)
			c.refuse(500, "no")
		}
	}
	for _, tc := range []struct {
		limits map[string]float64
		good   float64
	}{
		{map[string]float64{"ttft": 1000}, 2}, {map[string]float64{"itl": 500}, 2}, {map[string]float64{"tpot": 500}, 3},
		{map[string]float64{"ttft": 1000, "tpot": 400}, 1}, {map[string]float64{"latency": 10}, 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			target, _ := serve(t, script)
			r := mustRun(t, target, specOf(t, "concurrency=1 requests=4 output-tokens=3 warmup=0"), Options{Limits: tc.limits})
			wantMetrics(t, r, map[string]float64{"goodput": tc.good / 4})
		})
	}
}

func TestAMixtureHasMetricsForEachClass(t *testing.T) {
	r := measure(t, "preset=chat=3,rag=1 requests=32 output-tokens=2", func(c *call) {
		c.answer(time.Duration(len(c.body["messages"].([]any)))*100*ms, 0) // rag has a system prompt too
	})
	chat, rag := r.Classes["chat"], r.Classes["rag"]
	if chat.OK != 24 || rag.OK != 8 || chat.Metrics["p99-ttft"] != 100 || rag.Metrics["p50-ttft"] != 200 || !rag.Intervals["p99-ttft"].TooFew {
		t.Errorf("%+v", r.Classes)
	}
	wantNear(t, "the classes' throughput", chat.Metrics["throughput"]+rag.Metrics["throughput"], r.Metrics["throughput"], 1e-9)
}

// characters returns a script, and its tokenizer, that counts by bytes and charges for messages, tools and images.
func characters(context int) (func(*call), func(*call) int) {
	count := func(c *call) int {
		body := fmt.Sprint(c.body)
		return len(c.prompt)/4 + 12*strings.Count(body, "role:") + 60*strings.Count(body, "description:") + 300*strings.Count(body, "image/png")
	}
	return func(c *call) {
		if count(c)+c.maxTokens > context {
			c.refuse(400, "maximum context length")
			return
		}
		c.tokens(2, ms, ms)
		c.finish("length", count(c), c.maxTokens)
	}, count
}

func TestEveryPresetFitsASmallContext(t *testing.T) {
	for _, preset := range workload.Presets() {
		for _, language := range []string{"english", "code", "cjk"} {
			synctest.Test(t, func(t *testing.T) {
				script, _ := characters(1024)
				target, _ := serve(t, script)
				target.ContextTokens = 1024
				if r := mustRun(t, target, specOf(t, "concurrency=2 requests=32 preset="+preset+" language="+language), Options{}); r.Failed > 0 {
					t.Errorf("%s: %s", r.Workload, r.FirstError)
				}
			})
		}
	}
}

func TestAnAgentWaitsForEachAnswerAndReachesItsLength(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		script, count := characters(8192)
		target, s := serve(t, func(c *call) { c.wait(time.Minute); script(c) })
		r := mustRun(t, target, specOf(t, "preset=agent prompt-tokens=6000 rate=100 requests=8"), Options{})
		turns := s.take((*call).measured)
		for i := 1; i < len(turns); i++ {
			if pause := turns[i].at.Sub(turns[i-1].at) - time.Minute; pause <= 2*ms || pause > 6*time.Second {
				t.Errorf("turn %d follows after %s", i, pause)
			}
		}
		wantNear(t, "the last prompt", float64(count(turns[7])), 6000, 0.02)
		wantMetrics(t, r, map[string]float64{"p99-ttft": 60001}) // thinking is not waiting
	})
}

func TestFieldsThatAServerRefusesAreDropped(t *testing.T) {
	r := measure(t, "preset=agent concurrency=1 requests=8 output-tokens=20", func(c *call) {
		for field, message := range map[string]string{
			"tools": `"auto" tool choice requires a parser`, "ignore_eos": "unknown field ignore_eos", "stream": "Streaming is not supported",
		} {
			if c.body[field] != nil {
				c.refuse(400, message)
				return
			}
		}
		c.wait(ms)
		_, _ = fmt.Fprint(c.w, `{"choices":[{"message":{"content":"word"}}]}`)
	})
	if r.OK != 8 || !mentions(r.Warnings, "the server refuses") {
		t.Errorf("%+v", r)
	}
}

func TestAServerNeedNotKnowRunningUsage(t *testing.T) {
	for _, settings := range []string{"warmup=0", "warmup=1"} {
		for _, message := range []string{"invalid request", "stream_options: extra inputs are not permitted"} {
			r := measure(t, "concurrency=1 requests=2 output-tokens=5 "+settings, func(c *call) {
				if options, _ := c.body["stream_options"].(map[string]any); len(options) != 1 {
					c.refuse(400, message)
					return
				}
				c.answer(ms, ms)
			})
			if r.OK != 2 || mentions(r.Warnings, "refuses") {
				t.Errorf("%s, %s: %+v", settings, message, r)
			}
		}
	}
}

func TestMessagesAPIWithAKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		target, _ := serve(t, func(c *call) {
			if c.path != "/v1/messages" || c.header.Get("X-Api-Key") != "sesame" || c.header.Get("Anthropic-Version") == "" {
				c.refuse(401, "no")
				return
			}
			body, trailer := dialect{"", anthropicOpen, anthropicClose, `data: {"delta":{"text":%s}}`}.frame(slices.Repeat([]string{"a"}, c.maxTokens), "\n")
			c.wait(30 * ms)
			_, _ = fmt.Fprint(c.w, body, trailer)
		})
		target.APIKey = "sesame"
		wantMetrics(t, mustRun(t, target, specOf(t, "api=messages output-tokens=3"), Options{}), map[string]float64{"error-rate": 0, "p50-ttft": 30})
	})
}

func TestATraceIsItsOwnLoadUnlessThroughputIsWanted(t *testing.T) {
	rows := "time,prompt_tokens,output_tokens\n"
	for i := range 100 {
		rows += fmt.Sprintf("%d,50,2\n", 10*i)
	}
	file := filepath.Join(t.TempDir(), "trace.csv")
	if err := os.WriteFile(file, []byte(rows), 0o600); err != nil {
		t.Fatal(err)
	}
	synctest.Test(t, func(t *testing.T) {
		target, _ := serve(t, slots(2, time.Second))
		timed, err := Calibrate(t.Context(), target, workload.Spec{File: file}, Goal{}, Options{})
		if err != nil {
			t.Fatal(err)
		}
		if r := mustRun(t, target, timed.Spec, Options{}); r.OK != 9 || r.Elapsed != 81*time.Second {
			t.Errorf("%s gave %d answers in %s", timed.Spec, r.OK, r.Elapsed)
		}
		saturating, err := Calibrate(t.Context(), target, workload.Spec{File: file}, Goal{Saturate: true}, Options{})
		if err != nil {
			t.Fatal(err)
		}
		wantNear(t, "request-rate", mustRun(t, target, saturating.Spec, Options{}).Metrics["request-rate"], 2, 0.02)
	})
}
