package study

import (
	"fmt"
	"maps"
	"slices"

	"github.com/hashicorp/go-hclog"

	"autotune/internal/plan"
	"autotune/internal/record"
	"autotune/objectives"
	"autotune/spaces"
)

// carryOver restates a study's results after its goal or space has changed.
type carryOver struct {
	plan                *plan.Plan
	baseline            spaces.Config   // as it was
	added               spaces.Config   // what earlier trials are taken to have run with
	changed             map[string]bool // parameters
	newGoal, newGoodput bool
}

func newCarryOver(p *plan.Plan, state *record.Snapshot, changes []plan.Change, log hclog.Logger) carryOver {
	c := carryOver{
		plan: p, baseline: maps.Clone(state.Baseline().Params), added: spaces.Config{}, changed: map[string]bool{},
		newGoal:    slices.ContainsFunc(changes, plan.Change.OfGoal),
		newGoodput: !maps.Equal(objectives.RequestLimits(state.Study.SLOs), objectives.RequestLimits(p.Goal.SLOs)),
	}
	for _, change := range changes {
		log.Info("going on after a change to the " + change.String())
		name := change.Param()
		if c.changed[name] = true; name == "" || change.Before != "" {
			continue
		}
		value, known := p.Baseline.Config[name]
		if byDefault := p.Space.Param(name).Default; !known && byDefault != nil { // its condition is off in the baseline
			value, known = *byDefault, true
		}
		if known {
			c.added[name] = value
			log.Info(fmt.Sprintf("earlier trials count as having run with %s=%s", name, value))
		}
	}
	return c
}

// restate returns a configuration in terms of the new space, and whether the constraints allow it.
func (c carryOver) restate(config spaces.Config) (spaces.Config, bool) {
	restated := maps.Clone(c.added)
	maps.Copy(restated, config)
	active, allowed := c.plan.Space.Resolve(restated)
	maps.DeleteFunc(restated, func(name string, value spaces.Value) bool {
		_, stated := config[name]
		_, applies := active[name]
		return !stated && !applies || c.plan.Space.Param(name) == nil && value.Equal(c.baseline[name])
	})
	return restated, allowed || c.plan.IsBuiltIn()
}

// isOffered checks the values of the changed parameters or, for a trial that an earlier change excluded, of all.
// A number that the user asked for never had to be in the space.
func (c carryOver) isOffered(t *record.Trial) bool {
	for name, value := range t.Params {
		param := c.plan.Space.Param(name)
		_, isNumber := value.Float()
		exempt := value.Equal(c.baseline[name]) || value.Equal(c.added[name]) || t.Tried && isNumber && param != nil
		if (c.changed[name] || t.Excluded != "") && !exempt && !plan.Offers(param, value) {
			return false
		}
	}
	return true
}

// trials restates the stored trials, excludes those that no longer apply, and returns them all.
func (c carryOver) trials(state *record.Snapshot, log hclog.Logger) (trials []*record.Trial) {
	before := len(state.Ended())
	for i := state.Study.FirstTrial - 1; i < len(state.Trials); i++ {
		t, allowed := &state.Trials[i], false
		t.Params, allowed = c.restate(t.Params)
		if trials, t.Lossy = append(trials, t), c.plan.Space.Lossy(t.Params); c.newGoodput {
			delete(t.Metrics, "goodput") // it was counted under the old limits
		}
		switch {
		case t.Phase != record.PhaseSearch, t.Excluded == record.StoppedForAnotherGoal:
		case t.State == record.Stopped && c.newGoal:
			t.Excluded = record.StoppedForAnotherGoal
		case !allowed || !c.isOffered(t) && !c.plan.IsBuiltIn(): // an upgrade must not take trials away
			t.Excluded = record.OutsideSpace
		case lacksObjective(t, c.plan.Goal):
			t.Excluded = record.LacksObjective
		default:
			t.Excluded = ""
		}
	}
	log.Info(fmt.Sprintf("%d trials still apply; before the change, %d did", len(state.Ended()), before))
	return trials
}

// confirmation restates a stored result, or returns nil if it no longer holds.
func (c carryOver) confirmation(state *record.Snapshot, result *record.Confirmation) *record.Confirmation {
	if result == nil || result.Trial == 0 || c.newGoal || state.Trial(result.Trial).Excluded != "" {
		return nil
	}
	winner, allowed := c.restate(result.Finalist.Params)
	if !allowed {
		return nil
	}
	result.Baseline.Params, _ = c.restate(result.Baseline.Params)
	result.Finalist.Params, result.Lossy, result.Lossless = winner, c.plan.Space.Lossy(winner), 0
	return result
}
