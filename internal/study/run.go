package study

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"autotune/internal/store"
	"autotune/internal/trial"
	"autotune/internal/worker"
	"autotune/search"
)

// maxLostInARow bounds the relaunches of a trial that something else keeps interrupting.
const maxLostInARow = 3

// Observer is told what a study does, on the goroutine that runs it.
type Observer interface {
	TrialProgress(*store.Snapshot, *store.Trial, trial.Progress)
	TrialEnded(*store.Snapshot, *store.Trial)
}

// Run launches trials until the budget, the deadline or the space ends. If ctx ends first, it returns ctx's error.
func (s *Study) Run(ctx context.Context, observer Observer) error {
	if err := trial.Tidy(ctx, s.slot()); err != nil {
		return err
	}
	s.warnOfGPUs()
	timed := ctx
	if deadline := s.state.Study.Deadline; !deadline.IsZero() {
		var cancel context.CancelFunc
		timed, cancel = context.WithDeadline(ctx, deadline)
		defer cancel()
	}
	for lost := 0; ctx.Err() == nil; {
		next, ended, err := s.next()
		if err != nil {
			return err
		}
		if ended != "" {
			s.state.Study.Outcome.Ended = ended
			return s.store.Save(&s.state.Study)
		}
		err = s.runTrial(timed, next, observer)
		switch {
		case err == nil:
			lost = 0
		case !errors.Is(err, worker.ErrLost):
			return err
		case timed.Err() == nil:
			if lost++; lost == maxLostInARow {
				return err
			}
			s.log.Warn("the trial will run again", "why", err)
		}
	}
	return ctx.Err()
}

// next returns the launch to make, or why there is none.
func (s *Study) next() (c candidate, ended string, err error) {
	study := &s.state.Study
	if study.Outcome.Baseline == 0 {
		c, err = s.nextBaseline()
	}
	switch {
	case errors.Is(err, errGaveUp):
		return c, err.Error(), nil
	case study.Budget > 0 && len(s.state.Ended()) >= study.Budget:
		return c, "the budget of trials is spent", nil
	case !study.Deadline.IsZero() && time.Until(study.Deadline) <= s.state.TypicalTrial():
		return c, "no more trials fit before the deadline", nil
	case s.suspectsMachine():
		s.log.Info("launching the baseline again, to see whether these failures are the machine's")
		c = s.baselineCandidate()
	case study.Outcome.Baseline != 0:
		c.config, err = s.propose(s.domain())
		c = s.candidateFor(store.PhaseSearch, c.config, s.context())
	}
	if errors.Is(err, search.ErrExhausted) {
		return c, "the space is exhausted: every allowed configuration has been tried", nil
	}
	return c, "", err
}

// runTrial returns [worker.ErrLost] for a trial that was interrupted.
func (s *Study) runTrial(ctx context.Context, c candidate, observer Observer) error {
	s.state.Trials = append(s.state.Trials, store.Trial{
		Number: len(s.state.Trials) + 1, Phase: c.phase, State: store.Running, Started: time.Now(),
		Params: c.config, Command: s.shellCommand(c), Lossy: s.space.Lossy(c.config), Context: c.context,
	})
	t := s.state.Trial(len(s.state.Trials))
	if err := s.store.Save(&s.state.Study, t); err != nil {
		return err
	}
	s.log.Debug("trial begins", "number", t.Number, "command", t.Command)
	result, runErr := s.worker.Run(ctx, s.trialSpec(c, t.Number), func(p trial.Progress) { observer.TrialProgress(s.state, t, p) })
	switch {
	case result.Error != "":
		runErr = errors.New(result.Error)
	case result.Interrupted:
		runErr = fmt.Errorf("%w: it was told to stop", worker.ErrLost)
	}
	t.State, t.Seconds = store.Interrupted, time.Since(t.Started).Seconds()
	var acquitted []*store.Trial
	if runErr == nil {
		s.record(t, result.Reading)
		acquitted, runErr = s.acquit(t)
		s.decide()
	}
	if err := s.store.Save(&s.state.Study, append(acquitted, t)...); err != nil {
		return err
	}
	observer.TrialEnded(s.state, t)
	s.reportReading(t)
	return runErr
}

func (s *Study) record(t *store.Trial, reading trial.Reading) {
	t.State, t.Reading = store.OK, reading
	required := s.goal.metrics()
	if t.Phase != store.PhaseBaseline {
		required = required[:1] // once the baseline has shown an SLO's metric, its absence is a breach
	}
	for _, metric := range required {
		if _, measured := t.Metrics[metric]; !measured && t.Failure == nil && !(isMaxRate(metric) && t.Levels != nil) {
			known := strings.Join(slices.Sorted(maps.Keys(t.Metrics)), ", ")
			t.Failure = &trial.Failure{Code: trial.BadOutput, Message: fmt.Sprintf("%s was not measured; the metrics were: %s", metric, cmp.Or(known, "none"))}
		}
	}
	if baseline := s.state.Trial(s.state.Study.Outcome.Baseline); baseline != nil && t.Failure == nil {
		t.Failure = cutOff(baseline, t)
	}
	if t.Failure != nil {
		t.State = store.Failed
	}
}

// cutOff fails a trial that is fast only because its answers are shorter than the baseline's.
func cutOff(baseline, t *store.Trial) *trial.Failure {
	if baseline.AskedTokens == 0 || t.AskedTokens == 0 {
		return nil
	}
	usual, share := float64(baseline.OutputTokens)/float64(baseline.AskedTokens), float64(t.OutputTokens)/float64(t.AskedTokens)
	least := 0.9 * usual
	if usual < 0.98 { // the model ends its own answers, so their lengths vary by chance
		least = 0.5 * usual
	}
	if share >= least {
		return nil
	}
	return &trial.Failure{Code: trial.BadOutput, Message: fmt.Sprintf("its answers held %.0f%% of the tokens asked for, and the baseline's %.0f%%", 100*share, 100*usual)}
}

func (s *Study) reportReading(t *store.Trial) {
	s.log.Debug("trial ended", "number", t.Number, "state", t.State, "failure", t.Failure)
	for _, warning := range t.Warnings {
		s.log.Warn(warning, "trial", t.Number)
	}
	for _, gpu := range t.GPUs {
		if len(gpu.Throttling) > 0 {
			s.log.Debug("the GPU was throttled", "trial", t.Number, "gpu", gpu.UUID, "by", strings.Join(gpu.Throttling, ","))
		}
	}
	if t.Number == s.state.Study.Outcome.Baseline {
		s.announceBaseline(t)
	}
}

func (s *Study) shellCommand(c candidate) string {
	if s.engine == nil {
		return ""
	}
	return s.engine.ForUser(c.command).Shell(s.space.Secrets)
}

func (s *Study) slot() string { return filepath.Join(s.state.Dir, "trial.lock") }

func (s *Study) trialSpec(c candidate, number int) trial.Spec {
	spec := trial.Spec{
		Command: c.command, Secrets: s.space.Secrets, Measure: s.space.Measure, Params: c.config, Workload: s.workload,
		Seed: s.state.Study.Seed, Timeouts: s.space.Timeouts, LogDir: s.state.LogDir(number), Slot: s.slot(),
		SLOs: s.goal.loadLimits(), MaxRate: s.goal.searchesLoad(),
	}
	spec.GPUs = uuidsOf(s.gpusFor(c.command))
	if s.engine != nil {
		spec.Engine, spec.Command = s.engine.Name, s.engine.ForTrial(c.command)
		spec.APIKey, spec.SharedCache = s.engine.APIKey(c.command, s.space.Secrets), s.engine.SharesCache(c.command)
		spec.Model, spec.FallbackModel = s.engine.RequestModel(s.space), s.space.Model
	}
	timeout := cmp.Or(s.workload.Timeout, s.space.Timeouts.Request)
	spec.Stall = timeout
	if baseline := s.state.Trial(s.state.Study.Outcome.Baseline); baseline == nil {
		spec.Calibrate = s.goal.calibration(s.state.Study.Deadline)
	} else if baseline.Calibration != nil {
		spec.Workload = baseline.Calibration.Spec
		// Silence for ten of the baseline's slowest requests is a hang. The floor allows for a late compilation.
		slowest := time.Duration(baseline.Metrics["p99-latency"] * float64(time.Millisecond))
		spec.Stall = min(timeout, max(10*slowest, time.Minute))
	}
	spec.Workload.Timeout, spec.Workload.File = timeout, s.workload.File // the file may have moved
	return spec
}
