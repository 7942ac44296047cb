package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"autotune/internal/record"
	"autotune/spaces"
)

// Change is one way in which a plan differs from a stored study.
type Change struct{ Key, Before, After string }

func (c Change) String() string {
	return fmt.Sprintf("%s: was %s, is now %s", c.Key, cmp.Or(c.Before, "not set"), cmp.Or(c.After, "not set"))
}

// OfGoal reports whether it changes what counts as best.
func (c Change) OfGoal() bool {
	return c.Key == objectiveKey || c.Key == slosKey || c.Key == guardRailsKey
}

// Param names the parameter that was added, removed or changed, or is empty.
func (c Change) Param() string {
	if name, isParam := strings.CutPrefix(c.Key, paramKeyPrefix); isParam {
		return name
	}
	return ""
}

// Redefine returns the definition with which a stored study would go on, and what has changed.
func (p *Plan) Redefine(stored record.Study) (definition record.Study, changes []Change) {
	definition = p.Definition(&stored)
	before, after := map[string]string{}, definition.Identity
	maps.Copy(before, stored.Identity)
	hideStoredSecrets(before)
	hideInStoredCommand(before, p.Space.Secrets)
	if gpus := before[gpusKey]; gpus != "" && p.mayResumeOn(gpus) {
		after[gpusKey] = gpus
	}
	all := maps.Clone(after)
	maps.Copy(all, before)
	for _, key := range slices.Sorted(maps.Keys(all)) {
		if before[key] != after[key] {
			changes = append(changes, Change{key, before[key], after[key]})
		}
	}
	return definition, changes
}

// CheckResume refuses changes after which a study's measured trials would not be comparable with new ones. The goal
// and the space may change, but only where the user has named the folder, and so means this very study.
// A built-in space changes with our releases, and goes on without that.
func (p *Plan) CheckResume(state *record.Snapshot, changes []Change) error {
	var all, obstacles []string
	byUser := false
	for _, change := range changes {
		all = append(all, change.String())
		ofSpace := change.Param() != "" || change.Key == constraintsKey
		byUser = byUser || !ofSpace || !p.IsBuiltIn()
		param := p.Space.Param(change.Param())
		newBaseline := param != nil && change.Before != "" && param.Default != nil &&
			!p.Baseline.Config[param.Name].Equal(state.Trial(state.Study.FirstTrial).Params[param.Name])
		if newBaseline || !change.OfGoal() && !ofSpace {
			obstacles = append(obstacles, change.String())
		}
	}
	if slices.ContainsFunc(changes, Change.OfGoal) {
		if err := cmp.Or(p.Goal.checkReuse(state), p.checkSameLoad(state)); err != nil {
			obstacles = append(obstacles, err.Error())
		}
	}
	folder := spaces.Command{Args: []string{p.Dir}}.Shell(nil)
	switch {
	case obstacles != nil:
		return InputErrorf("cannot resume the study in %s, as its trials would not be comparable with new ones. What changed:\n  %s\n"+
			"Undo that, or start a new study that learns from this one: --study NEW --warm-start %s", p.Dir, strings.Join(obstacles, "\n  "), folder)
	case byUser && p.Options.Dir == "":
		return InputErrorf("the study in %s was run with other settings. What changed:\n  %s\n"+
			"To go on with it and reuse its trials, add --study %s. To start a new one, give --study NEW, with --warm-start %[3]s to learn from this one", p.Dir, strings.Join(all, "\n  "), folder)
	}
	return nil
}

// checkSameLoad refuses a goal for which the load would have been calibrated differently.
func (p *Plan) checkSameLoad(state *record.Snapshot) error {
	stored := goalOf(state.Study)
	before, after := stored.Calibration(time.Time{}), p.Goal.Calibration(time.Time{})
	sameCalibration := p.Workload.HasLoad() || p.Workload.Timed() || before.Saturate == after.Saturate && before.Share == after.Share
	if p.Goal.ownMetrics || sameCalibration && stored.SearchesLoad() == p.Goal.SearchesLoad() {
		return nil
	}
	return fmt.Errorf("load: it was chosen for %s, and %s needs another", stored, p.Goal)
}
