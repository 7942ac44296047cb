package worker

import (
	"context"
	"os"
	"os/exec"
	"regexp"
	"syscall"
	"time"
)

const commandTimeout = 30 * time.Second

var noAnswer = regexp.MustCompile(`(?i)unable to contact|timed out|zero bytes|communication|standby`)

// id is what scancel takes. Inside the user's own allocation that is the step alone.
func (j *job) id() string {
	_, joined := j.cluster.options.value("--jobid")
	switch queued := j.queued.Load(); {
	case queued != nil:
		return *queued
	case j.hello.Job == "":
		return ""
	case joined, j.hello.Job == os.Getenv("SLURM_JOB_ID"), j.hello.Job == os.Getenv("SLURM_JOBID"):
		return j.hello.Job + "." + j.hello.Step
	}
	return j.hello.Job
}

// end cancels the job however srun ended. One that ends while Slurm's controller is away cannot give its job back,
// and the job would keep its GPUs until its time limit.
func (j *job) end() {
	j.process.end(exitWait, srunSignals...)
	id := j.id()
	if id == "" || j.cluster.cancel(id) {
		return
	}
	j.cluster.setup.Log.Warn("Slurm does not answer, so a job is not yet given back; if autotune ends first, run: scancel " + id)
	go func() {
		for time.Sleep(nodePollInterval); !j.cluster.cancel(id); {
			time.Sleep(nodePollInterval)
		}
	}()
}

// cancel reports whether Slurm answered. Mostly it says that the job has ended already.
func (c *onSlurm) cancel(id string) (answered bool) {
	ctx, cancel := context.WithTimeout(context.Background(), commandTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, "scancel", append(c.options.clusters(), id)...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // out of Ctrl-C's reach
	said, _ := cmd.CombinedOutput()
	return ctx.Err() == nil && !noAnswer.Match(said)
}
