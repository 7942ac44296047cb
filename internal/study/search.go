package study

import (
	"context"
	"errors"
	"slices"

	"autotune/internal/plan"
	"autotune/internal/record"
	"autotune/internal/scheduler"
	"autotune/search"
	"autotune/spaces"
)

// searcher chooses the launches of the baseline and the search.
type searcher struct {
	history   *history
	machine   *machine
	scheduler *scheduler.Scheduler
}

// run returns why the search ended.
func (s searcher) run(ctx context.Context) (ended string, err error) {
	err = s.scheduler.Run(ctx, func() (*scheduler.Job, error) {
		if s.history.Baseline() == nil && s.scheduler.Active() > 0 {
			return nil, nil // the baseline fixes the load
		}
		job, reason, err := s.next()
		if ended = reason; ended != "" {
			return nil, nil
		}
		job.Deadline = s.history.searchEnd() // a trial that overruns must not take the time that confirmation needs
		return &job, err
	})
	if errors.Is(err, plan.ErrOutOfTime) {
		return err.Error(), nil
	}
	return ended, err
}

// next returns the job to run, or why there is none. While others are running, that may not be the end.
func (s searcher) next() (job scheduler.Job, ended string, err error) {
	h := s.history
	s.machine.refresh(h)
	if h.Baseline() == nil {
		job.Launch, err = h.nextBaseline()
	}
	tried := h.nextTry(s.scheduler.Pending())
	switch outOfTime := h.outOfTime(); {
	case errors.Is(err, errNoBaseline):
		return job, err.Error(), nil
	case tried == nil && h.Study.Budget > 0 && len(h.Ended())+s.scheduler.Active() >= h.Study.Budget:
		return job, "the trial budget is used up", nil
	case outOfTime != "":
		return job, outOfTime, nil
	case tried != nil:
		job.Launch = h.plan.Launch(record.PhaseSearch, tried, h.context())
	case h.Baseline() != nil:
		job, ended, err = s.nextInSearch()
	}
	if errors.Is(err, search.ErrExhausted) {
		return job, "the space is exhausted: every allowed configuration has been tried", nil
	}
	return job, ended, err
}

func (s searcher) nextInSearch() (job scheduler.Job, ended string, err error) {
	h := s.history
	if suspect, found := s.scheduler.SuspectWorker(); found && h.plan.Engine != nil {
		h.log.Info("launching the baseline again, to check whether the machine is causing these failures")
		return scheduler.Job{Launch: h.baselineLaunch(), Prefer: suspect, Pinned: h.plan.Options.Workers.Spread()}, "", nil
	}
	domain := h.domain()
	config, err := h.propose(domain, s.scheduler.Pending())
	if err == nil && h.plan.EndsWhenConverged() {
		ended, _ = search.Converged(h.searchArgs(domain, h.comparable()))
	}
	return scheduler.Job{Launch: h.plan.Launch(record.PhaseSearch, config, h.context())}, ended, err
}

// nextTry returns the first configuration of --try that has no result and is not pending, or nil.
func (h *history) nextTry(pending []spaces.Config) spaces.Config {
	baseline := h.Baseline()
	if baseline == nil {
		return nil
	}
	for _, changes := range h.plan.Tries {
		config, _ := h.plan.Try(baseline.Params, changes)
		if !slices.ContainsFunc(h.comparable(), func(t *record.Trial) bool { return t.Has(config) && t.State != record.Stopped }) &&
			!slices.ContainsFunc(pending, func(other spaces.Config) bool { return other.String() == config.String() }) {
			return config
		}
	}
	return nil
}

// isTry reports whether the user asked for a trial.
func (h *history) isTry(t *record.Trial) bool {
	return slices.ContainsFunc(h.plan.Tries, func(changes spaces.Config) bool {
		config, _ := h.plan.Try(h.Baseline().Params, changes)
		return t.Has(config)
	})
}
