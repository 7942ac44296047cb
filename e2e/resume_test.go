package e2e

import (
	"math/rand/v2"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

func diffTrials(want, got []trialJSON) string {
	return cmp.Diff(want, got, cmp.AllowUnexported(trialJSON{}))
}

func TestKilledStudyResumesToItsBudget(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.write("space.yaml", seqsSpace)
	u.script(rule{Launch: 5, HangAfter: -1})
	tuner := u.tune(10)
	u.awaitRequestIn(5)

	before := u.trials()
	if before[4].State != "running" {
		t.Errorf("trial 5 is %s while it runs", before[4].State)
	}
	expectContains(t, u.start("status", "--study", "study").expect(0).stdout.String(), "running", "4 of 10")
	u.tune(10).expect(1, "another autotune is running it")
	tuner.signal(syscall.SIGKILL)
	tuner.wait()
	expectContains(t, u.start("status", "--study", "study").expect(0).stdout.String(), "1 interrupted")

	u.tune(10).expect(0)
	after := u.trials()
	if diff := diffTrials(before[:4], after[:4]); diff != "" || len(ended(after)) != 10 {
		t.Errorf("%d trials ended; the first four changed by:\n%s", len(ended(after)), diff)
	}
	if after[4].State != "interrupted" || after[4].Failure.Code != "" || after[5].State != "ok" || after[5].Command != after[4].Command {
		t.Errorf("trial 5's configuration should simply run again: %+v", after[4:6])
	}
	u.tune(12).expect(0)
	if count := len(ended(u.trials())); count != 12 {
		t.Errorf("raising the budget to 12 gave %d trials", count)
	}
}

func TestFiftyKillsLoseNoTrialAndLeaveNoProcess(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.write("space.yaml", seqsSpace+"timeouts: {stop: 20ms}")
	u.script(rule{Worker: true})
	// Moments are drawn against the time of a short study here and now, so that they fall in every part of one.
	begun := time.Now()
	u.tune(3).expect(0)
	span, random := time.Since(begun), rand.New(rand.NewPCG(1, 2))
	announced := regexp.MustCompile(`trial #(\d+) \w+: p50-ttft`)
	kept := ended(u.trials())
	for kill := range 50 {
		tuner := u.tune(1000)
		time.Sleep(time.Duration(random.Float64() * float64(span)))
		tuner.signal(syscall.SIGKILL)
		tuner.wait()
		u.expectNothingRunning()

		all := u.trials()
		now := ended(all)
		if len(now) < len(kept) || diffTrials(kept, now[:len(kept)]) != "" {
			t.Fatalf("kill %d lost or changed a trial:\n%s", kill, diffTrials(kept, now))
		}
		for _, match := range announced.FindAllStringSubmatch(tuner.stderr.String(), -1) {
			if number, _ := strconv.Atoi(match[1]); number > len(all) || all[number-1].State != "ok" {
				t.Fatalf("kill %d lost trial %d, which had been announced", kill, number)
			}
		}
		kept = now
	}
	u.tune(len(kept) + 1).expect(0)
	all := u.trials()
	if i := slices.IndexFunc(all, func(t trialJSON) bool { return t.State == "failed" }); i >= 0 {
		t.Errorf("a kill was blamed on %+v", all[i])
	}
	if interrupted := len(all) - len(ended(all)); interrupted == 0 || len(kept) == 3 {
		t.Errorf("the kills missed the trials: %d were interrupted and %d ended", interrupted, len(kept))
	}
}

func TestKilledTrialProcessIsCleanedUpAfterAndRunAgain(t *testing.T) {
	t.Parallel()
	for _, withController := range []bool{false, true} {
		u := newUser(t)
		u.write("space.yaml", seqsSpace)
		u.script(rule{Launch: 2, Worker: true, HangAfter: -1})
		tuner := u.tune(3)
		u.awaitRequestIn(2)
		child := childOf(tuner.cmd.Process.Pid)
		if withController {
			u.signalProcess(child, syscall.SIGSTOP) // so that it cannot clean up between the two kills
			tuner.signal(syscall.SIGKILL)
			tuner.wait()
		}
		u.signalProcess(child, syscall.SIGKILL)
		if withController {
			tuner = u.tune(3)
		}
		tuner.expect(0)
		if trials, next := u.trials(), u.launches()[2]; trials[1].State != "interrupted" || len(ended(trials)) != 3 || len(next.Leftovers) > 0 {
			t.Errorf("with the controller killed too: %v; leftovers %v; trials %+v", withController, next.Leftovers, trials)
		}
	}
}

func TestResumeIsRefusedWithWhatChanged(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.write("space.yaml", seqsSpace)
	u.tune(2).expect(0)
	before := u.trials()

	u.tune(3, "--concurrency", "3").expect(2, "workload concurrency: was 2, is now 3")
	u.tune(3, "--objective", "max-rate", "--slo", "p50-ttft<1s").expect(2, "max-rate was not measured", "--warm-start study")
	u.tune(3, "--objective", "goodput", "--slo", "ttft<1s").expect(2, "goodput was counted under other limits")
	u.write("space.yaml", "# Neither a comment nor a timeout matters.\ntimeouts: {start: 1h}\n"+seqsSpace)
	u.env = append(u.env, "SCRIPTED_VERSION=0.35.0")
	u.tune(3).expect(2, "engine version: was vllm 0.32.0, is now vllm 0.35.0")
	if diff := diffTrials(before, u.trials()); diff != "" {
		t.Errorf("a refusal changed the study:\n%s", diff)
	}
	u.env = u.env[:len(u.env)-1]
	u.tune(3).expect(0, "resuming")
}

func TestDeadlineInterruptsTheRunningTrial(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.write("space.yaml", seqsSpace)
	u.tune(1).expect(0)
	u.script(rule{NeverReady: true})
	u.start("--space", "space.yaml", "--study", "study", "--time", "4s", "--confirm", "0").expect(0, "deadline")
	for _, trial := range u.trials()[1:] {
		if trial.State != "interrupted" {
			t.Errorf("trial %+v", trial)
		}
	}
}

// The script runs where a small file system may be mounted, and leaves a copy of the study and what was said.
const fullDiskScript = `
mkdir disk && mount -t tmpfs -o size=256k none disk || exit 77
tune() { autotune --space space.yaml --study disk/study --confirm 0 --trials "$1"; }
tune 3 || exit 10
cat /dev/zero >disk/filler 2>/dev/null
tune 1000 2>full.txt && exit 11
autotune trials --study disk/study --json >full.json || exit 12
rm disk/filler
tune 5 || exit 13
head -c 150k /dev/zero >disk/filler
tune 1000 2>filling.txt && exit 14
autotune best --study disk/study || exit 15
cp -r disk/study study
`

func TestFullDiskIsNamedAndTheStudyStillOpens(t *testing.T) {
	t.Parallel()
	if err := exec.Command("unshare", "--map-root-user", "--mount", "true").Run(); err != nil {
		t.Skipf("needs a mount namespace of its own: %v", err)
	}
	u := newUser(t)
	u.write("space.yaml", seqsSpace)
	script := u.spawn("unshare", "--map-root-user", "--mount", "sh", "-c", fullDiskScript).wait()
	if script.cmd.ProcessState.ExitCode() == 77 {
		t.Skip("cannot mount a tmpfs here")
	}
	script.expect(0)
	for _, said := range []string{u.read("full.txt"), u.read("filling.txt")} {
		if !regexp.MustCompile(`autotune: .*disk is full`).MatchString(said) {
			t.Errorf("the cause is not named:\n%s", said)
		}
	}
	if count := strings.Count(u.read("full.json"), `"state": "ok"`); count != 3 {
		t.Errorf("on the full disk the study showed %d finished trials, want 3", count)
	}
	for _, trial := range u.trials() {
		if trial.State == "failed" {
			t.Errorf("the disk was blamed on %+v", trial)
		}
	}
}
