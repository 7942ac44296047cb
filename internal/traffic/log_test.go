package traffic

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"regexp"
	"strings"
	"testing"
	"time"

	"autotune/internal/workload"
)

// slotLog has 60 requests, two a second, of 400 prompt tokens (100 cached) and 20 of answer. wrap adds what a collector would.
func slotLog(stamped bool, wrap func(at time.Duration, line string) string) string {
	var log strings.Builder
	for i := range 60 {
		at, stamp := time.Duration(i+10)*time.Second/2, ""
		if stamped {
			stamp = fmt.Sprintf("0.%02d.%03d.000 I ", at/time.Second, at.Milliseconds()%1000)
		}
		for _, line := range []string{
			stamp + "slot print_timing: id  0 | task 7 | ",
			"prompt eval time =     100.00 ms /   300 tokens (    0.33 ms per token,  3000.00 tokens per second)",
			"       eval time =     200.00 ms /    20 tokens (   10.00 ms per token,   100.00 tokens per second)",
			stamp + "slot      release: id  0 | task 7 | stop processing: n_tokens = 419, truncated = 0",
			stamp + "slot      release: id  1 | task 8 | stop processing: n_tokens = 9000, truncated = 0", // cancelled
		} {
			log.WriteString(wrap(at, line) + "\n")
		}
	}
	return log.String()
}

func asIs(_ time.Duration, line string) string { return line }

func finishLog() string {
	var log strings.Builder
	for i := range 60 {
		fmt.Fprintf(&log, "[2030-01-02 03:04:%02d] Finish: obj=GenerateReqInput(text='a secret about meta_info %s'), out={'text': \"{'meta_info': {'prompt_tokens': 9}}\", "+
			"'meta_info': {'id': 'a', 'prompt_tokens': 400, 'completion_tokens': 20, 'cached_tokens': 100, 'e2e_latency': %g}}\n", 10+i/2, strings.Repeat("word ", 200), 1-0.5*float64(i%2))
	}
	return log.String()
}

func TestServerLogs(t *testing.T) {
	start := time.Date(2030, 1, 2, 3, 4, 0, 0, time.UTC)
	for name, c := range map[string]struct {
		log  string
		rate float64
	}{
		"with uptimes": {slotLog(true, asIs), 2},
		"no times":     {slotLog(false, asIs), 0},
		"journald": {slotLog(false, func(at time.Duration, line string) string {
			return start.Add(at).Format(time.Stamp) + " host server[1]: " + line
		}), 2},
		"kubectl": {slotLog(false, func(at time.Duration, line string) string {
			return start.Add(at).Format(time.RFC3339Nano) + " " + line + "\r"
		}), 2},
		"docker's JSON": {slotLog(true, func(_ time.Duration, line string) string {
			return string(must(json.Marshal(map[string]string{"log": line + "\n"})))
		}), 2},
		"finish lines": {finishLog(), 2},
	} {
		var logs Logs
		if err := logs.ReadServerLog(t.Context(), name, strings.NewReader(c.log)); err != nil {
			t.Fatal(name, err)
		}
		r := must(logs.Describe(0))
		near(t, name+": the rate", r.Rate, c.rate, 0.03)
		if r.Requests != 60 || r.Prompt.Mean() != 400 || r.Output.Mean() != 20 || *r.PrefixHitRate != 0.25 || strings.Contains(string(r.Text()), "secret") {
			t.Errorf("%s", r.Text())
		}
		if kind := KindOf(write(t, "file.txt", c.log, 0)); kind != ServerLog {
			t.Errorf("%s is of kind %d", name, kind)
		}
	}
	if err := new(Logs).ReadServerLog(t.Context(), "log", strings.NewReader(statisticsLog)); !errors.Is(err, ErrNoSizes) || !strings.Contains(err.Error(), "record --url") {
		t.Errorf("a log without sizes gave %v", err)
	}
}

func TestAMergedLogGivesTheRateOfOneReplica(t *testing.T) {
	// The second replica has been up for an hour longer, and their lines take turns.
	merged := func(log, prefix string) string {
		var both strings.Builder
		for line := range strings.Lines(log) {
			fmt.Fprintf(&both, prefix+"%s"+prefix+"%s", 1, line, 2, regexp.MustCompile(`^0\.`).ReplaceAllString(line, "60."))
		}
		return both.String()
	}
	for _, prefix := range []string{"llm-%d  | ", "[pod/llm-%d/server] "} {
		for duration, logs := range map[time.Duration][]string{0: {slotLog(true, asIs), finishLog()}, 30 * time.Second: {slotLog(false, asIs)}} {
			for _, log := range logs {
				var l Logs
				if err := l.ReadServerLog(t.Context(), "log", strings.NewReader(merged(log, prefix))); err != nil {
					t.Fatal(err)
				}
				if r := must(l.Describe(duration)); r.Requests != 120 || math.Abs(r.Rate-2) > 0.06 || r.Prompt.Mean() != 400 {
					t.Errorf("%.100q:\n%s", merged(log, prefix), r.Text())
				}
			}
		}
	}
}

func TestTrace(t *testing.T) {
	var logs Logs
	path := write(t, "gateway.csv", "TIMESTAMP,ContextTokens,GeneratedTokens\n2030-01-02 03:04:00,100,10\n2030-01-02 03:04:02,900,30\n", 0)
	if err := logs.ReadTrace(workload.Spec{File: path}); err != nil || !IsTrace(path) || IsTrace(write(t, "notes", "some words\n", 0)) {
		t.Fatal(err)
	}
	if r := must(logs.Describe(0)); r.Rate != 0.5 || r.Prompt.Mean() != 500 || r.Output.Mean() != 20 || r.PrefixHitRate != nil {
		t.Errorf("%s", r.Text())
	}
}

const statisticsLog = `(APIServer pid=1) INFO 01-02 03:04:05 [loggers.py:1] Engine 000: Avg prompt throughput: 1.0 tokens/s, Avg generation throughput: 2.0 tokens/s, Running: 1 reqs
(APIServer pid=1) INFO:     127.0.0.1:5 - "POST /v1/chat/completions HTTP/1.1" 200 OK
`

func TestOnlyScrapesAndLogsAreRefusedAsWorkloads(t *testing.T) {
	quoting := string(must(json.Marshal(map[string]string{"prompt": "Explain:\n" + statisticsLog})))
	for content, refusal := range map[string]string{
		pageOf(3, 50): "is a scrape",
		"# HELP go_threads Threads.\n# TYPE go_threads gauge\ngo_threads 8\n": "is a scrape",
		statisticsLog: "is a server's log",
		"llama_model_loader: - kv 0: general.architecture\nprint_info: n_layer = 30\nload_tensors: loading\n": "is a server's log",

		strings.Repeat(quoting+"\n", 5):                                           "",
		"[\n" + strings.Repeat("{\n"+quoting[1:len(quoting)-1]+"\n},\n", 5) + "]": "",
		"What is Python 3\nSummarize: the plot of Hamlet\nNote: be brief\n":       "",
		"Why is my server slow?\nWrite a poem.\nWhat is 2+2?\n" + statisticsLog:   "",
		`{"message": "Tell me a story"}` + "\n":                                   "",
	} {
		err := CheckWorkload(workload.Spec{File: write(t, "my file", content, 0)})
		if (err == nil) != (refusal == "") || err != nil && (!strings.Contains(err.Error(), refusal) || !strings.Contains(err.Error(), "autotune record '/")) {
			t.Errorf("%.80q: %v", content, err)
		}
	}
}
