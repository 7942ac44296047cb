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
			placed := make([]float64, len(levels))
			for i, x := range levels {
				placed[i] = b.effects[input].place(x)
			}
			b.placed = append(b.placed, placed)
		}
	}
	m.related, m.totals = make([]relation, len(m.readings)), newTotals(len(m.readings)+1)
}

// column has, for each member in turn, one input's covariance of x with each reading and then with itself.
func (m *Model) column(input int, x float64) []float64 {
	if column, ok := m.columns[input][math.Float64bits(x)]; ok {
		return column
	}
	column := make([]float64, 0, len(m.members)*(len(m.readings)+1))
	for _, b := range m.members {
		e := &b.effects[input]
		at := e.place(x)
		for level, y := range b.placed[input] {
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

// Predict returns each member's belief about the function at x.
func (m *Model) Predict(x []float64) Beliefs {
	n := len(m.readings)
	columns := make([][]float64, len(x))
	for i := range x {
		columns[i] = m.column(i, x[i])
	}
	for i := range m.readings {
		m.related[i] = relate(&Reading{X: x}, &m.readings[i])
	}
	beliefs := make(Beliefs, len(m.members))
	for at, b := range m.members {
		m.totals.reset()
		for i, column := range columns {
			m.totals.add(&b.effects[i], column[at*(n+1):(at+1)*(n+1)])
		}
		k := m.vector
		for i, pair := range m.related {
			k[i] = b.variances.covariance(m.totals, i, pair)
		}
		whiten(b.factor, k)
		variance := b.variances.covariance(m.totals, n, samePoint) - floats.Dot(k, k)
		beliefs[at] = Belief{
			Mean:      m.prior.Mean + m.prior.Scale*floats.Dot(k, b.white),
			Deviation: m.prior.Scale * math.Sqrt(max(variance, 1e-12)),
		}
	}
	return beliefs
}

// Noise is a member's standard deviation of a reading whose NoiseGain is 1.
func (m *Model) Noise(member int) float64 {
	return m.prior.Scale * math.Sqrt(m.members[member].variances.noise)
}
