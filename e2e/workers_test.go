package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/shirou/gopsutil/v3/process"
)

// gatedMeasure says where it runs, and after the first few trials waits until the gate is open. A larger
// max-num-seqs costs less.
const gatedMeasure = `objective: min:cost
measure: |
  free=$(cat free)
  echo "$PPID ${SLURM_JOB_ID:-none} ${SLURMD_NODENAME:-${HOST_NAME:-here}}" >>begun.log
  [ "$(wc -l <begun.log)" -le $free ] || until [ -e open ]; do sleep 0.05; done
  echo "{\"cost\": $((2000 - $(echo "$AUTOTUNE_PARAMS" | tr -dc 0-9)))}"
`

const gatedServerSpace = "command: vllm serve m --max-num-seqs 1 --api-key sk-private-key\nparams: {max-num-seqs: {min: 500, max: 1000}}\n" + gatedMeasure

const widerIsBetterSpace = "command: vllm serve m\nparams: {tensor-parallel-size: {values: [1, 2], default: 1}}\n" + gatedMeasure

func newGatedUser(t *testing.T) *user {
	u := newUser(t)
	u.write("space.yaml", gatedServerSpace)
	u.write("free", "1")
	u.script(rule{Say: "my arguments are $ARGS", Worker: true})
	return u
}

func (u *user) openGate() { u.write("open", "") }

// measuringTrial is a trial that has reached its measure command.
type measuringTrial struct {
	pid       int // of "autotune trial", in its own PID namespace
	job, node string
}

func (u *user) awaitMeasuring(count int) (trials []measuringTrial) {
	u.Helper()
	await(u, fmt.Sprint(count, " trials have begun"), 2*time.Minute, func() bool { return strings.Count(u.read("begun.log"), "\n") >= count })
	for line := range strings.Lines(u.read("begun.log")) {
		var b measuringTrial
		must(fmt.Sscan(line, &b.pid, &b.job, &b.node))
		trials = append(trials, b)
	}
	return trials
}

// trialProcess returns a trial's PID as the test sees it. A Slurm job has other PIDs, so it is found by its ID.
func (u *user) trialProcess(b measuringTrial) int {
	u.Helper()
	for _, pid := range processesIn(u.dir) {
		p := &process.Process{Pid: int32(pid)}
		command, _ := p.Cmdline()
		env, _ := p.Environ()
		if strings.HasSuffix(command, " trial") && (b.job == "none" && pid == b.pid || slices.Contains(env, "SLURM_JOB_ID="+b.job)) {
			return pid
		}
	}
	u.Fatalf("no process runs the trial %+v", b)
	return 0
}

func (t trialJSON) end() time.Time {
	return t.Started.Add(time.Duration(t.Seconds * float64(time.Second)))
}

func (t trialJSON) overlaps(other trialJSON) bool {
	return t.Number != other.Number && t.Started.Before(other.end()) && other.Started.Before(t.end())
}

// expectMeasured checks that the budget was spent on trials that measured, and that each lost one ran again.
func (u *user) expectMeasured(budget, lost int) []trialJSON {
	u.Helper()
	trials, states := u.trials(), map[string]int{}
	for _, trial := range trials {
		states[trial.State]++
		if !slices.ContainsFunc(trials, func(t trialJSON) bool { return t.State == "ok" && t.Command == trial.Command }) {
			u.Errorf("trial %d was never measured", trial.Number)
		}
	}
	if states["ok"] != budget || len(trials) != budget+lost {
		u.Fatalf("want %d measured and %d lost, got %+v", budget, lost, trials)
	}
	return trials
}

func (l launch) getenv(name string) (value string) {
	for _, assignment := range l.Env {
		if rest, found := strings.CutPrefix(assignment, name+"="); found {
			value = rest
		}
	}
	return value
}

// onEveryKindOfWorker runs a test with two workers of each kind. The test gets their flags, and a check that no job is left.
func onEveryKindOfWorker(t *testing.T, test func(u *user, flags []string, expectNoJob func())) {
	t.Parallel()
	t.Run("here", func(t *testing.T) {
		t.Parallel()
		test(newGatedUser(t), []string{"--jobs", "2"}, func() {})
	})
	t.Run("ssh", func(t *testing.T) {
		t.Parallel()
		u := newGatedUser(t)
		u.withSSH(nil, "one", "two")
		test(u, []string{"--ssh", "one", "--ssh", "two"}, func() {})
	})
	t.Run("slurm", func(t *testing.T) {
		t.Parallel()
		u := newGatedUser(t)
		test(u, []string{"--slurm", "--gres=gpu:1 --time=10", "--jobs", "3"}, u.withSlurm().expectNoJob) // the third waits in the queue
	})
}

func TestSearchRunsInParallelAndPairsRunAlone(t *testing.T) {
	onEveryKindOfWorker(t, func(u *user, flags []string, expectNoJob func()) {
		tuner := u.tune(4, append(flags, "--confirm", "2")...)
		u.awaitMeasuring(3)
		u.openGate()
		tuner.expect(0)
		expectNoJob()
		trials := u.expectMeasured(8, 0)
		if !trials[1].overlaps(trials[2]) || trials[1].Command == trials[2].Command || u.best().Verdict != "improved" {
			u.Errorf("%+v\n%s", trials, tuner.stderr.String())
		}
		if spread := flags[0] != "--jobs"; spread == (trials[1].Where.Host == trials[2].Where.Host) || trials[0].Where.Host == "" {
			u.Errorf("trials ran at %+v and %+v", trials[1].Where, trials[2].Where)
		}
		for i, trial := range trials[4:] {
			if partner := trials[4+(i^1)]; partner.Pair != trial.Pair || partner.Where.Host != trial.Where.Host || slices.ContainsFunc(trials, trial.overlaps) {
				u.Errorf("trial %d of the confirmation had a neighbour, or another worker than its partner: %+v", trial.Number, trials)
			}
		}
		expectContains(u, u.read("study/trials/0002/server.log"), "my arguments are", "--api-key ${", "listening on")
		expectContains(u, u.read("study/trials/0002/measure.log"), "cost")
		if found := u.spawn("grep", "-rl", "sk-private-key", "study").wait().stdout.String(); found != "" {
			u.Errorf("the secret is in %s", found)
		}
	})
}

func TestComparisonRunsOnAWorker(t *testing.T) {
	onEveryKindOfWorker(t, func(u *user, flags []string, expectNoJob func()) {
		u.script(slowBaseline, rule{FirstTokenMS: 30})
		const load = "--objective p50-latency --concurrency 2 --requests 2 --warmup 0 --output-tokens 4 --no-guard-rails --confirm 2 --json"
		var result bestJSON
		u.start(slices.Concat([]string{"compare", "vllm serve m --max-num-seqs 1", "vllm serve m"}, strings.Fields(load), flags)...).expect(0).decode(&result)
		expectNoJob()
		if result.Gain.Estimate <= 1 {
			u.Errorf("%+v", result)
		}
		for _, l := range u.launches() {
			if inJob, onHost := l.getenv("SLURM_JOB_ID") != "", l.getenv("HOST_NAME") != ""; inJob != (flags[0] == "--slurm") || onHost != (flags[0] == "--ssh") {
				u.Errorf("%v ran in a job: %v; over ssh: %v", l.Args, inJob, onHost)
			}
		}
	})
}

func TestEndedControllerLeavesNothingAndResumes(t *testing.T) {
	onEveryKindOfWorker(t, func(u *user, flags []string, expectNoJob func()) {
		for i, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGKILL} {
			tuner := u.tune(4, flags...)
			u.awaitMeasuring(3 + 2*i)
			if flags[0] == "--slurm" {
				await(u, "a job is queued", time.Minute, func() bool { return strings.Contains(tuner.stderr.String(), "waits in Slurm's queue") })
			}
			if tuner.signal(signal); signal == syscall.SIGINT {
				tuner.expect(130)
			}
			tuner.wait()
			u.expectNothingRunning()
			expectNoJob()
		}
		u.openGate()
		u.tune(4, flags...).expect(0)
		if trials := u.trials(); len(ended(trials)) != 4 || len(trials) != 8 {
			u.Errorf("%+v", trials)
		}
	})
}

func TestKilledTrialRunsAgainAndSparesItsNeighbour(t *testing.T) {
	onEveryKindOfWorker(t, func(u *user, flags []string, expectNoJob func()) {
		if flags[0] == "--slurm" {
			u.script() // what a killed trial leaves is Slurm's to end, which without cgroups misses a worker that hides
			u.write("space.yaml", strings.Replace(gatedServerSpace, "until [ -e open ]", "until [ -e open ] || ! kill -0 $PPID", 1))
		}
		tuner := u.tune(3, flags...)
		u.signalProcess(u.trialProcess(u.awaitMeasuring(3)[1]), syscall.SIGKILL)
		u.awaitMeasuring(4)
		u.openGate()
		tuner.expect(0)
		u.expectMeasured(3, 1)
		expectNoJob()
	})
}

func TestTrialsHaveCoresOfTheirOwn(t *testing.T) {
	t.Parallel()
	var machine struct{ Host struct{ Cores int } }
	u := newUser(t)
	if u.start("probe", "--json").expect(0).decode(&machine); machine.Host.Cores < 2 {
		t.Skip("this machine has one core")
	}
	u.write("free", "1")
	u.write("space.yaml", "params: {a: [1, 2, 3]}\n"+strings.Replace(gatedMeasure, "measure: |\n", "measure: |\n  grep Cpus_allowed_list /proc/self/status >>cores.log\n", 1))
	tuner := u.tune(3, "--jobs", "2")
	u.awaitMeasuring(3)
	u.openGate()
	tuner.expect(0)
	cores, trials := strings.Split(u.read("cores.log"), "\n"), u.trials()
	if cores[1] == cores[2] || len(trials[1].Where.Cores) == 0 || slices.Contains(trials[2].Where.Cores, trials[1].Where.Cores[0]) {
		t.Errorf("they ran on %q, and recorded %v and %v", cores, trials[1].Where.Cores, trials[2].Where.Cores)
	}
}

func TestBadWorkerFlagsAreRefused(t *testing.T) {
	t.Parallel()
	u := newGatedUser(t)
	for said, flags := range map[string][]string{
		"--jobs must be at least 1":     {"--jobs", "0"},
		"from 1 to 256":                 {"--jobs", "100000"},
		"needs GPUs that NVML can see":  {"--gpus", "all"},
		"is not a valid host":           {"--ssh", "-oProxyCommand=touch x"},
		"one host to each --ssh":        {"--ssh", "a,b"},
		"not both":                      {"--ssh", "a", "--slurm", ""},
		"Slurm chooses the GPUs":        {"--gpus", "0", "--slurm", ""},
		"leave out --label":             {"--slurm", "-p gpu -l"},
		"one task on one node":          {"--slurm", "-N2"},
		`"hostname" is not an option`:   {"--slurm", "-p gpu hostname"},
		"--gpus-per-trial needs --gpus": {"--gpus-per-trial", "2"},
	} {
		u.tune(2, flags...).expect(2, said)
	}
	if _, err := os.Stat(filepath.Join(u.dir, "study")); err == nil {
		t.Error("a study was made")
	}
}
