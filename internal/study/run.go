package study

import (
	"context"
	"errors"
	"time"

	"autotune/internal/record"
	"autotune/internal/trial"
	"autotune/search"
)

// Observer is told what a study does, on the goroutine that runs it.
type Observer interface {
	TrialProgress(*record.Snapshot, *record.Trial, trial.Progress)
	TrialEnded(*record.Snapshot, *record.Trial)
}

// Run searches until the budget, the deadline or the space ends, and then confirms the winner.
// If ctx ends first, it returns ctx's error.
func (s *Study) Run(ctx context.Context, observer Observer) error {
	return s.run(ctx, observer, s.searchAndConfirm)
}

func (s *Study) searchAndConfirm(ctx context.Context) error {
	ended, err := s.search(ctx)
	if err != nil {
		return err
	}
	outcome := &s.state.Study.Outcome
	if outcome.Baseline != 0 && s.options.Confirm > 0 {
		s.log.Info("the search is over: " + ended)
		outcome.Confirmation = nil
		if outcome.Confirmation, err = s.confirm(ctx); err != nil {
			return err
		}
	}
	outcome.Ended = ended
	return nil
}

// run gives the steps a clean machine and a context that ends at the deadline, and saves what they conclude.
func (s *Study) run(ctx context.Context, observer Observer, steps func(context.Context) error) error {
	s.observer = observer
	if err := s.pool.Refresh(ctx, s.log); err != nil {
		return err
	}
	s.warnOfGPUs()
	ctx, cancel := until(ctx, s.state.Study.Deadline)
	defer cancel()
	if err := steps(ctx); err != nil {
		return err
	}
	return s.store.Save(&s.state.Study)
}

func until(ctx context.Context, deadline time.Time) (context.Context, context.CancelFunc) {
	if deadline.IsZero() {
		return context.WithCancel(ctx)
	}
	return context.WithDeadlineCause(ctx, deadline, errOutOfTime)
}

// search returns why it ended.
func (s *Study) search(ctx context.Context) (ended string, err error) {
	_, err = s.fly(ctx, func() (c candidate, offered bool, err error) {
		if s.state.Study.Outcome.Baseline == 0 && len(s.underWay()) > 0 {
			return c, false, nil // the baseline fixes the load
		}
		c, ended, err = s.next()
		c.until = s.searchEnd() // a trial that overruns must not take the time that confirmation needs
		return c, ended == "", err
	})
	if errors.Is(err, errOutOfTime) {
		return err.Error(), nil
	}
	return ended, err
}

// underWay lists the launches that have been chosen and have not ended.
func (s *Study) underWay() []*flight {
	if s.fleet == nil {
		return nil
	}
	return s.fleet.flights
}

func (s *Study) endsWhenConverged() bool { return s.options.Trials == 0 && s.options.Deadline.IsZero() }

// next returns the launch to make, or why there is none. While others are under way, that may not be the end.
func (s *Study) next() (c candidate, ended string, err error) {
	study := &s.state.Study
	if study.Outcome.Baseline == 0 {
		c, err = s.nextBaseline()
	}
	switch end := s.searchEnd(); {
	case errors.Is(err, errGaveUp):
		return c, err.Error(), nil
	case study.Budget > 0 && len(s.state.Ended())+len(s.underWay()) >= study.Budget:
		return c, "the budget of trials is spent", nil
	case !end.IsZero() && time.Until(end) <= s.launchTime():
		return c, errOutOfTime.Error(), nil
	case study.Outcome.Baseline != 0:
		c, ended, err = s.nextInSearch()
	}
	if errors.Is(err, search.ErrExhausted) {
		return c, "the space is exhausted: every allowed configuration has been tried", nil
	}
	return c, ended, err
}

func (s *Study) nextInSearch() (c candidate, ended string, err error) {
	if suspect, found := s.suspectWorker(); found {
		s.log.Info("launching the baseline again, to see whether these failures are the machine's")
		c = s.baselineCandidate()
		c.near, c.only = suspect, s.options.Workers.Spread()
		return c, "", nil
	}
	domain := s.domain()
	config, err := s.propose(domain)
	if err == nil && s.endsWhenConverged() {
		ended, _ = search.Converged(s.inquiry(domain, s.comparableTrials()))
	}
	return s.candidateFor(record.PhaseSearch, config, s.context()), ended, err
}
