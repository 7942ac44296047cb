package e2e

import (
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

// tradeOffSpace gets faster and costlier with a.
const tradeOffSpace = `
params: {a: [1, 2, 3]}
measure:
  command: |
    a=$(echo "$AUTOTUNE_PARAMS" | tr -cd 0-9)
    echo "$a" >> runs.log
    echo "{\"time\": $((120 / a)), \"cost\": $a}"
objective: min:time
`

func TestStoredTrialsAreRankedAgainWithNoLaunchAndNoChange(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.write("space.yaml", twoSeqsSpace+steadyLoad)
	u.script(slowBaseline, rule{FirstTokenMS: 30})
	u.tune(2, "--confirm", "3").expect(0, "improved")
	launches, stored := len(u.launches()), u.read("study/study.db")

	const slowOnly = "--slo=p50-ttft>200ms"
	const baseline = "vllm serve model --max-num-seqs 1"
	expectContains(t, u.start("best", "--study", "study", slowOnly).expect(0, "unconfirmed", "--study study").stdout.String(), baseline)
	expectContains(t, u.start("export", "--study", "study", slowOnly).expect(0).stdout.String(), "unconfirmed", "--max-num-seqs 1")
	u.start("report", "--study", "study", "--objective", "throughput", "--format", "markdown").expect(0)
	expectContains(t, u.read("study/reranked-report.md"), "unconfirmed", "throughput")
	u.start("best", "--study", "study", "--slo", "p50-ttft<1ms").expect(3, "infeasible")
	u.start("best", "--study", "study", "--objective", "max-rate", "--slo", "p50-ttft<1s").expect(2, "max-rate was not measured")
	u.start("best", "--study", "study", "--objective", "p50-tft").expect(2, "p50-ttft")
	if len(u.launches()) != launches || u.read("study/study.db") != stored {
		t.Error("ranking launched something, or changed the study")
	}
}

func TestStudyGoesOnUnderANewSLOOnlyWhereItIsNamed(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.write("space.yaml", tradeOffSpace)
	u.start("--space", "space.yaml").expect(0, "improved")
	folder := must(filepath.Rel(u.dir, must(filepath.Glob(filepath.Join(u.dir, "autotune-studies/*")))[0]))
	u.start("--space", "space.yaml", "--slo", "cost<=2").expect(2, "SLOs: was not set", "--study "+folder, "--warm-start "+folder)
	u.write("runs.log", "")
	emitted := u.start("--space", "space.yaml", "--slo", "cost<=2", "--study", folder, "--try", "a=5").expect(0, "3 trials still apply", "improved").stdout.String()
	if runs := strings.Join(strings.Fields(u.read("runs.log")), ""); emitted != "{\"a\":2}\n" || runs != "5122112" {
		t.Errorf("emitted %s after the runs %s", emitted, runs)
	}
	u.start("--space", "space.yaml", "--study", folder, "--try", "b=1").expect(2, `--try "b=1"`, "no parameter")
}

// The deadline is far off, and the space endless, so only the stored state can keep the second run from searching.
func TestConfirmationGoesOnAfterAKillUnderADeadline(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.write("space.yaml", strings.Replace(twoSeqsSpace, "[1, 2]", "{min: 1, max: 1000, step: 1}", 1)+steadyLoad)
	u.script(rule{Launch: 5, HangAfter: -1}, slowBaseline, rule{FirstTokenMS: 30})
	args := []string{"--space", "space.yaml", "--study", "study", "--time", "1h", "--confirm", "3", "--no-output-check"}
	tuner := u.start(append(args, "--trials", "2")...)
	u.awaitRequestIn(5)
	tuner.signal(syscall.SIGKILL)
	tuner.wait()
	u.start(args...).expect(0, "from 3 pairs")
	if trials := u.trials(); len(inPhase(trials, "search")) != 1 || len(inPhase(trials, "confirm")) != 6 {
		t.Errorf("%+v", trials)
	}
}

func TestRecheckSaysThatTheWinnerItselfGotSlower(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.write("space.yaml", twoSeqsSpace+steadyLoad)
	u.script(rule{When: "seqs 1 ", FirstTokenMS: 400}, rule{FirstTokenMS: 15})
	u.tune(2, "--confirm", "4").expect(0, "improved")
	u.env = append(u.env, "SCRIPTED_VERSION=0.35.0")
	u.script(rule{When: "seqs 1 ", FirstTokenMS: 400}, rule{FirstTokenMS: 130})
	u.start("compare", "--study", "study", "--confirm", "4").expect(0, "improved", "ran on vllm 0.32.0, and this comparison on vllm 0.35.0", "The winner itself has become slower")
}

func TestTwoNoisyPairsAreCalledInconclusive(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.write("space.yaml", `
params: {a: [1, 2]}
measure:
  command: |
    echo run >> runs.log
    set -- 100 50 100 90 30 100
    shift $(($(wc -l < runs.log) - 1))
    echo "{\"time\": $1}"
objective: min:time
`)
	u.tune(2, "--confirm", "2").expect(0, "keep-baseline (inconclusive)", "About 8 would decide it")
}

func TestFailedOwnCommandIsNeverCalledTheOneToKeep(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.write("space.yaml", strings.Replace(tradeOffSpace, `echo "$a"`, `[ $a != 1 ] || exit 1; a=2; echo $a`, 1))
	tuner := u.tune(3, "--confirm", "2").expect(0, "keep-baseline", "Your own command failed", "use the baseline")
	if said := tuner.stderr.String(); strings.Contains(strings.ToLower(said), "keep your") || tuner.stdout.String() == "{\"a\":1}\n" {
		t.Error(said)
	}
}
