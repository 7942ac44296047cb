package study

import (
	"context"
	"errors"
	"fmt"
	"time"

	"autotune/internal/loadgen"
	"autotune/internal/plan"
	"autotune/internal/record"
	"autotune/internal/trial"
	"autotune/spaces"
)

// wantedCurve is the curve that the plan calls for, with the time that it usually takes, or nil.
func (h *history) wantedCurve() *trial.CurveSpec {
	sweep, baseline := h.plan.Sweep(), h.Baseline()
	if sweep == nil || baseline == nil || baseline.Requests == nil {
		return nil
	}
	spec := &trial.CurveSpec{Sweep: *sweep}
	if spec.IsPrecise() {
		spec.Aim = fmt.Sprint(spec.SLOs, spec.Sizing)
	}
	if rate := baseline.Metrics["request-rate"]; rate > 0 {
		seconds := func(s float64) time.Duration { return time.Duration(s * float64(time.Second)) }
		spec.Time = spec.Usual(loadgen.Pace{
			Requests: baseline.Requests.OK, Elapsed: seconds(float64(baseline.Requests.OK) / rate),
			Latency: seconds(baseline.Metrics["p50-latency"] / 1000), Session: seconds(baseline.SessionSeconds),
		})
	}
	return spec
}

// shortened marks the aim of a curve that got under half of its time. A run with no deadline measures that again.
const shortened = ", shortened"

func (h *history) hasCurve(config spaces.Config, side record.Side, wanted *trial.CurveSpec) bool {
	t := h.CurveOf(config, side)
	return t != nil && (wanted.Aim == "" || t.LoadCurve.Aim == wanted.Aim || t.LoadCurve.Aim == wanted.Aim+shortened && !h.Study.Deadline.IsZero())
}

// curveSpec asks for a curve in the last of the pairs that are sure to run, when it is known what time they leave.
func (h *history) curveSpec(launch plan.Launch) *trial.CurveSpec {
	role, spec := launch.Role, h.wantedCurve()
	inPair := role.Is(record.SideBaseline) || role.Is(record.SideFinalist)
	if spec == nil || !role.Is(record.SideCurve) && (!inPair || role.Pair < h.plan.FewestPairs() || h.hasCurve(launch.Config, role.Side, spec)) {
		return nil
	}
	if deadline := h.Study.Deadline; !deadline.IsZero() {
		spare := time.Until(deadline) - withMargin(h.pace().Finalist)
		if inPair { // a third each for this curve, the other side's, and further pairs
			spare = (time.Until(deadline) - withMargin(h.pace().Pair()+h.qualityTime())) / 3
		}
		if spare < spec.Time/2 && spec.Aim != "" {
			spec.Aim += shortened
		}
		if spec.Time = min(spec.Time, spare); spec.Time < time.Second {
			return nil
		}
	}
	return spec
}

// curveTime is what to keep for the curves that the baseline and the best trial still lack.
func (h *history) curveTime() (total time.Duration) {
	spec, best := h.wantedCurve(), h.Trial(h.Study.Outcome.Best)
	switch {
	case spec == nil || best == nil:
		return 0
	case h.Study.Confirm == 0 && spec.Sizing && !h.hasCurve(best.Params, "", spec): // it takes a launch of its own
		return withMargin(h.pace().Finalist) + spec.Time
	case h.Study.Confirm == 0:
		return 0
	}
	for side, t := range map[record.Side]*record.Trial{record.SideBaseline: h.Baseline(), record.SideFinalist: best} {
		if !h.hasCurve(t.Params, side, spec) {
			total += spec.Time
		}
	}
	return total
}

// measureCapacity launches the result once more, where the user asks what a load takes and no pair has measured that.
func (s *Study) measureCapacity(ctx context.Context, r *recorder) error {
	h := s.history
	_, best := h.Result()
	wanted := h.wantedCurve()
	if wanted == nil || !wanted.Sizing || h.hasCurve(best.Params, "", wanted) {
		return nil
	}
	s.log.Info("launching the result once more, to measure its capacity")
	purpose := wanted.Aim
	if t := h.CurveOf(best.Params, ""); t != nil {
		purpose += fmt.Sprint(" in place of trial ", t.Number)
	}
	err := s.confirmer(r, h.baselineLaunch()).MeasureCurve(ctx, best.Params, purpose)
	if errors.Is(err, plan.ErrOutOfTime) {
		s.log.Warn("the deadline leaves no time to measure the result's capacity; " + rerunWith(2*(h.pace().Finalist+wanted.Time)))
		return nil
	}
	return err
}
