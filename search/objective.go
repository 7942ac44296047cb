package search

import (
	"math"
	"slices"

	"autotune/search/internal/gp"
)

// An objectiveModel predicts an objective's squashed loss.
type objectiveModel struct {
	*gp.Model
	squash squash
}

// A squash is the identity up to its origin, and logarithmic from about a knee's width past it.
// One overloaded launch can be a hundred times worse than the rest, and would flatten them all.
type squash struct{ origin, knee float64 }

func (q squash) apply(y float64) (z, slope float64) {
	if y <= q.origin {
		return y, 1
	}
	past := (y - q.origin) / q.knee
	return q.origin + q.knee*math.Log1p(past), 1 / (1 + past)
}

func (q squash) invert(z float64) float64 {
	if z <= q.origin {
		return z
	}
	return q.origin + q.knee*math.Expm1((z-q.origin)/q.knee)
}

// objectiveReadings returns an objective's squashed losses. Near the best of them, a difference
// of 0.01 is 1%. At least one of our own witnesses must have a finite reading.
func (p *problem) objectiveReadings(witnesses []witness, k int) ([]gp.Reading, squash) {
	witnesses = slices.DeleteFunc(slices.Clone(witnesses), func(w witness) bool {
		return w.State == Failed || w.State == Stopped && !finite(p.loss(w.Observation, k))
	})
	losses := make([]float64, len(witnesses))
	for i, w := range witnesses {
		losses[i] = p.loss(w.Observation, k)
	}
	makeRelative(losses, p.options.Maximize[k])
	alignForeign(losses, witnesses)

	best, bestWithinLimits := math.Inf(1), math.Inf(1)
	for i, w := range witnesses {
		if w.foreign || w.State != Measured {
			continue
		}
		best = min(best, losses[i])
		if (result{excess: w.Excess}).violation() == 0 {
			bestWithinLimits = min(bestWithinLimits, losses[i])
		}
	}
	if finite(bestWithinLimits) {
		best = bestWithinLimits
	}
	sorted := sortedFinite(losses)
	q := squash{origin: best, knee: 0.2 + 3*max(0, sorted[len(sorted)/2]-best)}

	readings := make([]gp.Reading, len(witnesses))
	for i, w := range witnesses {
		z, slope := q.apply(min(losses[i], sorted[len(sorted)-1]))
		readings[i] = w.reading(z)
		readings[i].NoiseGain = slope
		if !finite(losses[i]) {
			readings[i].Bound = gp.AtLeast // no reading is worse than any
		}
	}
	return readings, q
}

func sortedFinite(values []float64) []float64 {
	return slices.DeleteFunc(slices.Sorted(slices.Values(values)), func(x float64) bool { return !finite(x) })
}

// makeRelative takes logarithms if every reading is positive, as noise and effects are then
// mostly proportional. Otherwise it divides by a typical size.
func makeRelative(losses []float64, maximize bool) {
	sign := 1.0
	if maximize {
		sign = -1
	}
	positive := true
	var sizes []float64
	for _, loss := range sortedFinite(losses) {
		positive = positive && sign*loss > 0
		if loss != 0 {
			sizes = append(sizes, math.Abs(loss))
		}
	}
	slices.Sort(sizes)
	for i, loss := range losses {
		switch {
		case !finite(loss) || loss == 0:
		case positive:
			losses[i] = sign * math.Log(sign*loss)
		default:
			losses[i] = clamp(loss/sizes[len(sizes)/2], -1e6, 1e6)
		}
	}
}

// alignForeign shifts another study's losses so that its first measurement, normally its
// baseline, equals ours. Another GPU may be twice as fast and still prefer the same settings.
func alignForeign(losses []float64, witnesses []witness) {
	anchors := map[bool]float64{}
	for i, w := range slices.Backward(witnesses) {
		if w.State == Measured && finite(losses[i]) {
			anchors[w.foreign] = losses[i]
		}
	}
	for i, w := range witnesses {
		if w.foreign && len(anchors) == 2 {
			losses[i] += anchors[false] - anchors[true]
		}
	}
}
