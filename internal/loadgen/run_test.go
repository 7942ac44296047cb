package loadgen

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestSameSeedSameRequestsAtTheSameInstants(t *testing.T) {
	record := func(seed uint64, pace time.Duration) (sent []string) {
		synctest.Test(t, func(t *testing.T) {
			target, s := serve(t, func(c *call) { c.answer(pace, 0) })
			r := mustRun(t, target, specOf(t, "rate=5 requests=12"), Options{Seed: seed})
			for _, c := range s.take((*call).measured) {
				sent = append(sent, fmt.Sprint(c.at.Sub(r.Started), c.body))
			}
		})
		return sent
	}
	fast := record(1, ms)
	if len(fast) != 12 || !slices.Equal(fast, record(1, 9000*ms)) {
		t.Error("a slower server got other requests, or got them at other times")
	}
	if slices.Equal(fast, record(2, ms)) {
		t.Error("another seed gave the same requests")
	}
}

func TestDurationEndsBothLoops(t *testing.T) {
	for settings, want := range map[string]int{"concurrency=3 duration=10s": 30, "rate=4 duration=10s": 40} {
		if r := measure(t, settings+" output-tokens=1", func(c *call) { c.answer(1000*ms, 0) }); r.OK != want {
			t.Errorf("%s: %d requests, want %d", settings, r.OK, want)
		}
	}
}

func TestAServerThatStopsIsHung(t *testing.T) {
	for _, tc := range []struct {
		settings      string
		stall, within time.Duration
	}{
		{"concurrency=4 timeout=1h", time.Minute, 70 * time.Second},
		{"rate=1 timeout=1h", time.Minute, 100 * time.Second},
		{"concurrency=1 timeout=2s", time.Minute, 10 * time.Second},
		{"concurrency=1 timeout=2s", 0, 20 * time.Second},
	} {
		synctest.Test(t, func(t *testing.T) {
			target, _ := serve(t, func(c *call) {
				if c.number > 20 {
					c.hang()
				}
				c.answer(10*ms, 0)
			})
			r := mustRun(t, target, specOf(t, "requests=1000 warmup=0 "+tc.settings), Options{Stall: tc.stall})
			if !r.Hung || r.OK != 20 || time.Since(r.Started) > tc.within {
				t.Errorf("%+v: after %s, %+v", tc, time.Since(r.Started), r)
			}
		})
	}
}

func TestAServerThatNeverAnswersIsHungBeforeTheMeasurement(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		target, _ := serve(t, (*call).hang)
		if r := mustRun(t, target, specOf(t, "requests=5"), Options{Stall: time.Minute}); !r.Hung || r.Failed != 5 {
			t.Errorf("%+v", r)
		}
	})
}

func TestSlowOrIdleIsNotHung(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		target, _ := serve(t, func(c *call) { c.answer(4*time.Second, 4*time.Second) })
		if r := mustRun(t, target, specOf(t, "rate=0.02 requests=4 output-tokens=4"), Options{Stall: 5 * time.Second}); r.Hung || r.OK != 4 {
			t.Errorf("%+v", r)
		}
	})
}

func TestGivesUpOnAServerThatRefusesEverything(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		target, s := serve(t, func(c *call) { c.refuse(401, "bad key "+c.header.Get("Authorization")) })
		target.APIKey = "sesame"
		r := mustRun(t, target, specOf(t, "rate=1 requests=1000"), Options{})
		if calls := len(s.take(nil)); calls > 30 || r.Hung || r.Errors["http-401"] < giveUpFailures || r.FirstError != "HTTP 401: bad key Bearer ***" {
			t.Errorf("after %d calls: %+v", calls, r)
		}
		wantMetrics(t, r, map[string]float64{"error-rate": 1})
	})
}

func TestCancelReturnsWhatWasMeasured(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		target, _ := serve(t, func(c *call) { c.answer(1000*ms, 0) })
		ctx, cancel := context.WithTimeout(t.Context(), 4500*ms)
		defer cancel()
		var last Progress
		r, err := Run(ctx, target, specOf(t, "concurrency=1 requests=100 warmup=0"), Options{OnProgress: func(p Progress) { last = p }})
		if !errors.Is(err, context.DeadlineExceeded) || r.OK != 4 || r.Errors["interrupted"] != 1 || time.Since(r.Started) != 4500*ms {
			t.Errorf("error %v, result %+v", err, r)
		}
		if want := (Progress{StageMeasure, 5, 100}); last != want {
			t.Errorf("progress %+v, want %+v", last, want)
		}
	})
}

func TestOverRealSockets(t *testing.T) {
	s := &server{script: func(c *call) {
		for range c.maxTokens {
			c.event(`{"choices":[{"text":" word"}]}`)
		}
		c.event("[DONE]")
	}}
	listener := httptest.NewServer(s)
	target := Target{URL: listener.URL + "/v1/", Model: "model"}
	spec := specOf(t, "api=completions concurrency=2 requests=40 output-tokens=5")

	r := mustRun(t, target, spec, Options{})
	if r.OK != 40 || r.OutputTokens != 200 {
		t.Errorf("%+v", r)
	}
	if c := s.take((*call).measured)[0]; c.path != "/v1/completions" || c.body["ignore_eos"] != true || c.body["model"] != "model" {
		t.Errorf("sent %v to %s", c.body, c.path)
	}
	listener.Close()
	if r = mustRun(t, target, spec, Options{}); r.Errors["connection-refused"] != 40 {
		t.Errorf("with the server gone: %+v", r)
	}
}

// llama.cpp does this after every stream.
func TestAServerThatDropsUsedConnectionsLosesNoRequest(t *testing.T) {
	r := measure(t, "concurrency=1 requests=5 output-tokens=1", func(c *call) {
		conn, _, _ := c.w.(http.Hijacker).Hijack()
		body := `{"choices":[{"text":"word"}]}`
		_, _ = fmt.Fprintf(conn, "HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s", len(body), body)
		_, _ = conn.Read(make([]byte, 1))
		_ = conn.Close()
	})
	if r.OK != 5 {
		t.Errorf("%+v", r)
	}
}

func TestDiscover(t *testing.T) {
	for _, tc := range []struct {
		name, list, model, wantModel string
		wantContext                  int
	}{
		{"vLLM", `{"data":[{"id":"a","max_model_len":4096},{"id":"b","max_model_len":512}]}`, "", "a", 4096},
		{"named", `{"data":[{"id":"a","max_model_len":4096},{"id":"b","max_model_len":512}]}`, "b", "b", 512},
		{"adapter", `{"data":[{"id":"a","max_model_len":4096},{"id":"lora","max_model_len":null}]}`, "lora", "lora", 4096},
		{"llama.cpp", `{"data":[{"id":"a","meta":{"n_ctx":256,"n_ctx_train":8192}}]}`, "", "a", 256},
		{"plain", `{"data":[{"id":"a"}]}`, "", "a", 0},
		{"no list, named", "", "a", "a", 0},
		{"no list", "", "", "", 0},
		{"empty list", `{"data":[]}`, "", "", 0},
	} {
		t.Run(tc.name, func(t *testing.T) {
			s := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if tc.list == "" || r.URL.Path != "/v1/models" {
					w.WriteHeader(http.StatusNotFound)
				}
				_, _ = fmt.Fprint(w, tc.list)
			}))
			defer s.Close()
			got, err := Discover(t.Context(), Target{URL: s.URL, Model: tc.model})
			if got.Model != tc.wantModel || got.ContextTokens != tc.wantContext || (err != nil) != (tc.wantModel == "") {
				t.Errorf("got %+v, error %v", got, err)
			}
		})
	}
}

func TestSpellingsOfAURL(t *testing.T) {
	for _, text := range []string{"http://host:80/x", "host:80/x/", " http://host:80/x/v1/ ", "HTTP://host:80/x/v1/chat/completions"} {
		if root, err := (Target{URL: text}).APIRoot(); err != nil || root.String() != "http://host:80/x/v1" {
			t.Errorf("%q gives %v, %v", text, root, err)
		}
	}
	for _, text := range []string{"", "ftp://host", "http://", "http://host:port"} {
		if _, err := (Target{URL: text}).APIRoot(); err == nil || !strings.Contains(err.Error(), "such as") {
			t.Errorf("%q gives the error %v", text, err)
		}
	}
}
