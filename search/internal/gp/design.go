package gp

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/blas64"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/lapack/lapack64"
)

// A design is a set of observations, indexed so that an effect is evaluated once for each pair of distinct
// coordinates. Pairs of observations are packed as a lower triangle, by rows.
type design struct {
	observations []Observation
	levels       [][]float64 // for each input, its distinct coordinates
	levelOf      [][]int     // for each input and observation, an index into levels
	relations    []relation  // for each pair

	vector, matrix []float64 // scratch space
}

func newDesign(inputs int, observations []Observation) *design {
	n := len(observations)
	d := &design{
		observations: observations,
		levels:       make([][]float64, inputs),
		levelOf:      make([][]int, inputs),
		vector:       make([]float64, n),
		matrix:       make([]float64, n*n),
	}
	for i := range observations {
		for input, x := range observations[i].X {
			level := slices.IndexFunc(d.levels[input], func(y float64) bool { return same(x, y) })
			if level < 0 {
				level = len(d.levels[input])
				d.levels[input] = append(d.levels[input], x)
			}
			d.levelOf[input] = append(d.levelOf[input], level)
		}
		for j := range i + 1 {
			d.relations = append(d.relations, relate(&observations[i], &observations[j]))
		}
	}
	return d
}

// pairwise writes one input's covariance for each pair.
func (d *design) pairwise(covariances []float64, input int, e *effect) {
	levels, levelOf := d.levels[input], d.levelOf[input]
	transformed, table, width := d.vector, d.matrix, len(levels)
	for a, x := range levels {
		transformed[a] = e.transform(x)
		for b := range a + 1 {
			k := e.between(transformed[a], transformed[b])
			table[a*width+b], table[b*width+a] = k, k
		}
	}
	for i, a := range levelOf {
		row := table[a*width : (a+1)*width]
		for j, b := range levelOf[:i+1] {
			covariances[j] = row[b]
		}
		covariances = covariances[i+1:]
	}
}

// factorize writes L, row by row, where LLᵀ is the covariance of the noisy observations.
func (d *design) factorize(factor []float64, t totals, v *variances) bool {
	n, pair := len(d.observations), 0
	for i := range d.observations {
		row := factor[i*n : i*n+i+1]
		for j := range row {
			row[j] = v.covariance(t, pair, d.relations[pair], d.observations[i].bowl*d.observations[j].bowl)
			pair++
		}
		// The jitter outweighs rounding errors, so that repeated points do not make it singular.
		row[i] += v.noise*square(d.observations[i].NoiseScale) + 1e-9*row[i]
	}
	// Not mat.Cholesky, whose estimate of the condition number costs more than the factorisation.
	_, ok := lapack64.Potrf(blas64.Symmetric{Uplo: blas.Lower, N: n, Stride: n, Data: factor})
	return ok
}

// whiten replaces y by L⁻¹y. Unlike blas64.Trsv, it runs on gonum's assembly.
func whiten(factor, y []float64) {
	n := len(y)
	for i := range y {
		y[i] = (y[i] - floats.Dot(factor[i*n:i*n+i], y[:i])) / factor[i*n+i]
	}
}

// logLikelihood is that of the targets, up to a constant.
func (d *design) logLikelihood(factor, targets []float64) float64 {
	n, white := len(targets), d.vector
	copy(white, targets)
	whiten(factor, white)
	total, pivots := -floats.Dot(white, white)/2, 1.0
	for i := range n {
		// One logarithm serves eight pivots, whose product cannot underflow.
		if pivots *= factor[i*n+i]; i%8 == 7 || i == n-1 {
			total, pivots = total-math.Log(pivots), 1
		}
	}
	return total
}
