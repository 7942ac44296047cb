package study

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"autotune/internal/engine"
	"autotune/internal/record"
	"autotune/internal/trial"
)

// launch runs one trial to its end, again if need be. When ctx ends first, it returns ctx's cause.
func (s *Study) launch(ctx context.Context, c candidate) (record.Trial, error) {
	offered := false
	last, err := s.fly(ctx, func() (candidate, bool, error) {
		first := !offered
		offered = true
		return c, first, nil
	})
	if t := s.state.Trial(last); t != nil && t.State != record.Interrupted && errors.Is(err, context.Cause(ctx)) || err == nil {
		return *t, nil // also where ctx ended too late to stop it
	}
	return record.Trial{}, err
}

func (s *Study) addTrial(c candidate, where *record.Where) *record.Trial {
	t := record.Trial{
		Number: len(s.state.Trials) + 1, Phase: c.phase, State: record.Running, Started: time.Now(), Where: where,
		Params: c.config, Command: c.shell(), Lossy: c.space.Lossy(c.config), Context: c.context, Role: c.role,
	}
	if c.engine != nil && c.command.Holds(engine.PortPlaceholder) {
		t.Template = c.command.Shell(c.space.Secrets)
	}
	s.state.Trials = append(s.state.Trials, t)
	return s.state.Trial(t.Number)
}

func (s *Study) record(t *record.Trial, reading record.Reading) {
	t.State, t.Reading = record.OK, reading
	if t.Bounds != nil {
		t.State = record.Stopped
		return
	}
	required := s.goal.metrics()
	if t.Phase != record.PhaseBaseline {
		required = required[:len(s.goal.objectives)] // once the baseline has shown an SLO's metric, its absence is a breach
	}
	for _, metric := range required {
		noRateHeld := isMaxRate(metric) && t.Levels != nil
		if _, measured := t.Metrics[metric]; !measured && !noRateHeld && t.Failure == nil {
			known := strings.Join(slices.Sorted(maps.Keys(t.Metrics)), ", ")
			t.Failure = &record.Failure{Code: record.BadOutput, Message: fmt.Sprintf("%s was not measured; the metrics were: %s", metric, cmp.Or(known, "none"))}
		}
	}
	if baseline := s.state.Trial(s.state.Study.Outcome.Baseline); baseline != nil && t.Failure == nil {
		t.Failure = cutOff(baseline, t)
	}
	if t.Failure != nil {
		t.State = record.Failed
	}
}

// cutOff fails a trial that is fast only because its answers are shorter than the baseline's.
func cutOff(baseline, t *record.Trial) *record.Failure {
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
	return &record.Failure{Code: record.BadOutput, Message: fmt.Sprintf("its answers held %.0f%% of the tokens asked for, and the baseline's %.0f%%", 100*share, 100*usual)}
}

func (s *Study) reportReading(t *record.Trial) {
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

// trialSpec leaves the devices and the slot to the worker.
func (s *Study) trialSpec(c candidate, t *record.Trial) trial.Spec {
	spec := trial.Spec{
		Command: c.command, Secrets: c.space.Secrets, Measure: c.space.Measure, Params: c.config, Workload: s.workload,
		Seed: s.seedOf(c.role), Timeouts: c.space.Timeouts, LogDir: s.state.LogDir(t.Number),
		SLOs: s.goal.loadLimits(), MaxRate: s.goal.searchesLoad(),
	}
	if c.engine != nil {
		spec.Engine, spec.Command = c.engine.Name, c.engine.ForTrial(c.command)
		spec.APIKey, spec.SharedCache = c.engine.APIKey(c.command, c.space.Secrets), c.engine.SharesCache(c.command)
		spec.Asked = c.engine.Asked(c.command)
		spec.Model, spec.FallbackModel = c.engine.RequestModel(c.space), c.space.Model
	}
	spec.OutputCheck = s.outputCheck()
	timeout := cmp.Or(s.workload.Timeout, c.space.Timeouts.Request)
	spec.Stall = timeout
	if baseline := s.state.Trial(s.state.Study.Outcome.Baseline); baseline == nil {
		spec.Calibrate = s.goal.calibration(s.state.Study.Deadline)
	} else if baseline.Calibration != nil {
		spec.Workload = baseline.Calibration.Spec
		// Silence for ten of the baseline's slowest requests is a hang. The floor allows for a late compilation.
		slowest := time.Duration(baseline.Metrics["p99-latency"] * float64(time.Millisecond))
		spec.Stall = min(timeout, max(10*slowest, time.Minute))
		if c.phase == record.PhaseSearch && !s.isSlow(t.Where) { // there it would be held to the others' readings
			spec.Cutoffs, spec.UsualTokens = s.cutoffs(), baseline.OutputTokens
		}
		if c.stress {
			spec.Stress = s.stressTime()
		}
	}
	spec.Workload.Timeout, spec.Workload.File = timeout, s.workload.File // the file may have moved
	return spec
}

// outputCheck is nil where the baseline answered no question, as a server that speaks another API would not.
func (s *Study) outputCheck() *trial.OutputCheck {
	switch baseline := s.state.Trial(s.state.Study.Outcome.Baseline); {
	case s.options.NoOutputCheck:
		return nil
	case baseline == nil:
		return &trial.OutputCheck{Record: true}
	case baseline.Answers == nil || len(baseline.Answers.References) == 0:
		return nil
	default:
		return &trial.OutputCheck{Answers: *baseline.Answers}
	}
}
