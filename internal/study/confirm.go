package study

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"autotune/internal/confirm"
	"autotune/internal/plan"
	"autotune/internal/record"
	"autotune/objectives"
	"autotune/spaces"
)

func (s *Study) confirmer(r *recorder, baseline plan.Launch) confirm.Confirmer {
	outcome := s.history.Study.Outcome
	return confirm.Confirmer{
		Plan: s.plan, Launcher: launcher{r}, Baseline: baseline, Searched: s.history.comparable(), Log: s.log,
		Lossless: s.history.Trial(outcome.Lossless), Damaging: func(lossy []string) bool { return s.history.Damaging()(lossy) },
	}
}

// confirm replaces a confirmed result only by a larger confirmed gain, or by as thorough a judgement of the same finalist.
func (s *Study) confirm(ctx context.Context, r *recorder) error {
	h, options := s.history, s.plan.Options
	h.dropUnconfirmed()
	standing, outcome, confirmer := h.Study.Outcome.Confirmation, &h.Study.Outcome, s.confirmer(r, h.baselineLaunch())
	if standing != nil && standing.Lossless == 0 && outcome.Lossless != 0 && outcome.Lossless != outcome.Baseline {
		confirmer.LosslessSettled = standing.Trial
	}
	// A result whose flags were all judged by launches is found again as it was.
	if standing == nil || standing.Trial != outcome.Best || slices.ContainsFunc(standing.Ablations, func(a record.Ablation) bool { return a.Predicted }) {
		confirmer.Model = h.ablationModel()
	}
	judgedAgain := false
	result, err := confirmer.Confirm(ctx, func(rejected []spaces.Config) *record.Trial {
		picked := h.pickFinalist(rejected)
		if standing == nil || picked == nil || picked.Number != standing.Trial {
			return picked
		}
		if judgedAgain = options.Sequential && standing.Sequential || !options.Sequential && options.Confirm >= standing.Launches; !judgedAgain {
			return nil
		}
		return picked
	})
	standing = outcome.Confirmation // a quality check may have overturned it
	unpaired := result == nil && !outcome.Feasible || result != nil && result.Verdict == record.Infeasible && result.Gains[0].Pairs < 2
	if baseline := h.Baseline(); err == nil && standing == nil && unpaired && objectives.Unmet(outcome.Limits, baseline.Metrics) != nil && h.isNearMiss(baseline) {
		var alone *record.Confirmation
		alone, err = confirmer.JudgeBaseline(ctx)
		result = cmp.Or(alone, result)
	}
	switch {
	case err != nil:
		return err
	case standing == nil:
		outcome.Confirmation = cmp.Or(result, h.unchallenged())
	case result == nil, result.Verdict == record.Unconfirmed:
	case judgedAgain, standing.Verdict != record.Improved, result.Verdict == record.Improved && gainsMore(s.plan.Goal.First(), result, standing):
		outcome.Confirmation = result
	default:
		s.log.Info(fmt.Sprintf("trial %d was not confirmed to gain more than trial %d, whose result stands", result.Trial, standing.Trial))
	}
	return nil
}

// gainsMore compares ratios, or differences where a reading is not positive.
func gainsMore(objective objectives.Objective, a, b *record.Confirmation) bool {
	if min(a.Gains[0].Estimate, b.Gains[0].Estimate) > 0 {
		return a.Gains[0].Estimate >= b.Gains[0].Estimate
	}
	rise := func(c *record.Confirmation) float64 {
		return c.Finalist.Metrics[objective.Metric] - c.Baseline.Metrics[objective.Metric]
	}
	return rise(a) > rise(b) == objective.Maximize
}
