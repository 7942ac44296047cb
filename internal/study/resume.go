package study

import (
	"fmt"
	"strings"

	"github.com/hashicorp/go-hclog"

	"autotune/internal/plan"
	"autotune/internal/record"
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
		c := newCarryOver(p, state, changes, log)
		changed, confirmed = c.trials(state, log), c.confirmation(state, confirmed)
	case next.Budget <= stored.Budget:
		next.Outcome.SearchEnded = stored.Outcome.SearchEnded
	}
	warnIfReadDifferently(p, state.Baseline(), log)
	forgotten := forgetQuality(state, next.Quality)
	if changed == nil { // or it holds every trial
		changed = forgotten
	}
	if confirmed != nil && (confirmed.Lossy == nil || !p.Options.Lossless && forgotten == nil) {
		next.Outcome.Confirmation = confirmed
	}
	state.Study = next
	return changed, nil
}

// warnIfReadDifferently speaks up where an earlier release made other requests of the same workload file.
func warnIfReadDifferently(p *plan.Plan, baseline *record.Trial, log hclog.Logger) {
	if baseline == nil || baseline.Calibration == nil || p.Workload.File == "" {
		return
	}
	differences, err := p.Workload.ReadDifferently(baseline.Calibration.Spec)
	if err != nil {
		differences = append(differences, err.Error())
	}
	if differences != nil {
		log.Warn(fmt.Sprintf("an earlier release read %s differently: %s. New trials get other requests than the stored ones did; for trials that all compare, start a new study with --study NEW",
			p.Workload.File, strings.Join(differences, "; ")))
	}
}
