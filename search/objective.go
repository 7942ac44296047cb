package search

import (
	"math"
	"slices"

	"autotune/search/internal/gp"
)

// An objectiveModel predicts an objective's compressed loss.
type objectiveModel struct {
	*gp.Model
	compression compression
}

// A compression is the identity up to its origin, and logarithmic from about one knee past it. One
// overloaded launch can be a hundred times worse than the rest, and would dominate the fit.
type compression struct{ origin, knee float64 }

func (c compression) apply(y float64) (z, slope float64) {
	if y <= c.origin {
		return y, 1
	}
	past := (y - c.origin) / c.knee
	return c.origin + c.knee*math.Log1p(past), 1 / (1 + past)
}

func (c compression) invert(z float64) float64 {
	if z <= c.origin {
		return z
	}
	return c.origin + c.knee*math.Expm1((z-c.origin)/c.knee)
}

// objectiveObservations returns an objective's compressed losses. Near the best of them, a difference of
// 0.01 is 1%. At least one of this study's own points must have a finite value.
func (p *problem) objectiveObservations(training []trainingPoint, k int) ([]gp.Observation, compression) {
	training = slices.DeleteFunc(slices.Clone(training), func(t trainingPoint) bool {
		return t.State == Failed || t.State == Stopped && !finite(p.loss(t.Observation, k))
	})
	losses := make([]float64, len(training))
	for i, t := range training {
		losses[i] = p.loss(t.Observation, k)
	}
	makeRelative(losses, p.options.Maximize[k])
	alignWarmStart(losses, training)

	best, bestWithinLimits := math.Inf(1), math.Inf(1)
	for i, t := range training {
		if t.warmStart || t.State != Measured {
			continue
		}
		best = min(best, losses[i])
		if (result{excess: t.Excess}).violation() == 0 {
			bestWithinLimits = min(bestWithinLimits, losses[i])
		}
	}
	if finite(bestWithinLimits) {
		best = bestWithinLimits
	}
	sorted := sortedFinite(losses)
	c := compression{origin: best, knee: 0.2 + 3*max(0, sorted[len(sorted)/2]-best)}

	observations := make([]gp.Observation, len(training))
	for i, t := range training {
		z, slope := c.apply(min(losses[i], sorted[len(sorted)-1]))
		observations[i] = t.observation(z)
		observations[i].NoiseScale = slope
		if !finite(losses[i]) {
			observations[i].Bound = gp.AtLeast // a missing value is worse than any measured one
		}
	}
	return observations, c
}

func sortedFinite(values []float64) []float64 {
	return slices.DeleteFunc(slices.Sorted(slices.Values(values)), func(x float64) bool { return !finite(x) })
}

// makeRelative takes logarithms if every value is positive, because noise and effects are then mostly
// proportional. Otherwise it divides by the median magnitude.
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

// alignWarmStart shifts the earlier study's losses so that its first measurement, normally its baseline,
// equals this study's. Another GPU may be twice as fast and still prefer the same settings.
func alignWarmStart(losses []float64, training []trainingPoint) {
	baselines := map[bool]float64{}
	for i, t := range slices.Backward(training) {
		if t.State == Measured && finite(losses[i]) {
			baselines[t.warmStart] = losses[i]
		}
	}
	for i, t := range training {
		if t.warmStart && len(baselines) == 2 {
			losses[i] += baselines[false] - baselines[true]
		}
	}
}
