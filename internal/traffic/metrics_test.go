package traffic

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/distuv"

	_ "autotune/internal/engine/all"
	"autotune/internal/record"
	"autotune/internal/workload"
)

// served is the prompt lengths that a server has seen. Every answer has 100 tokens, and a quarter of each prompt is cached.
type served []float64

func (s served) page(labels string) string {
	var page strings.Builder
	histogram := func(name string, values []float64) (sum float64) {
		for _, bound := range []float64{1, 2, 5, 10, 20, 50, 100, 200, 500, 1000, 2000, 5000, 10000, 20000, math.Inf(1)} {
			count := 0
			for _, value := range values {
				if value <= bound {
					count++
				}
			}
			fmt.Fprintf(&page, "vllm:%s_bucket{%s,le=\"%v\"} %d\n", name, labels, bound, count)
		}
		for _, value := range values {
			sum += value
		}
		fmt.Fprintf(&page, "# TYPE vllm:%s histogram\nvllm:%[1]s_sum{%s} %g\nvllm:%[1]s_count{%[2]s} %[4]d\n", name, labels, sum, len(values))
		return sum
	}
	prompts := histogram("request_prompt_tokens", s)
	outputs := histogram("request_generation_tokens", slices.Repeat([]float64{100}, len(s)))
	fmt.Fprintf(&page, "vllm:prefix_cache_queries_total{%s} %g\nvllm:prefix_cache_hits_total{%[1]s} %[3]g\nvllm:gpu_prefix_cache_hits_total{%[1]s} %[3]g\nvllm:generation_tokens_total{%[1]s} %[4]g\n",
		labels, prompts, prompts/4, outputs)
	return page.String()
}

func pageOf(requests int, length float64) string {
	return served(slices.Repeat([]float64{length}, requests)).page(`engine="0"`)
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func near(t *testing.T, what string, got, want, tolerance float64) {
	t.Helper()
	if !(math.Abs(got-want) <= tolerance*want) {
		t.Errorf("%s is %.4g, want %.4g", what, got, want)
	}
}

// meterPages gives a meter one page a second.
func meterPages(m *Meter, pages ...string) (intervals []Interval) {
	for second, page := range pages {
		for _, r := range must(parsePage(strings.NewReader(page))) {
			r.at = time.Unix(int64(second), 0)
			if v, ok := m.observe(0, r); ok {
				intervals = append(intervals, v)
			}
		}
	}
	return intervals
}

func TestLengthsAreFoundWithinWideBuckets(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for name, draw := range map[string]func() float64{
		"fixed in a bucket's middle": func() float64 { return 3500 },
		"past the last bound":        func() float64 { return 24000 + 1000*random.Float64() },
		"log-normal":                 func() float64 { return math.Round(min(300*math.Exp(0.7*random.NormFloat64()), 1536)) },
		"chats and a few documents":  func() float64 { return []float64{210, 210, 490, 220, 5200}[random.IntN(5)] },
	} {
		var all served
		var pages []string
		for range 120 {
			pages = append(pages, all.page(`engine="0"`))
			for range random.IntN(10) {
				all = append(all, draw())
			}
		}
		r := must(Describe(meterPages(&Meter{}, append(pages, all.page(`engine="0"`))...), 1))
		spec := workload.Spec{Recording: r, Requests: 1000}.WithDefaults()
		stream := must(workload.Workload{Spec: spec}.Traffic(workload.Stream{Seed: 1, Purpose: workload.Measure}))
		if session, _ := stream.Next(); session.Turn(0).OutputTokens != 100 {
			t.Errorf("%s: answers are %v", name, r.Output)
		}
		slices.Sort(all)
		longest := r.Prompt[len(r.Prompt)-1].High
		near(t, name+": the mean", r.Prompt.Mean(), stat.Mean(all, nil), 0.005)
		near(t, name+": the longest", float64(longest), all[len(all)-1], 0.15)
		near(t, name+": the rate", spec.Rate, float64(len(all))/120, 0.005)
		near(t, name+": the hit rate", *r.PrefixHitRate, 0.25, 0.005)
	}
}

func TestVeryShortAnswersKeepTheirMean(t *testing.T) {
	for _, mean := range []float64{1, 2, 41} {
		near(t, "the mean", lengthsOf([]Histogram{{Count: 10, Sum: 10 * mean, Buckets: []Bucket{{0, 100, 10}}}}).Mean(), mean, 0)
	}
}

func TestPercentilesAreFoundWithinWideBuckets(t *testing.T) {
	bounds := []float64{0.01, 0.025, 0.05, 0.075, 0.1, 0.25, 0.5, 0.75, 1, 2.5, 5, 7.5, 10}
	for _, d := range []distuv.LogNormal{{Mu: math.Log(0.012), Sigma: 0.03}, {Mu: math.Log(0.06), Sigma: 0.5}, {Mu: math.Log(0.4), Sigma: 0.5}, {Mu: math.Log(0.7), Sigma: 0.7}} {
		h := Histogram{Count: 2000, Sum: 2000 * d.Mean()}
		for i, high := range bounds[1:] {
			if count := math.Round(2000 * (d.CDF(high) - d.CDF(bounds[i]))); count > 0 {
				h.Buckets = append(h.Buckets, Bucket{bounds[i], high, count})
			}
		}
		for _, q := range []float64{0.5, 0.99} {
			near(t, fmt.Sprint(q, " of ", d), h.quantile(q), d.Quantile(q), 0.15)
		}
	}
}

func TestBurstinessIsThatOfTheGapsAndNotOfTheDay(t *testing.T) {
	for _, c := range []struct{ variation, swing float64 }{{0.3, 0}, {1, 0}, {1, 0.8}, {2, 0}, {3, 0.5}} {
		var estimates []float64
		for seed := range uint64(11) {
			gaps := distuv.Gamma{Alpha: 1 / (c.variation * c.variation), Beta: 1 / (c.variation * c.variation), Src: rand.NewPCG(seed, 2)}
			slots := slices.Repeat([]Slot{{Seconds: 1}}, 600)
			for at := 0.0; at < 600; at += gaps.Rand() / (5 + 5*c.swing*math.Sin(at/100)) {
				slots[int(at)].Requests++
			}
			estimates = append(estimates, burstiness(slots))
		}
		slices.Sort(estimates)
		near(t, fmt.Sprint(c), estimates[5], c.variation, 0.15)
	}
	quiet, busy := slices.Repeat([]Slot{{1, 2}}, 500), slices.Repeat([]Slot{{1, 8}}, 90)
	near(t, "the peak", peakRate(slices.Concat(quiet, busy, quiet), 60), 8, 0)
}

func TestMeterFollowsReplicasAndRestarts(t *testing.T) {
	started := func(at int, page string) string { return fmt.Sprintf("process_start_time_seconds %d\n%s", at, page) }
	pods := func(a, b int) string {
		return served(slices.Repeat([]float64{50}, a)).page(`pod="a"`) + served(slices.Repeat([]float64{50}, b)).page(`pod="b"`)
	}
	for name, pages := range map[string][]string{
		"a reset":                      {pageOf(500, 50), pageOf(510, 50), pageOf(3, 50), pageOf(13, 50)},
		"a restart that has caught up": {started(1, pageOf(5, 50)), started(1, pageOf(15, 50)), started(2, pageOf(90, 50)), started(2, pageOf(100, 50))},
		"a load balancer":              {started(1, pageOf(0, 50)), started(2, pageOf(900, 50)), started(1, pageOf(20, 50)), started(2, pageOf(920, 50))},
		"pods on one page":             {pods(100, 700), pods(110, 710), pods(120, 2), pods(130, 12)},
		"counters that appear late":    {"vllm:num_requests_running 0\n", pageOf(10, 50)},
		"names without colons":         {strings.ReplaceAll(pageOf(0, 50), ":", "_"), strings.ReplaceAll(pageOf(10, 50), ":", "_")},
	} {
		if r := must(Describe(meterPages(&Meter{}, pages...), 1)); r.Rate != 10 || r.Prompt.Mean() != 50 {
			t.Errorf("%s: %s", name, r.Text())
		}
	}
	anonymous := &Meter{}
	meterPages(anonymous, slices.Repeat([]string{pageOf(10, 50), pageOf(900, 50)}, 8)...)
	if !anonymous.isConfused() {
		t.Error("replicas that cannot be told apart were taken for one")
	}
}

func TestRecordingSaysWhatMetricsLack(t *testing.T) {
	tokens := func(prompt, output int) string {
		return fmt.Sprintf("llamacpp:prompt_tokens_total %d\nllamacpp:tokens_predicted_total %d\n", prompt, output)
	}
	r := must(Describe(meterPages(&Meter{}, tokens(0, 0), tokens(5000, 250)), 1))
	if r.Prompt != nil || r.Rate != 0 || r.PromptTokenRate != 5000 || r.OutputTokenRate != 250 || !strings.Contains(r.Notes[0], "cannot tell the lengths") {
		t.Errorf("%s", r.Text())
	}
	counters := func(n int) string {
		return fmt.Sprintf("sglang:num_requests_total %d\nsglang:prompt_tokens_total %d\nsglang:generation_tokens_total %d\nsglang:cached_tokens_total %d\n", n, 700*n, 30*n, 70*n)
	}
	r = must(Describe(meterPages(&Meter{}, counters(1), counters(5)), 1))
	if r.Prompt.Mean() != 700 || r.Output.Mean() != 30 || r.Rate != 4 || *r.PrefixHitRate != 0.1 || !strings.Contains(r.Notes[0], "no histograms") {
		t.Errorf("%s", r.Text())
	}
	if _, err := Describe(meterPages(&Meter{}, counters(5), counters(5)), 1); !errors.Is(err, ErrIdle) {
		t.Errorf("an idle server gave %v", err)
	}
}

func write(t *testing.T, name, content string, age time.Duration) string {
	path := filepath.Join(t.TempDir(), name)
	if err := errors.Join(os.WriteFile(path, []byte(content), 0o644), os.Chtimes(path, time.Time{}, time.Unix(1e9, 0).Add(-age))); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestSavedScrapes(t *testing.T) {
	stamped := func(page string, milliseconds int) string {
		return strings.ReplaceAll(page, "\n", fmt.Sprintf(" %d\n", milliseconds))
	}
	before, after := pageOf(100, 40), served(slices.Concat(slices.Repeat([]float64{40}, 100), slices.Repeat([]float64{600}, 200))).page(`engine="0"`)
	early, late, copied := write(t, "a", "\ufeff"+strings.ReplaceAll(before, "\n", "\r\n"), 100*time.Second), write(t, "b", strings.TrimSpace(after), 0), write(t, "c", before, 0)
	for name, c := range map[string]struct {
		paths      []string
		between    time.Duration
		rate, mean float64
		note       string
	}{
		"the files' times": {[]string{early, late}, 0, 2, 600, "when the files were written"},
		"the wrong order":  {[]string{late, early}, 0, 2, 600, "when the files were written"},
		"a given time":     {[]string{early, late}, 50 * time.Second, 4, 600, "burstiness"},
		"timestamps":       {[]string{write(t, "d", stamped(before, 1000), 0), write(t, "e", stamped(after, 21000), 0)}, 0, 10, 600, "burstiness"},
		"no time":          {[]string{copied, late}, 0, 0, 600, "--duration"},
		"a restart":        {[]string{write(t, "f", after, time.Hour), copied}, time.Hour, 0, 40, "restarted"},
		"one":              {[]string{copied}, 0, 0, 40, "since the server started"},
	} {
		r := must(FromScrapes(c.paths, c.between))
		if r.Rate != c.rate || math.Abs(r.Prompt.Mean()-c.mean) > 1 || !strings.Contains(r.Notes[0], c.note) {
			t.Errorf("%s: %s", name, r.Text())
		}
	}
	if _, err := FromScrapes([]string{write(t, "cut", "# HELP\n\nvllm:num_requests_running{engine=", 0)}, 0); err == nil || !strings.Contains(err.Error(), "cut: line 3") {
		t.Errorf("a page that was cut short gave %v", err)
	}
}

func TestRecordOutlastsAnOutageAndOnlyReads(t *testing.T) {
	var scrapes atomic.Int64
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Header.Get("Authorization") != "Bearer the-key":
			w.WriteHeader(http.StatusUnauthorized)
		case r.Method != http.MethodGet || r.URL.Path != "/metrics" && r.URL.Path != "/version":
			t.Errorf("the server got %s %s", r.Method, r.URL)
		case r.URL.Path == "/version":
			fmt.Fprint(w, `{"version": "1.2"}`)
		case scrapes.Add(1) == 2:
			w.WriteHeader(http.StatusBadGateway)
		default:
			fmt.Fprint(w, pageOf(100*int(scrapes.Load()), 50))
		}
	}))
	defer server.Close()
	if _, err := Record(ctx, must(NewServers([]string{server.URL}, Access{})), time.Hour, nil); err == nil || !strings.Contains(err.Error(), "--api-key") {
		t.Errorf("without the key: %v", err)
	}
	r := must(Record(ctx, must(NewServers([]string{server.URL + "/v1?key=the-key"}, Access{APIKey: "the-key"})), 10*time.Second, func(requests int, _ error) {
		if requests > 0 {
			stop()
		}
	}))
	if text := string(r.Text()); r.Requests != 200 || !strings.Contains(text, "vLLM 1.2") || !strings.Contains(text, "1 scrape failed") || strings.Contains(text, "the-key") {
		t.Error(text)
	}
}

func TestHeadersReachOnlyTheServer(t *testing.T) {
	other := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { t.Errorf("another server got %v", r.Header) }))
	defer other.Close()
	gateway := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Header.Get("X-Gateway") != "right" || r.Host != "llm.example":
			http.Redirect(w, r, other.URL+"/login?state=secret", http.StatusFound)
		case r.URL.Path == "/metrics":
			http.Redirect(w, r, "/metrics/", http.StatusTemporaryRedirect)
		default:
			fmt.Fprint(w, pageOf(1, 50))
		}
	}))
	defer gateway.Close()
	read := func(key string) error {
		_, err := must(newServer(gateway.URL, Access{Headers: map[string]string{"X-Gateway": key, "Host": "llm.example"}})).Read(t.Context())
		return err
	}
	if right, wrong := read("right"), read("wrong"); right != nil || !strings.Contains(fmt.Sprint(wrong), "redirects to "+other.URL+"; ") {
		t.Errorf("with the right key: %v; with a wrong one: %v", right, wrong)
	}
}

func TestHealth(t *testing.T) {
	state := func(usage float64, waiting, preempted, generated int) []*Reading {
		return must(parsePage(strings.NewReader(fmt.Sprintf(
			"vllm:kv_cache_usage_perc %g\nvllm:num_requests_waiting %d\nvllm:num_preemptions_total %d\nvllm:generation_tokens_total %d\n", usage, waiting, preempted, generated))))
	}
	stalled := must(parsePage(strings.NewReader(`vllm:num_requests_running 8
vllm:inter_token_latency_seconds_bucket{le="0.025"} 950
vllm:inter_token_latency_seconds_bucket{le="1"} 950
vllm:inter_token_latency_seconds_bucket{le="2.5"} 1000
vllm:inter_token_latency_seconds_sum 90
vllm:inter_token_latency_seconds_count 1000
vllm:time_to_first_token_seconds_bucket{le="2.5"} 0
vllm:time_to_first_token_seconds_bucket{le="5"} 10
vllm:time_to_first_token_seconds_sum 30
vllm:time_to_first_token_seconds_count 10`)))
	for name, c := range map[string]struct {
		pages [][]*Reading
		want  record.Code
	}{
		"healthy now":     {[][]*Reading{state(0.3, 0, 7, 100), state(0.4, 1, 7, 900)}, ""},
		"a full cache":    {[][]*Reading{state(0.3, 0, 0, 100), state(0.99, 4, 0, 900)}, record.KVPressure},
		"preempting":      {[][]*Reading{state(0.3, 0, 7, 100), state(0.4, 0, 9, 900)}, record.KVPressure},
		"idle, with past": {[][]*Reading{state(0, 0, 7, 100), state(0, 0, 7, 100)}, record.KVPressure},
		"stalled":         {[][]*Reading{stalled}, record.PrefillStarvesDecode},
	} {
		if found := HealthOf(c.pages...).Findings(); c.want == "" && len(found) > 0 || c.want != "" && (len(found) != 1 || found[0].Code != c.want) {
			t.Errorf("%s: %+v", name, found)
		}
	}
}
