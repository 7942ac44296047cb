//go:build linux && cgo

package e2e

import (
	"encoding/gob"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"autotune/internal/nvmlstub"
)

// TestRecordReleasedFixtures has the binary that -record names store each fixture that its release lacks.
// It is not parallel, so it ends before the tests that read them begin.
func TestRecordReleasedFixtures(t *testing.T) {
	if *recordFrom == "" {
		t.Skip("needs -record")
	}
	release := filepath.Join("testdata/released", strings.Fields(newUser(t).start("--version").expect(0).stdout.String())[1])
	for name, record := range map[string]func(*user) []run{
		"confirmed": recordConfirmed, "ablation": recordAblation, "killed-in-ablation": recordKilledInAblation,
		"killed-in-search": recordKilledInSearch, "keep-baseline": recordKeepBaseline, "infeasible": recordInfeasible,
		"max-rate": recordMaxRate, "two-objectives": recordTwoObjectives, "compare": recordCompare,
		"slow-worker": recordSlowWorker, "slurm": recordSlurm, "trace": recordTrace, "daemon": recordDaemon,
	} {
		fixture := filepath.Join(release, name)
		if _, err := os.Stat(fixture); err == nil {
			continue
		}
		t.Run(name, func(t *testing.T) {
			u := newUser(t)
			runs := record(u)
			u.saveFiles(filepath.Join(fixture, "files"))
			if runs != nil {
				writeFile(t, filepath.Join(fixture, "runs.json"), foldedJSON(parseJSON(t, compactJSON(runs)), "")+"\n")
			}
		})
	}
}

const dumpHeader = `PRAGMA application_id = 1635022190;
PRAGMA user_version = 1;
CREATE TABLE study (id INTEGER PRIMARY KEY CHECK (id = 1), record TEXT NOT NULL) STRICT;
CREATE TABLE trials (id INTEGER PRIMARY KEY, record TEXT NOT NULL) STRICT;
`

// saveFiles is the reverse of restore. It replaces the names of this folder and this host.
func (u *user) saveFiles(into string) {
	host := regexp.MustCompile(`\b` + regexp.QuoteMeta(must(os.Hostname())) + `("| GPU)`)
	for _, pattern := range []string{"space.yaml", "script.json", "gpus.state", "prompts.txt", "trace.csv", "free", "open", "study/study.db",
		"autotune/queue/*", "autotune/secrets/*", "autotune/studies/*/study.db", "autotune/studies/1/trials/0001/server.log"} {
		for _, path := range must(filepath.Glob(filepath.Join(u.dir, pattern))) {
			name := must(filepath.Rel(u.dir, path))
			text := u.read(name)
			switch {
			case filepath.Base(name) == "study.db":
				name, text = filepath.Join(filepath.Dir(name), "study.sql"), dumpHeader
				for i, record := range storedRecords(u, filepath.Dir(path)) {
					table := map[bool]string{true: "study", false: "trials"}[i == 0]
					text += fmt.Sprintf("INSERT INTO %s VALUES(%d,'%s');\n", table, max(i, 1), strings.ReplaceAll(record, "'", "''"))
				}
			case filepath.Dir(name) == "autotune/secrets":
				var submission storedSubmission
				check(u, gob.NewDecoder(strings.NewReader(text)).Decode(&submission))
				text = compactJSON(submission) + "\n"
			}
			writeFile(u, filepath.Join(into, name), host.ReplaceAllString(strings.ReplaceAll(text, u.dir, fixtureDir), "box$1"))
		}
	}
}

func studyRun(flags string) run {
	return run{Args: strings.Fields("--space space.yaml --study study " + flags)}
}

// sameAndLonger repeats a finished study's command, which should launch nothing, and then asks for one more trial.
func sameAndLonger(flags string, trials int) []run {
	return []run{studyRun(fmt.Sprint(flags, " --trials ", trials)), studyRun(fmt.Sprint(flags, " --confirm 0 --no-early-stop --trials ", trials+1))}
}

func (u *user) runAndLog(r run, status int) { u.Log(u.start(r.Args...).expect(status).stderr.String()) }

func recordConfirmed(u *user) []run {
	state := u.withGPUs()
	check(u, nvmlstub.Write(state, detailedGPUs(0)))
	u.write("space.yaml", `model: org/model
env: {CUDA_VISIBLE_DEVICES: 1, HF_TOKEN: not-a-real-token}
command: vllm serve {model} --max-model-len 16384 --max-num-seqs 1 --api-key not-a-real-key
params:
  max-num-seqs: {min: 1, max: 1000, log: true}
  kv-cache-dtype: {values: [auto, fp8], lossy: [fp8]}
  enable-prefix-caching: [true, false]
constraints: [max_num_seqs != 13]
workload: {preset: "chat=1,rag=1", concurrency: 2, requests: 4, warmup: 0, prompt-tokens: 32, output-tokens: 4, extra-body: {top_k: 1}}
objective: p50-latency
slo: [p99-latency < 60s, ttft < 30s]
timeouts: {stop: 5s}
`)
	const says = "INFO GPU KV cache size: 46,592 tokens\nINFO 01-07 09:00:00 api_server.py:652] args: Namespace(max_seq_len_to_capture=16)\n" +
		"INFO 01-07 09:00:01 llm_engine.py:249] Initializing an LLM engine (v0.6.5)"
	busy, later := detailedGPUs(38), detailedGPUs(40)
	later.GPUs[1].ThrottleBits = 64
	u.script(
		rule{Launch: 1, Say: says, Words: goodAnswer, FirstTokenMS: 400, Busy: &busy, Loaded: &later, LoadedAt: 5, SayUnderLoad: agentsLog([6]float64{700, 95, 3, 1, 20, 54})},
		rule{Launch: 2, Say: "torch.OutOfMemoryError: CUDA out of memory", Exit: 1}, rule{Launch: 3, Words: "the"},
		rule{When: "seqs 1 ", Words: goodAnswer, FirstTokenMS: 400}, rule{Words: goodAnswer, FirstTokenMS: 100})
	runs := sameAndLonger("--sampler random --seed 3 --confirm 2 --keep-flags", 5)
	u.runAndLog(runs[0], 0)
	u.script(rule{Words: goodAnswer, FirstTokenMS: 100})
	check(u, nvmlstub.Write(state, detailedGPUs(0)))
	return runs
}

// ablationSpace's winner gains by b, fails without a, and can do without c. Its launch hangs if "hang" has its number.
const ablationSpace = `engine: openai
command: server --port {port} --a 0 --b 0 --c 0
params: {a: [0, 1], b: [0, 1], c: [0, 1]}
objective: min:cost
measure: |
  echo >>count; [ "$(wc -l <count)" != "$(cat hang)" ] || { touch hung; sleep 100; }
  set -- $(echo "$AUTOTUNE_PARAMS" | tr -c 0-9 ' ')
  [ $1 -ge $2 ] && echo "{\"cost\": $((1000 - 500 * $2 - $3))}"
`

func recordAblation(u *user) []run {
	u.write("space.yaml", ablationSpace)
	same := studyRun("--sampler grid --trials 8 --confirm 2")
	u.runAndLog(same, 0)
	return []run{same, {Args: strings.Fields("compare --study study --confirm 2")}}
}

func recordKilledInAblation(u *user) []run {
	u.write("space.yaml", ablationSpace)
	u.write("hang", "16")
	same := studyRun("--sampler grid --trials 8 --confirm 2")
	tuner := u.start(same.Args...)
	await(u, "a launch hangs", time.Minute, func() bool { _, err := os.Stat(filepath.Join(u.dir, "hung")); return err == nil })
	tuner.signal(syscall.SIGKILL)
	tuner.wait()
	return []run{same}
}

// This one also has a false start, a lowered context length, a calibrated load and a deadline.
func recordKilledInSearch(u *user) []run {
	u.write("space.yaml", "command: vllm serve model\nparams: {max-num-seqs: {min: 16, max: 1000}}\nobjective: p50-ttft\nguard-rails: false\n"+
		"workload: {requests: 8, prompt-tokens: 32, output-tokens: 4}\n")
	same := studyRun("--trials 6 --confirm 0 --time 10m --no-early-stop --no-output-check")
	u.script(rule{Exit: 1, Say: "OSError: Repo id must be in the form 'repo_name' or 'namespace/repo_name': 'model'"})
	u.runAndLog(same, 3)
	healthy := rule{When: "--max-model-len", Slots: 4, FirstTokenMS: 20}
	tooLong := rule{Exit: 1, Say: "ValueError: 16 GiB KV cache is needed, which is larger than the available KV cache memory (5 GiB). " +
		"Based on the available memory, the estimated maximum model length is 40960."}
	u.script(rule{Launch: 6, HangAfter: -1}, healthy, tooLong)
	tuner := u.start(same.Args...)
	u.awaitRequestIn(6)
	tuner.signal(syscall.SIGKILL)
	u.Log(tuner.wait().stderr.String())
	u.script(healthy, tooLong)
	return []run{same}
}

// One trial is stopped early, and the finalist fails the stress test.
func recordKeepBaseline(u *user) []run {
	u.write("space.yaml", strings.Replace(overloadedSpace, "1, 2, 3, 4, 5,", "1,", 1))
	u.script(rule{When: "seqs 8 ", FirstTokenMS: 150}, rule{When: "seqs 16 ", FirstTokenMS: 20, DieAtWords: 4000}, rule{Slots: 1, FirstTokenMS: 100})
	same := studyRun("--sampler grid --trials 3 --confirm 2")
	u.runAndLog(same, 0)
	return []run{same}
}

// It has the other failure codes, and a workload file.
func recordInfeasible(u *user) []run {
	u.write("prompts.txt", "Why is the sky blue?\nName three rivers.\n")
	u.write("space.yaml", "command: vllm serve model --max-num-seqs 1\nparams: {max-num-seqs: {min: 1, max: 1000}}\nobjective: p50-latency\nslo: [p50-latency < 1ms]\n"+
		"workload: {file: prompts.txt, concurrency: 1, requests: 6, warmup: 0, output-tokens: 2}\n")
	runs := sameAndLonger("--sampler random --no-output-check --no-early-stop", 9)
	u.write("space.yaml", u.read("space.yaml")+"timeouts: {start: 3s, request: 3s}\n")
	u.script(rule{Launch: 2, Say: "vllm: error: unrecognized arguments: --x", Exit: 2}, rule{Launch: 3, NeverReady: true}, rule{Launch: 4, Whole: true, FirstTokenMS: 5},
		rule{Launch: 5, HangAfter: 3}, rule{Launch: 6, FailEvery: 1}, rule{Launch: 7, ResetEvery: 4, FirstTokenMS: 5}, rule{Launch: 8, Say: "AttributeError: draft", Exit: 7}, rule{FirstTokenMS: 5})
	u.runAndLog(runs[0], 3)
	u.script(rule{FirstTokenMS: 5})
	u.write("space.yaml", strings.Replace(u.read("space.yaml"), "timeouts: {start: 3s, request: 3s}\n", "", 1))
	return runs
}

func recordMaxRate(u *user) []run {
	u.write("space.yaml", twoSeqsSpace+"\nworkload: {rate: 20, duration: 1s, arrival: constant, prompt-tokens: 32, output-tokens: 2}\nobjective: max-rate\n")
	u.script(rule{Slots: 1, FirstTokenMS: 50})
	same := studyRun("--trials 1 --confirm 0 --slo p90-ttft<500ms")
	u.runAndLog(same, 0)
	return []run{same}
}

// It replays a trace, beside another process on the GPU, against a server that has every metric.
func recordTrace(u *user) []run {
	state := u.withGPUs()
	shared := withOtherProcess()
	shared.GPUs[0].MemoryUsedBytes = 1 << 30
	check(u, nvmlstub.Write(state, *shared))
	trace := "ts,in,out\n"
	for i := range 12 {
		trace += fmt.Sprintf("%d,%d,4\n", 200*i, 30+i)
	}
	u.write("trace.csv", trace)
	u.write("space.yaml", "command: vllm serve model\nparams: {max-num-seqs: {min: 1, max: 1000}}\nobjective: p50-ttft\nguard-rails: false\n")
	metrics := "vllm:num_requests_waiting 1\nvllm:kv_cache_usage_perc 0.5\n"
	for _, counter := range []string{"prefix_cache_hits", "prefix_cache_queries", "spec_decode_num_accepted_tokens", "spec_decode_num_draft_tokens", "spec_decode_num_drafts"} {
		metrics += "vllm:" + counter + "_total $N\n"
	}
	u.script(rule{FirstTokenMS: 50, MoreMetrics: metrics})
	runs := sameAndLonger("--confirm 0 --no-output-check --workload trace.csv --columns time=ts,prompt-tokens=in,output-tokens=out --time-unit ms "+
		"--window first --speedup 2 --language code --models scripted --warmup 0", 1)
	u.runAndLog(runs[0], 0)
	return runs
}

// Its readings drift, and its trials have cores of their own.
func recordTwoObjectives(u *user) []run {
	u.write("space.yaml", `params:
  size: {values: [1, 2, 3], default: 1}
  cache: {values: [exact, rough], lossy: [rough], default: exact}
objective: max:speed,min:cost
measure: |
  echo >>count; size=$(echo "$AUTOTUNE_PARAMS" | tr -dc 0-9)
  case $AUTOTUNE_PARAMS in *rough*) bonus=500 ;; *) bonus=0 ;; esac
  echo "{\"speed\": $(((size * 1000 + bonus) * (100 + $(wc -l <count)) / 100)), \"cost\": $size}"
`)
	same := studyRun("--sampler grid --trials 6 --confirm 4 --jobs 2")
	u.runAndLog(same, 0)
	return []run{same}
}

// Both sides break the SLO. A comparison is never resumed.
func recordCompare(u *user) []run {
	u.script(rule{When: "seqs 2", FirstTokenMS: 400}, rule{FirstTokenMS: 100})
	flags := strings.Fields("--objective p50-latency --slo p50-ttft<50ms --concurrency 2 --requests 2 --warmup 0 --output-tokens 4 --confirm 2 --no-output-check")
	u.runAndLog(run{Args: append([]string{"compare", "vllm serve m", "vllm serve m --max-num-seqs 2"}, flags...)}, 3)
	check(u, os.Rename(must(filepath.Glob(filepath.Join(u.dir, "autotune-studies/*")))[0], filepath.Join(u.dir, "study")))
	return []run{}
}

func recordSlowWorker(u *user) []run {
	u.withGPUCount(3)
	u.write("space.yaml", slowGPUSpace)
	runs := sameAndLonger("--gpus all --sampler random --confirm 2", 24)
	u.start(runs[0].Args...).expect(0, "GPU 0 is slow")
	return runs
}

// A drained node leaves half a pair. The study resumes without Slurm.
func recordSlurm(u *user) []run {
	u.write("space.yaml", gatedServerSpace)
	u.write("free", "2")
	c := u.withSlurm()
	tuner := u.tune(2, "--slurm", "", "--confirm", "2", "--keep-flags")
	c.run("scontrol", "update", "nodename="+u.awaitMeasuring(3)[2].node, "state=drain", "reason=test")
	u.openGate()
	tuner.expect(0)
	return sameAndLonger("--confirm 2 --keep-flags", 2)
}

func recordDaemon(u *user) []run {
	state := u.withGPUs()
	check(u, nvmlstub.Write(state, idleGPUs()))
	hook := httptest.NewServer(http.NotFoundHandler())
	defer hook.Close()
	d := u.serve()
	// Through the API, so that the submission holds no variable of this machine.
	submit := func(space, flags string, more map[string]any) string {
		body := map[string]any{"args": strings.Fields("--space space.yaml --confirm 0 --no-early-stop " + flags), "dir": d.dir, "space_text": space}
		maps.Copy(body, more)
		return parseJSON(d, string(d.route("POST", "/studies", compactJSON(body)).Output)).(map[string]any)["id"].(string)
	}
	const noGPU = "env: {CUDA_VISIBLE_DEVICES: ''}\n"
	withModel := "model: org/model\n" + strings.Replace(seqsSpace, "serve model", "serve {model}", 1)
	finished := submit(withModel, "--trials 2 --time 1h", map[string]any{"webhook": hook.URL, "on_end": "true"})
	await(d, "its hooks end", time.Minute, func() bool { s := d.study(finished); return s.OnEnd == "done" && s.Webhook != "pending" })
	d.awaitStudy(submit(costSpace, "--trials 2 --slo speed>100", nil), "failed", "")
	cancelled := submit(gatedSpace, "--trials 1", nil)
	d.awaitTrial(cancelled)
	d.awaitStudy(submit(gatedSpace, "--until "+time.Now().Add(3*time.Second).Format(time.RFC3339), nil), "expired", "")
	d.start("cancel", submit(gatedSpace, "--trials 1", nil)).expect(0)
	d.start("cancel", cancelled).expect(0)

	d.script(rule{Exit: 1, Say: "cannot load the weights"})
	d.awaitStudy(submit(seqsSpace, "--trials 2", nil), "failed", "")
	d.script(rule{When: "serve disturbed", Busy: withOtherProcess()})
	launches := len(d.launches())
	paused := submit(strings.Replace(seqsSpace, "serve model", "serve disturbed", 1), "--trials 1", nil)
	for i := 1; i <= 2; i++ {
		await(d, "the baseline is launched", time.Minute, func() bool { return len(d.launches()) == launches+i })
		d.awaitStudy(paused, "queued", "process 4242")
		if i == 2 {
			d.start("pause", paused).expect(0)
		}
		check(d, nvmlstub.Write(state, idleGPUs()))
	}

	running := submit(noGPU+strings.Replace(gatedSpace, "until", "mkdir first || until", 1), "--trials 3", nil)
	await(d, "its second trial runs", time.Minute, func() bool { return d.study(running).Activity.Trial == 2 })
	submit(noGPU+gatedSpace, "--trials 1 --time 1h", map[string]any{"env": map[string]string{"NOTE": "from-the-submitter"}, "on_end": "echo $AUTOTUNE_STUDY_STATE $NOTE >>told"})
	d.kill()
	d.expectNothingRunning()
	return nil
}
