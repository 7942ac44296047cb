package study

import (
	"context"
	"errors"
	"maps"
	"math"
	"slices"
	"strings"

	"autotune/internal/record"
	"autotune/objectives"
	"autotune/spaces"
)

// A shorter command may give up this share of the winner's gain, or 1% of the objective if that is more.
const (
	expendableShare = 0.1
	expendableLoss  = 0.01
)

const maxLaunchesPerFlag = 2

func (s *Study) shortens() bool { return len(s.goal.objectives) == 1 && !s.options.KeepFlags }

// mostToShorten counts the launches that shorten may make: some without each flag, and then the shorter command's pairs.
func (s *Study) mostToShorten() int {
	flags, pairs := len(s.space.Params), s.state.Study.Confirm
	if !s.shortens() || flags < 2 || pairs < 2 { // one pair gives no interval
		return 0
	}
	return maxLaunchesPerFlag*flags + 2*pairs
}

// shorten puts the winner's settings back to the baseline's one at a time, and keeps those that it cannot do without.
// The shorter command was chosen by noisy readings too, so it is emitted only if pairs of its own confirm it.
func (s *Study) shorten(ctx context.Context, proof *record.Confirmation, pairs contest, baseline, winner candidate) (*record.Confirmation, error) {
	gain, changed := proof.Gains[0], s.changedParams(baseline.config, winner.config)
	if proof.Verdict != record.Improved || gain.Low == 0 || !s.shortens() {
		return proof, nil
	}
	if len(changed) == 1 {
		proof.Ablations = []record.Ablation{{Param: changed[0], Gain: gain.Estimate, Kept: true}}
		return proof, nil
	}
	a := ablation{Study: s, baseline: baseline, winner: winner, current: winner, proof: proof, tolerance: max(expendableShare*math.Log(gain.Estimate), expendableLoss)}
	// One launch is enough to tell a loss of the tolerance only where the pairs agreed that closely.
	a.launches = min(maxLaunchesPerFlag, len(pairs.finalist))
	if math.Log(gain.High/gain.Estimate) < a.tolerance {
		a.launches = 1
	}
	a.reference = proof.Finalist.Metrics
	for _, name := range changed {
		if err := a.putBack(ctx, name); errors.Is(err, errOutOfTime) {
			proof.Notes = append(proof.Notes, "the deadline left no time to try the winner without each of its flags")
			break
		} else if err != nil {
			return nil, err
		}
	}
	return a.conclude(ctx)
}

func (s *Study) changedParams(from, to spaces.Config) []string {
	var names []string
	for _, p := range s.space.Params {
		if value, active := to[p.Name]; active && !value.Equal(from[p.Name]) {
			names = append(names, p.Name)
		}
	}
	return names
}

type ablation struct {
	*Study
	baseline, winner, current candidate
	proof                     *record.Confirmation
	reference                 objectives.Metrics // the readings of current
	tolerance                 float64            // as a log ratio
	launches                  int
}

func (a *ablation) putBack(ctx context.Context, name string) error {
	if !slices.Contains(a.changedParams(a.baseline.config, a.current.config), name) {
		return nil // it went with the setting that it depends on
	}
	worth := record.Ablation{Param: name, Kept: true}
	config, allowed := a.without(name)
	next := a.finalistFor(config)
	next.stress = false
	var readings []objectives.Metrics
	switch {
	case !allowed:
		worth.Needed = "the constraints require it"
	case a.hasFailed(config):
		worth.Needed = "the server fails without it"
	case len(a.changedParams(a.baseline.config, config)) == 0:
		readings = []objectives.Metrics{a.proof.Baseline.Metrics}
	}
	for pair := 1; worth.Needed == "" && pair <= a.launches && len(a.changedParams(a.baseline.config, config)) > 0; pair++ {
		t, err := a.launchAs(ctx, next, record.Role{Finalist: a.winner.key(), Side: record.SideAblation, Param: name, Pair: pair})
		if err != nil {
			return err
		}
		if readings = append(readings, t.Metrics); t.State != record.OK {
			worth.Needed = "the server fails without it"
		}
	}
	if worth.Needed == "" {
		objective, metrics := a.goal.first(), objectives.Mean(readings)
		worth.Gain, _ = objective.Gain(metrics, a.reference)
		total, isRatio := objective.Gain(metrics, a.proof.Finalist.Metrics)
		if unmet := objectives.Unmet(a.goal.limits(a.proof.Baseline.Metrics), metrics); unmet != nil {
			worth.Needed = "it keeps " + strings.Join(unmet, " and ")
		} else if isRatio && math.Log(total) <= a.tolerance && len(a.changedParams(a.baseline.config, config)) > 0 {
			worth.Kept, a.current, a.reference = false, next, metrics
		}
	}
	a.proof.Ablations = append(a.proof.Ablations, worth)
	return nil
}

// without returns the current configuration with one setting as the baseline has it, and whether that is allowed.
func (a *ablation) without(name string) (spaces.Config, bool) {
	config := maps.Clone(a.current.config)
	value, known := a.baseline.config[name]
	if !known { // left to the engine, so the settings that depend on it stand
		delete(config, name)
		_, allowed := a.space.Resolve(config)
		return config, allowed
	}
	wasActive, _ := a.space.Resolve(config)
	config[name] = value
	merged := maps.Clone(a.baseline.config)
	maps.Copy(merged, config)
	active, allowed := a.space.Resolve(merged)
	maps.DeleteFunc(config, func(other string, _ spaces.Value) bool {
		_, was := wasActive[other]
		return was
	})
	maps.Copy(config, active)
	return config, allowed
}

func (a *ablation) hasFailed(config spaces.Config) bool {
	return slices.ContainsFunc(a.comparableTrials(), func(t *record.Trial) bool {
		return t.State == record.Failed && t.Params.String() == config.String()
	})
}

func (a *ablation) conclude(ctx context.Context) (*record.Confirmation, error) {
	if a.current.key() == a.winner.key() {
		return a.proof, nil
	}
	a.log.Info("confirming the shorter command against the baseline", "pairs", a.options.Confirm)
	a.current.stress = true
	pairs, err := a.runPairs(ctx, a.baseline, a.current)
	if err != nil {
		return nil, err
	}
	short := a.weigh(pairs, a.baseline, a.current)
	// Its estimate must reach the winner's interval, give or take what a shorter command may cost.
	if short.Verdict = verdictOf(short); short.Verdict == record.Improved && math.Log(short.Gains[0].Estimate/a.proof.Gains[0].Low) >= -a.tolerance {
		short.Trial, short.Ablations, short.Notes = a.proof.Trial, a.proof.Ablations, append(a.proof.Notes, short.Notes...)
		return short, nil
	}
	for i := range a.proof.Ablations {
		a.proof.Ablations[i].Kept = true
	}
	a.proof.Notes = append(a.proof.Notes, "a shorter command was not confirmed to keep the gain, so every flag stays")
	return a.proof, nil
}
