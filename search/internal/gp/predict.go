package gp

import (
	"math"

	"gonum.org/v1/gonum/floats"
)

// prepare sets up what predictions share.
func (m *Model) prepare() {
	for input, levels := range m.levels {
		m.columns = append(m.columns, map[uint64][]float64{})
		for _, b := range m.members {
			transformed := make([]float64, len(levels))
			for i, x := range levels {
				transformed[i] = b.effects[input].transform(x)
			}
			b.transformed = append(b.transformed, transformed)
		}
	}
	m.related, m.totals = make([]relation, len(m.observations)), newTotals(len(m.observations)+1)
}

// column has, for each member in turn, one input's covariance of x with each observation and then with itself.
func (m *Model) column(input int, x float64) []float64 {
	if column, ok := m.columns[input][math.Float64bits(x)]; ok {
		return column
	}
	column := make([]float64, 0, len(m.members)*(len(m.observations)+1))
	for _, b := range m.members {
		e := &b.effects[input]
		at := e.transform(x)
		for level, y := range b.transformed[input] {
			m.vector[level] = e.between(at, y)
		}
		for _, level := range m.levelOf[input] {
			column = append(column, m.vector[level])
		}
		column = append(column, e.between(at, at))
	}
	m.columns[input][math.Float64bits(x)] = column
	return column
}

// Predict returns each member's posterior at x.
func (m *Model) Predict(x []float64) Posteriors {
	n, depth := len(m.observations), bowl(m.inputs, x)
	columns := make([][]float64, len(x))
	for i := range x {
		columns[i] = m.column(i, x[i])
	}
	for i := range m.observations {
		m.related[i] = relate(&Observation{X: x}, &m.observations[i])
	}
	posteriors := make(Posteriors, len(m.members))
	for at, b := range m.members {
		m.totals.reset()
		for i, column := range columns {
			m.totals.add(&b.effects[i], column[at*(n+1):(at+1)*(n+1)])
		}
		k := m.vector
		for i, pair := range m.related {
			k[i] = b.variances.covariance(m.totals, i, pair, depth*m.observations[i].bowl)
		}
		whiten(b.factor, k)
		variance := b.variances.covariance(m.totals, n, samePoint, depth*depth) - floats.Dot(k, k)
		posteriors[at] = Posterior{
			Mean:   m.prior.meanAt(depth) + m.prior.Scale*floats.Dot(k, b.white),
			StdDev: m.prior.Scale * math.Sqrt(max(variance, 1e-12)),
		}
	}
	return posteriors
}

// Noise is a member's standard deviation of an observation whose NoiseScale is 1.
func (m *Model) Noise(member int) float64 {
	return m.prior.Scale * math.Sqrt(m.members[member].variances.noise)
}

// Posterior is a normal distribution for the function's value, without the noise.
type Posterior struct{ Mean, StdDev float64 }

// ProbBelow is the probability that the value is less than level.
func (p Posterior) ProbBelow(level float64) float64 {
	return math.Erfc((p.Mean-level)/p.StdDev/math.Sqrt2) / 2
}

// ExpectedImprovement is the expectation of max(0, level - value).
func (p Posterior) ExpectedImprovement(level float64) float64 {
	z := (level - p.Mean) / p.StdDev
	return p.StdDev * max(0, z*p.ProbBelow(level)+math.Exp(-z*z/2)/math.Sqrt(2*math.Pi))
}

// Posteriors has one posterior for each member of an ensemble.
type Posteriors []Posterior

// Mean is the ensemble's expected value.
func (ps Posteriors) Mean() float64 {
	total := 0.0
	for _, p := range ps {
		total += p.Mean
	}
	return total / float64(len(ps))
}

// ProbBelow is the ensemble's probability that the value is less than level.
func (ps Posteriors) ProbBelow(level float64) float64 {
	total := 0.0
	for _, p := range ps {
		total += p.ProbBelow(level)
	}
	return total / float64(len(ps))
}
