// Package e2e tests the built program as users run it, against scripted servers and real engines.
package e2e

import (
	"bytes"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/shirou/gopsutil/v3/process"

	_ "autotune/internal/cli" // so that a change to the program makes cached results stale
	"autotune/internal/testproc"
)

// binDir holds autotune, and this test program under the names of the servers that it plays.
var binDir string

func TestMain(m *testing.M) {
	switch filepath.Base(os.Args[0]) {
	case "vllm", "server", "python":
		runScriptedServer()
	case "docker":
		runDockerClient()
	case "worker":
		runDetachedWorker()
	}
	code, err := buildAndRun(m)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

func buildAndRun(m *testing.M) (code int, err error) {
	if binDir, err = os.MkdirTemp("", "autotune-e2e"); err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(binDir)) }()
	build := exec.Command("go", "build", "-o", binDir, "autotune/cmd/autotune")
	if flag.Parse(); *recordFrom != "" {
		build = exec.Command("cp", *recordFrom, filepath.Join(binDir, "autotune"))
	}
	if out, err := build.CombinedOutput(); err != nil {
		return 0, fmt.Errorf("building autotune: %w\n%s", err, out)
	}
	self, err := os.Executable()
	for _, name := range []string{"vllm", "server"} {
		err = errors.Join(err, os.Symlink(self, filepath.Join(binDir, name)))
	}
	if err != nil {
		return 0, err
	}
	return m.Run(), nil
}

// user is someone at a shell, in an empty folder.
type user struct {
	testing.TB
	dir   string
	env   []string
	owner testproc.Owner
}

// newUserIn has this process's environment, and leaves it to the caller to check that nothing is left running.
func newUserIn(t testing.TB, dir string) *user {
	owner := testproc.NewOwner()
	return &user{TB: t, dir: dir, env: append(os.Environ(), owner.Env()), owner: owner}
}

func newUser(t testing.TB) *user {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	check(t, err)
	u := newUserIn(t, dir)
	// No GPUs unless a test provides them, so that tests neither lock nor depend on real ones.
	u.env = append(u.env, "PATH="+binDir+":"+os.Getenv("PATH"), "XDG_CACHE_HOME="+dir, "TMPDIR="+dir, "CUDA_VISIBLE_DEVICES=")
	t.Cleanup(u.expectNothingRunning)
	return u
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (u *user) write(name, content string) {
	u.Helper()
	check(u, os.WriteFile(filepath.Join(u.dir, name), []byte(content), 0o644))
}

func (u *user) read(name string) string {
	content, _ := os.ReadFile(filepath.Join(u.dir, name))
	return string(content)
}

type syncBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *syncBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *syncBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

// job is a command that a user has started, in a process group of its own as a shell would put it.
type job struct {
	*user
	cmd            *exec.Cmd
	stdout, stderr syncBuffer
}

func (u *user) spawn(program string, args ...string) *job {
	u.Helper()
	j := &job{user: u, cmd: exec.Command(program, args...)}
	j.cmd.Dir, j.cmd.Env, j.cmd.Stdout, j.cmd.Stderr = u.dir, u.env, &j.stdout, &j.stderr
	j.cmd.SysProcAttr, j.cmd.WaitDelay = &syscall.SysProcAttr{Setpgid: true}, time.Second
	check(u, j.cmd.Start())
	u.Cleanup(func() {
		if j.cmd.ProcessState == nil {
			j.signal(syscall.SIGKILL)
			j.wait()
		}
	})
	return j
}

func (u *user) start(args ...string) *job {
	u.Helper()
	return u.spawn(filepath.Join(binDir, "autotune"), args...)
}

// signal reaches the job's whole process group, as a terminal's Ctrl-C does. The job may have ended already.
func (j *job) signal(signal syscall.Signal) { _ = testproc.SignalGroup(j.cmd, signal) }

// signalProcess fails the test, and sends nothing, unless the process descends from one of the user's commands.
func (u *user) signalProcess(pid int, signal syscall.Signal) {
	u.Helper()
	check(u, u.owner.Signal(pid, signal))
}

func (j *job) wait() *job {
	_ = j.cmd.Wait()
	return j
}

// expect waits for the job, and checks its exit status and what it said on standard error.
func (j *job) expect(status int, said ...string) *job {
	j.Helper()
	if j.cmd.ProcessState == nil {
		j.wait()
	}
	if got := j.cmd.ProcessState.ExitCode(); got != status {
		j.Fatalf("%v: exit status %d, want %d\n%s%s", j.cmd.Args[1:], got, status, j.stderr.String(), j.stdout.String())
	}
	expectContains(j, j.stderr.String(), said...)
	return j
}

func expectContains(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

func (j *job) decode(into any) {
	j.Helper()
	if err := json.Unmarshal([]byte(j.stdout.String()), into); err != nil {
		j.Fatalf("standard output is not JSON alone: %v\n%s", err, j.stdout.String())
	}
}

// tune starts a study of space.yaml in the folder "study".
func (u *user) tune(trials int, flags ...string) *job {
	u.Helper()
	return u.start(append([]string{"--space", "space.yaml", "--study", "study", "--confirm", "0", "--trials", strconv.Itoa(trials)}, flags...)...)
}

// The JSON shapes are written out again here, as an outside program would.
type configuration struct {
	Params  map[string]any
	Command string
	Metrics map[string]float64
}

type trialJSON struct {
	Number             int
	Phase, State, Role string
	Bounds             map[string]float64
	configuration
	Seconds float64
	Errors  map[string]int
	Levels  []struct{ Rate float64 }
	Classes map[string]struct{ OK int }
	Engine  struct {
		KVCapacityTokens int     `json:"kv_capacity_tokens"`
		PeakRunning      float64 `json:"peak_running"`
		Preemptions      *float64
	}
	Failure struct{ Code, Message string }
	GPUs    []struct {
		UUID            string
		PeakMemoryBytes uint64  `json:"peak_memory_bytes"`
		MeanUtilization float64 `json:"mean_utilization"`
	}
	Findings  findingsJSON
	Effective []struct{ Flag, Asked, Applied string }
	Logs      string
	Started   time.Time
	Pair      int
	Warnings  []string
	Where     struct {
		Host, Job     string
		GPUs          []struct{ UUID string }
		Cores         []int
		QueuedSeconds float64 `json:"queued_seconds"`
	}
}

type bestJSON struct {
	Verdict string
	configuration
	Baseline, Lossless configuration
	Gain               struct {
		Estimate, Low, High float64
		Pairs               int
	}
	Front []configuration
	Lossy []string
}

func (u *user) trials() (trials []trialJSON) {
	u.Helper()
	u.start("trials", "--study", "study", "--json").expect(0).decode(&trials)
	return trials
}

func (u *user) best() (best bestJSON) {
	u.Helper()
	u.start("best", "--study", "study", "--json").expect(0).decode(&best)
	return best
}

func ended(trials []trialJSON) []trialJSON {
	return slices.DeleteFunc(slices.Clone(trials), func(t trialJSON) bool { return t.State != "ok" && t.State != "failed" })
}

// await polls less often as it goes on, to leave the processors to what it waits for.
func await(t testing.TB, what string, timeout time.Duration, happened func() bool) {
	t.Helper()
	for start := time.Now(); !happened(); time.Sleep(5*time.Millisecond + min(time.Since(start)/20, 100*time.Millisecond)) {
		if time.Since(start) > timeout {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// processesIn finds what runs in a folder. Whatever a test starts inherits its own, however it hides otherwise.
func processesIn(dir string) []int {
	var found []int
	pids, _ := process.Pids()
	for _, pid := range pids {
		if cwd, err := (&process.Process{Pid: pid}).Cwd(); err == nil && cwd == dir {
			found = append(found, int(pid))
		}
	}
	return found
}

// childOf returns a process's child with the lowest PID, or 0 if it has none.
func childOf(parent int) int {
	for _, pid := range must(process.Pids()) {
		if ppid, err := (&process.Process{Pid: pid}).Ppid(); err == nil && int(ppid) == parent && parent != 0 {
			return int(pid)
		}
	}
	return 0
}

func (u *user) expectNothingRunning() {
	u.Helper()
	defer func() {
		for _, pid := range processesIn(u.dir) {
			command, _ := (&process.Process{Pid: int32(pid)}).Cmdline()
			u.Logf("process %d is left: %s", pid, command)
		}
	}()
	await(u, "no process is left", time.Minute, func() bool { return len(processesIn(u.dir)) == 0 })
}
