package study

import (
	"slices"
	"time"

	"autotune/internal/plan"
	"autotune/internal/record"
	"autotune/internal/trial"
	"autotune/objectives"
	"autotune/spaces"
)

const (
	// usualPass bounds the baseline's pass over the prompts. A GPU needs a few seconds.
	usualPass = 2 * time.Minute
	// Under a deadline, the baseline's check gets at most these parts of the time.
	passesPerDeadline, scriptsPerDeadline = 40, 5
)

// qualityCheck says what a launch is to do about quality, or is nil.
//
// The baseline records a reference. Each set of lossy settings is compared with it when it first takes the lead, so
// that the search does not spend itself on a damaging one. A finalist is compared again, as its other flags may
// matter too, unless that takes the user's own evaluation, which may run for an hour.
func (h *history) qualityCheck(launch plan.Launch) *trial.QualityCheck {
	if !h.plan.ChecksQuality() {
		return nil
	}
	rule, reference, lossy := h.plan.Quality, h.QualityReference(), launch.Space.Lossy(launch.Config)
	check := &trial.QualityCheck{Reference: reference, Script: rule.Script, Score: rule.Score, Time: h.qualityTimeout(reference)}
	if reference == nil {
		if launch.Role.Is(record.SideBaseline) || h.Baseline() == nil {
			return check
		}
		return nil
	}
	if reference.QualityProblem != (record.QualityProblem{}) || !h.NeedsQualityCheck(lossy) {
		return nil
	}
	switch {
	case launch.Role.Is(record.SideFinalist) && h.finalistNeedsCheck(lossy):
		return check
	case launch.Phase == record.PhaseSearch && h.checkOf(lossy) == nil && (h.Study.Deadline.IsZero() || time.Until(h.searchEnd()) > withMargin(h.pace().Measured+h.qualityTime())):
		check.OnlyIf = h.toLead()
		return check
	}
	return nil
}

// checkOf returns the last trial that checked just these lossy settings, or nil.
func (h *history) checkOf(lossy []string) *record.Trial {
	for i := len(h.Trials); i >= h.Study.FirstTrial; i-- {
		if t := h.Trial(i); t.State == record.OK && t.Quality != nil && slices.Equal(t.Lossy, lossy) {
			return t
		}
	}
	return nil
}

func (h *history) finalistNeedsCheck(lossy []string) bool {
	checked := h.checkOf(lossy)
	return h.plan.ChecksQuality() && h.NeedsQualityCheck(lossy) && (checked == nil || checked.Role == nil && h.plan.Quality.Script == "")
}

func (h *history) qualityTimeout(reference *record.QualityReference) time.Duration {
	limit, parts := usualPass, time.Duration(passesPerDeadline)
	if h.plan.Quality.Script != "" {
		limit, parts = h.plan.Space.Timeouts.Measure, scriptsPerDeadline
	}
	switch {
	case reference == nil && !h.Study.Deadline.IsZero():
		return min(limit, max(time.Until(h.Study.Deadline)/parts, time.Second))
	case reference != nil && h.plan.Quality.Script == "":
		return 2*h.qualityTime() + time.Second
	}
	return limit
}

// qualityTime is how long one check is expected to take.
func (h *history) qualityTime() time.Duration {
	if reference := h.QualityReference(); reference != nil && reference.QualityProblem == (record.QualityProblem{}) && h.plan.ChecksQuality() {
		return time.Duration(reference.Seconds * float64(time.Second))
	}
	return 0
}

// toLead is what a trial must read to become the best. It is nil where one number does not tell.
func (h *history) toLead() []objectives.SLO {
	outcome, goal := h.Study.Outcome, h.plan.Goal
	if !outcome.Feasible || len(goal.Objectives) > 1 || h.plan.Space.Measure != "" || len(outcome.Slow) > 0 {
		return nil
	}
	return []objectives.SLO{h.asGoodAsBest()}
}

// undamagedFilter is nil while no lossy setting has failed its check.
func (h *history) undamagedFilter() func(spaces.Config) bool {
	reference := h.QualityReference()
	if reference == nil || reference.Failed == "" && !slices.ContainsFunc(h.QualityChecks(), func(t *record.Trial) bool { return h.Study.Quality.Rejects(t.Quality) }) {
		return nil
	}
	damaging := h.Damaging()
	return func(config spaces.Config) bool { return !damaging(h.plan.Space.Lossy(config)) }
}

// forgetQuality drops the checks that another command made, or one that failed on the baseline. It returns the trials that had them.
func forgetQuality(state *record.Snapshot, next *record.QualityRule) (changed []*record.Trial) {
	reference := state.QualityReference()
	if next == nil || reference == nil || reference.Failed == "" && reference.Command == next.Command {
		return nil
	}
	for i := range state.Trials {
		if t := &state.Trials[i]; t.Quality != nil || t.QualityReference != nil {
			t.Quality, t.QualityReference, changed = nil, nil, append(changed, t)
		}
	}
	return changed
}
