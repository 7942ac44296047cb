package search

import (
	"math"
	"slices"
)

// Guide is a model that predicts launches. The gp sampler takes it as its prior mean, learns where it is wrong, and
// searches without it where it has nothing to offer or has proved unreliable.
type Guide struct {
	// Predict returns what a launch would measure, or false for a point that is known not to start.
	Predict func(Point) (Prediction, bool)
	// Average, if set, predicts the mean over many draws of the load, of which all launches get the same one.
	// It is asked of few points, and only of those that Predict accepts.
	Average func(Point) Prediction
	// Doubt has an entry for each dimension: the usual size of the effect that the model misses, as a log ratio.
	// It is 0 for a dimension that the model knows.
	Doubt []float64
}

// Prediction is a [Guide]'s forecast of an [Observation].
type Prediction struct {
	// Values must be positive, and Excess finite.
	Values, Excess []float64
	// Traits are logarithms of whatever else describes how the point behaves. The model's errors are alike where traits
	// are. Points with the same traits, which differ only in known dimensions, are not both launched.
	Traits []float64
	// Change is how far the point is from the baseline, about 1 for a doubling. Of equal points, the least changed wins.
	Change float64
}

// A guess is a point with its prediction. Outputs are the objectives' log losses, and then the limits' excesses.
type guess struct {
	point    Point
	features []float64
	outputs  []float64
	traits   []float64
	change   float64
}

// guess returns nil for a point that cannot start, or whose prediction is of no use.
func (p *problem) guess(point Point) *guess {
	prediction, starts := p.options.Guide.Predict(point)
	g := &guess{point: point, features: p.features(point), outputs: p.outputs(prediction.Values, prediction.Excess), traits: prediction.Traits, change: prediction.Change}
	if !starts || slices.ContainsFunc(slices.Concat(g.outputs, g.traits), func(x float64) bool { return !finite(x) }) {
		return nil
	}
	for i, x := range p.history[0].Point {
		if !sameLevel(x, point[i]) && (!math.IsNaN(x) || p.options.Guide.Doubt[i] > 0) {
			g.change++
		}
	}
	return g
}

// outputs has NaN for what is missing.
func (p *problem) outputs(values, excess []float64) []float64 {
	objectives := len(p.options.Maximize)
	outputs := slices.Repeat([]float64{math.NaN()}, objectives+p.limitCount)
	for k, value := range values[:min(len(values), objectives)] {
		if outputs[k] = math.Log(value); p.options.Maximize[k] {
			outputs[k] = -outputs[k]
		}
	}
	copy(outputs[objectives:], excess)
	return outputs
}

func sameLevel(a, b float64) bool { return a == b || math.IsNaN(a) && math.IsNaN(b) }

// alike reports whether the guide knows two points to behave the same.
func (g *Guide) alike(a, b *guess) bool {
	const tolerance = 0.008
	near := func(x, y float64) bool { return math.Abs(x-y) <= tolerance }
	for i, doubt := range g.Doubt {
		if doubt > 0 && !sameLevel(a.point[i], b.point[i]) {
			return false
		}
	}
	return slices.EqualFunc(a.traits, b.traits, near) && slices.EqualFunc(a.outputs, b.outputs, near)
}

// Expectation is what a [Guide] and the launches together say of a point.
type Expectation struct {
	// Loss is the logarithm of the first objective, signed so that lower is better.
	Loss float64
	// Within is the probability that it meets every limit.
	Within float64
}

// Expect returns a function that judges any point, and is false for one that would not start. It returns nil unless
// the options have a [Guide] with a good record.
func Expect(domain Domain, history []Observation, options Options) func(Point) (Expectation, bool) {
	p, err := newProblem(domain, history, options)
	if err != nil {
		return nil
	}
	g := newGuided(p, newRand(options.Seed, 0))
	if g == nil || !g.reliable() || len(g.launched) < minRecord {
		return nil
	}
	return func(point Point) (Expectation, bool) {
		at := g.at(point)
		if at == nil {
			return Expectation{}, false
		}
		o := g.outlook(at, nil, true)
		return Expectation{o.losses[0].Mean - changePenalty*at.change, o.within}, true
	}
}
