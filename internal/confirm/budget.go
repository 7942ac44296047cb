package confirm

import (
	"math"

	"autotune/internal/plan"
)

// The error budget: a run calls a command that is no better "improved" with a chance of at most 5%.
//
// The first finalist can win on an objective, or by meeting an SLO that the baseline breaks. All later finalists
// together get a third of what it does. Objectives, SLOs and looks each divide their share among themselves.
const (
	objectiveError = 0.025
	limitError     = 0.0125
	// firstLookShare is the largest, so that a large gain needs few launches.
	firstLookShare = 0.25
)

// finalistShare scales the budget of a finalist before which so many were tested.
func finalistShare(tested int) float64 {
	if tested == 0 {
		return 1
	}
	return math.Pow(0.5, float64(tested)) / 3
}

// lookShare is what a sequential confirmation spends on its look after so many pairs. The last look gets all that is left.
func lookShare(pairs int, isLast bool) float64 {
	const later = (1 - firstLookShare) / (plan.MaxPairs - plan.MinPairs)
	switch {
	case pairs <= plan.MinPairs && isLast:
		return 1
	case pairs <= plan.MinPairs:
		return firstLookShare
	case isLast:
		return later * float64(plan.MaxPairs-pairs+1)
	}
	return later
}
