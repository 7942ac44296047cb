package e2e

import (
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// quickLoad ends a space whose trials take milliseconds. Guard rails would make such short timings matter.
const quickLoad = `
workload: {concurrency: 2, requests: 4, warmup: 0, prompt-tokens: 32, output-tokens: 4}
objective: p50-ttft
guard-rails: false
`

const seqsSpace = "command: vllm serve model --max-num-seqs 1\nparams: {max-num-seqs: {min: 1, max: 1000}}" + quickLoad

func TestDetachedWorkerIsGoneBeforeTheNextLaunch(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.write("space.yaml", seqsSpace)
	u.script(rule{Launch: 2, Worker: true, Exit: 1}, rule{Launch: 4, Worker: true, HangAfter: -1}, rule{Worker: true})
	tuner := u.tune(4)
	u.awaitRequestIn(4)
	tuner.signal(syscall.SIGKILL)
	tuner.wait()
	u.tune(4).expect(0)

	launches := u.launches()
	if len(launches) != 5 || len(strings.Fields(u.read("workers.log"))) != 5 {
		t.Fatalf("want 5 launches, each with a worker; got %d and workers %q", len(launches), u.read("workers.log"))
	}
	for i, l := range launches {
		if len(l.Leftovers) > 0 {
			t.Errorf("launch %d met the processes %v of earlier ones", i+1, l.Leftovers)
		}
	}
}

func TestUnrelatedProcessWithTheEnginesNameSurvives(t *testing.T) {
	t.Parallel()
	other := newUser(t)
	bystander, _ := other.startServer("vllm", "serve", "model")

	u := newUser(t)
	u.write("space.yaml", seqsSpace)
	u.script(rule{Launch: 3, HangAfter: -1})
	tuner := u.tune(5)
	u.awaitRequestIn(3)
	tuner.signal(syscall.SIGINT)
	if out := tuner.expect(130, "The same command resumes").stdout.String(); out != "" {
		t.Errorf("an interrupted study printed a result: %s", out)
	}
	if left := processesIn(u.dir); len(left) > 0 {
		t.Errorf("Ctrl-C returned before the processes %v had gone", left)
	}
	if state := u.trials()[2].State; state != "interrupted" {
		t.Errorf("the trial under way is %s", state)
	}
	u.tune(5).expect(0)
	if !slices.Contains(processesIn(other.dir), bystander.cmd.Process.Pid) {
		t.Error("the bystander was killed")
	}
}

func TestFailuresHaveTheirCodeAndRootCause(t *testing.T) {
	t.Parallel()
	const traceback = `Traceback (most recent call last):
  File "scheduler.py", line 7, in step
    raise MemoryError("out of memory")
AttributeError: 'NoneType' object has no attribute 'draft'
RuntimeError: Engine core initialization failed. See root cause above.`
	for name, c := range map[string]struct {
		rule
		timeouts, code string
		message        []string
	}{
		// With these timeouts, waiting one out would take longer than the tests may.
		"exit at start":       {rule{Say: traceback, Exit: 7}, "start: 1h", "crashed", []string{"exit status 7", "AttributeError: 'NoneType'"}},
		"bad flag":            {rule{Say: "vllm: error: unrecognized arguments: --x", Exit: 2}, "start: 1h", "bad-flag", []string{"--x"}},
		"memory under load":   {rule{DieAtInFlight: 8, FirstTokenMS: 60_000}, "request: 1h", "out-of-memory", []string{"CUDA out of memory"}},
		"never ready":         {rule{NeverReady: true, IgnoreTERM: true}, "start: 5s, stop: 1h", "start-timeout", []string{"5s"}},
		"tokens stop":         {rule{HangAfter: 20}, "request: 3s", "hung", []string{"stopped sending tokens"}},
		"every request fails": {rule{FailEvery: 1}, "request: 1h", "request-errors", []string{"overloaded"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			u := newUser(t)
			u.write("space.yaml", fmt.Sprintf(`
command: vllm serve model --max-num-seqs 1
params: {max-num-seqs: [1, 2, 3]}
workload: {concurrency: 8, requests: 1000, warmup: 0, prompt-tokens: 32, output-tokens: 2}
objective: p50-ttft
timeouts: {%s}`, c.timeouts))
			c.When = "seqs 2 "
			u.script(c.rule)
			u.tune(3).expect(0)
			trials := u.trials()
			for _, trial := range trials {
				// On a busy machine a healthy trial may be slow enough to be stopped early. A faulty one must still fail.
				healthy := trial.State == "ok" || trial.State == "stopped"
				if faulty := trial.Params["max-num-seqs"] == 2.0; !faulty && !healthy || faulty && trial.Failure.Code != c.code {
					t.Errorf("trial %+v", trial)
				} else if faulty {
					expectContains(t, trial.Failure.Message, c.message...)
				}
			}
			if best := u.best(); len(trials) != 3 || best.Params["max-num-seqs"] == 2.0 {
				t.Errorf("%d trials, and the best is %v", len(trials), best.Params)
			}
		})
	}
}

func TestWrongModelEndsTheStudyAtOnce(t *testing.T) {
	t.Parallel()
	for said, launches := range map[string]int{
		"OSError: Repo id must be in the form 'repo_name' or 'namespace/repo_name': '/no/model'": 1,
		"cannot load weights from /no/model":                                                     2, // in words that no signature knows
	} {
		u := newUser(t)
		u.write("space.yaml", seqsSpace)
		u.script(rule{Say: said, Exit: 1})
		if out := u.tune(1000).expect(3, said).stdout.String(); out != "" || len(u.launches()) != launches {
			t.Errorf("%s: %d launches, want %d; printed %q", said, len(u.launches()), launches, out)
		}
		// Once the model is there, the same command starts from the user's own command again.
		u.script()
		u.tune(2).expect(0)
		if again := u.trials()[launches]; again.Phase != "baseline" || again.Params["max-num-seqs"] != 1.0 {
			t.Errorf("the fresh start began with %+v", again)
		}
	}
}

func TestNoCrashIsLaunchedTwiceAndTheSpaceIsExhausted(t *testing.T) {
	t.Parallel()
	for _, sampler := range []string{"random", "grid", "tpe", "gp", "cmaes", "sobol"} {
		u := newUser(t)
		u.write("space.yaml", "engine: openai\ncommand: server --port {port} --size 1 --mode a\nparams: {size: [1, 2, 3], mode: [a, b]}"+quickLoad)
		u.script(rule{When: "size 3", Exit: 1})
		u.tune(20, "--sampler", sampler).expect(0, "exhausted")
		u.tune(20).expect(0, "exhausted")
		seen := map[string]bool{}
		for _, l := range u.launches() {
			seen[flagOf(l.Args, "--size")+flagOf(l.Args, "--mode")] = true
		}
		crashes := slices.DeleteFunc(u.launches(), func(l launch) bool { return flagOf(l.Args, "--size") != "3" })
		if len(seen) != 6 || len(crashes) != 2 || sampler != "gp" && len(u.launches()) != 6 { // gp may measure one again
			t.Errorf("%s: %d launches of %v", sampler, len(u.launches()), seen)
		}
	}
}

func TestServerOnTheCommandsPortIsLeftAlone(t *testing.T) {
	t.Parallel()
	listener, err := listenWithReuse("0")
	check(t, err)
	var requests atomic.Int64
	production := &http.Server{Handler: http.HandlerFunc(func(http.ResponseWriter, *http.Request) { requests.Add(1) })}
	go func() { _ = production.Serve(listener) }()
	defer production.Close()
	address := fmt.Sprintf("--host 0.0.0.0 --port %d", listener.Addr().(*net.TCPAddr).Port)

	u := newUser(t)
	u.write("space.yaml", "command: vllm serve model "+address+"\nparams: {max-num-seqs: [1, 2]}"+quickLoad)
	expectContains(t, u.tune(3).expect(0).stdout.String(), address)
	for _, l := range u.launches() {
		if flagOf(l.Args, "--host") != "127.0.0.1" || strings.HasSuffix(address, " "+flagOf(l.Args, "--port")) {
			t.Errorf("a trial ran with %v", l.Args)
		}
	}
	if requests.Load() > 0 {
		t.Errorf("the other server got %d requests", requests.Load())
	}
}

// runEmitted gives a command to sh, and returns what the server saw.
func (u *user) runEmitted(command string) launch {
	u.Helper()
	u.script(rule{Exit: 9})
	u.spawn("sh", "-c", command).expect(9)
	return u.launches()[len(u.launches())-1]
}

func TestBooleanTunedToFalseHasTheEnginesOffSpelling(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.write("space.yaml", "command: vllm serve model\nparams: {enable-prefix-caching: [true, false]}"+quickLoad)
	u.script(rule{When: "--no-enable-prefix-caching"}, rule{FirstTokenMS: 500})
	emitted := u.tune(5).expect(0, "exhausted").stdout.String()
	if want := "vllm serve model --no-enable-prefix-caching\n"; emitted != want {
		t.Errorf("emitted %q, want %q", emitted, want)
	}
	if best := u.best(); best.Verdict != "unconfirmed" || best.Gain.Estimate <= 1 || best.Baseline.Metrics["p50-ttft"] < 500 || best.Params["enable-prefix-caching"] != false {
		t.Errorf("best is %+v", best)
	}
}

func TestEmittedCommandGivesTheServerTheWinningArguments(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.write("space.yaml", `
model: /models/it's a model
command: |
  NOTE='a "b" c' vllm serve {model} \
    --speculative-config '{"method": "eagle3", "model": "/d r/a'\''ft <1>"}'
params:
  speculative-config.num_speculative_tokens: [3]
  chat-template: ["{\"a\": \"$(touch hacked) `+"`id`"+` it's\"}\n\t*;"]
`+quickLoad)
	u.script(rule{Launch: 1, FirstTokenMS: 500})
	emitted := u.tune(2).expect(0).stdout.String()
	winner := u.launches()[1]
	want := []string{
		"serve", "/models/it's a model",
		"--speculative-config", `{"method":"eagle3","model":"/d r/a'ft <1>","num_speculative_tokens":3}`,
		"--chat-template", "{\"a\": \"$(touch hacked) `id` it's\"}\n\t*;",
	}
	rerun := u.runEmitted(emitted)
	if diff := cmp.Diff(want, rerun.Args) + cmp.Diff(want, winner.Args[:len(winner.Args)-4]); diff != "" {
		t.Error(diff)
	}
	if note := `NOTE=a "b" c`; !slices.Contains(rerun.Env, note) || !slices.Contains(winner.Env, note) {
		t.Errorf("the environment lacks %s", note)
	}
}

func TestSecretsReachOnlyTheServer(t *testing.T) {
	t.Parallel()
	const token, key, inherited = "hub-token-1234", "key-of-the-server", "inherited-secret-99"
	space := "env: {HF_TOKEN: " + token + "}\ncommand: vllm serve model --api-key " + key + " --max-num-batched-tokens 2048\nparams: {max-num-seqs: [1, 2]}" + quickLoad
	u := newUser(t)
	u.env = append(u.env, "AWS_SECRET_ACCESS_KEY="+inherited)
	u.write("space.yaml", space)
	const leak = "ValueError: $HF_TOKEN $AWS_SECRET_ACCESS_KEY $ARGS"
	u.script(rule{When: "seqs 2", Say: leak, Exit: 1}, rule{Say: leak})
	tuner := u.tune(3, "--verbose").expect(0, "export API_KEY and HF_TOKEN")
	emitted := tuner.stdout.String()
	expectContains(t, emitted, `HF_TOKEN="${HF_TOKEN}" `, `--api-key "${API_KEY}"`, "--max-num-batched-tokens 2048")
	expectContains(t, u.read("study/trials/0001/server.log"), "${HF_TOKEN} ${AWS_SECRET_ACCESS_KEY}", "--api-key ${API_KEY} --max-num-batched-tokens 2048")

	shown := map[string]string{"the study's output": emitted + tuner.stderr.String()}
	for _, command := range []string{"best", "trials", "status"} {
		shown[command] = u.start(command, "--study", "study", "--json").expect(0).stdout.String()
	}
	check(t, fs.WalkDir(os.DirFS(u.dir), "study", func(path string, _ fs.DirEntry, err error) error {
		shown[path] = u.read(path)
		return err
	}))
	for where, text := range shown {
		for _, secret := range []string{token, key, inherited} {
			if strings.Contains(text, secret) {
				t.Errorf("%s holds %s", where, secret)
			}
		}
	}

	u.write("space.yaml", strings.NewReplacer(token, "new-token", key, "new-key").Replace(space))
	u.tune(3).expect(0, "resuming")
	u.env = append(u.env, "HF_TOKEN="+token, "API_KEY="+key)
	for _, l := range []launch{u.launches()[0], u.runEmitted(emitted)} {
		if flagOf(l.Args, "--api-key") != key || !slices.Contains(l.Env, "HF_TOKEN="+token) {
			t.Errorf("the server did not get its secrets: %v", l.Args)
		}
	}
}

func TestNearestConfigurationThatStartsBecomesTheBaseline(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.write("space.yaml", `
command: vllm serve model --max-num-seqs 256 --max-model-len 32768
params:
  max-num-seqs: [16, 32, 64, 128, 256]
  kv-cache-dtype: {values: [auto, fp8], lossy: [fp8]}`+quickLoad)
	u.script(rule{When: "fp8"}, rule{When: "seqs (256|128)", Say: "torch.OutOfMemoryError: CUDA out of memory.", Exit: 1})
	u.tune(5).expect(0, "your own command failed (out-of-memory)", "trial 3 is the baseline")
	if got, want := u.best().Baseline.Command, "vllm serve model --max-num-seqs 64 --max-model-len 32768 --kv-cache-dtype auto"; got != want {
		t.Errorf("the baseline is %s, want %s", got, want)
	}
}

func TestContextIsLoweredOnlyToStart(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.write("space.yaml", "command: vllm serve model\nparams: {max-num-seqs: [16, 32, 64], gpu-memory-utilization: [0.9, 0.92, 0.95]}"+quickLoad)
	u.script(rule{When: "--max-model-len"}, rule{Exit: 1, Say: "ValueError: 16 GiB KV cache is needed, which is larger than the available KV cache memory (5 GiB). " +
		"Based on the available memory, the estimated maximum model length is 40960."})
	expectContains(t, u.tune(5).expect(0, "context length was lowered to 36864").stdout.String(), "--max-model-len 36864")
	launches := u.launches()
	if flagOf(launches[1].Args, "--gpu-memory-utilization") != "0.95" || flagOf(launches[1].Args, "--max-model-len") != "" {
		t.Errorf("more memory should be tried before less context, got %v", launches[1].Args)
	}
	for _, l := range launches[2:] {
		if flagOf(l.Args, "--max-model-len") != "36864" {
			t.Errorf("a later trial ran with %v", l.Args)
		}
	}
}

func TestFirstStartThatTimesOutIsTriedOnceMore(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.write("space.yaml", seqsSpace+"timeouts: {start: 5s}")
	u.script(rule{Launch: 1, NeverReady: true}, rule{Launch: 3, FirstTokenMS: 500})
	if emitted := u.tune(3).expect(0).stdout.String(); emitted != "vllm serve model --max-num-seqs 1\n" {
		t.Errorf("emitted %s", emitted)
	}
}

func TestFaultOfTheMachineIsNotBlamedOnConfigurations(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.write("space.yaml", seqsSpace)
	taken := rule{Say: "ValueError: Free memory on startup is less than desired", Exit: 1}
	u.script(taken)
	u.tune(1).expect(3, "on startup is less than")
	u.script()
	u.tune(2).expect(0)

	u.script(taken)
	u.tune(100).expect(1, "the problem is with this machine", "on startup is less than")
	u.script()
	u.tune(4).expect(0)
	var states []string
	for _, trial := range u.trials() {
		states = append(states, trial.State)
	}
	if got := strings.Join(states, " "); got != "failed ok ok "+strings.Repeat("interrupted ", 5)+"ok ok" {
		t.Errorf("the trials are: %s", got)
	}
}
