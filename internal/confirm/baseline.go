package confirm

import (
	"context"
	"errors"
	"fmt"

	"autotune/internal/plan"
	"autotune/internal/record"
	"autotune/objectives"
)

// JudgeBaseline launches the baseline alone, where its one reading just missed an SLO and no finalist has given it
// pairs. It returns nil if the deadline leaves no time for two launches.
func (c Confirmer) JudgeBaseline(ctx context.Context) (*record.Confirmation, error) {
	var s pairedSamples
	options := c.Plan.Options
	for number := 1; number <= options.MostPairs(); number++ {
		trials, err := c.Launcher.Launch(ctx, withRole(c.Baseline, record.Role{Finalist: key(c.Baseline), Side: record.SideBaseline, Pair: number}))
		if errors.Is(err, plan.ErrOutOfTime) {
			break
		} else if err != nil {
			return nil, err
		}
		if trials[0].State == record.OK {
			s.baselineAlone = append(s.baselineAlone, trials[0].Metrics)
		}
		if n := len(s.baselineAlone); options.Sequential && n >= plan.MinPairs && !c.weigh(s, lookShare(n, false)).anyLimit(limitEvidence.baselineInDoubt) {
			break
		}
	}
	if len(s.baselineAlone) < 2 {
		return nil, nil
	}
	e, baseline := c.weigh(s, 1), c.Baseline.Configuration(objectives.Mean(s.baselineAlone))
	r := &record.Confirmation{Verdict: record.KeepBaseline, Baseline: baseline, Finalist: baseline, Trial: c.Searched[0].Number}
	if e.recordLimits(r); r.BaselineUnmet != nil {
		r.Verdict, r.Unmet = record.Infeasible, r.BaselineUnmet
	}
	for _, l := range e.limits {
		l.Finalist = record.Standing{Status: l.Baseline.Status, Mean: l.Baseline.Mean} // it is the same command
		r.Limits = append(r.Limits, l.LimitCheck)
	}
	r.Notes = []string{fmt.Sprintf("the baseline's first reading just missed an SLO, so it was launched %d more times; these are its means", len(s.baselineAlone))}
	return r, nil
}
