package study

import (
	"math"
	"regexp"
	"slices"
	"strings"
	"time"

	"autotune/internal/engine"
	"autotune/internal/plan"
	"autotune/internal/record"
	"autotune/internal/scheduler"
	"autotune/internal/trial"
)

// recorder stores what the scheduler runs, and keeps the outcome up to date.
type recorder struct {
	history   *history
	machine   *machine
	scheduler *scheduler.Scheduler
	store     saver
	observer  Observer

	stale bool // trials have ended since the outcome was decided
	// nextDecision keeps deciding to a tenth of the time, so that many workers do not wait for it.
	nextDecision time.Time
	warnedOfTime bool
	stages       stageClock
	warned       []string // the warnings shown so far, without their figures
}

func (r *recorder) Begin(launch plan.Launch, where *record.Where) (*record.Trial, trial.Spec, error) {
	h := r.history
	h.Trials = append(h.Trials, record.Trial{
		Number: len(h.Trials) + 1, Phase: launch.Phase, State: record.Running, Started: time.Now(), Where: where,
		Params: launch.Config, Command: launch.Shell(), Lossy: launch.Space.Lossy(launch.Config), Context: launch.Context, Role: launch.Role,
	})
	t := h.Trial(len(h.Trials))
	if launch.Engine != nil && launch.Command.Holds(engine.PortPlaceholder) {
		t.Template = launch.Command.Shell(launch.Space.Secrets)
	}
	t.LoadShare, t.Unjudged = h.loadShare(launch), h.plan.Unjudged(launch.Config)
	if t.Phase != record.PhaseConfirm {
		h.dropUnconfirmed()
		t.Tried = t.Phase == record.PhaseSearch && h.isTry(t)
		t.Predicted = h.expect(t.Params)
	}
	h.log.Debug("trial begins", "number", t.Number, "where", where.String(), "command", t.Command)
	return t, trialSpec(h, launch, t), r.save(t)
}

func (r *recorder) Progress(t *record.Trial, progress trial.Progress) {
	if r.stages.enter(t, progress.Stage) {
		r.history.log.Debug("trial stage", "number", t.Number, "stage", progress.Stage)
	}
	for _, note := range progress.Notes {
		r.history.log.Info(note)
	}
	r.observer.TrialProgress(r.history.Snapshot, t, progress)
}

func (r *recorder) Grade(t *record.Trial) {
	if t.Calibration != nil && t.Calibration.NeededSeconds > 0 {
		return // it stays interrupted
	}
	divideRates(t)
	grade(t, r.history.plan.Goal, r.history.Baseline())
	r.stale = r.stale || t.Phase != record.PhaseConfirm || t.State == record.Failed
}

func (r *recorder) End(t *record.Trial, invalidated []*record.Trial) error {
	h := r.history
	if r.stale = r.stale || len(invalidated) > 0; t == nil {
		return r.save(invalidated...)
	}
	if r.stale && (r.scheduler.Active() == 1 || time.Now().After(r.nextDecision)) {
		r.decide()
	}
	r.stages.enter(t, "")
	h.Study.SearchEnd = h.searchEnd()
	if err := r.save(append(invalidated, t)...); err != nil {
		return err
	}
	r.observer.TrialEnded(h.Snapshot, t)
	h.log.Debug("trial ended", "number", t.Number, "state", t.State, "failure", t.Failure, "seconds", math.Round(t.Seconds),
		h.Study.Objective.Metric, t.Metrics[h.Study.Objective.Metric])
	r.logWarnings(t)
	for _, gpu := range t.GPUs {
		if len(gpu.Throttling) > 0 {
			h.log.Debug("the GPU was throttled", "trial", t.Number, "gpu", gpu.UUID, "by", strings.Join(gpu.Throttling, ","))
		}
	}
	if t == h.Baseline() {
		r.machine.refresh(h)
		h.logBaseline()
		h.logModel()
	}
	h.logForecast(t == h.Baseline() && !h.Study.Deadline.IsZero())
	return nil
}

var numbers = regexp.MustCompile(`\d[\d.,]*`)

// logWarnings shows each warning once in a run, whatever its figures; repeats go to the debug log. An interrupted
// trial's are always shown, as they say why it runs again.
func (r *recorder) logWarnings(t *record.Trial) {
	for _, warning := range t.Warnings {
		kind, log := numbers.ReplaceAllString(warning, ""), r.history.log.Warn
		if !slices.Contains(r.warned, kind) {
			r.warned = append(r.warned, kind)
		} else if t.State != record.Interrupted {
			log = r.history.log.Debug
		}
		log(warning, "trial", t.Number)
	}
}

func (r *recorder) decide() {
	begun := time.Now()
	r.machine.refresh(r.history)
	r.history.decide()
	r.stale, r.nextDecision = false, time.Now().Add(9*time.Since(begun))
}

// flush decides where that was put off.
func (r *recorder) flush() error {
	if !r.stale {
		return nil
	}
	r.decide()
	return r.save()
}

func (r *recorder) save(trials ...*record.Trial) error {
	return r.store.Save(&r.history.Study, trials...)
}
