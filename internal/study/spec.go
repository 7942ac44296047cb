package study

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"time"

	"autotune/internal/bias"
	"autotune/internal/plan"
	"autotune/internal/record"
	"autotune/internal/trial"
	"autotune/objectives"
)

// trialSpec says what a trial launches and measures. It leaves the devices to the worker.
func trialSpec(h *history, launch plan.Launch, t *record.Trial) trial.Spec {
	p, space, baseline := h.plan, launch.Space, h.Baseline()
	spec := trial.Spec{
		Command: launch.Command, Secrets: space.Secrets, Measure: space.Measure, Params: launch.Config, Workload: p.Workload,
		Seed: seedOf(h.Study.Seed, launch.Role), Timeouts: space.Timeouts, LogDir: h.LogDir(t.Number),
		SLOs: p.Goal.LoadLimits(), MaxRate: p.Goal.SearchesLoad(),
	}
	if e := launch.Engine; e != nil {
		spec.Engine, spec.Command = e.Name, e.ForTrial(launch.Command)
		spec.APIKey, spec.SharedCache = e.APIKey(launch.Command, space.Secrets), e.SharesCache(launch.Command)
		spec.Asked = e.Asked(launch.Command)
		spec.Model, spec.FallbackModel = e.RequestModel(space), space.Model
	}
	if !p.Options.NoOutputCheck {
		spec.OutputCheck = outputCheck(baseline)
	}
	timeout := cmp.Or(p.Workload.Timeout, space.Timeouts.Request)
	spec.Stall = timeout
	if baseline == nil {
		spec.Calibrate, spec.TimeLimit = p.Goal.Calibration(h.Study.Deadline), h.timeLimit()
	} else if baseline.Calibration != nil {
		spec.Workload = baseline.Calibration.Spec
		// Silence for ten of the baseline's slowest requests is a hang. The floor allows for a late compilation.
		slowest := time.Duration(baseline.Metrics["p99-latency"] * float64(time.Millisecond))
		spec.Stall = min(timeout, max(10*slowest, time.Minute))
		// On a slow worker, a trial would be judged by faster workers' readings.
		if launch.Phase == record.PhaseSearch && !bias.IsSlow(h.Study.Outcome.Slow, t.Where) && !t.Tried {
			spec.Cutoffs, spec.UsualTokens = cutoffs(h), baseline.OutputTokens
		}
		if launch.Stress {
			spec.Stress = h.stressTime()
		}
	}
	spec.Workload.Timeout, spec.Workload.File = timeout, p.Workload.File // the file may have moved
	if share := t.LoadShare; share > 0 {
		spec.Workload, spec.UsualTokens = spec.Workload.Scaled(share), int(float64(spec.UsualTokens)*max(share, 1))
		for _, limits := range [][]objectives.SLO{spec.SLOs, spec.Cutoffs} {
			for i := range limits {
				if record.GrowsWithLoad(limits[i].Metric) {
					limits[i].Limit *= share
				}
			}
		}
	}
	return spec
}

// loadShare is a launch's load over the baseline's, or 0 where they are the same.
func (h *history) loadShare(launch plan.Launch) float64 {
	if h.Baseline() == nil {
		return 0
	}
	if share := h.plan.ShareOf(h.baselineLaunch(), launch); share != 1 {
		return share
	}
	return 0
}

// divideRates restates a trial's rates for as many GPUs as the baseline has.
func divideRates(t *record.Trial) {
	all := []objectives.Metrics{t.Metrics, t.Bounds}
	for _, class := range t.Classes {
		all = append(all, class.Metrics)
	}
	for _, metrics := range all {
		record.ScaleRates(metrics, 1/cmp.Or(t.LoadShare, 1))
	}
}

// seedOf gives each pair requests of its own, which the search has not seen.
func seedOf(studySeed uint64, role *record.Role) uint64 {
	if role == nil {
		return studySeed
	}
	return rand.NewPCG(studySeed, uint64(role.Pair)).Uint64()
}

// outputCheck is nil where the baseline answered no question, as a server that speaks another API would not.
func outputCheck(baseline *record.Trial) *trial.OutputCheck {
	switch {
	case baseline == nil:
		return &trial.OutputCheck{Record: true}
	case baseline.Answers == nil || len(baseline.Answers.References) == 0:
		return nil
	}
	return &trial.OutputCheck{Answers: *baseline.Answers}
}

// cutoffs are the readings at which a search trial is not worth finishing: twice as bad as the best that meets the
// limits, or as a limit. While no trial meets them, every one runs to its end, so that the nearest miss is known.
func cutoffs(h *history) []objectives.SLO {
	const factor = 2
	goal, outcome := h.plan.Goal, h.Study.Outcome
	if !outcome.Feasible || h.plan.Options.NoEarlyStop || goal.SearchesLoad() {
		return nil
	}
	cutoffs := slices.Clone(outcome.Limits)
	if objective := goal.First(); len(goal.Objectives) == 1 {
		op := map[bool]string{true: ">=", false: "<="}[objective.Maximize]
		cutoffs = append(cutoffs, objectives.SLO{Metric: objective.Metric, Op: op, Limit: h.Trial(outcome.Best).Metrics[objective.Metric]})
	}
	for i := range cutoffs {
		if cutoffs[i].Limit *= factor; cutoffs[i].Op[0] == '>' {
			cutoffs[i].Limit /= factor * factor
		}
	}
	return cutoffs
}
