package confirm

import (
	"context"
	"errors"
	"slices"

	"autotune/internal/plan"
	"autotune/internal/record"
	"autotune/objectives"
)

// pairedSamples are the launches of the baseline and one finalist.
type pairedSamples struct {
	baseline, finalist []objectives.Metrics // of the pairs in which both were measured
	order              []record.Trial       // those pairs' trials, as launched
	finalistFailed     *record.Trial
	baselineFailed     []record.Trial
	finalistAlone      []objectives.Metrics // of the pairs whose baseline failed
}

func (s pairedSamples) finalistLaunches() int { return len(s.finalist) + len(s.finalistAlone) }

// key tells finalists apart, with or without a server. It is stored in their trials' roles.
func key(finalist plan.Launch) string {
	return finalist.Command.Shell(nil) + " " + finalist.Config.String()
}

func withRole(launch plan.Launch, role record.Role) plan.Launch {
	launch.Phase, launch.Role, launch.Stress = record.PhaseConfirm, &role, launch.Stress && role.Is(record.SideFinalist) && role.Pair == 1
	return launch
}

// runPairs alternates which side goes first, so that a machine that drifts favours neither. It ends early only for
// a failed finalist or the deadline, never for what the readings show: that would bias the interval.
func (c Confirmer) runPairs(ctx context.Context, finalist plan.Launch) (s pairedSamples, _ error) {
	for pair := 1; pair <= c.Plan.Options.Confirm; pair++ {
		launches := []plan.Launch{
			withRole(c.Baseline, record.Role{Finalist: key(finalist), Side: record.SideBaseline, Pair: pair}),
			withRole(finalist, record.Role{Finalist: key(finalist), Side: record.SideFinalist, Pair: pair}),
		}
		finalistAt := pair % 2
		if finalistAt == 0 {
			slices.Reverse(launches)
		}
		trials, err := c.Launcher.Launch(ctx, launches...)
		if errors.Is(err, plan.ErrOutOfTime) {
			break
		} else if err != nil {
			return s, err
		}
		after := trials[finalistAt]
		if after.State != record.OK {
			s.finalistFailed = &after
			break
		}
		if before := trials[1-finalistAt]; before.State != record.OK {
			s.baselineFailed, s.finalistAlone = append(s.baselineFailed, before), append(s.finalistAlone, after.Metrics)
		} else {
			s.baseline, s.finalist, s.order = append(s.baseline, before.Metrics), append(s.finalist, after.Metrics), append(s.order, trials...)
		}
	}
	return s, nil
}
