package gp

import (
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/blas64"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/lapack/lapack64"
	"gonum.org/v1/gonum/stat/distuv"
)

// initialTargets are the observed values, with a guess on the allowed side of each bound.
func initialTargets(observations []Observation) []float64 {
	targets := make([]float64, len(observations))
	for i, r := range observations {
		targets[i] = r.Y + 0.5*float64(r.Bound)
	}
	return targets
}

// impute redraws the target of each censored observation given all the others (Gibbs sampling).
func (d *design) impute(factor, targets []float64, sweeps int, rng *rand.Rand) {
	if !slices.ContainsFunc(d.observations, func(r Observation) bool { return r.Bound != Exactly }) {
		return
	}
	n, precision := len(targets), d.matrix
	copy(precision, factor)
	if _, ok := lapack64.Potri(blas64.Triangular{Uplo: blas.Lower, Diag: blas.NonUnit, N: n, Stride: n, Data: precision}); !ok {
		return
	}
	for i := range n {
		for j := range i {
			precision[j*n+i] = precision[i*n+j]
		}
	}
	for range sweeps {
		for i, r := range d.observations {
			if r.Bound == Exactly {
				continue
			}
			row := precision[i*n : (i+1)*n]
			mean, stdDev := targets[i]-floats.Dot(row, targets)/row[i], 1/math.Sqrt(row[i])
			side := float64(r.Bound)
			targets[i] = mean + side*stdDev*normalAbove(side*(r.Y-mean)/stdDev, rng)
		}
	}
}

// normalAbove draws a standard normal that is at least low.
func normalAbove(low float64, rng *rand.Rand) float64 {
	if low > 6 { // the tail is as good as exponential, and its mass would underflow
		return low + rng.ExpFloat64()/low
	}
	return max(low, -distuv.UnitNormal.Quantile((1-rng.Float64())*distuv.UnitNormal.CDF(-low)))
}
