// Package study is the loop: measure the baseline, search, confirm, and keep the store up to date.
//
// Every decision is made from the stored trials, and every intent is stored before it is acted on. So a run that is
// killed at any point goes on, when it is repeated, as if it had not been.
package study

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/hashicorp/go-hclog"

	"autotune/internal/plan"
	"autotune/internal/record"
	"autotune/internal/scheduler"
	"autotune/internal/store"
	"autotune/internal/trial"
	"autotune/internal/worker"
	"autotune/probe"
	"autotune/spaces"
)

// Hooks connect a running study to its caller.
type Hooks struct {
	Observer Observer
	// Interference is the scheduler's; it may be nil.
	Interference func(used []probe.Usage) string
}

// Observer is told what a study does, on the goroutine that runs it.
type Observer interface {
	TrialProgress(*record.Snapshot, *record.Trial, trial.Progress)
	TrialEnded(*record.Snapshot, *record.Trial)
}

// saver is where trials are stored.
type saver interface {
	Save(*record.Study, ...*record.Trial) error
	Close()
}

// Study is a plan that holds its store.
type Study struct {
	plan    *plan.Plan
	history *history
	machine *machine
	store   saver
	log     hclog.Logger
}

// Open creates the study, or resumes the one in the plan's folder if it is the same.
func Open(ctx context.Context, p *plan.Plan, pool *worker.Pool, log hclog.Logger) (*Study, error) {
	opened, err := store.Open(ctx, p.Dir)
	if err != nil {
		return nil, err
	}
	var changed []*record.Trial
	state, err := opened.Load()
	if errors.Is(err, store.ErrNoStudy) {
		state, err = newState(p), nil
	} else if err == nil {
		changed, err = resume(p, state, log)
	}
	if err != nil {
		opened.Close()
		return nil, err
	}
	s := newStudy(p, pool, state, opened, log)
	if !p.Options.Workers.Remote() {
		s.machine.reader = probe.Open()
	}
	s.machine.refresh(s.history)
	s.history.decide()
	if err := opened.Save(&state.Study, changed...); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func newStudy(p *plan.Plan, pool *worker.Pool, state *record.Snapshot, store saver, log hclog.Logger) *Study {
	return &Study{plan: p, history: &history{Snapshot: state, plan: p, log: log}, machine: newMachine(p, pool), store: store, log: log}
}

// Close releases the store and the GPU driver.
func (s *Study) Close() {
	s.machine.reader.Close()
	s.store.Close()
}

// Snapshot is the study as it stands. It changes while Run runs.
func (s *Study) Snapshot() *record.Snapshot { return s.history.Snapshot }

// Describe says what the study will do, as labelled lines.
func (s *Study) Describe() [][2]string { return s.plan.Describe(s.Snapshot(), s.history.feasible) }

// Run searches until the budget, the deadline or the space ends, and then confirms the winner. For a comparison it
// only runs the pairs. If ctx ends first, it returns ctx's error.
func (s *Study) Run(ctx context.Context, hooks Hooks) error {
	if err := s.machine.prepare(ctx, s.log); err != nil {
		return err
	}
	ctx, cancel := plan.WithDeadline(ctx, s.plan.Options.Deadline)
	defer cancel()
	r := &recorder{history: s.history, machine: s.machine, store: s.store, observer: hooks.Observer, stages: stageClock{}}
	r.scheduler = &scheduler.Scheduler{
		Pool: s.machine.pool, Workers: s.plan.Options.Workers, State: s.Snapshot(), Recorder: r, Interference: hooks.Interference, Log: s.log,
		Feasible: func(config spaces.Config) bool { return s.machine.refresh(s.history).Allows(config) },
	}
	steps := s.searchAndConfirm
	if s.plan.Second != nil {
		steps = s.compare
	}
	if err := steps(ctx, r); err != nil {
		return err
	}
	return r.save()
}

// searchAndConfirm goes straight on with a confirmation that an earlier run left unfinished.
func (s *Study) searchAndConfirm(ctx context.Context, r *recorder) (err error) {
	h, outcome := s.history, &s.history.Study.Outcome
	ended := outcome.SearchEnded
	if ended == "" || h.nextTry(nil) != nil {
		outcome.SearchEnded = ""
		ended, err = searcher{history: h, machine: s.machine, scheduler: r.scheduler}.run(ctx)
		if err = cmp.Or(r.flush(), err); errors.Is(err, ErrOnlyBaseline) {
			outcome.Ended = record.OnlyBaseline
			return cmp.Or(r.save(), err)
		} else if err != nil {
			return err
		}
	}
	if outcome.Baseline != 0 && s.plan.Options.Confirm > 0 {
		s.log.Info("the search is over: " + ended)
		outcome.SearchEnded = ended
		if err := s.confirm(ctx, r); err != nil {
			return err
		}
	}
	if c := outcome.Confirmation; s.plan.Options.Confirm == 0 && c != nil && outcome.Best != c.Trial && outcome.Best != outcome.Baseline {
		s.log.Info(fmt.Sprintf("the confirmed result stands; to test trial %d, the best of the search, run again without --confirm 0", outcome.Best))
	}
	if err := s.measureCapacity(ctx, r); err != nil {
		return err
	}
	outcome.SearchEnded, outcome.Ended = "", ended
	return nil
}

// compare launches the first command to fix the load, and then the pairs.
func (s *Study) compare(ctx context.Context, r *recorder) error {
	outcome := &s.history.Study.Outcome
	_, err := r.scheduler.RunOne(ctx, scheduler.Job{Launch: s.plan.Baseline})
	if err == nil && outcome.Baseline != 0 {
		outcome.Confirmation, err = s.confirmer(r, s.plan.Baseline).Compare(ctx, *s.plan.Second)
	}
	if err != nil && !errors.Is(err, plan.ErrOutOfTime) {
		return err
	}
	outcome.Ended = "the comparison is over"
	return nil
}
