package study

import (
	"fmt"
	"maps"
	"slices"

	"github.com/hashicorp/go-hclog"

	"autotune/internal/plan"
	"autotune/internal/record"
	"autotune/spaces"
)

func newState(p *plan.Plan) *record.Snapshot {
	state := &record.Snapshot{Dir: p.Dir, Running: true, Study: p.Definition(nil)}
	state.Study.FirstTrial = 1
	return state
}

// resume gives a stored study the plan's definition, unless its trials would not be comparable with new ones.
// It returns the trials that it changed.
func resume(p *plan.Plan, state *record.Snapshot, log hclog.Logger) (changed []*record.Trial, _ error) {
	stored := state.Study
	next, changes := p.Redefine(stored)
	next.FirstTrial = stored.FirstTrial
	confirmed := stored.Outcome.Confirmation
	switch measured := state.Baseline() != nil; {
	case !measured && (len(changes) > 0 || stored.Outcome.Ended != ""):
		// Nothing was measured, so whatever the user has fixed deserves a fresh start.
		next.FirstTrial = len(state.Trials) + 1
	case len(changes) > 0:
		if err := p.CheckResume(state, changes); err != nil {
			return nil, err
		}
		changed = carryOver(p, state, changes, log)
		if confirmed != nil && (slices.ContainsFunc(changes, plan.Change.OfGoal) || state.Trial(confirmed.Trial).Excluded != "") {
			confirmed = nil
		}
	case next.Budget <= stored.Budget:
		next.Outcome.SearchEnded = stored.Outcome.SearchEnded
	}
	if confirmed != nil && (!p.Options.Lossless || confirmed.Lossy == nil) {
		next.Outcome.Confirmation = confirmed
	}
	state.Study = next
	return changed, nil
}

// carryOver restates the stored trials in terms of the plan's space, and excludes those that no longer apply.
func carryOver(p *plan.Plan, state *record.Snapshot, changes []plan.Change, log hclog.Logger) (trials []*record.Trial) {
	before, old := len(state.Ended()), maps.Clone(state.Baseline().Params)
	added, changed := spaces.Config{}, map[string]bool{}
	for _, change := range changes {
		log.Info("going on after a change to the " + change.String())
		name := change.Param()
		if value, known := p.Baseline.Config[name]; known && change.Before == "" {
			added[name] = value
			log.Info(fmt.Sprintf("earlier trials count as having run with %s=%s, the baseline's value", name, value))
		}
		changed[name] = true
	}
	for i := state.Study.FirstTrial - 1; i < len(state.Trials); i++ {
		t := &state.Trials[i]
		trials = append(trials, t)
		params := maps.Clone(added)
		maps.Copy(params, t.Params)
		maps.DeleteFunc(params, func(name string, value spaces.Value) bool {
			return p.Space.Param(name) == nil && value.Equal(old[name])
		})
		active, allowed := p.Space.Resolve(params)
		maps.DeleteFunc(params, func(name string, _ spaces.Value) bool {
			_, stated := t.Params[name]
			_, applies := active[name]
			return !stated && !applies
		})
		for name, value := range params {
			if (changed[name] || t.Excluded != "") && !value.Equal(old[name]) && !value.Equal(added[name]) {
				allowed = allowed && offers(p.Space.Param(name), value)
			}
		}
		t.Params, t.Lossy = params, slices.Compact(slices.Sorted(slices.Values(append(t.Lossy, p.Space.Lossy(params)...))))
		switch {
		case t.Phase != record.PhaseSearch, t.Excluded == record.StoppedForAnotherGoal:
		case t.State == record.Stopped && slices.ContainsFunc(changes, plan.Change.OfGoal):
			t.Excluded = record.StoppedForAnotherGoal
		case !allowed:
			t.Excluded = record.OutsideSpace
		default:
			t.Excluded = ""
		}
	}
	log.Info(fmt.Sprintf("%d trials still apply; before the change, %d did", len(state.Ended()), before))
	return trials
}

// offers reports whether a parameter, which may be nil, can take a value.
func offers(param *spaces.Param, value spaces.Value) bool {
	if param == nil {
		return false
	}
	number, isNumber := value.Float()
	return slices.ContainsFunc(param.Values, value.Equal) || param.Range != nil && isNumber && param.Range.Min <= number && number <= param.Range.Max
}
