package perfmodel

import (
	"maps"
	"math"
	"slices"
	"strings"

	"gonum.org/v1/gonum/mat"

	"autotune/objectives"
)

// Run is a load test that was measured. Its metrics may be any few of the usual ones.
type Run struct {
	Server  Server
	Load    Load
	Metrics objectives.Metrics
}

// Model is the coefficients' posterior. The zero value has only the data sheet to go by.
type Model struct {
	best coefficients
	// precision is the Cholesky factor of the inverse covariance; nil for the prior's.
	precision *mat.Cholesky
	// Readings counts those that it was fitted to, and Error is their median distance from it, as a log ratio.
	Readings int
	Error    float64
}

// expectedError is how far a reading is expected to be from a good model, as a log ratio. It is 0 for a metric
// that says nothing more than others do.
func expectedError(metric string) float64 {
	statistic, timing, _ := strings.Cut(metric, "-")
	spread := map[string]float64{"ttft": 0.06, "tpot": 0.03, "itl": 0.04, "latency": 0.04}[timing]
	switch {
	case metric == "throughput" || metric == "request-rate":
		return 0.03
	case statistic == "mean" || statistic == "p50":
		return spread
	}
	return 1.6 * spread
}

// A reading is one metric of one run.
type reading struct {
	metric     string
	log, error float64
}

// readingsOf widens the errors where a run has several statistics of one timing, as they err together.
func readingsOf(run Run) (readings []reading) {
	family := func(metric string) string {
		return strings.TrimPrefix(metric[strings.Index(metric, "-")+1:], "throughput")
	}
	members := map[string]float64{}
	for _, metric := range slices.Sorted(maps.Keys(run.Metrics)) {
		_, hasThroughput := run.Metrics["throughput"]
		if value := run.Metrics[metric]; value > 0 && value < math.MaxFloat32 && Predicts(metric) && expectedError(metric) > 0 && (metric != "request-rate" || !hasThroughput) {
			readings = append(readings, reading{metric, math.Log(value), expectedError(metric)})
			members[family(metric)]++
		}
	}
	for i, r := range readings {
		readings[i].error *= math.Sqrt(members[family(r.metric)])
	}
	return readings
}

// LearnsFrom reports whether any of the metrics can calibrate a model.
func LearnsFrom(metrics objectives.Metrics) bool { return len(readingsOf(Run{Metrics: metrics})) > 0 }

// fit is the least-squares problem of a calibration, whose residuals are in units of their expected errors.
type fit struct {
	runs     []Run
	readings [][]reading
	count    int
}

func (f *fit) residuals(z coefficients) []float64 {
	residuals := make([]float64, 0, f.count)
	for i, run := range f.runs {
		predicted := simulate(run.Server, z, run.Load)
		for _, r := range f.readings[i] {
			residual := 0.0
			if value := predicted[r.metric]; value > 0 {
				residual = (math.Log(value) - r.log) / r.error
			}
			residuals = append(residuals, residual)
		}
	}
	return residuals
}

// tailDegrees is the degrees of freedom of the errors' t distribution: one odd reading must not bend the whole fit.
const tailDegrees = 4

// cost is the negative log posterior, with the errors widened by scale.
func cost(z coefficients, residuals []float64, scale float64) (total float64) {
	for _, r := range residuals {
		total += (tailDegrees + 1) / 2.0 * math.Log1p(r*r/(scale*scale*tailDegrees))
	}
	for _, x := range z {
		total += x * x / 2
	}
	return total
}

func medianSize(values []float64) float64 {
	sizes := make([]float64, len(values))
	for i, x := range values {
		sizes[i] = math.Abs(x)
	}
	slices.Sort(sizes)
	return sizes[len(sizes)/2]
}

// Calibrate fits the coefficients to some runs, by Gauss-Newton steps under the priors.
func Calibrate(runs []Run) Model {
	const maxSteps, smallGain = 8, 0.3
	f := &fit{}
	for _, run := range runs {
		if readings := readingsOf(run); len(readings) > 0 && len(run.Load.Requests) > 0 {
			f.runs, f.readings, f.count = append(f.runs, run), append(f.readings, readings), f.count+len(readings)
		}
	}
	if f.count == 0 {
		return Model{}
	}
	m, residuals := Model{Readings: f.count}, f.residuals(coefficients{})
	var idle [coefficientCount]bool
	for range maxSteps {
		// While the fit is far off, or where the model cannot do better, the readings count for less.
		scale := max(1, medianSize(residuals))
		var direction []float64
		direction, m.precision = newtonStep(f.jacobian(m.best, residuals, &idle), m.best, residuals, scale)
		start, before := m.best, cost(m.best, residuals, scale)
		after := before
		for length := 1.0; length > 0.1 && after == before; length /= 2.5 {
			z := start
			for i := range z {
				z[i] = min(max(z[i]+length*direction[i], -5), 5)
			}
			if tried := f.residuals(z); cost(z, tried, scale) < after {
				m.best, residuals, after = z, tried, cost(z, tried, scale)
			}
		}
		if before-after < smallGain+0.02*after {
			break
		}
	}
	for i, r := range slices.Concat(f.readings...) {
		residuals[i] *= r.error
	}
	m.Error = medianSize(residuals)
	return m
}

// jacobian takes long differences, as a simulation's metrics move in small jumps. It skips the coefficients that have
// proved idle, such as those of tensor parallelism on one GPU.
func (f *fit) jacobian(z coefficients, residuals []float64, idle *[coefficientCount]bool) *mat.Dense {
	j := mat.NewDense(f.count, coefficientCount, nil)
	for i, deviation := range f.runs[0].Server.spread() {
		if idle[i] {
			continue
		}
		moved, h := z, -min(0.5, max(0.25, deviation*deviation/2)*0.2/deviation)
		moved[i] += h
		idle[i] = true
		for row, r := range f.residuals(moved) {
			j.Set(row, i, (r-residuals[row])/h)
			idle[i] = idle[i] && r == residuals[row]
		}
	}
	return j
}

// newtonStep solves the reweighted normal equations, which the prior keeps positive definite. It overwrites j.
func newtonStep(j *mat.Dense, z coefficients, residuals []float64, scale float64) ([]float64, *mat.Cholesky) {
	weighted := mat.NewVecDense(len(residuals), nil)
	for row, r := range residuals {
		weight := math.Sqrt((tailDegrees + 1) / (scale*scale*tailDegrees + r*r))
		weighted.SetVec(row, -weight*r)
		for i, slope := range j.RawRowView(row) {
			j.Set(row, i, weight*slope)
		}
	}
	var normal mat.SymDense
	var gradient, step mat.VecDense
	normal.SymOuterK(1, j.T())
	gradient.MulVec(j.T(), weighted)
	for i, x := range z {
		normal.SetSym(i, i, normal.At(i, i)+1)
		gradient.SetVec(i, gradient.AtVec(i)-x)
	}
	factor := &mat.Cholesky{}
	if !factor.Factorize(&normal) || factor.SolveVecTo(&step, &gradient) != nil {
		return make([]float64, len(z)), nil
	}
	return step.RawVector().Data, factor
}
