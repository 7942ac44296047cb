package e2e

import (
	"strconv"
	"strings"
	"testing"
)

func TestTrialWhosePortIsTakenRunsAgain(t *testing.T) {
	t.Parallel()
	const taken = "OSError: [Errno 98] Address already in use"
	u := newUser(t)
	u.write("space.yaml", seqsSpace)
	// The second seems ready, as it would if the port's new owner answered.
	u.script(rule{Launch: 1, Say: taken, Exit: 1}, rule{Launch: 2, DieSaying: taken})
	u.tune(1).expect(0, "took the server's port")
	u.expectStates("interrupted interrupted ok")
	for _, l := range u.launches() {
		if port := must(strconv.Atoi(flagOf(l.Args, "--port"))); port >= 32768 {
			t.Errorf("port %d is ephemeral", port)
		}
	}
}

func TestFullSharedMemoryFailsOnlyItsTrial(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.write("space.yaml", seqsSpace)
	u.script(
		rule{Launch: 2, Exit: 1, Say: "box:41:41 [0] misc/shmutils.cc:87 NCCL WARN Error: failed to extend /dev/shm/nccl-Ab12Cd to 9637892 bytes, error: No space left on device (28)"},
		rule{Launch: 3, Exit: 1, Say: "RuntimeError: Insufficient space in /dev/shm for shared-memory allocation: 160 MiB required, 64 MiB free."})
	u.tune(4).expect(0)
	u.expectStates("ok failed failed ok")
	for _, trial := range u.trials()[1:3] {
		trial.Findings.expect(t, "crashed", "--shm-size")
	}
}

func TestMistakeInTheCommandEndsTheStudyWithItsRemedy(t *testing.T) {
	t.Parallel()
	for remedy, r := range map[string]rule{
		"Use --api completions":                    {Status: 400, Body: "default chat template is no longer allowed, so you must provide a chat template if the tokenizer does not define one."},
		"redirects to /engine/v1/chat/completions": {Status: 307, Body: "/engine/v1/chat/completions"},
		"Run it in the foreground":                 {Daemonize: true},
	} {
		u := newUser(t)
		u.write("space.yaml", "command: vllm serve model\nparams: {max-num-seqs: [1, 2]}\nobjective: p50-ttft\ntimeouts: {stop: 100ms}")
		u.script(r)
		said := u.tune(9).expect(3, remedy).stderr.String()
		if len(u.launches()) != 1 || strings.Contains(said, "Lower the load") {
			t.Errorf("%d launches:\n%s", len(u.launches()), said)
		}
	}
}

func TestOnlyAWorkersFirstLaunchIsWaitedForWhileItsLogAdvances(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.write("space.yaml", seqsSpace+"timeouts: {start: 3s}")
	u.script(rule{Downloads: 35})
	u.tune(2).expect(0, "measured nothing but the baseline")
	if code := u.expectStates("ok failed")[1].Failure.Code; code != "start-timeout" {
		t.Errorf("the second launch ended with %s", code)
	}
}

func TestServerThatIsHealthyButLoadingIsWaitedFor(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.write("space.yaml", seqsSpace)
	u.script(rule{Status: 503, Body: "Loading model", Refusals: 3})
	u.tune(2).expect(0)
	for _, trial := range u.expectStates("ok ok") {
		if len(trial.Errors) > 0 {
			t.Errorf("trial %d has the errors %v", trial.Number, trial.Errors)
		}
	}
}

func TestCandidateThatCompilesAKernelIsMeasuredAgain(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.write("space.yaml", seqsSpace)
	u.script(rule{Launch: 2, CompileAt: 1})
	u.tune(2, "--objective", "p99-ttft", "--no-output-check").expect(0)
	requests := u.read("requests.log")
	if trial := u.expectStates("ok ok")[1]; strings.Count(requests, "launch 2") != 8 || trial.Metrics["p99-ttft"] >= 1900 {
		t.Errorf("%+v after:\n%s", trial, requests)
	}
}
