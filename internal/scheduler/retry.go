package scheduler

import (
	"errors"
	"fmt"
	"slices"

	"autotune/internal/record"
	"autotune/internal/worker"
)

const (
	// maxLost is how often one launch may be lost to a cause that will repeat: a time limit, or anything on this machine.
	maxLost = 3
	// maxLostByChance allows for a cluster that pre-empts, and a network that fails.
	maxLostByChance = 10
	// maxInterfered is how many trials in a row run again as another process used their GPU. Where one is always
	// there, or only seems to be, the study must still go on.
	maxInterfered = 2
	// maxFrozen is how often one launch runs again as it was frozen. A machine that stalls in every trial must still
	// finish a study, so after that frozen trials are kept, until one runs without a freeze.
	maxFrozen = maxLost - 1
	// maxUnlucky is how often one launch runs again after a failure by chance. A port that is always taken is one that
	// the configuration asks for.
	maxUnlucky = 2
)

// retry leaves a lost job waiting for another worker. One that is lost time after time while others end is abandoned
// for this run, as something about it must exceed the worker's limits.
func (s *Scheduler) retry(job *activeJob, cause error) {
	ended := len(s.State.Ended())
	if job.lost++; job.lost == 1 {
		job.endedBefore = ended
	}
	remote, limit := s.Workers.Remote(), maxLost
	if remote && !errors.Is(cause, worker.ErrTimeLimit) {
		limit = maxLostByChance
	}
	switch {
	case job.lost < limit:
		s.Log.Warn("the trial will run again", "settings", job.Config.String())
	case job.Phase == record.PhaseSearch && (ended > job.endedBefore || remote && len(s.abandoned) < ended):
		s.Log.Warn(fmt.Sprintf("skipping a trial that was lost %d times", job.lost), "settings", job.Config.String())
		s.abandoned = append(s.abandoned, job.Config)
		s.remove(job)
	default:
		s.fail(job, cause)
	}
}

// RetryPair reports whether a pair whose worker went away between its launches should start again on another.
func RetryPair(err error, attempt int) bool {
	return errors.Is(err, worker.ErrGone) && attempt < maxLostByChance
}

func (s *Scheduler) interferedInARow() (count int) {
	for _, t := range slices.Backward(s.State.Trials) {
		if t.State != record.Interrupted && t.State != record.Running {
			break
		}
		if t.Interference {
			count++
		}
	}
	return count
}

func (s *Scheduler) connectFailed(job *activeJob, err, stopped error) {
	allocation := job.allocation
	job.allocation = nil
	if stopped != nil {
		s.Pool.Release(allocation)
		s.fail(job, stopped)
	} else if err := s.Pool.ConnectFailed(allocation, err, s.Log); errors.Is(err, worker.ErrGone) {
		s.workerGone(job, err)
	} else if err != nil {
		s.fail(job, err)
	}
}

// workerGone ends a job that was pinned to that worker. A check of it has nothing left to tell, so the failures that
// led to the check are the worker's.
func (s *Scheduler) workerGone(job *activeJob, err error) {
	if job.Role != nil || !s.retire(*job.Prefer, err) {
		s.fail(job, err)
		return
	}
	s.remove(job)
	if err := s.Recorder.End(nil, invalidate(s.startFailures(job.Prefer, nil))); err != nil {
		s.abort(err)
	}
}

// retire reports whether the study can go on without a worker.
func (s *Scheduler) retire(where record.Where, why error) bool {
	if !s.Pool.Retire(where) {
		return false
	}
	s.Log.Warn("a worker is excluded for the rest of this run", "worker", where.String(), "why", why)
	return true
}
