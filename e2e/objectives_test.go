package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const twoSeqsSpace = "command: vllm serve model --max-num-seqs 1\nparams: {max-num-seqs: [1, 2]}"

func TestCutOffAnswersNeverWin(t *testing.T) {
	t.Parallel()
	for reason, code := range map[string]string{"length": "request-errors", "stop": "bad-output"} {
		u := newUser(t)
		u.write("space.yaml", twoSeqsSpace+quickLoad)
		u.script(rule{When: "seqs 2", CutAt: 4, CutReason: reason}, rule{FirstTokenMS: 100})
		u.tune(2, "--objective", "p50-latency", "--output-tokens", "32").expect(0)
		if cut := u.trials()[1]; cut.Failure.Code != code || u.best().Params["max-num-seqs"] != 1.0 {
			t.Errorf("with the finish reason %s: %+v", reason, cut)
		}
	}
}

func TestGoodputCountsTheRequestsThatKeepTheirLimits(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.write("space.yaml", twoSeqsSpace+quickLoad)
	u.tune(2, "--objective", "goodput").expect(2, "needs a limit on each request")
	u.script(rule{When: "seqs 1", FirstTokenMS: 1100})
	u.tune(2, "--objective", "goodput", "--slo", "ttft<1s").expect(0)
	if best := u.best(); best.Params["max-num-seqs"] != 2.0 || best.Metrics["goodput"] <= 0 || best.Baseline.Metrics["goodput"] != 0 {
		t.Errorf("best is %+v", best)
	}
}

func TestMaxRateCostsOneLaunchForEachConfiguration(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.write("space.yaml", `
command: vllm serve model --max-num-seqs 1
params: {max-num-seqs: [1, 2, 3]}
workload: {rate: 20, duration: 1s, arrival: constant, prompt-tokens: 32, output-tokens: 2}
objective: max-rate`)
	u.tune(3).expect(2, "needs a limit")
	u.script(rule{When: "seqs 1", Slots: 1, FirstTokenMS: 50}, rule{When: "seqs 2", Slots: 4, FirstTokenMS: 50}, rule{FailEvery: 3, FirstTokenMS: 1})
	u.tune(3, "--slo", "p90-ttft<500ms").expect(0)
	best, trials := u.best(), u.trials()
	if len(u.launches()) != 3 || len(trials[0].Levels) < 3 || best.Params["max-num-seqs"] != 2.0 || best.Baseline.Metrics["max-rate"] > 40 {
		t.Errorf("%d launches; best is %+v; trials %+v", len(u.launches()), best, trials)
	}
}

func TestTrialKeepsTheEnginesMetricsAndEachClass(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.write("space.yaml", seqsSpace)
	u.script(rule{Say: "INFO GPU KV cache size: 46,592 tokens", FirstTokenMS: 500})
	u.tune(1, "--workload", "chat=1,rag=1", "--warmup", "2", "--objective", "p99-ttft").expect(0, "p99-ttft is based on 4 samples")
	trial := u.trials()[0]
	// The scripted server counts each request as a preemption, so this also shows that the warm-up is left out.
	if engine := trial.Engine; engine.KVCapacityTokens != 46592 || engine.PeakRunning != 2 || *engine.Preemptions != 4 || trial.Classes["rag"].OK != 2 {
		t.Errorf("trial %+v", trial)
	}
}

func TestWorkloadFileIsFoundBesideItsSpaceAndMayNotChange(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	check(t, os.Mkdir(filepath.Join(u.dir, "conf"), 0o755))
	u.write("conf/space.yaml", twoSeqsSpace+"\nobjective: p50-ttft\nworkload: {file: prompts.txt, concurrency: 1, output-tokens: 2}")
	u.write("conf/prompts.txt", "Why is the sky blue?\nName three rivers.\n")
	u.tune(1, "--space", "conf/space.yaml").expect(0, "prompts.txt")
	u.write("conf/prompts.txt", "Why is the sky blue?\n")
	u.tune(2, "--space", "conf/space.yaml").expect(2, "workload file: was 2 requests")
}

func TestClientsLimitIsNotBlamedOnTheConfiguration(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.write("space.yaml", strings.Replace(seqsSpace, "concurrency: 2, requests: 4", "concurrency: 300, requests: 300", 1))
	u.script(rule{FirstTokenMS: 1000})
	u.spawn("sh", "-c", "ulimit -n 100; exec autotune --space space.yaml --study study --trials 2").expect(1, "the load generator reached its own limit")
	if trials := u.trials(); len(trials) != 1 || trials[0].State != "interrupted" {
		t.Errorf("trials %+v", trials)
	}
}
