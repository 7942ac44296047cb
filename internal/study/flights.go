package study

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"autotune/internal/record"
	"autotune/internal/trial"
	"autotune/internal/worker"
)

// How often one launch may be lost. Whatever kills it here, or a time limit, will do so again; a cluster pre-empts
// and a network fails by chance.
const (
	maxLost         = 3
	maxLostByChance = 10
)

// flight is a candidate on its way through the queue, a worker and, if it is lost, both again.
type flight struct {
	candidate
	place  *worker.Allocation // nil while it waits for one
	number int                // of its trial, once that has begun
	lost   int
	// endedBefore counts the study's ended trials when it was first lost.
	endedBefore int
}

// fleet runs launches side by side. Their goroutines change nothing: they send what must be done as an event, which
// runs on the study's goroutine.
type fleet struct {
	*Study
	ctx     context.Context
	abort   context.CancelCauseFunc
	events  chan func()
	flights []*flight // oldest first
	last    int       // the trial that ended last
	// dry says that there was nothing to launch when last asked, and that nothing has ended since.
	dry bool
}

// fly launches what next offers, as far as there is room, and returns when it offers no more and all have ended.
// It returns the cause if ctx ends first, and [errOutOfTime] if a candidate's own time does.
func (s *Study) fly(ctx context.Context, next func() (c candidate, offered bool, err error)) (last int, err error) {
	f := &fleet{Study: s, events: make(chan func(), worker.MaxJobs)}
	f.ctx, f.abort = context.WithCancelCause(ctx)
	defer f.abort(nil)
	s.fleet = f
	defer func() { s.fleet = nil }()
	for {
		// What has happened comes first: it frees workers, and teaches the next proposal.
		select {
		case event := <-f.events:
			event()
			continue
		default:
		}
		waiting := f.dispatch()
		if !waiting && !f.dry && f.ctx.Err() == nil && (len(f.flights) == 0 || s.pool.HasCapacity()) {
			if c, offered, err := next(); err != nil {
				f.abort(err)
			} else if f.dry = !offered; offered {
				f.flights = append(f.flights, &flight{candidate: c})
			}
			continue
		}
		if len(f.flights) == 0 {
			return f.last, cmp.Or(f.settle(), context.Cause(f.ctx))
		}
		var interrupted <-chan struct{}
		if waiting {
			interrupted = f.ctx.Done()
		}
		select {
		case event := <-f.events:
			event()
		case <-s.pool.NextRetry():
		case <-interrupted:
		}
	}
}

// dispatch gives places to the flights that wait, in order, so that one that needs many GPUs is not passed for ever.
// It reports whether any still waits.
func (f *fleet) dispatch() (waiting bool) {
	for _, fl := range slices.Clone(f.flights) {
		if fl.place != nil {
			continue
		}
		if !fl.until.IsZero() && time.Now().After(fl.until) {
			f.abort(errOutOfTime)
		}
		if f.ctx.Err() != nil {
			f.cancel(fl, nil)
			continue
		}
		if f.turnAway(fl) {
			continue
		}
		place, err := f.pool.Allocate(fl.want())
		switch {
		case err != nil:
			f.workerGone(fl, err)
		case place == nil:
			return true
		default:
			fl.place = place
			go f.travel(fl, place)
		}
	}
	return false
}

// turnAway ends a flight that needs more GPUs than are left to give, as its failure would be held against its settings.
func (f *fleet) turnAway(fl *flight) bool {
	switch tooWide := f.pool.CheckGPUCount(fl.want()); {
	case tooWide == nil:
		return false
	case fl.phase == record.PhaseBaseline && f.state.Study.Outcome.Baseline == 0: // its failure leads on to the next that may run
		return false
	case fl.phase != record.PhaseSearch: // not wrapped, as the input is not at fault
		f.cancel(fl, errors.New(tooWide.Error()+"; run the same command again where there are enough"))
	case f.fit().allows(fl.config): // the search would only propose its like again, so a launch must teach it
		return false
	default:
		f.drop(fl)
	}
	return true
}

// travel is the one part that runs on a goroutine of its own.
func (f *fleet) travel(fl *flight, place *worker.Allocation) {
	ctx, cancel := until(f.ctx, fl.until)
	defer cancel()
	session, err := place.Connect(ctx, func(news string) { f.log.Info(news) })
	if err != nil {
		stopped := context.Cause(ctx)
		f.events <- func() { f.missed(fl, err, stopped) }
		return
	}
	begun := make(chan *trial.Spec, 1)
	f.events <- func() { begun <- f.begin(fl, session.Where()) }
	spec := <-begun
	if spec == nil {
		session.Close()
		f.events <- func() { f.pool.Release(place); f.cancel(fl, nil) }
		return
	}
	result, err := session.Run(ctx, *spec, func(progress trial.Progress) {
		f.events <- func() { f.observer.TrialProgress(f.state, f.state.Trial(fl.number), progress) }
	})
	ended, stopped := time.Now(), context.Cause(ctx)
	f.events <- func() { f.land(fl, result, err, ended, stopped) }
}

func (f *fleet) drop(fl *flight) {
	f.flights, f.dry = slices.DeleteFunc(f.flights, func(other *flight) bool { return other == fl }), false
}

// cancel drops a flight, and with it all the others.
func (f *fleet) cancel(fl *flight, cause error) {
	f.abort(cause)
	f.drop(fl)
}

func (f *fleet) missed(fl *flight, err, stopped error) {
	place := fl.place
	fl.place = nil
	if stopped != nil {
		f.pool.Release(place)
		f.cancel(fl, stopped)
	} else if err := f.pool.ConnectFailed(place, err, f.log); errors.Is(err, worker.ErrGone) {
		f.workerGone(fl, err)
	} else if err != nil {
		f.cancel(fl, err)
	}
}

// workerGone ends a launch that had to be on one worker. A check of that worker has nothing left to tell.
func (f *fleet) workerGone(fl *flight, err error) {
	if fl.role != nil || !f.retire(*fl.near, err) {
		f.cancel(fl, err)
		return
	}
	f.drop(fl)
	f.undecided = true
	if err := f.store.Save(&f.state.Study, takeBack(f.startFailures(fl.near))...); err != nil {
		f.abort(err)
	}
}

// begin stores the intent before it is acted on. It returns nil if the trial must not run.
func (f *fleet) begin(fl *flight, where *record.Where) *trial.Spec {
	if f.pool.Connected(fl.place); f.ctx.Err() != nil {
		return nil
	}
	t := f.addTrial(fl.candidate, where)
	if err := f.store.Save(&f.state.Study, t); err != nil {
		f.abort(err)
		return nil
	}
	fl.number = t.Number
	f.log.Debug("trial begins", "number", t.Number, "where", where.String(), "command", t.Command)
	return new(f.trialSpec(fl.candidate, t))
}

func (f *fleet) land(fl *flight, result trial.Result, runErr error, ended time.Time, stopped error) {
	f.pool.Release(fl.place)
	t := f.state.Trial(fl.number)
	fl.place, fl.number, f.last = nil, 0, t.Number
	t.State, t.Seconds = record.Interrupted, ended.Sub(t.Started).Seconds()
	changed := []*record.Trial{t}
	var fault error // of the worker
	faulty := *t.Where
	disturbed, counts := f.disturbance(result.Reading)
	if disturbed != "" {
		result.Warnings = append(result.Warnings, disturbed)
	}
	switch {
	case runErr != nil && stopped == nil:
		t.Warnings = []string{runErr.Error()}
	case result.Error != "":
		fault, faulty.GPUs = errors.New(result.Error), nil
	case !counts:
		t.Warnings = []string{disturbed}
	case runErr == nil:
		f.record(t, result.Reading)
		if t.Phase != record.PhaseConfirm || t.State == record.Failed {
			var acquitted []*record.Trial
			acquitted, fault = f.acquit(t)
			changed, f.undecided = append(changed, acquitted...), true
		}
	}
	if t.State == record.OK {
		f.pool.Succeeded()
	}
	if f.undecided && (len(f.flights) == 1 || f.decidingIsCheap()) {
		f.decide()
	}
	if err := f.store.Save(&f.state.Study, changed...); err != nil {
		f.cancel(fl, err)
		return
	}
	f.observer.TrialEnded(f.state, t)
	f.reportReading(t)
	switch {
	case runErr != nil && stopped != nil:
		f.cancel(fl, stopped)
	case errors.Is(runErr, worker.ErrLost):
		f.again(fl, runErr)
	case runErr != nil:
		f.cancel(fl, runErr)
	case fault != nil && !f.retire(faulty, fault):
		f.cancel(fl, fault)
	case !counts: // it waits to run again
	case result.Error == "" || fl.only && fl.role == nil:
		f.drop(fl)
	}
}

// again leaves a lost launch waiting for another place. One that is lost time after time while others end is put
// aside for this run, as something about it must outgrow the worker's limits.
func (f *fleet) again(fl *flight, cause error) {
	if fl.lost++; fl.lost == 1 {
		fl.endedBefore = len(f.state.Ended())
	}
	remote, limit := f.options.Workers.Remote(), maxLost
	if remote && !errors.Is(cause, worker.ErrTimeLimit) {
		limit = maxLostByChance
	}
	switch ended := len(f.state.Ended()); {
	case fl.lost < limit:
		f.log.Warn("the trial will run again", "settings", fl.config.String())
	case fl.phase == record.PhaseSearch && (ended > fl.endedBefore || remote && len(f.setAside) < ended):
		f.log.Warn(fmt.Sprintf("a trial is put aside, as it was lost %d times", fl.lost), "settings", fl.config.String())
		f.setAside = append(f.setAside, fl.config)
		f.drop(fl)
	default:
		f.cancel(fl, cause)
	}
}

// retire reports whether the study can go on without a worker.
func (f *fleet) retire(where record.Where, why error) bool {
	if !f.pool.Retire(where) {
		return false
	}
	f.log.Warn("a worker is left out for the rest of this run", "worker", where.String(), "why", why)
	return true
}

// settle brings the outcome up to date where that was put off.
func (f *fleet) settle() error {
	if !f.undecided {
		return nil
	}
	f.decide()
	return f.store.Save(&f.state.Study)
}
