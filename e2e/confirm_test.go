package e2e

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
)

// slowBaseline is far enough behind that no noise of the machine can hide the gain.
var slowBaseline = rule{When: "seqs 1 ", FirstTokenMS: 300}

const steadyLoad = `
workload: {concurrency: 2, requests: 2, warmup: 0, prompt-tokens: 32, output-tokens: 4}
objective: p50-latency
guard-rails: false
`

func inPhase(trials []trialJSON, phase string) []trialJSON {
	return slices.DeleteFunc(ended(trials), func(t trialJSON) bool { return t.Phase != phase })
}

func TestConfirmationIsOnByDefaultAndSurvivesAKill(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.write("space.yaml", twoSeqsSpace+steadyLoad)
	u.script(rule{Launch: 6, HangAfter: -1}, slowBaseline, rule{FirstTokenMS: 30})
	args := []string{"--space", "space.yaml", "--study", "study", "--trials", "2", "--no-output-check"}
	tuner := u.start(args...)
	u.awaitRequestIn(6)
	tuner.signal(syscall.SIGKILL)
	tuner.wait()
	if verdict := u.best().Verdict; verdict != "unconfirmed" {
		t.Errorf("half a confirmation gave the verdict %s", verdict)
	}
	if emitted := u.start(args...).expect(0, "Verdict: improved", "until the answer is clear").stdout.String(); emitted != "vllm serve model --max-num-seqs 2\n" {
		t.Errorf("emitted %s", emitted)
	}
	u.start(args...).expect(0, "Verdict: improved")
	if best := u.best(); best.Gain.Pairs < 3 || len(u.launches()) != 2+2*best.Gain.Pairs+1 || len(inPhase(u.trials(), "confirm")) != 2*best.Gain.Pairs || !(1 < best.Gain.Low && best.Gain.Low < best.Gain.Estimate && best.Gain.Estimate < best.Gain.High) {
		t.Errorf("%d launches; best is %+v", len(u.launches()), best)
	}
	prompts := func(launch int) string {
		return strings.Join(slices.Sorted(strings.Lines(u.read(fmt.Sprintf("prompts-%d.log", launch)))), "")
	}
	if prompts(1) != prompts(2) || prompts(8) != prompts(9) || prompts(8) == prompts(1) || prompts(8) == prompts(7) {
		t.Errorf("the search's requests, and each pair's, should be alike within and differ between:\n%s\n%s\n%s", prompts(1), prompts(8), prompts(7))
	}
}

func TestWinnerMustSurviveABurstAndAFullLengthRequest(t *testing.T) {
	t.Parallel()
	for test, fragile := range map[string]rule{"a burst": {DieAtInFlight: 8}, "a full-length request": {DieAtWords: 4000}} {
		u := newUser(t)
		u.write("space.yaml", twoSeqsSpace+steadyLoad)
		fragile.FirstTokenMS = 100
		u.script(slowBaseline, fragile)
		emitted := u.tune(2, "--confirm", "2").expect(0, "keep-baseline", "out-of-memory", test).stdout.String()
		if emitted != "vllm serve model --max-num-seqs 1\n" {
			t.Errorf("emitted %s", emitted)
		}
	}
}

func TestConfirmationFitsInsideTheDeadline(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	// Only a configuration's first launch sleeps, so the time kept for the pairs is enough on a busy machine too.
	u.write("space.yaml", "params: {a: {min: 1, max: 100000}}\nobjective: max:x\nmeasure: |\n  mkdir \"$AUTOTUNE_PARAMS\" && sleep 1; echo \"$AUTOTUNE_PARAMS\" | tr a x")
	u.start("--space", "space.yaml", "--study", "study", "--time", "20s", "--confirm", "2", "--sampler", "random").expect(0, "deadline", "Verdict: improved")
}

// overloadedSpace has five configurations that serve one request at a time, at a third of the rate that is asked.
const overloadedSpace = `
command: vllm serve model --max-num-seqs 8
params: {max-num-seqs: [1, 2, 3, 4, 5, 8, 16]}
workload: {rate: 30, requests: 60, warmup: 0, prompt-tokens: 32, output-tokens: 2}
objective: p90-ttft
guard-rails: false
`

var overloadedScript = []rule{{When: "seqs 8 ", FirstTokenMS: 150}, {When: "seqs 16 ", FirstTokenMS: 20}, {Slots: 1, FirstTokenMS: 100}}

func TestEarlyStoppedTrialIsKeptAsABound(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.write("space.yaml", strings.Replace(overloadedSpace, "1, 2, 3, 4, 5,", "1,", 1))
	u.script(overloadedScript...)
	u.tune(3, "--sampler", "grid").expect(0, "stopped early")
	u.tune(4).expect(0, "exhausted")
	for _, trial := range u.trials() {
		if overloaded := trial.Params["max-num-seqs"] == 1.0; overloaded != (trial.State == "stopped") || overloaded && (trial.Bounds["p90-ttft"] < 40 || len(trial.Metrics) > 0) {
			t.Errorf("trial %+v", trial)
		}
	}
	if best := u.best(); best.Params["max-num-seqs"] != 16.0 {
		t.Errorf("best is %+v", best)
	}
}

// BenchmarkEarlyStopping runs one study with and without early stopping.
func BenchmarkEarlyStopping(b *testing.B) {
	measuring := map[string]float64{}
	for b.Loop() {
		for _, flag := range []string{"--no-early-stop=false", "--no-early-stop"} {
			u := newUser(b)
			u.write("space.yaml", overloadedSpace)
			u.script(overloadedScript...)
			u.tune(7, "--sampler", "grid", flag).expect(0)
			for _, trial := range u.trials() {
				measuring[flag] += trial.Seconds
			}
			if winner := u.best().Params["max-num-seqs"]; winner != 16.0 {
				b.Fatalf("with %s the winner is %v", flag, winner)
			}
		}
	}
	b.ReportMetric(100*(1-measuring["--no-early-stop=false"]/measuring["--no-early-stop"]), "%-saved")
}

func TestCompareTwoCommands(t *testing.T) {
	t.Parallel()
	const slow, fast, broken = "vllm serve model --max-num-seqs 1", "server --port 9 --api-key some-key", "vllm serve model --max-num-seqs 0"
	for verdict, commands := range map[string][]string{"improved": {slow, fast}, "regressed": {fast, slow}, "regressed ": {fast, broken}} {
		u := newUser(t)
		u.script(slowBaseline, rule{When: "seqs 0", Exit: 1}, rule{FirstTokenMS: 30})
		var result bestJSON
		flags := strings.Fields("--objective p50-latency --concurrency 2 --requests 2 --warmup 0 --output-tokens 4 --no-guard-rails --json")
		u.start(slices.Concat([]string{"compare"}, commands, flags)...).expect(0).decode(&result)
		if result.Verdict != strings.TrimSpace(verdict) || result.Command[:10] != commands[1][:10] || strings.Contains(result.Command+result.Baseline.Command, "some-key") {
			t.Errorf("%v gave %+v", commands, result)
		}
	}
	u := newUser(t)
	u.start("compare", slow, "--objective", "p50-ttft").expect(2, "two commands")
	u.start("compare", slow, slow+" | tee", "--objective", "p50-ttft").expect(2, "the second command")
}

func TestCompareAStudysWinnerAfterAnUpgrade(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.write("space.yaml", strings.Replace(twoSeqsSpace, "vllm serve model", "server --port {port}", 1)+steadyLoad)
	u.script(slowBaseline, rule{FirstTokenMS: 30})
	u.tune(2).expect(0)
	before := u.trials()
	u.script(rule{When: "seqs 2", FirstTokenMS: 300}, rule{FirstTokenMS: 30})
	expectContains(t, u.start("compare", "--study", "study").expect(0, "concurrency 2", "In the study, p50-latency was").stdout.String(), "regressed; gain on p50-latency 0.")
	if diff := diffTrials(before, u.trials()); diff != "" {
		t.Errorf("the study changed:\n%s", diff)
	}

	measured := newUser(t)
	measured.write("space.yaml", costSpace)
	measured.tune(8).expect(0)
	measured.write("space.yaml", strings.Replace(costSpace, "size * 10 + bonus", "7", 1))
	expectContains(t, measured.start("compare", "--study", "study").expect(0).stdout.String(), "no-difference")
}

const bowlSpace = `
params:
  x: {min: 0, max: 20, default: 0}
  y: {min: 0, max: 20, default: 0}
objective: min:cost
measure: |
  set -- $(echo "$AUTOTUNE_PARAMS" | tr -c 0-9 ' ')
  echo "{\"cost\": $((10 + ($1 - 15) * ($1 - 15) + ($2 - 6) * ($2 - 6)))}"
`

func TestWarmStartFindsAnOldOptimumAtOnce(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.write("space.yaml", bowlSpace)
	u.tune(20, "--study", "old").expect(0)
	u.tune(3, "--warm-start", "nowhere").expect(2, "--warm-start")
	u.tune(3, "--warm-start", "old").expect(0, "warm-started from 20 trials")
	if best := u.best(); best.Metrics["cost"] > 15 || len(u.trials()) != 3 {
		t.Errorf("best is %+v", best)
	}
}
