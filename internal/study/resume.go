package study

import (
	"strings"

	"autotune/internal/plan"
	"autotune/internal/record"
)

func newState(p *plan.Plan) *record.Snapshot {
	state := &record.Snapshot{Dir: p.Dir, Running: true, Study: p.Definition(nil)}
	state.Study.FirstTrial = 1
	return state
}

// resume gives a stored study the plan's definition, unless its trials would not be comparable with new ones.
func resume(p *plan.Plan, state *record.Snapshot) error {
	stored := state.Study
	next, changes := p.Redefine(stored)
	switch measured := stored.Outcome.Baseline != 0; {
	case measured && len(changes) > 0:
		return plan.InputErrorf("cannot resume the study in %s, as its trials would not be comparable with new ones. What changed:\n  %s\nUndo that, or name a new folder with --study",
			p.Dir, strings.Join(changes, "\n  "))
	case len(changes) > 0 || !measured && stored.Outcome.Ended != "":
		// Nothing was measured, so whatever the user has fixed deserves a fresh start.
		next.FirstTrial = len(state.Trials) + 1
	default:
		next.FirstTrial = stored.FirstTrial
	}
	if confirmed := stored.Outcome.Confirmation; confirmed != nil && (!p.Options.Lossless || confirmed.Lossy == nil) {
		next.Outcome.Confirmation = confirmed
	}
	state.Study = next
	return nil
}
