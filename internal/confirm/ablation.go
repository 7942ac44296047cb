package confirm

import (
	"context"
	"errors"
	"maps"
	"math"
	"slices"
	"strings"

	"autotune/internal/plan"
	"autotune/internal/record"
	"autotune/objectives"
	"autotune/spaces"
)

// A shorter command may give up this share of the winner's gain, or 1% of the objective if that is more.
const (
	expendableShare = 0.1
	expendableLoss  = 0.01
)

// ablation is the state of shortening one winner's command.
type ablation struct {
	confirmer       Confirmer
	result          *record.Confirmation // the winner's
	winner, current plan.Launch
	reference       objectives.Metrics // the readings of current
	tolerance       float64            // as a log ratio
	launches        int                // for each parameter
}

// ablate puts the winner's settings back to the baseline's one at a time, and keeps those that it cannot do without.
// The shorter command was chosen by noisy readings too, so it is emitted only if pairs of its own confirm it.
func (c Confirmer) ablate(ctx context.Context, result *record.Confirmation, gain estimate, winner plan.Launch) (*record.Confirmation, error) {
	changed := c.changedParams(winner.Config)
	if !gain.isLog || gain.n < 2 || !c.Plan.Ablates() {
		return result, nil
	}
	if len(changed) == 1 {
		result.Ablations = []record.Ablation{{Param: changed[0], Gain: result.Gains[0].Estimate, Kept: true}}
		return result, nil
	}
	a := ablation{
		confirmer: c, result: result, winner: winner, current: winner, reference: result.Finalist.Metrics,
		tolerance: max(expendableShare*gain.mean, expendableLoss), launches: min(plan.MaxLaunchesPerAblation, gain.n),
	}
	// One launch is enough to tell a loss of the tolerance only where the pairs agreed that closely.
	uncertainty := gain.halfWidth(objectiveError, gain.n)
	if uncertainty < a.tolerance {
		a.launches = 1
	}
	for _, name := range changed {
		if err := a.revert(ctx, name); errors.Is(err, plan.ErrOutOfTime) {
			result.Notes = append(result.Notes, "the deadline left no time to test the winner without each of its flags")
			break
		} else if err != nil {
			return nil, err
		}
	}
	return a.confirmShorter(ctx, gain.mean-uncertainty-a.tolerance)
}

// changedParams names the settings in which a configuration differs from the baseline.
func (c Confirmer) changedParams(config spaces.Config) (names []string) {
	for _, p := range c.Plan.Space.Params {
		if value, active := config[p.Name]; active && !value.Equal(c.Baseline.Config[p.Name]) {
			names = append(names, p.Name)
		}
	}
	return names
}

// revert tries the current command with one setting as the baseline has it, and goes on from there if little is lost.
func (a *ablation) revert(ctx context.Context, name string) error {
	const fails = "the server fails without it"
	c := a.confirmer
	if !slices.Contains(c.changedParams(a.current.Config), name) {
		return nil // it went with the setting that it depends on
	}
	if entry, known := c.predictAblation(a.current.Config, name); known {
		a.result.Ablations = append(a.result.Ablations, entry)
		return nil
	}
	entry := record.Ablation{Param: name, Kept: true}
	config, allowed := c.without(a.current.Config, name)
	shorter, isBaseline := c.finalist(config), len(c.changedParams(config)) == 0
	var readings []objectives.Metrics
	switch {
	case !allowed:
		entry.Needed = "the constraints require it"
	case slices.ContainsFunc(c.Searched, func(t *record.Trial) bool { return t.State == record.Failed && t.Has(config) }):
		entry.Needed = fails
	case isBaseline:
		readings = []objectives.Metrics{a.result.Baseline.Metrics}
	}
	for pair := 1; entry.Needed == "" && !isBaseline && pair <= a.launches; pair++ {
		trials, err := c.Launcher.Launch(ctx, withRole(shorter, record.Role{Finalist: key(a.winner), Side: record.SideAblation, Param: name, Pair: pair}))
		if err != nil {
			return err
		}
		if readings = append(readings, trials[0].Metrics); trials[0].State != record.OK {
			entry.Needed = fails
		}
	}
	if entry.Needed == "" {
		objective, metrics := c.Plan.Goal.First(), objectives.Mean(readings)
		entry.Gain, _ = objective.Gain(metrics, a.reference)
		total, isRatio := objective.Gain(metrics, a.result.Finalist.Metrics)
		if unmet := objectives.Unmet(c.Plan.Goal.Limits(a.result.Baseline.Metrics), metrics); unmet != nil {
			entry.Needed = "it is needed to meet " + strings.Join(unmet, " and ")
		} else if isRatio && math.Log(total) <= a.tolerance && !isBaseline {
			entry.Kept, a.current, a.reference = false, shorter, metrics
		}
	}
	a.result.Ablations = append(a.result.Ablations, entry)
	return nil
}

// without returns a configuration with one setting as the baseline has it, and whether that is allowed.
func (c Confirmer) without(config spaces.Config, name string) (spaces.Config, bool) {
	space, baseline, config := c.Plan.Space, c.Baseline.Config, maps.Clone(config)
	value, known := baseline[name]
	if !known { // left to the engine, so the settings that depend on it stand
		delete(config, name)
		_, allowed := space.Resolve(config)
		return config, allowed
	}
	wasActive, _ := space.Resolve(config)
	config[name] = value
	merged := maps.Clone(baseline)
	maps.Copy(merged, config)
	active, allowed := space.Resolve(merged)
	maps.DeleteFunc(config, func(other string, _ spaces.Value) bool {
		_, was := wasActive[other]
		return was
	})
	maps.Copy(config, active)
	return config, allowed
}

// confirmShorter emits the current command if its own pairs show a gain whose logarithm is at least floor.
func (a *ablation) confirmShorter(ctx context.Context, floor float64) (*record.Confirmation, error) {
	c, full := a.confirmer, a.result
	if key(a.current) == key(a.winner) {
		return full, nil
	}
	c.Log.Info("confirming the shorter command against the baseline")
	e, err := c.runPairs(ctx, a.current, 1) // the verdict is already "improved", so this adds no false win
	if err != nil {
		return nil, err
	}
	if short := c.result(e, a.current); short.Verdict == record.Improved && e.gains[0].mean >= floor {
		short.Trial, short.Ablations, short.Notes = full.Trial, full.Ablations, append(full.Notes, short.Notes...)
		return short, nil
	}
	for i := range full.Ablations {
		full.Ablations[i].Kept = true
	}
	full.Notes = append(full.Notes, "a shorter command was not confirmed to keep the gain, so all flags are kept")
	return full, nil
}
