package search

import (
	"cmp"
	"math"
	"slices"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/blas64"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"autotune/search/internal/gp"
)

// A level is one value of a hyperparameter, with its prior probability.
type level struct{ value, prior float64 }

// There are only three hyperparameters, so their posterior is summed over a grid.
var (
	errorLevels = []level{{0.015, 0.15}, {0.03, 0.25}, {0.06, 0.25}, {0.12, 0.2}, {0.24, 0.1}, {0.5, 0.05}} // the size of the guide's errors
	doubtLevels = []level{{0.3, 0.3}, {1, 0.45}, {2.5, 0.2}, {6, 0.05}}                                     // times Guide.Doubt
	noiseLevels = []level{{0.02, 0.25}, {0.05, 0.55}, {0.12, 0.2}}
)

// A residual is a measured output less its prediction.
type residual struct {
	*guess
	value      float64
	extraNoise float64
}

// A residualModel is a Gaussian process of a guide's errors in one output.
type residualModel struct {
	inputs    []gp.Input
	doubt     []float64
	output    int
	centre    float64 // the predicted output where it matters; errors grow with the distance from it
	residuals []residual
	members   []residualMember
}

type residualMember struct {
	weight, error, doubt, noise float64
	factor                      blas64.Triangular // U, where UᵀU is the residuals' covariance
	white                       []float64
}

// A likeness is the covariance of two points' errors, in its two parts.
type likeness struct{ known, doubted float64 }

func (b *residualMember) covariance(l likeness) float64 {
	const offset = 0.05
	return offset*offset + b.error*b.error*l.known + b.doubt*b.doubt*l.doubted
}

func (b *residualMember) whiten(v []float64) []float64 {
	blas64.Trsv(blas.Trans, b.factor, blas64.Vector{N: len(v), Inc: 1, Data: v})
	return v
}

func matern(distance float64) float64 {
	r := math.Sqrt(3) * distance
	return (1 + r) * math.Exp(-r)
}

func (m *residualModel) likeness(a, b *guess) (l likeness) {
	const traitScale, featureScale = 0.5, 0.6
	byTraits := matern(floats.Distance(a.traits, b.traits, 2) / math.Sqrt(float64(max(len(a.traits), 1))) / traitScale)
	known, own := 0.0, 1.0
	for i, doubt := range m.doubt {
		distance := math.Abs(a.features[i]-b.features[i]) / featureScale
		switch {
		case sameLevel(a.point[i], b.point[i]):
			distance = 0
		case m.inputs[i].Unordered || math.IsNaN(distance):
			distance = 3
		}
		if doubt == 0 {
			known += distance * distance
		} else if l.doubted += doubt * doubt / 2 * matern(distance) * (0.8 + 0.2*byTraits); distance > 0 {
			own = 0
		}
	}
	// A prediction may be too steep or too flat, wrong in some regime or for some setting, or wrong at one point alone.
	da, db := math.Asinh(a.outputs[m.output]-m.centre), math.Asinh(b.outputs[m.output]-m.centre)
	if !slices.Equal(a.traits, b.traits) {
		own = 0
	}
	l.known = 1.5*da*db + (byTraits+0.15*own)*(1+da*db*byTraits) + 0.2*matern(math.Sqrt(known))
	return l
}

// fit weighs each set of hyperparameters by its evidence, and keeps the likeliest.
func (m *residualModel) fit() {
	const maxMembers = 8
	n := len(m.residuals)
	pairs := make([]likeness, n*n)
	for i, a := range m.residuals {
		for j := i; j < n; j++ {
			pairs[i*n+j] = m.likeness(a.guess, m.residuals[j].guess)
		}
	}
	for _, e := range errorLevels {
		for _, d := range doubtLevels {
			for _, noise := range noiseLevels {
				b := residualMember{weight: math.Log(e.prior * d.prior * noise.prior), error: e.value, doubt: d.value, noise: noise.value}
				if m.condition(&b, pairs) {
					m.members = append(m.members, b)
				}
			}
		}
	}
	slices.SortStableFunc(m.members, func(a, b residualMember) int { return cmp.Compare(b.weight, a.weight) })
	// Evenly spaced draws keep the unlikely members' share, which matters while there are few residuals.
	all, total, top := m.members, 0.0, m.members[0].weight
	for i := range all {
		all[i].weight = math.Exp(all[i].weight - top)
		total += all[i].weight
	}
	m.members = nil
	drawn, cumulative := 0.0, 0.0
	for _, b := range all {
		cumulative += b.weight / total * maxMembers
		if draws := math.Round(cumulative) - drawn; draws > 0 {
			b.weight, drawn = draws/maxMembers, drawn+draws
			m.members = append(m.members, b)
		}
	}
}

// condition factorises a member's covariance, and adds the log evidence to its weight.
func (m *residualModel) condition(b *residualMember, pairs []likeness) bool {
	n := len(m.residuals)
	covariance := mat.NewSymDense(n, nil)
	for i, r := range m.residuals {
		for j := i; j < n; j++ {
			covariance.SetSym(i, j, b.covariance(pairs[i*n+j]))
		}
		covariance.SetSym(i, i, covariance.At(i, i)+b.noise*b.noise+r.extraNoise*r.extraNoise)
		b.white = append(b.white, r.value)
	}
	var factor mat.Cholesky
	if !factor.Factorize(covariance) {
		return false
	}
	var upper mat.TriDense
	factor.UTo(&upper)
	b.factor = upper.RawTriangular()
	b.whiten(b.white)
	b.weight -= (floats.Dot(b.white, b.white) + factor.LogDet()) / 2
	return true
}

// predict returns the output at a point. With a reference, the deviation is that of their difference.
func (m *residualModel) predict(g, reference *guess) gp.Posterior {
	n := len(m.residuals)
	toPoint, toReference := make([]likeness, n), make([]likeness, n)
	for i, r := range m.residuals {
		if toPoint[i] = m.likeness(g, r.guess); reference != nil {
			toReference[i] = m.likeness(reference, r.guess)
		}
	}
	itself, across, other := m.likeness(g, g), likeness{}, likeness{}
	if reference != nil {
		across, other = m.likeness(g, reference), m.likeness(reference, reference)
	}
	mean, variance := g.outputs[m.output], 1e-10
	k := make([]float64, n)
	for _, b := range m.members {
		for i := range k {
			k[i] = b.covariance(toPoint[i])
		}
		mean += b.weight * floats.Dot(b.whiten(k), b.white)
		prior := b.covariance(itself)
		if reference != nil {
			prior += b.covariance(other) - 2*b.covariance(across)
			for i := range k {
				k[i] = b.covariance(toPoint[i]) - b.covariance(toReference[i])
			}
			b.whiten(k)
		}
		variance += b.weight * max(prior-floats.Dot(k, k), 0)
	}
	return gp.Posterior{Mean: mean, StdDev: math.Sqrt(variance)}
}

// expected is the posterior mean of a hyperparameter.
func (m *residualModel) expected(of func(residualMember) float64) (mean float64) {
	for _, b := range m.members {
		mean += b.weight * of(b)
	}
	return mean
}

func (m *residualModel) noise() float64 {
	return m.expected(func(b residualMember) float64 { return b.noise })
}

func (m *residualModel) errorSize() float64 {
	return m.expected(func(b residualMember) float64 { return b.error })
}
