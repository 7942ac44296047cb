package loadgen

import (
	"math"

	"autotune/internal/record"
)

// curvePercentiles are closer together in the tail, where configurations differ most.
var curvePercentiles = []float64{0, 5, 10, 20, 30, 40, 50, 60, 70, 80, 85, 90, 95, 98, 99, 99.9, 100}

func (r ranked) curve() record.Curve {
	c := record.Curve{Samples: r.count}
	for _, p := range curvePercentiles {
		c.Points = append(c.Points, [2]float64{p, math.Round(r.percentile(p)*1000) / 1000})
	}
	return c
}

func (t *tally) curves() map[string]record.Curve {
	curves := map[string]record.Curve{}
	for name, d := range t.timings() {
		if d.count > 0 {
			curves[name] = d.ranked().curve()
		}
	}
	return curves
}
