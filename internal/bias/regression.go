package bias

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"
)

// noiseShares are the variances of the noise that are tried, relative to the function's.
var noiseShares = []float64{0.001, 0.006, 0.03, 0.15, 1, 10}

// regression is the samples' covariance under one share of noise, up to a scale that each use estimates.
type regression struct {
	factor    mat.Cholesky
	logDet, n float64
	solved    map[*mat.VecDense]*mat.VecDense // for the workers' vectors, which never change
}

func regressionsFor(samples []Sample, unordered []bool) (fits []*regression) {
	covariance, n := covarianceOf(samples, unordered), len(samples)
	for _, share := range noiseShares {
		noisy := mat.NewSymDense(n, nil)
		noisy.CopySym(covariance)
		for i := range n {
			noisy.SetSym(i, i, covariance.At(i, i)+share)
		}
		if f := (&regression{n: float64(n), solved: map[*mat.VecDense]*mat.VecDense{}}); f.factor.Factorize(noisy) {
			f.logDet, fits = f.factor.LogDet(), append(fits, f)
		}
	}
	return fits
}

// covarianceOf is a constant, the mean of a kernel on each setting, and their product for the interactions.
func covarianceOf(samples []Sample, unordered []bool) *mat.SymDense {
	const constant, lengthScale, interactions = 10, 0.4, 0.3
	ranks := make([][]float64, len(unordered))
	for d := range ranks {
		ranks[d] = ranksOf(samples, d)
	}
	covariance := mat.NewSymDense(len(samples), nil)
	for i := range samples {
		for j := range i + 1 {
			sum, product := 0.0, 1.0
			for d, rank := range ranks {
				k := 0.0
				if a, b := rank[i], rank[j]; a == b {
					k = 1
				} else if !unordered[d] && min(a, b) >= 0 {
					k = math.Exp(-(a - b) * (a - b) / (2 * lengthScale * lengthScale))
				}
				sum, product = sum+k, product*(0.4+0.6*k)
			}
			covariance.SetSym(i, j, constant+sum/float64(max(len(ranks), 1))+interactions*product)
		}
	}
	return covariance
}

// ranksOf places a setting's values from 0 to 1, whatever their scale, and an absent one at -1.
func ranksOf(samples []Sample, setting int) []float64 {
	var levels []float64
	for _, sample := range samples {
		if x := sample.Settings[setting]; !math.IsNaN(x) {
			levels = append(levels, x)
		}
	}
	slices.Sort(levels)
	levels = slices.Compact(levels)
	ranks := make([]float64, len(samples))
	for i, sample := range samples {
		if ranks[i] = -1; !math.IsNaN(sample.Settings[setting]) {
			at, _ := slices.BinarySearch(levels, sample.Settings[setting])
			ranks[i] = float64(at) / float64(max(len(levels)-1, 1))
		}
	}
	return ranks
}

func (f *regression) solve(v *mat.VecDense) *mat.VecDense {
	var solution mat.VecDense
	_ = f.factor.SolveVecTo(&solution, v) // it warns only of a condition number that the noise rules out
	return &solution
}

// product is aᵀK⁻¹b.
func (f *regression) product(a, b *mat.VecDense) float64 { return mat.Dot(a, f.solve(b)) }

// likelihood is the logarithm, less a constant, where so much is left unexplained.
func (f *regression) likelihood(unexplained float64) float64 {
	const exact = 1e-9 // readings that have no noise at all
	return -(f.n-2)/2*math.Log(max(unexplained, exact)) - f.logDet/2
}

// effect is a worker's constant, by generalised least squares.
type effect struct{ size, deviation, likelihood float64 }

func (f *regression) effect(member, y *mat.VecDense) effect {
	if f.solved[member] == nil {
		f.solved[member] = f.solve(member)
	}
	precision := mat.Dot(member, f.solved[member])
	size := mat.Dot(y, f.solved[member]) / precision
	unexplained := max(f.product(y, y)-size*size*precision, 0)
	return effect{size, math.Sqrt(unexplained / (f.n - 2) / precision), f.likelihood(unexplained)}
}
