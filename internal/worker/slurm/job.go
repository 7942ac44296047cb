package slurm

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"autotune/internal/trial"
	"autotune/internal/worker"
	"autotune/internal/worker/process"
	"autotune/internal/worker/slurm/srun"
)

const pollInterval = 5 * time.Second

// srunSignals end a job gently first. SIGTERM makes srun kill the trial before it can clean up.
var srunSignals = []syscall.Signal{trial.StopSignal, syscall.SIGTERM}

var (
	queuedJob = regexp.MustCompile(`job (\d+) queued and waiting`)
	// What Slurm would say again however long we waited.
	permanentRejection = regexp.MustCompile(`(?i)node configuration is not available|invalid|unrecognized option|not be satisfied|configuration source|access/permission denied|execve\(\)`)
	// The short names of the states in which a node takes no job. A star marks one that does not respond.
	nodeOutOfService = regexp.MustCompile(`down|drain|drng|fail|maint|inval|unk|\*`)
)

// rejection is the error of a job that Slurm will never start.
type rejection struct{ error }

// job is an srun.
type job struct {
	process.Remote
	machine trial.Machine
	queued  atomic.Pointer[string] // its id, once srun has printed it
	cluster *cluster
}

// submit returns once the job has started, however long that takes.
func (c *cluster) submit(ctx context.Context, spec srun.Job, notify func(string)) (_ *job, err error) {
	binary, err := os.Executable()
	if err != nil {
		return nil, err
	}
	// An srun in the queue does not read its input, so only a signal tells it that we were killed.
	cmd := exec.Command("srun", append(c.srun.Arguments(spec), strings.TrimSuffix(binary, " (deleted)"), "trial")...)
	cmd.SysProcAttr = parentDeathSignal(trial.StopSignal)
	j := &job{cluster: c}
	j.Process, err = process.Start(cmd, trial.HeartbeatTimeout, func(line string) {
		if match := queuedJob.FindStringSubmatch(line); match != nil {
			j.queued.Store(&match[1])
			notify("job " + match[1] + " waits in Slurm's queue")
		}
	})
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			j.stop()
		}
	}()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	if spec.Node != "" {
		go c.watchNode(ctx, spec.Node, stop)
	}
	if err := j.AwaitHello(ctx, 0, srunSignals...); err != nil {
		switch output := j.Stderr(); {
		case strings.Contains(output, "execve()"):
			return nil, rejection{fmt.Errorf("%w\nThe nodes must see %s: put it on a shared file system", err, binary)}
		case ctx.Err() == nil && j.queued.Load() == nil && permanentRejection.MatchString(output):
			return nil, rejection{err}
		}
		return nil, err
	}
	joined, err := process.Join(ctx, j.Process, c.setup)
	if err != nil {
		return nil, fmt.Errorf("node %s: %w", j.Hello.Node, err)
	}
	j.Remote = joined
	j.machine, err = j.Describe(ctx)
	return j, err
}

// watchNode gives up on a node that has left service: Slurm would keep a job that names it waiting for good.
func (c *cluster) watchNode(ctx context.Context, node string, giveUp context.CancelCauseFunc) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(pollInterval):
		}
		args := append(c.srun.Clusters(), "--noheader", "--nodes="+node, "--format=%t")
		if state, err := exec.CommandContext(ctx, "sinfo", args...).Output(); err == nil && nodeOutOfService.Match(state) {
			giveUp(fmt.Errorf("%w: node %s is %s", worker.ErrGone, node, strings.Fields(string(state))[0]))
		}
	}
}

const commandTimeout = 30 * time.Second

var noAnswer = regexp.MustCompile(`(?i)unable to contact|timed out|zero bytes|communication|standby`)

// id is what scancel takes. Inside the user's own allocation that is the step alone.
func (j *job) id() string {
	_, joined := j.cluster.srun.Value("--jobid")
	switch queued := j.queued.Load(); {
	case queued != nil:
		return *queued
	case j.Hello.Job == "":
		return ""
	case joined, j.Hello.Job == os.Getenv("SLURM_JOB_ID"), j.Hello.Job == os.Getenv("SLURM_JOBID"):
		return j.Hello.Job + "." + j.Hello.Step
	}
	return j.Hello.Job
}

// stop cancels the job however srun ended. One that ends while Slurm's controller is away cannot give its job back,
// and the job would keep its GPUs until its time limit.
func (j *job) stop() {
	j.Stop(process.ExitWait, srunSignals...)
	id := j.id()
	if id == "" || j.cluster.cancel(id) {
		return
	}
	j.cluster.setup.Log.Warn("Slurm does not answer, so a job is not cancelled yet; if autotune ends first, run: scancel " + id)
	go func() {
		for range time.Tick(pollInterval) {
			if j.cluster.cancel(id) {
				return
			}
		}
	}()
}

// cancel reports whether Slurm answered. Mostly it says that the job has ended already.
func (c *cluster) cancel(id string) (answered bool) {
	ctx, cancel := context.WithTimeout(context.Background(), commandTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, "scancel", append(c.srun.Clusters(), id)...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // out of Ctrl-C's reach
	output, _ := cmd.CombinedOutput()
	return ctx.Err() == nil && !noAnswer.Match(output)
}
