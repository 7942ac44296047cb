package slurm

import (
	"context"
	"os"
	"os/exec"
	"regexp"
	"syscall"
	"time"

	"autotune/internal/worker/process"
)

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
