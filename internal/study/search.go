package study

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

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
		job.Deadline = s.history.trialDeadline() // a trial that overruns must not take the time that confirmation needs
		return &job, err
	})
	if errors.Is(err, plan.ErrOutOfTime) {
		ended, err = err.Error(), nil
	}
	if err != nil {
		return ended, err
	}
	return ended, s.history.checkMeasured()
}

// checkMeasured speaks up if the search tried other configurations than the baseline, and every one failed. One or two
// such failures are an ordinary result in a small space, unless the space names a flag that the engine lacks.
// One that was rejected for its answers has been measured, and has lost.
func (h *history) checkMeasured() error {
	baseline := h.Baseline()
	if baseline == nil {
		return nil
	}
	others := slices.DeleteFunc(h.comparable(), func(t *record.Trial) bool { return t.Number < baseline.Number || t.Has(baseline.Params) })
	measured := func(t *record.Trial) bool { return t.State != record.Failed || t.Failure.Code == record.BadOutput }
	if len(others) == 0 || slices.ContainsFunc(others, measured) {
		return nil
	}
	last := others[len(others)-1]
	err := fmt.Errorf("the search measured nothing but the baseline: every other trial failed (%d in all).\n"+
		"Trial %d was the last (%s): %s\nFix that, or allow more trials, and run again", len(others), last.Number, last.Failure.Code, last.Failure.Message)
	if len(others) > 2 || h.unknownIn(last) != nil {
		return err
	}
	h.log.Warn(strings.ReplaceAll(err.Error(), "\n", " "))
	return nil
}

// logDropped names each parameter that the search now leaves out, once in a run.
func (h *history) logDropped() {
	for _, name := range h.unknownParams() {
		if !slices.Contains(h.dropped, name) {
			h.dropped = append(h.dropped, name)
			h.log.Warn(fmt.Sprintf("dropped %s from the search: %s has no such flag", name, h.plan.Engine.Label()))
		}
	}
}

// next returns the job to run, or why there is none. While others are running, that may not be the end.
func (s searcher) next() (job scheduler.Job, ended string, err error) {
	h := s.history
	s.machine.refresh(h)
	h.logDropped()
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
	if errors.Is(err, search.ErrNothingInDoubt) {
		return job, "nothing is left in doubt: the performance model agrees with the launches, and expects no gain from another (--no-prediction searches on without it)", nil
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
	domain := h.domain(h.plan.SearchFilters()...)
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
