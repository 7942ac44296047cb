// Package scheduler gives launches to workers, retries those that are lost, and decides whose fault a failure is.
//
// All state belongs to the goroutine that calls Run. Each running job has a goroutine of its own, which changes
// nothing: it sends events for Run to carry out.
package scheduler

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/hashicorp/go-hclog"

	"autotune/internal/plan"
	"autotune/internal/record"
	"autotune/internal/trial"
	"autotune/internal/worker"
	"autotune/probe"
	"autotune/spaces"
)

// Job is a launch, and where and when it may run.
type Job struct {
	plan.Launch
	Deadline time.Time // zero for none
	// Prefer is the worker to prefer. With Pinned, no other will do.
	Prefer      *record.Where
	Pinned      bool
	Avoid       []string // hosts
	MinHostGPUs int      // that the other side of its pair needs
}

func (j Job) request() worker.Request {
	r := j.Request()
	r.Alone, r.MinHostGPUs, r.Prefer, r.Pinned, r.Avoid = j.Role != nil, j.MinHostGPUs, j.Prefer, j.Pinned, j.Avoid
	return r
}

// Recorder keeps the trials that a scheduler runs. A trial's address is good until the next Begin.
type Recorder interface {
	// Begin stores a running trial, and says what it is to do.
	Begin(plan.Launch, *record.Where) (*record.Trial, trial.Spec, error)
	Progress(*record.Trial, trial.Progress)
	// Grade sets a trial's state from its reading.
	Grade(*record.Trial)
	// End stores a trial that has ended, unless it is nil, and earlier ones whose failures no longer count.
	End(t *record.Trial, invalidated []*record.Trial) error
}

// Scheduler runs jobs on a pool's workers.
type Scheduler struct {
	Pool     *worker.Pool
	Workers  worker.Options
	State    *record.Snapshot // to which the Recorder adds
	Recorder Recorder
	// Feasible reports whether the search still takes a configuration to be possible.
	Feasible func(spaces.Config) bool
	// Interference, if not nil, says how other processes use the GPUs of a trial that has just ended, or returns "".
	// It is called on the job's goroutine, and may take its time.
	Interference func(used []probe.Usage) string
	Log          hclog.Logger

	active    []*activeJob    // oldest first
	abandoned []spaces.Config // lost too often to try again in this run
	stalls    bool            // the last trial that was kept had been frozen

	// Of the current Run.
	ctx    context.Context
	abort  context.CancelCauseFunc
	events chan func()
	last   int // the trial that ended last
	// drained says that there was no job when last asked, and that none has ended since.
	drained bool
}

// activeJob is a job that waits for a worker or runs on one.
type activeJob struct {
	Job
	allocation   *worker.Allocation // nil while it waits
	number       int                // of its trial, once that has begun
	lost, frozen int
	unlucky      int
	// endedBefore counts the study's ended trials when it was first lost.
	endedBefore int
}

// Active counts the jobs that wait or run.
func (s *Scheduler) Active() int { return len(s.active) }

// Pending lists the configurations that have no result and must not be proposed again.
func (s *Scheduler) Pending() []spaces.Config {
	pending := slices.Clone(s.abandoned)
	for _, job := range s.active {
		pending = append(pending, job.Config)
	}
	return pending
}

// Run runs the jobs that next returns, as far as there is capacity, until it returns nil and all have ended.
// It returns the cause if ctx ends first, and [plan.ErrOutOfTime] if a job's own deadline passes.
func (s *Scheduler) Run(ctx context.Context, next func() (*Job, error)) error {
	s.events, s.last, s.drained = make(chan func(), worker.MaxJobs), 0, false
	s.ctx, s.abort = context.WithCancelCause(ctx)
	defer s.abort(nil)
	for {
		// What has happened comes first: it frees workers, and informs the next proposal.
		select {
		case event := <-s.events:
			event()
			continue
		default:
		}
		waiting := s.dispatch()
		if !waiting && !s.drained && s.ctx.Err() == nil && (len(s.active) == 0 || s.Pool.HasCapacity()) {
			if job, err := next(); err != nil {
				s.abort(err)
			} else if s.drained = job == nil; job != nil {
				s.active = append(s.active, &activeJob{Job: *job})
			}
			continue
		}
		if len(s.active) == 0 {
			return context.Cause(s.ctx)
		}
		var interrupted <-chan struct{}
		if waiting {
			interrupted = s.ctx.Done()
		}
		select {
		case event := <-s.events:
			event()
		case <-s.Pool.NextRetry():
		case <-interrupted:
		}
	}
}

// RunOne runs a job to its end, again if need be, and returns its last trial.
func (s *Scheduler) RunOne(ctx context.Context, job Job) (record.Trial, error) {
	queued := &job
	err := s.Run(ctx, func() (next *Job, _ error) {
		next, queued = queued, nil
		return next, nil
	})
	if t := s.State.Trial(s.last); t != nil && t.State != record.Interrupted && errors.Is(err, context.Cause(ctx)) || err == nil {
		return *t, nil // also where ctx ended too late to stop it
	}
	return record.Trial{}, err
}

// dispatch allocates workers in order, so that a job that needs many GPUs is not starved. It reports whether any still waits.
func (s *Scheduler) dispatch() (waiting bool) {
	for _, job := range slices.Clone(s.active) {
		if job.allocation != nil {
			continue
		}
		if !job.Deadline.IsZero() && time.Now().After(job.Deadline) {
			s.abort(plan.ErrOutOfTime)
		}
		if s.ctx.Err() != nil {
			s.remove(job)
			continue
		}
		if s.rejectTooWide(job) {
			continue
		}
		allocation, err := s.Pool.Allocate(job.request())
		switch {
		case err != nil:
			s.workerGone(job, err)
		case allocation == nil:
			return true
		default:
			job.allocation = allocation
			go s.execute(job, allocation)
		}
	}
	return false
}

// rejectTooWide removes a job that needs more GPUs than are left, as its failure would be blamed on its settings.
func (s *Scheduler) rejectTooWide(job *activeJob) bool {
	switch tooWide := s.Pool.CheckGPUCount(job.request()); {
	case tooWide == nil:
		return false
	case job.Phase == record.PhaseBaseline && s.State.Baseline() == nil: // its failure leads on to the next that may run
		return false
	case job.Phase != record.PhaseSearch: // not wrapped, as the input is not at fault
		s.fail(job, errors.New(tooWide.Error()+"; run the same command again on a machine with enough GPUs"))
	case s.Feasible(job.Config): // the search would only propose its like again, so a launch must teach it
		return false
	default:
		s.remove(job)
	}
	return true
}

func (s *Scheduler) remove(job *activeJob) {
	s.active, s.drained = slices.DeleteFunc(s.active, func(other *activeJob) bool { return other == job }), false
}

func (s *Scheduler) fail(job *activeJob, cause error) {
	s.abort(cause)
	s.remove(job)
}
