package confirm

import (
	"context"
	"errors"
	"slices"
	"strings"

	"autotune/internal/plan"
	"autotune/internal/record"
	"autotune/objectives"
)

// measureLossless launches a lossy winner with only its lossy settings put back. It returns that trial if it meets the
// limits and reads better than the search's best lossless one, and else 0.
// finalist is the winner before its command was shortened.
func (c Confirmer) measureLossless(ctx context.Context, result *record.Confirmation, finalist plan.Launch) (trial int, _ error) {
	config, allowed := result.Finalist.Params, true
	var reverted []string
	for _, p := range c.Plan.Space.Params {
		if value, active := config[p.Name]; active && slices.ContainsFunc(p.Lossy, value.Equal) {
			config, allowed = c.without(config, p.Name)
			reverted = append(reverted, p.Name)
		}
	}
	searched := func(t *record.Trial) bool { return t.Has(config) && t.State != record.Stopped }
	if !allowed || !c.Plan.IsLossless(config) || len(c.changedParams(config)) == 0 || slices.ContainsFunc(c.Searched, searched) {
		return 0, nil
	}
	role := record.Role{Finalist: key(finalist), Side: record.SideAblation, Param: strings.Join(reverted, " and "), Pair: 1}
	trials, err := c.Launcher.Launch(ctx, withRole(c.finalist(config), role))
	if errors.Is(err, plan.ErrOutOfTime) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	t, goal := trials[0], c.Plan.Goal
	if t.State != record.OK || objectives.Unmet(goal.Limits(result.Baseline.Metrics), t.Metrics) != nil {
		return 0, nil
	}
	var rival objectives.Metrics
	if c.Lossless != nil && !c.Lossless.Has(c.Baseline.Config) {
		rival = c.Lossless.Metrics
	} else if c.Lossless != nil && result.BaselineUnmet == nil {
		rival = result.Baseline.Metrics
	}
	if gain, _ := goal.First().Gain(rival, t.Metrics); rival != nil && gain <= 1 {
		return 0, nil
	}
	return t.Number, nil
}
