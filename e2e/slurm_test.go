package e2e

import (
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/shirou/gopsutil/v3/process"

	"autotune/launcher"
)

// skipUnlessCI fails the test in CI, which must provide all that the tests need.
func skipUnlessCI(t testing.TB, format string, args ...any) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatalf(format, args...)
	}
	t.Skipf(format, args...)
}

// needs returns the paths of programs, and skips the test if one is missing.
func needs(t testing.TB, packages string, programs ...string) (paths []string) {
	for _, program := range programs {
		path, err := launcher.LookPath(program, []string{"PATH=" + os.Getenv("PATH") + ":/usr/sbin"})
		if err != nil {
			skipUnlessCI(t, "%s is missing; Debian has it in: %s", program, packages)
		}
		paths = append(paths, path)
	}
	return paths
}

// cluster is a real Slurm on loopback, with the nodes "east" and "west". Each has room for one job.
type cluster struct {
	admin      *user
	slurmctld  string
	controller *job
	nodes      map[string]*job
}

const slurmConfig = `ClusterName=e2e
SlurmUser=root
SlurmctldHost=%[2]s(127.0.0.1)
SlurmctldPort=%[3]d
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
AuthInfo=socket=%[1]s/munge
StateSaveLocation=%[1]s
SlurmctldPidFile=%[1]s/controller.pid
SlurmdPidFile=%[1]s/%%n.pid
SlurmdSpoolDir=%[1]s/%%n
SlurmdParameters=config_overrides
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
GresTypes=gpu
PreemptType=preempt/partition_prio
PreemptMode=CANCEL
# Faults are noticed in seconds, not minutes.
SlurmdTimeout=15
KillWait=5
SchedulerParameters=sched_interval=1,sched_min_interval=0
ReturnToService=2
NodeName=east NodeHostname=%[2]s NodeAddr=127.0.0.1 Port=%[4]d CPUs=1 Gres=gpu:2
NodeName=west NodeHostname=%[2]s NodeAddr=127.0.0.1 Port=%[5]d CPUs=1 Gres=gpu:2
PartitionName=usual Nodes=ALL Default=YES PriorityTier=1
PartitionName=urgent Nodes=ALL PriorityTier=2
`

// withSlurm takes changes to the configuration, as old and new texts in turn.
func (u *user) withSlurm(changes ...string) *cluster {
	paths := needs(u, "munge slurmctld slurmd slurm-client util-linux", "munged", "slurmctld", "slurmd", "srun", "setpriv", "unshare")
	if os.Geteuid() != 0 {
		u.Skip("Slurm's daemons need root")
	}
	if out, err := exec.Command("unshare", "--pid", "--fork", "--mount-proc", "true").CombinedOutput(); err != nil {
		skipUnlessCI(u, "Slurm's daemons need PID namespaces: %v: %s", err, out)
	}
	dir := must(os.MkdirTemp("", "slurm")) // a test's own folder is too long for a socket
	c := &cluster{admin: newUserIn(u.TB, dir), slurmctld: paths[1], nodes: map[string]*job{}}
	u.Cleanup(func() {
		c.admin.expectNothingRunning()
		_ = os.RemoveAll(dir)
	})
	config := "SLURM_CONF=" + filepath.Join(dir, "slurm.conf")
	c.admin.env, u.env = append(c.admin.env, config), append(u.env, config)
	host, _, _ := strings.Cut(must(os.Hostname()), ".")
	change := strings.NewReplacer(changes...).Replace
	c.admin.write("slurm.conf", fmt.Sprintf(change(slurmConfig), dir, host, must(launcher.FreePort()), must(launcher.FreePort()), must(launcher.FreePort())))
	c.admin.write("gres.conf", change("NodeName=east,west Name=gpu File=/dev/null\nNodeName=east,west Name=gpu File=/dev/zero\n"))
	check(u, os.WriteFile(filepath.Join(dir, "key"), []byte(rand.Text()+rand.Text()), 0o600))

	c.startDaemon(paths[0], "--foreground", "--force", "--key-file=key", "--socket="+dir+"/munge", "--pid-file="+dir+"/munge.pid", "--seed-file="+dir+"/seed")
	await(u, "munge listens", time.Minute, func() bool { _, err := os.Stat(dir + "/munge"); return err == nil })
	c.startController()
	for _, node := range []string{"east", "west"} {
		c.nodes[node] = c.startDaemon(paths[2], "-D", "-N", node)
	}
	u.Cleanup(func() {
		if jobs := c.jobs("pending,running"); len(jobs) > 0 {
			c.run("scancel", jobs...)
		}
		if u.Failed() {
			u.Log(c.controller.stderr.String())
		}
	})
	await(u, "both nodes are idle", time.Minute, func() bool { return c.run("sinfo", "-h", "-N", "-p", "usual", "-o", "%t") == "idle\nidle\n" })
	return c
}

// startDaemon runs a daemon in a PID namespace of its own, as Slurm runs as root and kills by PIDs that it reads from
// /proc. The namespace's first process is a shell, so job steps outlive their daemon as on a real node. All of them
// end with the test, even if it crashes.
func (c *cluster) startDaemon(command ...string) *job {
	isolate := strings.Fields("--pdeathsig KILL unshare --pid --fork --mount-proc --kill-child sh -c")
	return c.admin.spawn("setpriv", slices.Concat(isolate, []string{`"$@"; sleep infinity; exit`, "sh"}, command)...)
}

// stopDaemon signals the daemon alone, and waits for its end.
func (c *cluster) stopDaemon(namespace *job, signal syscall.Signal) {
	shell := childOf(namespace.cmd.Process.Pid)
	c.admin.signalProcess(daemonOf(shell), signal)
	await(c.admin, "the daemon has ended", time.Minute, func() bool { return daemonOf(shell) == 0 })
}

// daemonOf finds the second process of a namespace, or returns 0. The shell also adopts job steps, which may have lower PIDs outside it.
func daemonOf(shell int) int {
	isDaemon := regexp.MustCompile(fmt.Sprintf(`(?s)\nPPid:\t%d\n.*\nNSpid:[\t\d]*\t2\n`, shell))
	for _, pid := range must(process.Pids()) {
		if status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid)); isDaemon.Match(status) {
			return int(pid)
		}
	}
	return 0
}

func (c *cluster) startController() {
	c.controller = c.startDaemon(c.slurmctld, "-D")
	await(c.admin, "Slurm's controller answers", time.Minute, func() bool { return strings.Contains(c.controller.stderr.String(), "Running as primary") })
}

func (c *cluster) run(program string, args ...string) string {
	time.Sleep(50 * time.Millisecond) // these are polled, and each is a call to the controller
	cmd := exec.Command(program, args...)
	cmd.Env = c.admin.env
	out, _ := cmd.Output()
	return string(out)
}

// jobs lists the ids of the jobs in these states.
func (c *cluster) jobs(state string) []string {
	return strings.Fields(c.run("squeue", "-h", "-t", state, "-o", "%i"))
}

func (c *cluster) expectNoJob() {
	c.admin.Helper()
	await(c.admin, "no job is left", time.Minute, func() bool { return len(c.jobs("pending,running")) == 0 })
}

func TestSlurmJobsSeeNoOtherProcesses(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.withSlurm()
	if seen := u.spawn("srun", "sh", "-c", "cat /proc/[0-9]*/comm; true").expect(0).stdout.String(); !strings.Contains(seen, "slurmd\n") || strings.Contains(seen, "srun\n") {
		t.Errorf("a job saw:\n%s", seen)
	}
}

func TestCancelledAndPreemptedJobsRunAgain(t *testing.T) {
	t.Parallel()
	u := newGatedUser(t)
	c := u.withSlurm()
	tuner := u.tune(3, "--slurm", "--gres=gpu:1", "--jobs", "3")
	first := u.awaitMeasuring(3)[1]
	c.run("scancel", first.job)
	second := u.awaitMeasuring(4)[3]
	c.admin.spawn("srun", "--partition=urgent", "--nodelist="+second.node, "true").expect(0)
	u.awaitMeasuring(5)
	u.openGate()
	tuner.expect(0, "will run again")
	trials := u.expectMeasured(3, 2)
	if !slices.ContainsFunc(trials, func(t trialJSON) bool { return strings.Contains(fmt.Sprint(t.Warnings), "CANCELLED") }) {
		t.Errorf("no trial says why it was lost: %+v", trials)
	}
	c.expectNoJob()
}

// Slurm may signal a job several times. A trial that left at the second would orphan workers that Slurm cannot find.
func TestTrialCleansUpHoweverOftenItIsSignalled(t *testing.T) {
	t.Parallel()
	u := newGatedUser(t)
	c := u.withSlurm()
	tuner := u.tune(2, "--slurm", "")
	first := u.trialProcess(u.awaitMeasuring(2)[1])
	c.run("scontrol", "update", "nodename=east,west", "state=drain", "reason=test")            // or the next trial would clean up
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP} { // alike ones might merge
		u.signalProcess(first, signal)
	}
	await(t, "the trial waits to run again", time.Minute, func() bool { return len(c.jobs("pending")) > 0 })
	tuner.signal(syscall.SIGINT)
	tuner.expect(130)
	u.expectNothingRunning()
}

func TestStudyOutlivesANodeDaemon(t *testing.T) {
	t.Parallel()
	u := newGatedUser(t)
	c := u.withSlurm()
	tuner := u.tune(5, "--slurm", "", "--jobs", "2")
	u.awaitMeasuring(3)
	c.stopDaemon(c.nodes["west"], syscall.SIGKILL)
	await(t, "the lost trial waits for the other node", 3*time.Minute, func() bool { return len(c.jobs("pending")) > 0 })
	u.openGate()
	tuner.expect(0)
	for _, trial := range u.expectMeasured(5, 1)[3:] {
		if trial.Where.Host != "east" {
			t.Errorf("trial %d ran on %s", trial.Number, trial.Where.Host)
		}
	}
	c.expectNoJob()
}

func TestJobThatEndsWhileSlurmIsDownIsReleased(t *testing.T) {
	t.Parallel()
	u := newGatedUser(t)
	c := u.withSlurm()
	tuner := u.tune(3, "--slurm", "")
	job := u.awaitMeasuring(2)[1].job
	c.stopDaemon(c.controller, syscall.SIGTERM)
	u.openGate()
	await(t, "the job cannot be given back", 2*time.Minute, func() bool { return strings.Contains(tuner.stderr.String(), "run: scancel "+job+"\n") })
	check(t, os.Remove(filepath.Join(u.dir, "open")))
	c.startController()
	u.awaitMeasuring(3)
	await(t, "the job is given back", time.Minute, func() bool { return !slices.Contains(c.jobs("running"), job) })
	u.openGate()
	tuner.expect(0)
	u.expectMeasured(3, 0)
	c.expectNoJob()
}

func TestTrialsAreStepsOfTheUsersOwnAllocation(t *testing.T) {
	t.Parallel()
	u := newGatedUser(t)
	u.withSlurm()
	u.openGate()
	script := `autotune --space space.yaml --study study --trials 3 --confirm 0 --jobs 2 --slurm '--export=ALL,HUB_TOKEN=private-token' && srun true`
	said := u.spawn("salloc", "--nodes=2", "sh", "-c", script).expect(0, "HUB_TOKEN=${HUB_TOKEN}").stderr.String()
	for _, trial := range u.expectMeasured(3, 0) {
		expectContains(t, said, "Granted job allocation "+trial.Where.Job+"\n")
	}
	if found := u.spawn("grep", "-rl", "private-token", "study").wait().stdout.String(); found != "" || u.launches()[0].getenv("HUB_TOKEN") != "private-token" {
		t.Errorf("the secret did not reach the server, or is in: %s", found)
	}
}

func TestPairGoesToANodeWithEnoughGPUsForBothSides(t *testing.T) {
	t.Parallel()
	u := newGatedUser(t)
	u.withSlurm("[4]d CPUs=1 Gres=gpu:2", "[4]d CPUs=1 Gres=gpu:1", "east,west Name=gpu File=/dev/zero", "west Name=gpu File=/dev/zero")
	u.openGate()
	u.write("space.yaml", widerIsBetterSpace)
	u.tune(2, "--slurm", "--gres=gpu:{gpus}", "--confirm", "2").expect(0, "restarting a confirmation pair")
	if trials := u.trials(); len(trials) != 7 || u.best().Verdict != "improved" {
		t.Errorf("%+v", trials)
	}
}

func TestPairStartsAgainWhenItsNodeIsDrained(t *testing.T) {
	t.Parallel()
	u := newGatedUser(t)
	c := u.withSlurm()
	u.write("free", "2")
	tuner := u.tune(2, "--slurm", "", "--confirm", "2", "--keep-flags")
	node := u.awaitMeasuring(3)[2].node
	c.run("scontrol", "update", "nodename="+node, "state=drain", "reason=test")
	u.openGate()
	tuner.expect(0, "restarting a confirmation pair")
	trials := u.trials()
	if len(trials) != 7 || trials[2].Role != "baseline, unpaired" || slices.ContainsFunc(trials[3:], func(t trialJSON) bool { return t.Where.Host == node }) {
		t.Errorf("%+v", trials)
	}
	c.expectNoJob()
}

func TestQueueTimeDoesNotCountAsStartUpTime(t *testing.T) {
	t.Parallel()
	u := newGatedUser(t)
	c := u.withSlurm()
	u.write("space.yaml", gatedServerSpace+"timeouts: {start: 4s}\n")
	u.write("free", "1")
	c.run("scontrol", "update", "nodename=west", "state=drain", "reason=test")
	tuner := u.tune(3, "--slurm", "", "--jobs", "2")
	u.awaitMeasuring(2)
	await(t, "a job waits", time.Minute, func() bool { return len(c.jobs("pending")) == 1 })
	waiting := time.Now()
	await(t, "it has waited longer than a server may take to start", time.Minute, func() bool { return time.Since(waiting) > 5*time.Second })
	u.openGate()
	tuner.expect(0, "waits in Slurm's queue")
	if last := u.expectMeasured(3, 0)[2]; last.Where.QueuedSeconds < 5 || last.Started.Before(waiting.Add(5*time.Second)) {
		t.Errorf("%+v", last)
	}
}

func TestSlurmsRefusalEndsTheRunAtOnce(t *testing.T) {
	t.Parallel()
	u := newGatedUser(t)
	c := u.withSlurm()
	u.tune(2, "--slurm", "--partition=nowhere").expect(2, "--slurm:", "nowhere")
	u.tune(2, "--slurm", "--gres=gpu:9").expect(2, "not available")
	u.tune(2, "--slurm", "--begin=now+1hour", "--time", "2s").expect(1, "the deadline passed before any worker")
	u.tune(2, "--slurm", "--no-such-option").expect(2, "no-such-option")
	c.expectNoJob()
}

func TestJobAsksForTheGPUsThatItsTrialNeeds(t *testing.T) {
	t.Parallel()
	u := newGatedUser(t)
	u.withSlurm()
	u.openGate()
	u.write("space.yaml", "env: {CUDA_VISIBLE_DEVICES: '6,7'}\n"+widerIsBetterSpace)
	u.tune(2, "--slurm", "--gres=gpu:{gpus}").expect(0)
	for _, l := range u.launches() {
		want := map[string]string{"1": "0", "2": "0,1"}[flagOf(l.Args, "--tensor-parallel-size")]
		if got := l.getenv("CUDA_VISIBLE_DEVICES"); got != want || want == "" {
			t.Errorf("%v saw the devices %q", l.Args, got)
		}
	}
	if launches := len(u.launches()); launches != 2 {
		t.Errorf("%d launches", launches)
	}
}
