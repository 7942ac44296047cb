package search

import (
	"errors"
	"fmt"
	"slices"

	"gonum.org/v1/gonum/floats"
)

const (
	patience       = 10
	negligibleGain = 0.005
)

// Converged reports whether further launches are unlikely to help, with a reason to show the user. That is
// so when no point is left, or when the last ten launches gained almost nothing and the models expect
// almost nothing of any other, or when a [Guide] with a good record expects that. It works with every sampler. It is false while nothing meets the limits and
// points remain, and for arguments that [Propose] would refuse.
func Converged(domain Domain, history []Observation, options Options) (reason string, ok bool) {
	p, err := newProblem(domain, history, options)
	if err != nil {
		return "", false
	}
	rng := newRand(options.Seed, len(history))
	pool, err := p.candidatePool(rng)
	if errors.Is(err, ErrExhausted) {
		return ErrExhausted.Error(), true
	}
	if g := newGuided(p, rng); g != nil && p.sampler.name == samplers[0].name {
		if reason, ok := g.settled(rng); ok {
			return reason, true
		}
	}
	recent := p.startOfLast(patience)
	// The launches before the last ten must be enough to show what each parameter does.
	if err != nil || recent < len(p.axes)+4 || len(p.paretoResults()) == 0 || len(p.options.Maximize) > 2 {
		return "", false
	}
	s := newSurrogate(p, nil, rng)
	if s.improvedSince(recent) {
		return "", false
	}
	// The standard deviations are not shrunk here, so that the study does not stop too soon.
	if newAcquisition(s, 1).bestUntried(pool).value > negligibleGain {
		return "", false
	}
	return fmt.Sprintf("the last %d launches found nothing clearly better, and no untried configuration is expected to gain %g%%",
		patience, 100*negligibleGain), true
}

// startOfLast returns the index of the first of the last n finished launches, or 0.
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

// improvedSince reports whether the launches from this index on moved the front by more than 2%.
func (s *surrogate) improvedSince(index int) bool {
	const slack = 0.02
	var earlier, later [][]float64
	for _, r := range s.topWithinLimits() {
		var losses []float64
		for _, posteriors := range s.predict(s.features(s.history[r.first].Point)) {
			losses = append(losses, posteriors.Mean())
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
