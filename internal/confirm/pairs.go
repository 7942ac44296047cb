package confirm

import (
	"context"
	"errors"
	"slices"

	"autotune/internal/plan"
	"autotune/internal/record"
	"autotune/objectives"
)

// pair is a launch of the baseline and one of the finalist, which was measured.
type pair struct{ baseline, finalist record.Trial }

func (p pair) isComplete() bool { return p.baseline.State == record.OK }

// pairedSamples are the launches of the baseline and one finalist.
type pairedSamples struct {
	pairs          []pair
	finalistFailed *record.Trial // which ends them
	damaged        bool          // the finalist failed its quality check, which ends them in a study
	// baselineAlone stands in for the pairs where none is complete.
	baselineAlone []objectives.Metrics
}

func (s pairedSamples) complete() []pair {
	return slices.DeleteFunc(slices.Clone(s.pairs), func(p pair) bool { return !p.isComplete() })
}

// readings lists a metric over the complete pairs.
func (s pairedSamples) readings(metric string) (baseline, finalist []float64) {
	for _, p := range s.complete() {
		baseline, finalist = append(baseline, p.baseline.Metrics[metric]), append(finalist, p.finalist.Metrics[metric])
	}
	return baseline, finalist
}

func (s pairedSamples) baselineLaunches() (launches []objectives.Metrics) {
	for _, p := range s.complete() {
		launches = append(launches, p.baseline.Metrics)
	}
	if launches == nil {
		return slices.Clone(s.baselineAlone)
	}
	return launches
}

func (s pairedSamples) finalistLaunches() (launches []objectives.Metrics) {
	for _, p := range s.pairs {
		launches = append(launches, p.finalist.Metrics)
	}
	return launches
}

func readingsOf(launches []objectives.Metrics, metric string) []float64 {
	readings := make([]float64, len(launches))
	for i, metrics := range launches {
		readings[i] = metrics[metric]
	}
	return readings
}

// key tells finalists apart, with or without a server. It is stored in their trials' roles.
func key(finalist plan.Launch) string {
	return finalist.Command.Shell(nil) + " " + finalist.Config.String()
}

func withRole(launch plan.Launch, role record.Role) plan.Launch {
	launch.Phase, launch.Role, launch.Stress = record.PhaseConfirm, &role, launch.Stress && role.Is(record.SideFinalist) && role.Pair == 1
	return launch
}

// runPairs launches pairs until the finalist fails, the time or the pairs run out or, in a sequential confirmation,
// the answer is clear. share is this finalist's part of the error budget. The evidence is good even with an error.
func (c Confirmer) runPairs(ctx context.Context, finalist plan.Launch, share float64) (_ evidence, err error) {
	s, options := pairedSamples{baselineAlone: []objectives.Metrics{c.Searched[0].Metrics}}, c.Plan.Options
	for number := 1; number <= options.MostPairs() && s.finalistFailed == nil; number++ {
		var p pair
		if p, err = c.runPair(ctx, finalist, number); err != nil {
			break
		}
		if p.finalist.State != record.OK {
			s.finalistFailed = &p.finalist
			break
		}
		s.pairs = append(s.pairs, p)
		if s.damaged = c.Damaging != nil && c.Damaging(p.finalist.Lossy); s.damaged && c.Plan.Second == nil {
			break
		}
		// A baseline that fails gives no pair to look at, so it gets as many launches as a fixed confirmation would.
		if complete := len(s.complete()); options.Sequential && (complete >= plan.MinPairs || number >= plan.DefaultPairs) {
			if e := c.weigh(s, share*lookShare(complete, false)); e.isClear() {
				return e, nil
			}
		}
	}
	if options.Sequential {
		share *= lookShare(len(s.complete()), true)
	}
	if errors.Is(err, plan.ErrOutOfTime) {
		err = nil
	}
	return c.weigh(s, share), err
}

// runPair alternates which side goes first, so that a machine that drifts favours neither.
func (c Confirmer) runPair(ctx context.Context, finalist plan.Launch, number int) (p pair, _ error) {
	launches := []plan.Launch{
		withRole(c.Baseline, record.Role{Finalist: key(finalist), Side: record.SideBaseline, Pair: number}),
		withRole(finalist, record.Role{Finalist: key(finalist), Side: record.SideFinalist, Pair: number}),
	}
	if number%2 == 0 {
		slices.Reverse(launches)
	}
	trials, err := c.Launcher.Launch(ctx, launches...)
	for _, t := range trials {
		if t.Role.Is(record.SideBaseline) {
			p.baseline = t
		} else {
			p.finalist = t
		}
	}
	return p, err
}
