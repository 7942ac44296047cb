package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"
)

const productionKey = "production-key-123"

// production has the metrics of a server that ends 40 requests a second, by a clock that runs 25 times too fast. Its
// latencies are those of watchedModel on an H100. It fails the test if it is sent a request.
type production struct {
	*httptest.Server
	mu                                   sync.Mutex
	prompt                               float64
	last                                 time.Time
	requests, chats, tokens, waitSeconds float64
}

func newProduction(t *testing.T) *production {
	p := &production{prompt: 110, last: time.Now()}
	p.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch request := r.Method + " " + r.URL.Path; {
		case request != "GET /metrics" && request != "GET /version":
			t.Errorf("the watched server got %s", request)
		case r.Header.Get("Authorization") != "Bearer "+productionKey && r.Header.Get("X-Gateway") != productionKey:
			w.WriteHeader(http.StatusUnauthorized)
		case request == "GET /version":
			must(0, json.NewEncoder(w).Encode(map[string]string{"version": markup}))
		default:
			p.writeMetrics(w)
		}
	}))
	t.Cleanup(p.Close)
	return p
}

func (p *production) writeMetrics(w io.Writer) {
	p.mu.Lock()
	defer p.mu.Unlock()
	ended := time.Since(p.last).Truncate(time.Millisecond)
	n := float64(ended.Milliseconds())
	p.last, p.requests, p.tokens, p.waitSeconds = p.last.Add(ended), p.requests+n, p.tokens+n*p.prompt, p.waitSeconds+n*(0.007+p.prompt/250_000)
	if p.prompt <= 200 {
		p.chats += n
	}
	clock := 25 * p.last.UnixMilli()
	histogram := func(name string, sum float64, bounds ...float64) {
		for i, count := range []float64{0, p.chats, p.chats, p.requests}[:len(bounds)] {
			fmt.Fprintf(w, "vllm:%s_bucket{le=\"%g\"} %f %d\n", name, bounds[i], count, clock)
		}
		fmt.Fprintf(w, "vllm:%s_sum %f %d\nvllm:%[1]s_count %[4]f %[3]d\n", name, sum, clock, p.requests)
	}
	histogram("request_prompt_tokens", p.tokens, 100, 200, 2000, 5000)
	histogram("time_to_first_token_seconds", p.waitSeconds, 0.005, 0.01, 0.015, 0.025)
	histogram("request_generation_tokens", 2*p.requests)
}

func (p *production) turnTo(prompt float64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.prompt = prompt
}

type watchJSON struct {
	ID, State string
	Latest    struct{ Time time.Time }
	Rounds    []struct{ Study, Decision string }
}

func (d *daemon) awaitWatch(what string, happened func(watchJSON) bool) (watch watchJSON) {
	d.Helper()
	await(d, what, 2*time.Minute, func() bool {
		d.get("/api/v1/watches/1", &watch)
		return happened(watch)
	})
	return watch
}

func hasLearnt(w watchJSON) bool { return w.State == "watching" }

const (
	watchedSpace = "command: vllm serve ./model --max-num-batched-tokens 512\nparams: {max-num-batched-tokens: [512, 8192]}\nobjective: mean-ttft\n"
	watchedModel = `{"num_hidden_layers": 12, "num_attention_heads": 12, "hidden_size": 768, "intermediate_size": 3072, "vocab_size": 32000, "max_position_embeddings": 8192}`
)

func TestWatchTunesOnceForNewTrafficThroughTwoKills(t *testing.T) {
	t.Parallel()
	p, d := newProduction(t), newUser(t).serve()
	delivered := make(chan string, 10)
	hook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { delivered <- string(must(io.ReadAll(r.Body))) }))
	defer hook.Close()
	d.write("space.yaml", watchedSpace)
	writeFile(t, filepath.Join(d.dir, "model/config.json"), watchedModel)
	d.write("measured.yaml", watchedSpace+"measure: exit 1\n")
	d.script(rule{When: "tokens 512 ", FirstTokenMS: 200})
	watch := []string{"watch", "--url", p.URL, "--space", "space.yaml", "--gpu", "H100", "--sustain", "1s", "--slo", "p99-ttft<1s", "--requests", "4", "--warmup", "0",
		"--confirm", "3", "--keep-flags", "--no-curve", "--no-guard-rails", "--no-output-check", "--webhook", hook.URL, "--on-end", `echo "$AUTOTUNE_COMMAND" > applied; cp "$AUTOTUNE_REPORT" .`}
	d.start(watch...).expect(2, "401", "--api-key")
	watch = append(watch, "--header", "X-Gateway: "+productionKey)
	d.start(append(watch, "--space", "measured.yaml")...).expect(2, "leave the measure command out")
	d.start(append(watch, "--hours", "night")...).expect(2, "22:00-06:00")
	d.start(watch...).expect(0, "Watching vLLM")
	d.start(watch...).expect(2, "already watches")
	d.awaitWatch("it has learnt the chats", hasLearnt)

	d.kill()
	d.restart()
	p.turnTo(190)
	d.awaitWatch("it has judged the longer chats", func(w watchJSON) bool { return len(w.Rounds) > 0 })
	p.turnTo(3000)
	d.awaitRequestIn(1)
	d.kill()
	d.restart()
	study := d.awaitStudy("1", "finished", "")
	await(t, "the hooks are done", time.Minute, func() bool { study = d.study("1"); return study.Webhook != "pending" && study.OnEnd != "pending" })
	if study.Webhook != "done" || study.OnEnd != "done" {
		t.Fatalf("%+v", study)
	}
	var news struct{ Event, Text, Command, Report string }
	check(t, json.Unmarshal([]byte(<-delivered), &news))
	expectContains(t, news.Event+news.Text, "watch.improved", "the mean prompt went from 190 to 3000 tokens")
	expectContains(t, news.Command, "--max-num-batched-tokens 8192")
	expectContains(t, d.read("applied")+d.read("report.html"), news.Command+"\n<!doctype html>", "recorded (prompts of ")
	if words := len(strings.Fields(d.read("bodies.log"))) / strings.Count(d.read("bodies.log"), "\n"); words < 1000 {
		t.Errorf("the study's prompts had %d words on average", words)
	}

	later := time.Now()
	got := d.awaitWatch("it has sampled again", func(w watchJSON) bool { return w.Latest.Time.After(later) })
	var studies []studyJSON
	if d.get("/api/v1/studies", &studies); len(studies) != 1 || len(got.Rounds) != 2 || got.Rounds[1].Study != "1" || len(delivered) > 0 {
		t.Fatalf("%d studies: %+v", len(studies), got)
	}
	expectContains(t, got.Rounds[0].Decision, "No other flags are predicted to do clearly better")
	expectContains(t, got.Rounds[1].Decision, "Other flags are predicted to do 1.")
	d.expectWatchRoutesAsDescribed()
	if files := d.filesContaining(productionKey); !slices.Equal(files, []string{"-rw------- secrets/watch-1"}) {
		t.Errorf("the key is in %v", files)
	}
	expectContains(t, d.start("watch", "1").expect(0).stdout.String(), "meets p99-ttft < 1,000 ms", "predicted: a replica carries", "Study 1 is finished")
	d.start("watch", "--stop", "1").expect(0)
	expectContains(t, d.start("watch").expect(0).stdout.String(), "stopped")
	if files := d.filesContaining(productionKey); files != nil {
		t.Errorf("the key is still in %v", files)
	}
}

func (d *daemon) expectWatchRoutesAsDescribed() {
	routes := d.describedRoutes()
	for _, pattern := range []string{"/api/v1/watches", "/api/v1/watches/{id}", "/api/v1/watches/{id}/history", "/api/v1/watches/{id}/workload", "/api/v1/studies/{id}"} {
		path := strings.Replace(pattern, "{id}", "1", 1)
		got, route := d.ask("GET", path, ""), routes[slices.IndexFunc(routes, func(r *routers.Route) bool { return r.Method == http.MethodGet && r.Path == pattern })]
		err := openapi3filter.ValidateResponse(d.Context(), &openapi3filter.ResponseValidationInput{
			RequestValidationInput: &openapi3filter.RequestValidationInput{Request: d.request("GET", path, ""), Route: route},
			Status:                 got.status, Header: got.header, Body: io.NopCloser(strings.NewReader(got.body)),
		})
		if err != nil || got.status != http.StatusOK || len(got.body) < 100 {
			d.Errorf("%s: %v\n%+v", path, err, got)
		}
	}
}

func TestDashboardShowsAWatchAgainstItsSLOAndStopsIt(t *testing.T) {
	t.Parallel()
	b, p, d := newBrowser(t), newProduction(t), newUser(t).serve()
	d.write("space.yaml", watchedSpace)
	d.script(rule{NeverReady: true})
	d.env = append(d.env, "AUTOTUNE_API_KEY="+productionKey)
	d.start("watch", "--url", p.URL, "--space", "space.yaml", "--sustain", "1s", "--slo", "p99-ttft<15ms", "--on-end", "touch applied").expect(0)
	b.signIn(d.url, "/", d.token)
	b.click("#watch-1 h3 a")
	b.awaitText("#now", "meets p99-ttft < 15 ms")
	b.awaitText("#history .legend", "SLO: p99-ttft")
	b.awaitText("#watch .state", "watching")

	p.turnTo(3000)
	b.awaitText("#watch .state", "missing an SLO")
	b.awaitText("#round-1", "Study 1 is running")
	expectContains(t, b.text("#live"), "from 110 to 3000 tokens", "share its CPUs", "The performance model cannot tell", "Mean prompt", markup)
	b.expectEscapedAndResponsive()
	b.click(`#ranges a[href="?hours=168"]`)
	b.await(`document.querySelector("#ranges [aria-current]")?.textContent === "Week" && document.readyState === "complete"`)

	b.click("#stop-1")
	b.awaitText("#confirm", "Stop watching")
	b.click("#confirm [value=yes]")
	b.awaitText("#watch .state", "stopped")
	b.awaitText("#now", "as of ")
	b.awaitText("#ranges [aria-current]", "Week")
	await(t, "the study's hook is skipped", time.Minute, func() bool { return d.study("1").OnEnd == "skipped" })
	if state := d.study("1").State; state != "cancelled" || len(must(filepath.Glob(filepath.Join(d.dir, "applied")))) > 0 {
		t.Errorf("the study is %s, or its hook ran", state)
	}
	b.expectNoStrayTraffic(d.url)
}
