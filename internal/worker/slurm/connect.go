package slurm

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"

	"autotune/internal/worker"
	"autotune/internal/worker/process"
	"autotune/internal/worker/slurm/srun"
)

const (
	firstJobAttempts = 5
	// An srun that lasted so long was in the queue, so Slurm was up.
	surelyQueued = 5 * time.Minute
)

func (c *cluster) firstJob(ctx context.Context) (worker.Host, error) {
	if _, err := exec.LookPath("srun"); err != nil {
		return worker.Host{}, worker.Refusef("--slurm: %w; run autotune on a login node", err)
	}
	log := c.setup.Log
	log.Info("asking Slurm for a first job, to inspect a node")
	submit := func() (*job, error) {
		j, err := c.submit(ctx, srun.Job{GPUs: max(c.setup.GPUs, c.options.GPUsPerTrial)}, func(news string) { log.Info(news) })
		if errors.As(err, new(rejection)) || errors.As(err, new(worker.Refusal)) {
			return nil, backoff.Permanent(worker.Refusef("%w", err))
		}
		return j, err
	}
	j, err := backoff.Retry(ctx, submit, backoff.WithBackOff(worker.NewBackOff()), backoff.WithMaxTries(firstJobAttempts),
		backoff.WithMaxElapsedTime(0), // a job may wait in the queue all night
		backoff.WithNotify(func(err error, _ time.Duration) { log.Warn("the job will be resubmitted", "why", err) }))
	switch {
	case err == nil:
		return worker.Host{Name: j.Hello.Node, Machine: j.machine, Remote: true, Programs: j, Close: j.stop, Connect: c.connect}, nil
	case ctx.Err() != nil:
		return worker.Host{}, context.Cause(ctx)
	}
	return worker.Host{}, fmt.Errorf("--slurm: %w", err)
}

func (c *cluster) connect(ctx context.Context, a *worker.Allocation, notify func(string)) (worker.Session, error) {
	spec, submitted := srun.Job{GPUs: a.GPUCount, Exclude: a.Avoid}, time.Now()
	if a.Pinned { // a mere preference is not worth the longer wait
		spec.Node = a.Prefer.Host
	}
	j, err := c.submit(ctx, spec, notify)
	if err != nil {
		return nil, c.submitFailed(spec, err, time.Since(submitted))
	}
	gpus := worker.Host{Machine: j.machine}.GPUs()
	if first := c.host.GPUs(); len(first) > 0 && !c.options.MixedGPUs && (len(gpus) == 0 || !worker.AllSameModel(gpus, first[0])) {
		j.stop()
		why := fmt.Sprintf("it has %s, and the study runs on %s; --mixed-gpus allows that", worker.Models(gpus...), worker.Models(first[0]))
		c.setup.Log.Warn("excluding a node", "node", j.Hello.Node, "why", why)
		c.mu.Lock()
		defer c.mu.Unlock()
		c.excluded = append(c.excluded, j.Hello.Node)
		return nil, worker.ErrReallocate
	}
	available := len(gpus)
	if c.srun.Sized() {
		available = min(available, spec.GPUs)
	}
	s := process.NewSession(j.Process, a, j.Hello.Node, gpus[:c.gpuCount(a.Request, available)])
	s.Slot, s.Where().Job = j.Slot(a.Slot), j.Hello.Job
	if j.queued.Load() != nil {
		s.Where().QueuedSeconds = time.Since(submitted).Seconds()
	}
	s.Finish = func(bool) error { // Slurm ends what a killed trial leaves
		j.stop()
		return nil
	}
	s.HitTimeLimit = func(why string) bool { return strings.Contains(why, "DUE TO TIME LIMIT") }
	return s, nil
}

// submitFailed learns what it can from a job that did not start, and returns the error that tells the pool what to do.
func (c *cluster) submitFailed(spec srun.Job, err error, waited time.Duration) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch rejected := errors.As(err, new(rejection)); {
	case rejected && spec.Node != "":
		if c.srun.Sized() && spec.GPUs > 1 {
			c.lacks[spec.Node] = spec.GPUs
		}
		return fmt.Errorf("%w: %w", worker.ErrGone, err)
	case rejected && c.srun.Sized() && spec.GPUs > c.minGPUs:
		c.setup.Log.Warn(fmt.Sprintf("Slurm grants no job of %d GPUs, so the search skips configurations that need that many", spec.GPUs), "why", err)
		c.maxGPUs = min(c.maxGPUs, spec.GPUs-1)
		return worker.ErrReallocate
	case rejected:
		return backoff.Permanent(err)
	case waited > surelyQueued:
		return worker.Reachable{Err: err}
	}
	return err
}
