package gp

import "math"

// A latent is a block of hyperparameters, each of them standard normal under the prior. The functions that
// transform one define the priors; their constants were chosen on bench/search.
type latent [8]float64

func logistic(x float64) float64 { return 1 / (1 + math.Exp(-x)) }
func square(x float64) float64   { return x * x }

// same takes NaN as a level of its own.
func same(a, b float64) bool { return a == b || math.IsNaN(a) && math.IsNaN(b) }

// An effect is the kernel along one input.
type effect struct {
	unordered bool
	weight    float64 // in the product of effects: 0 if the input is irrelevant, 1 if it changes everything
	additive  float64 // in the sum of effects

	// The variances of the linear, quadratic, Matérn 5/2 and independent-level components.
	linear, quadratic, matern, independent float64

	decay           float64 // of the Matérn correlation
	warp, warpScale float64 // input warping, so that either end can have the finer resolution
	sentinelOnTop   bool    // the sentinel belongs beyond the top
}

func newEffect(in Input, u latent, inputs int) effect {
	// The more inputs there are, the less each is expected to matter.
	logit := -0.5 + 1.5*u[0] - math.Log(float64(inputs)/6)
	if in.Unordered {
		logit -= 0.3
	}
	e := effect{unordered: in.Unordered, weight: logistic(logit)}
	e.additive = e.weight * math.Exp(0.7*u[1])
	if in.Unordered {
		return e
	}
	e.independent = logistic(-3 + 1.5*u[2])
	e.linear = (1 - e.independent) * logistic(-0.5+1.5*u[3])
	e.matern = 1 - e.independent - e.linear
	e.quadratic = 0.25 * math.Exp(u[4])
	e.decay = math.Sqrt(5) / (0.45 * math.Exp(0.6*u[5]))
	e.warp = 1.5 * u[6]
	e.warpScale = math.Expm1(e.warp)
	e.sentinelOnTop = in.Sentinel && u[7] > 0
	return e
}

// transform applies the input warping to the coordinate x.
func (e *effect) transform(x float64) float64 {
	switch {
	case e.sentinelOnTop && x == 0:
		return 1.1
	case e.warp != 0 && x > 0 && x < 1:
		return math.Log1p(x*e.warpScale) / e.warp
	}
	return x
}

// between is the covariance of two transformed coordinates.
func (e *effect) between(a, b float64) float64 {
	if e.unordered || math.IsNaN(a) || math.IsNaN(b) {
		if same(a, b) {
			return 1
		}
		return 0
	}
	s, t := 2*a-1, 2*b-1
	trend := e.linear*s*t + e.quadratic*(s*s-0.4)*(t*t-0.4)
	if a == b {
		return trend + e.matern + e.independent
	}
	r := e.decay * math.Abs(a-b)
	return trend + e.matern*(1+r+r*r/3)*math.Exp(-r)
}

// curvatureVariance is the uncertainty of the prior's curvature.
const curvatureVariance = 0.64

// bowl is positive near the ends of the ordered inputs, and negative in their middle. The function has a
// multiple of it, so what is seen at the ends of some inputs carries over to the others.
func bowl(inputs []Input, x []float64) (total float64) {
	for i, in := range inputs {
		if !in.Unordered && !math.IsNaN(x[i]) {
			total += square(2*x[i]-1) - 0.4
		}
	}
	return total / math.Sqrt(float64(max(1, len(inputs))))
}

// totals holds the product and the sum of the effects, for each of some pairs of points.
type totals struct{ products, sums []float64 }

func newTotals(pairs int) totals { return totals{make([]float64, pairs), make([]float64, pairs)} }

func (t totals) reset() {
	for i := range t.products {
		t.products[i] = 1
	}
	clear(t.sums)
}

// add folds in an effect, given its covariance for each pair.
func (t totals) add(e *effect, covariances []float64) {
	products, sums := t.products[:len(covariances)], t.sums[:len(covariances)]
	rest, weight, additive := 1-e.weight, e.weight, e.additive
	for i, k := range covariances {
		products[i] *= rest + weight*k
		sums[i] += additive * k
	}
}

// variances are the hyperparameters that belong to no input, in units of the prior's scale.
type variances struct {
	product, sum float64
	nugget       float64 // variation specific to one point, which a repeat shows again
	noise        float64
	transfer     float64 // the correlation between warm-start observations and this study's
}

// offsetVariance is the uncertainty of the prior's mean.
const offsetVariance = 0.25

func newVariances(prior Prior, u latent) variances {
	// The noise has a long lower tail, so that noiseless measurements are learned to be noiseless.
	logNoise := 0.8*u[3] - 0.5*square(min(0, u[3]+0.5))
	return variances{
		product:  square(math.Exp(0.5 * u[0])),
		sum:      square(0.8 * math.Exp(0.7*u[1])),
		nugget:   square(0.08 * math.Exp(u[2])),
		noise:    square(prior.Noise/prior.Scale*math.Exp(logNoise)) + 1e-8,
		transfer: logistic(1.5 + 2.5*u[4]),
	}
}

// covariance is the whole kernel, for the i-th pair of the totals, given the product of the pair's bowls.
func (v *variances) covariance(t totals, i int, pair relation, bowls float64) float64 {
	k := v.product*t.products[i] + v.sum*t.sums[i] + curvatureVariance*bowls
	switch pair {
	case otherStudy:
		return k * v.transfer
	case samePoint:
		return k + offsetVariance + v.nugget
	}
	return k + offsetVariance
}

type relation uint8

const (
	otherPoint relation = iota
	samePoint
	otherStudy
)

func relate(a, b *Observation) relation {
	if a.WarmStart != b.WarmStart {
		return otherStudy
	}
	for i, x := range a.X {
		if !same(x, b.X[i]) {
			return otherPoint
		}
	}
	return samePoint
}
