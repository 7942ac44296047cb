package gp

import (
	"math"
	"math/rand/v2"
	"testing"

	"gonum.org/v1/gonum/integrate/quad"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/distuv"
	"pgregory.net/rapid"

	_ "autotune/internal/seeded"
)

func newRand() *rand.Rand { return rand.New(rand.NewPCG(1, 2)) }

var (
	mixed     = []Input{{}, {Unordered: true}, {Sentinel: true}}
	unitPrior = Prior{Scale: 1, Noise: 0.04}
)

// wave ignores its third input.
func wave(x []float64) float64 { return math.Sin(5*x[0]) + 0.5*x[1] }

func randomPoint(rng *rand.Rand) []float64 {
	return []float64{rng.Float64(), float64(rng.IntN(3)), []float64{0, 0.5, 1, math.NaN()}[rng.IntN(4)]}
}

func waveData(n int, noise float64, rng *rand.Rand) Data {
	data := Data{Inputs: mixed, Prior: unitPrior}
	for range n {
		x := randomPoint(rng)
		data.Observations = append(data.Observations, Observation{X: x, Y: wave(x) + noise*rng.NormFloat64(), NoiseScale: 1})
	}
	return data
}

func meanStdDev(posteriors Posteriors) (mean float64) {
	for _, b := range posteriors {
		mean += b.StdDev / float64(len(posteriors))
	}
	return mean
}

// plainKernel is the covariance as the package comment states it, with no tables or packing.
func plainKernel(b *member, p, q *Observation) float64 {
	t := newTotals(1)
	t.reset()
	for i := range b.effects {
		e := &b.effects[i]
		t.add(e, []float64{e.between(e.transform(p.X[i]), e.transform(q.X[i]))})
	}
	return b.variances.covariance(t, 0, relate(p, q), bowl(mixed, p.X)*bowl(mixed, q.X))
}

func TestPredictionsMatchADenseCholeskySolve(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rng := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		n := rapid.IntRange(1, MaxFitted+6).Draw(t, "observations")
		data := waveData(n, 0.1, rng)
		for i := range data.Observations {
			data.Observations[i].WarmStart, data.Observations[i].NoiseScale = i%4 == 3, 0.5+rng.Float64()
		}
		m := Fit(data, 1, rng)
		b, at := m.members[0], &Observation{X: randomPoint(rng)}
		covariance, cross := mat.NewSymDense(n, nil), mat.NewVecDense(n, nil)
		for i := range n {
			r := &data.Observations[i]
			for j := range i {
				covariance.SetSym(i, j, plainKernel(b, r, &data.Observations[j]))
			}
			covariance.SetSym(i, i, plainKernel(b, r, r)+b.variances.noise*square(r.NoiseScale))
			cross.SetVec(i, plainKernel(b, at, r))
		}
		var cholesky mat.Cholesky
		var weights, solved mat.VecDense
		targets := mat.NewVecDense(n, b.targets)
		if !cholesky.Factorize(covariance) || cholesky.SolveVecTo(&weights, cross) != nil || cholesky.SolveVecTo(&solved, targets) != nil {
			t.Fatal("the covariance is not positive definite")
		}
		got := m.Predict(at.X)[0]
		for name, pair := range map[string][2]float64{
			"mean":       {got.Mean, mat.Dot(&weights, targets)},
			"variance":   {square(got.StdDev), plainKernel(b, at, at) - mat.Dot(&weights, cross)},
			"likelihood": {m.logLikelihood(b.factor, b.targets), -(mat.Dot(targets, &solved) + cholesky.LogDet()) / 2},
		} {
			if !(math.Abs(pair[0]-pair[1]) < 1e-3*(1+math.Abs(pair[1]))) {
				t.Fatalf("%s: got %v, want %v", name, pair[0], pair[1])
			}
		}
	})
}

func TestPredictionsAreAccurateAndCalibrated(t *testing.T) {
	rng := newRand()
	m := Fit(waveData(40, 0.05, rng), 16, rng)
	var residuals, scaled []float64
	for range 200 {
		x := randomPoint(rng)
		posteriors := m.Predict(x)
		residual := posteriors.Mean() - wave(x)
		residuals, scaled = append(residuals, residual), append(scaled, residual/meanStdDev(posteriors))
	}
	if residual, z := stat.StdDev(residuals, nil), stat.StdDev(scaled, nil); residual > 0.08 || z < 0.25 || z > 1.5 {
		t.Errorf("error %.3f, which is %.2f of the predicted one", residual, z)
	}
}

func TestCurvatureIsExpectedAndCarriesOverToOtherInputs(t *testing.T) {
	// The last input is only ever seen in its middle.
	rise := func(expected, actual float64, n int) float64 {
		data, rng := Data{Inputs: make([]Input, 6), Prior: Prior{Scale: 1, Noise: 0.04, Curvature: expected}}, newRand()
		for range n {
			x := []float64{rng.Float64(), rng.Float64(), rng.Float64(), rng.Float64(), rng.Float64(), 0.5}
			data.Observations = append(data.Observations, Observation{X: x, Y: actual * bowl(data.Inputs, x), NoiseScale: 1})
		}
		m := Fit(data, 8, rng)
		return m.Predict([]float64{0.5, 0.5, 0.5, 0.5, 0.5, 1}).Mean() - m.Predict([]float64{0.5, 0.5, 0.5, 0.5, 0.5, 0.5}).Mean()
	}
	if got := rise(1, 0, 1); got < 0.2 {
		t.Errorf("it rises by %.2f where that is expected", got)
	}
	if got := rise(1, -2, 25); got > -0.2 {
		t.Errorf("it rises by %.2f where every other input falls", got)
	}
}

func TestNoiseIsLearnedFromRepeats(t *testing.T) {
	for _, c := range []struct{ noise, low, high float64 }{{0, 0, 0.004}, {0.02, 0.01, 0.03}, {0.2, 0.1, 0.3}} {
		rng := newRand()
		data := waveData(20, 0, rng)
		data.Observations = append(data.Observations, data.Observations...)
		for i := range data.Observations {
			data.Observations[i].Y += c.noise * rng.NormFloat64()
		}
		if got := Fit(data, 16, rng).Noise(15); got < c.low || got > c.high {
			t.Errorf("noise %v was taken for %v", c.noise, got)
		}
	}
}

func TestABoundMovesThePosteriorOnlyWhenViolated(t *testing.T) {
	x := []float64{0.3, 1, 0.5}
	shift := func(offset float64) float64 {
		rng := newRand()
		data := waveData(25, 0.02, rng)
		data.Observations = append(data.Observations, Observation{X: x, Y: wave(x) + offset, Bound: AtLeast, NoiseScale: 1})
		return Fit(data, 16, rng).Predict(x).Mean() - wave(x)
	}
	if slack, violated := shift(-1), shift(1); math.Abs(slack) > 0.15 || violated < 0.7 {
		t.Errorf("a slack bound moved the mean by %.2f, a violated one by %.2f", slack, violated)
	}
}

func TestClassificationFindsTheBoundary(t *testing.T) {
	rng := newRand()
	data := waveData(40, 0, rng)
	for i := range data.Observations {
		r := &data.Observations[i]
		if r.Y, r.Bound = 0, AtMost; r.X[0] > 0.6 {
			r.Bound = AtLeast
		}
	}
	m := Fit(data, 16, rng)
	if in, out := m.Predict([]float64{0.4, 0, 1}).ProbBelow(0), m.Predict([]float64{0.8, 0, 1}).ProbBelow(0); in < 0.85 || out > 0.15 {
		t.Errorf("chance %.2f inside the edge and %.2f outside", in, out)
	}
}

func TestAPendingPointMovesVarianceFromWithinMembersToBetweenThem(t *testing.T) {
	x := []float64{0.5, 2, 1}
	data := waveData(4, 0, newRand())
	before := Fit(data, 200, newRand()).Predict(x)
	data.Pending = [][]float64{x}
	after := Fit(data, 200, newRand()).Predict(x)
	if meanStdDev(after) > meanStdDev(before)/4 {
		t.Errorf("each member's deviation went from %.2f to %.2f", meanStdDev(before), meanStdDev(after))
	}
	level := before.Mean() - meanStdDev(before)
	if a, b := before.ProbBelow(level), after.ProbBelow(level); math.Abs(a-b) > 0.07 {
		t.Errorf("the ensemble's chance went from %.2f to %.2f", a, b)
	}
}

func TestExpectedImprovementMatchesQuadrature(t *testing.T) {
	normal := distuv.Normal{Mu: 1, Sigma: 0.5}
	for _, level := range []float64{-4, 0, 1, 3} {
		want := quad.Fixed(func(x float64) float64 { return (level - x) * normal.Prob(x) }, level-8, level, 400, nil, 0)
		if got := (Posterior{1, 0.5}).ExpectedImprovement(level); math.Abs(got/want-1) > 1e-6 {
			t.Errorf("level %v: got %v, want %v", level, got, want)
		}
	}
}

func TestTruncatedNormalsHaveTheRightMean(t *testing.T) {
	rng := newRand()
	for _, low := range []float64{-3, 0, 2, 8} {
		mean := 0.0
		for range 20000 {
			mean += normalAbove(low, rng) / 20000
		}
		if want := distuv.UnitNormal.Prob(low) / distuv.UnitNormal.CDF(-low); math.Abs(mean-want) > 0.02 {
			t.Errorf("above %v: mean %v, want %v", low, mean, want)
		}
	}
}
