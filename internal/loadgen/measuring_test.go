package loadgen

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
)

func TestTimingsOfAPacedServer(t *testing.T) {
	r := measure(t, "concurrency=2 requests=6 output-tokens=17", func(c *call) { c.answer(200*ms, 50*ms) })
	wantMetrics(t, r, map[string]float64{
		"mean-ttft": 200, "p99-ttft": 200, "p50-tpot": 50, "p90-itl": 50, "p95-latency": 1000,
		"throughput": 34, "request-rate": 2, "error-rate": 0,
	})
	if len(r.Metrics) != 23 || len(r.Warnings) != 0 {
		t.Errorf("want 23 metrics and no warning: %+v", r)
	}
}

func TestTTFTEndsAtTheFirstOutputOfAnyKind(t *testing.T) {
	for name, first := range map[string]string{
		"text":              `"content":"Hi"`,
		"white space":       `"content":"\n"`,
		"reasoning":         `"reasoning":"Hm","content":null`,
		"reasoning_content": `"reasoning_content":"Hm"`,
		"tool call":         `"tool_calls":[{"index":0,"function":{"name":"read","arguments":""}}]`,
	} {
		for _, contentFollows := range []bool{true, false} {
			t.Run(fmt.Sprint(name, contentFollows), func(t *testing.T) {
				r := measure(t, "concurrency=1 requests=2 output-tokens=2", func(c *call) {
					c.wait(5 * ms)
					c.delta(`"role":"assistant","content":"","tool_calls":[]`)
					c.wait(95 * ms)
					c.delta(first)
					if contentFollows {
						c.tokens(1, 800*ms, 0)
					}
					c.finish("stop", c.words(), 2)
				})
				wantMetrics(t, r, map[string]float64{"p50-ttft": 100, "error-rate": 0})
			})
		}
	}
}

func TestAChunkIsNotAToken(t *testing.T) {
	for _, withUsage := range []bool{true, false} {
		r := measure(t, "concurrency=1 requests=2 output-tokens=400", func(c *call) {
			for range 100 {
				c.wait(40 * ms)
				c.delta(`"content":" one two three four"`)
			}
			if withUsage {
				c.finish("length", c.words(), 400)
			} else {
				c.event("[DONE]")
			}
		})
		wantMetrics(t, r, map[string]float64{"throughput": 100, "p50-itl": 40})
		wantNear(t, "tpot", r.Metrics["mean-tpot"], 10, 0.01)
		if mentions(r.Warnings, "no token counts") == withUsage {
			t.Errorf("with usage %v, the warnings are %q", withUsage, r.Warnings)
		}
	}
}

func TestQueueingShowsInLatency(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		target, _ := serve(t, slots(1, 500*ms))
		r := mustRun(t, target, specOf(t, "rate=10 arrival=constant requests=21 output-tokens=2"), Options{})
		// Request i is due at 100i ms and ends at 500(i+1) ms.
		wantMetrics(t, r, map[string]float64{"p50-latency": 4500, "p50-ttft": 4250, "request-rate": 2})
		if !mentions(r.Warnings, "above the server's saturation") {
			t.Errorf("no word of the backlog in %q", r.Warnings)
		}
		if r = mustRun(t, target, specOf(t, "rate=1.5 arrival=constant requests=21 output-tokens=2"), Options{}); len(r.Warnings) > 0 {
			t.Errorf("below saturation: %q", r.Warnings)
		}
	})
}

func TestBrokenAnswersFailWithTheirCause(t *testing.T) {
	for _, tc := range []struct {
		cause, words string
		script       func(*call)
	}{
		{"stream-error", "engine died", func(c *call) {
			c.tokens(2, ms, ms)
			c.event(`{"error":{"message":"engine died"}}`)
			c.event("[DONE]")
		}},
		{"stream-error", "abort", func(c *call) { c.tokens(2, ms, ms); c.finish("abort", 1, 2) }},
		{"stream-cut", "neither", func(c *call) { c.tokens(2, ms, ms) }},
		{"stream-cut", "middle", func(c *call) { c.tokens(2, ms, ms); panic(http.ErrAbortHandler) }},
		{"connection-reset", "without an answer", func(*call) { panic(http.ErrAbortHandler) }},
		{"no-tokens", "no token", func(c *call) { c.delta(`"role":"assistant"`); c.finish("stop", 1, 0) }},
		{"no-tokens", "empty", func(*call) {}},
		{"http-503", "HTTP 503: busy", func(c *call) { c.refuse(503, "busy") }},
		{"context-exceeded", "maximum context length", func(c *call) { c.refuse(400, "This model's maximum context length is 8") }},
		{"bad-response", "not JSON", func(c *call) { c.event(`{"choices":[`) }},
		{"bad-response", "16 MiB", func(c *call) { c.delta(`"content":"` + strings.Repeat("x", maxBodyBytes) + `"`) }},
		{"timeout", "timeout", (*call).hang},
		{"cut-short", "4 of 10", func(c *call) { c.tokens(4, ms, ms); c.finish("length", 1, 4) }},
		{"cut-short", "4 of 10", func(c *call) { c.tokens(4, ms, ms); c.finish("length", 0, 0) }},
	} {
		t.Run(tc.cause+" "+tc.words, func(t *testing.T) {
			r := measure(t, "concurrency=1 requests=4 output-tokens=10 warmup=0 timeout=1s", func(c *call) {
				if c.number == 2 {
					tc.script(c)
				} else {
					c.answer(100*ms, 100*ms/9)
				}
			})
			if r.Errors[tc.cause] != 1 || r.OK != 3 || r.OutputTokens != 30 || !strings.Contains(r.FirstError, tc.words) {
				t.Errorf("%+v", r)
			}
			wantMetrics(t, r, map[string]float64{"error-rate": 0.25, "mean-ttft": 100, "throughput": 30 / r.Elapsed.Seconds()})
		})
	}
}

func TestTruncatedAnswersHaveNoTimings(t *testing.T) {
	r := measure(t, "concurrency=8 requests=16 prompt-tokens=1000 output-tokens=200", func(c *call) {
		n := min(c.maxTokens, 8192/8-c.words())
		c.tokens(n, ms, ms)
		c.finish("length", c.words(), n)
	})
	wantMetrics(t, r, map[string]float64{"error-rate": 1})
	wantAbsent(t, r, "throughput", "request-rate", "p50-latency", "p99-ttft")
}

func TestAnswersThatTheModelEndsAreReportedAsTheyCame(t *testing.T) {
	r := measure(t, "requests=4 output-tokens=50", func(c *call) { c.tokens(5, ms, ms); c.finish("stop", c.words(), 5) })
	if r.OK != 4 || r.OutputTokens != 20 || r.AskedTokens != 200 || !mentions(r.Warnings, "20 of the 200") {
		t.Errorf("%+v", r)
	}
}

func TestAWholeAnswerHasNoTTFT(t *testing.T) {
	text := strings.Repeat("word ", 40)
	for name, reply := range map[string]func(*call){
		"JSON body": func(c *call) {
			_, _ = fmt.Fprintf(c.w, "\n"+`{"choices":[{"message":{"content":%q},"finish_reason":"length"}],"usage":{"completion_tokens":40}}`, text)
		},
		"one event": func(c *call) { c.delta(`"content":"` + text + `"`); c.finish("length", c.words(), 40) },
	} {
		t.Run(name, func(t *testing.T) {
			r := measure(t, "concurrency=1 requests=3 output-tokens=40", func(c *call) { c.wait(2000 * ms); reply(c) })
			wantMetrics(t, r, map[string]float64{"p50-latency": 2000, "throughput": 20})
			wantAbsent(t, r, "p50-ttft", "p50-tpot", "p50-itl")
			if r.NotStreamed != 3 || !mentions(r.Warnings, "no-streaming") {
				t.Errorf("%+v", r)
			}
		})
	}
}

// prefixCache answers in 5 ms, not 200, a prompt whose first 24 characters it has seen.
func prefixCache() func(*call) {
	var seen sync.Map
	return func(c *call) {
		if _, hit := seen.LoadOrStore(c.prompt[:24], true); hit {
			c.answer(5*ms, ms)
		} else {
			c.answer(200*ms, ms)
		}
	}
}

func TestNoStageWarmsTheCacheForAnother(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		target, _ := serve(t, prefixCache())
		c, err := Calibrate(t.Context(), target, specOf(t, "requests=50 warmup=50 output-tokens=2 prompt-tokens=30"), Goal{}, Options{Seed: 1})
		if err != nil {
			t.Fatal(err)
		}
		wantNear(t, "saturation", c.Saturation, maxUsers/0.201, 0.01)
		wantMetrics(t, mustRun(t, target, c.Spec, Options{Seed: 1}), map[string]float64{"mean-ttft": 200})
		wantMetrics(t, mustRun(t, target, c.Spec, Options{Seed: 2}), map[string]float64{"mean-ttft": 200})
		wantMetrics(t, mustRun(t, target, c.Spec, Options{Seed: 2}), map[string]float64{"mean-ttft": 5})
	})
}

// counting returns a script, and its tokenizer, that counts more than the client would guess and refuses an overflow.
func counting(context int) (func(*call), func(*call) int) {
	count := func(c *call) int {
		return 25 + int(1.03*float64(c.words()+strings.Count(c.prompt, ".")+strings.Count(c.prompt, ",")))
	}
	return func(c *call) {
		if count(c)+c.maxTokens > context {
			c.refuse(400, "the request exceeds the available context size")
			return
		}
		c.tokens(2, ms, ms)
		c.finish("length", count(c), c.maxTokens)
	}, count
}

func TestLengthsFollowTheServersCount(t *testing.T) {
	for _, length := range []int{200, 1000, 7000} {
		synctest.Test(t, func(t *testing.T) {
			script, count := counting(8192)
			target, s := serve(t, script)
			mustRun(t, target, specOf(t, fmt.Sprint("requests=20 prompt-tokens=", length)), Options{})
			for _, c := range s.take((*call).measured) {
				wantNear(t, "prompt tokens", float64(count(c)), float64(length), 0.02)
			}
		})
	}
}

func TestLengthsNeverOverflowTheContext(t *testing.T) {
	for _, settings := range []string{"", "prompt-tokens=500 output-tokens=12", "prompt-tokens=9000 output-tokens=9000"} {
		for _, stated := range []int{512, 0} {
			synctest.Test(t, func(t *testing.T) {
				script, _ := counting(512)
				target, _ := serve(t, script)
				target.ContextTokens = stated
				if r := mustRun(t, target, specOf(t, "requests=64 "+settings), Options{}); r.Failed > 0 || !mentions(r.Warnings, "scaled to the context") {
					t.Errorf("%q with a stated context of %d: %+v", settings, stated, r)
				}
			})
		}
	}
}

func TestFallingBehindIsTheClientsLimit(t *testing.T) {
	listener := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		_, _ = fmt.Fprint(w, `{"choices":[{"text":"word"}]}`)
	}))
	defer listener.Close()
	// No machine writes ten thousand million tokens a second.
	r := mustRun(t, Target{URL: listener.URL}, specOf(t, "rate=100000 requests=200 prompt-tokens=100000 warmup=0"), Options{})
	if !r.Client.Limited || !mentions(r.Warnings, "could not keep up") || mentions(r.Warnings, "saturation") || r.Failed > 0 {
		t.Errorf("%+v, warnings %q", r.Client, r.Warnings)
	}
}

func TestRunningOutOfCPUIsTheClientsLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		target, _ := serve(t, func(c *call) { c.answer(1000*ms, 0) })
		start := time.Now()
		target.cpuTime = func() time.Duration { return time.Since(start) * time.Duration(runtime.GOMAXPROCS(0)) }
		if r := mustRun(t, target, specOf(t, "requests=4"), Options{}); !r.Client.Limited || r.Client.CPUShare != 1 {
			t.Errorf("%+v", r.Client)
		}
	})
}

func TestRunningOutOfDescriptorsIsTheClientsLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		target, _ := serve(t, func(c *call) { c.answer(1000*ms, ms) })
		dial, descriptors := target.dial, make(chan struct{}, 10)
		target.dial = func(ctx context.Context, network, address string) (net.Conn, error) {
			select {
			case descriptors <- struct{}{}:
				return dial(ctx, network, address)
			default:
				return nil, &net.OpError{Op: "dial", Err: os.NewSyscallError("socket", syscall.EMFILE)}
			}
		}
		r, err := Run(t.Context(), target, specOf(t, "rate=100 requests=100"), Options{})
		if !errors.Is(err, ErrClientLimit) || !strings.Contains(err.Error(), "ulimit") || r.Failed > 0 {
			t.Errorf("error %v, result %+v", err, r)
		}
	})
}
