package scheduler

import (
	"context"
	"errors"
	"slices"
	"time"

	"autotune/internal/plan"
	"autotune/internal/record"
	"autotune/internal/trial"
	"autotune/internal/worker"
)

type completion struct {
	trial.Result
	err          error // the worker gave no result
	stopped      error // why we asked it to stop, if we did
	interference string
	at           time.Time
}

// execute is the one part that runs on the job's own goroutine.
func (s *Scheduler) execute(job *activeJob, allocation *worker.Allocation) {
	ctx, cancel := plan.WithDeadline(s.ctx, job.Deadline)
	defer cancel()
	session, err := allocation.Connect(ctx, func(news string) { s.Log.Info(news) })
	if err != nil {
		stopped := context.Cause(ctx)
		s.events <- func() { s.connectFailed(job, err, stopped) }
		return
	}
	begun := make(chan *trial.Spec, 1)
	s.events <- func() { begun <- s.begin(job, session.Where()) }
	spec := <-begun
	if spec == nil {
		session.Close()
		s.events <- func() { s.Pool.Release(allocation); s.remove(job) }
		return
	}
	var c completion
	c.Result, c.err = session.Run(ctx, *spec, func(progress trial.Progress) {
		s.events <- func() { s.Recorder.Progress(s.State.Trial(job.number), progress) }
	})
	c.at, c.stopped = time.Now(), context.Cause(ctx)
	if s.Interference != nil && !s.Workers.Remote() && len(c.GPUs) > 0 { // a Slurm job's GPU is another's once it has ended
		c.interference = s.Interference(c.GPUs)
	}
	s.events <- func() { s.complete(job, c) }
}

// begin returns nil if the run has ended, and the trial must not start.
func (s *Scheduler) begin(job *activeJob, where *record.Where) *trial.Spec {
	if s.Pool.Connected(job.allocation); s.ctx.Err() != nil {
		return nil
	}
	t, spec, err := s.Recorder.Begin(job.Launch, where)
	if err != nil {
		s.abort(err)
		return nil
	}
	job.number, spec.KeepIfFrozen = t.Number, s.stalls || job.frozen >= maxFrozen
	spec.FirstLaunch = !slices.ContainsFunc(s.State.Trials, func(earlier record.Trial) bool { return earlier.StartSeconds > 0 && earlier.Where.Overlaps(where) })
	return &spec
}

// complete records a job's trial, and then removes the job or leaves it to run again.
func (s *Scheduler) complete(job *activeJob, c completion) {
	s.Pool.Release(job.allocation)
	t := s.State.Trial(job.number)
	job.allocation, job.number, s.last = nil, 0, t.Number
	t.State, t.Seconds = record.Interrupted, c.at.Sub(t.Started).Seconds()
	var invalidated []*record.Trial
	var fault error // of the worker
	faulty := *t.Where
	if c.interference != "" {
		c.interference = "another process used the GPU: " + c.interference
		c.Warnings = append(c.Warnings, c.interference)
	}
	if c.culprit() == Machine {
		c.Error = "a disk is full: " + c.Failure.Message
	}
	unlucky := c.culprit() == Chance && job.unlucky < maxUnlucky
	switch {
	case c.err != nil && c.stopped == nil:
		t.Warnings = []string{c.err.Error()}
	case c.Error != "":
		fault, faulty.GPUs = errors.New(c.Error), nil
	case c.Discarded:
		t.Warnings = c.Warnings
		job.frozen++
	case unlucky:
		t.Warnings = []string{"another program took the server's port, so the trial will run again: " + c.Failure.Message}
		job.unlucky++
	case c.interference != "" && s.interferedInARow() < maxInterfered:
		t.Interference, t.Warnings = true, []string{c.interference}
	case c.err == nil:
		t.Reading, s.stalls = c.Reading, c.Frozen
		s.Recorder.Grade(t)
		invalidated, fault = s.judgeBaselineCheck(t)
	}
	if t.State == record.OK {
		s.Pool.Succeeded()
	}
	switch err := s.Recorder.End(t, invalidated); {
	case err != nil:
		s.fail(job, err)
	case c.err != nil && c.stopped != nil:
		s.fail(job, c.stopped)
	case errors.Is(c.err, worker.ErrLost):
		s.retry(job, c.err)
	case c.err != nil:
		s.fail(job, c.err)
	case fault != nil && !s.retire(faulty, fault):
		s.fail(job, fault)
	case t.Interference, c.Discarded, unlucky: // it waits to run again
	case c.Error == "" || job.Pinned && job.Role == nil:
		s.remove(job)
	}
}
