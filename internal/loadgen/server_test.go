package loadgen

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"autotune/internal/workload"
)

const ms = time.Millisecond

// call is one request as the scripted server sees it.
type call struct {
	number    int // from 1
	at        time.Time
	path      string
	header    http.Header
	body      map[string]any
	prompt    string
	maxTokens int

	w   http.ResponseWriter
	ctx context.Context
}

// measured reports whether the call belongs to the measurement, by the purpose that opens its prompt.
func (c *call) measured() bool { return strings.HasPrefix(c.prompt, fmt.Sprint(int(workload.Measure))) }

func (c *call) wait(d time.Duration) {
	select {
	case <-time.After(d):
	case <-c.ctx.Done():
	}
}

func (c *call) hang() { <-c.ctx.Done() }

func (c *call) event(format string, args ...any) {
	_, _ = fmt.Fprintf(c.w, "data: "+format+"\n\n", args...)
	c.w.(http.Flusher).Flush()
}

func (c *call) delta(fields string) {
	c.event(`{"choices":[{"delta":{%s},"finish_reason":null}]}`, fields)
}

func (c *call) finish(reason string, promptTokens, outputTokens int) {
	c.event(`{"choices":[{"delta":{},"finish_reason":%q}]}`, reason)
	c.event(`{"choices":[],"usage":{"prompt_tokens":%d,"completion_tokens":%d}}`, promptTokens, outputTokens)
	c.event("[DONE]")
}

func (c *call) tokens(n int, first, gap time.Duration) {
	for i := range n {
		if i == 0 {
			c.wait(first)
		} else {
			c.wait(gap)
		}
		c.delta(`"content":" word"`)
	}
}

func (c *call) words() int { return len(strings.Fields(c.prompt)) }

// answer streams all that was asked for.
func (c *call) answer(first, gap time.Duration) {
	c.tokens(c.maxTokens, first, gap)
	c.finish("length", c.words(), c.maxTokens)
}

func (c *call) refuse(status int, message string) {
	http.Error(c.w, fmt.Sprintf(`{"error":{"message":%q}}`, message), status)
}

// server runs a script for each request.
type server struct {
	script func(*call)
	mu     sync.Mutex
	calls  []*call
}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	c := &call{at: time.Now(), path: r.URL.Path, header: r.Header, w: w, ctx: r.Context()}
	data, _ := io.ReadAll(r.Body)
	if err := json.Unmarshal(data, &c.body); err != nil {
		http.NotFound(w, r)
		return
	}
	length, _ := c.body["max_tokens"].(float64)
	c.maxTokens = int(length)
	c.prompt = strings.TrimSpace(textOf(c.body["system"]) + textOf(c.body["prompt"]) + textOf(c.body["messages"]))
	s.mu.Lock()
	s.calls = append(s.calls, c)
	c.number = len(s.calls)
	s.mu.Unlock()
	s.script(c)
}

func textOf(value any) string {
	var text string
	switch v := value.(type) {
	case string:
		text = v + "\n"
	case []any:
		for _, item := range v {
			text += textOf(item)
		}
	case map[string]any:
		text = textOf(v["content"]) + textOf(v["text"])
	}
	return text
}

// take returns the calls so far that keep accepts (nil for all), and forgets every call.
func (s *server) take(keep func(*call) bool) []*call {
	s.mu.Lock()
	defer s.mu.Unlock()
	var kept []*call
	for _, c := range s.calls {
		if keep == nil || keep(c) {
			kept = append(kept, c)
		}
	}
	s.calls = nil
	return kept
}

// pipes is a network in memory, on which a synctest bubble's clock is exact.
type pipes struct {
	accepted chan net.Conn
	closed   chan struct{}
}

func (p pipes) Accept() (net.Conn, error) {
	select {
	case conn := <-p.accepted:
		return conn, nil
	case <-p.closed:
		return nil, net.ErrClosed
	}
}
func (p pipes) Close() error   { close(p.closed); return nil }
func (p pipes) Addr() net.Addr { return &net.TCPAddr{} }

func (p pipes) dial(context.Context, string, string) (net.Conn, error) {
	near, far := net.Pipe()
	select {
	case p.accepted <- far:
		return near, nil
	case <-p.closed:
		return nil, net.ErrClosed
	}
}

// serve starts a scripted server inside the current bubble.
func serve(t *testing.T, script func(*call)) (Target, *server) {
	s, network := &server{script: script}, pipes{make(chan net.Conn), make(chan struct{})}
	httpServer := &http.Server{Handler: s}
	go func() { _ = httpServer.Serve(network) }()
	t.Cleanup(func() {
		synctest.Wait()
		_ = httpServer.Close()
	})
	return Target{URL: "http://127.0.0.1", Model: "model", ContextTokens: 8192, dial: network.dial, cpuTime: func() time.Duration { return 0 }}, s
}

// slots returns a script that serves n requests at a time, each in the given time, and queues the others.
func slots(n int, each time.Duration) func(*call) {
	free := make(chan struct{}, n)
	return func(c *call) {
		free <- struct{}{}
		defer func() { <-free }()
		c.answer(each/2, each/2/time.Duration(max(c.maxTokens-1, 1)))
	}
}

// specOf builds a Spec from key=value words.
func specOf(t testing.TB, settings string) workload.Spec {
	t.Helper()
	var spec workload.Spec
	for _, setting := range strings.Fields(settings) {
		key, value, _ := strings.Cut(setting, "=")
		if err := spec.Set(key, value); err != nil {
			t.Fatal(err)
		}
	}
	return spec
}

func mustRun(t *testing.T, target Target, spec workload.Spec, options Options) *Result {
	t.Helper()
	result, err := Run(t.Context(), target, spec, options)
	if err != nil {
		t.Fatal(err)
	}
	failed := 0
	for _, n := range result.Errors {
		failed += n
	}
	if result.Sent != result.OK+result.Failed || failed != result.Failed || (spec.Requests > 0 && result.Sent != spec.Requests) {
		t.Fatalf("the counts do not add up for %d requests: %+v", spec.Requests, result)
	}
	if _, err := json.Marshal(result); err != nil {
		t.Fatal(err)
	}
	return result
}

// measure runs one workload against one script, on an exact clock.
func measure(t *testing.T, settings string, script func(*call)) (result *Result) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		target, _ := serve(t, script)
		result = mustRun(t, target, specOf(t, settings), Options{})
	})
	return result
}

func wantNear(t *testing.T, name string, got, want, tolerance float64) {
	t.Helper()
	if !(math.Abs(got-want) <= tolerance*want) {
		t.Errorf("%s = %g, want %g within %g%%", name, got, want, 100*tolerance)
	}
}

func wantMetrics(t *testing.T, r *Result, want map[string]float64) {
	t.Helper()
	for name, value := range want {
		if got, present := r.Metrics[name]; present {
			wantNear(t, name, got, value, 0.002)
		} else {
			t.Errorf("%s is absent: %+v", name, r)
		}
	}
}

func wantAbsent(t *testing.T, r *Result, names ...string) {
	t.Helper()
	for _, name := range names {
		if value, present := r.Metrics[name]; present {
			t.Errorf("%s = %g, want it absent", name, value)
		}
	}
}

func mentions(lines []string, text string) bool {
	return strings.Contains(strings.Join(lines, "\n"), text)
}
