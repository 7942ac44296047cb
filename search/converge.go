package search

import (
	"errors"
	"fmt"
	"slices"

	"gonum.org/v1/gonum/floats"
)

const (
	quietLaunches  = 10
	negligibleGain = 0.005
)

// Converged says whether further launches are unlikely to pay, and why, in words for the user.
// That is so when no point is left, or when the last ten launches gained next to nothing and the
// models expect next to nothing of any other. It serves every sampler, and is never true while
// nothing meets the limits and points remain, nor for arguments that [Propose] would refuse.
func Converged(domain Domain, history []Observation, options Options) (reason string, ok bool) {
	p, err := newProblem(domain, history, options)
	if err != nil {
		return "", false
	}
	rng := newRand(options.Seed, len(history))
	pool, err := p.untried(poolSize, rng)
	if errors.Is(err, ErrExhausted) {
		return ErrExhausted.Error(), true
	}
	recent := p.startOfLast(quietLaunches)
	// Before the quiet launches, there must have been enough to see what each parameter does.
	if err != nil || recent < len(p.axes)+4 || len(p.paretoResults()) == 0 || len(p.options.Maximize) > 2 {
		return "", false
	}
	s := newSurrogate(p, nil, rng)
	if s.gainedSince(recent) {
		return "", false
	}
	// Full boldness: here it is the benefit of the doubt.
	if newAcquisition(s, 1).bestUntried(pool).worth > negligibleGain {
		return "", false
	}
	return fmt.Sprintf("the last %d launches found nothing clearly better, and no untried configuration is expected to gain %g%%",
		quietLaunches, 100*negligibleGain), true
}

// startOfLast returns the index of the first of the last n launches that ended, or 0.
func (p *problem) startOfLast(n int) int {
	for i, o := range slices.Backward(p.history) {
		if o.State != Pending {
			if n--; n == 0 {
				return i
			}
		}
	}
	return 0
}

// gainedSince says whether the launches from this index on moved the front by more than 2%.
func (s *surrogate) gainedSince(index int) bool {
	const slack = 0.02
	var earlier, later [][]float64
	for _, r := range s.leadersWithinLimits() {
		var losses []float64
		for _, beliefs := range s.predict(s.features(s.history[r.first].Point)) {
			losses = append(losses, beliefs.Mean())
		}
		if r.first < index {
			earlier = append(earlier, losses)
		} else {
			floats.AddConst(slack, losses)
			later = append(later, losses)
		}
	}
	return slices.ContainsFunc(later, func(losses []float64) bool {
		return !slices.ContainsFunc(earlier, func(old []float64) bool { return dominates(old, losses) })
	})
}
