package workload

import (
	"fmt"
	"math"

	"gonum.org/v1/gonum/stat/distuv"
)

// lengths is a log-normal distribution of token counts, clipped to a range.
type lengths struct {
	median, sigma float64
	low, high     int
}

func exactly(n int) lengths { return lengths{median: float64(n), low: n, high: n} }

// quantile is the length below which the share u of all lengths lies.
func (l lengths) quantile(u float64) int {
	z := distuv.UnitNormal.Quantile(min(max(u, 1e-9), 1-1e-9))
	return min(max(int(math.Round(l.median*math.Exp(l.sigma*z))), l.low), l.high)
}

// scaledDown scales the whole distribution down so that its longest is high. Clipping alone would pile requests up at the limit.
func (l lengths) scaledDown(high int) lengths {
	if high >= l.high {
		return l
	}
	factor := float64(high) / float64(l.high)
	return lengths{median: l.median * factor, sigma: l.sigma, low: max(1, int(float64(l.low)*factor)), high: high}
}

func (l lengths) String() string {
	if l.low == l.high {
		return fmt.Sprint(l.low)
	}
	return fmt.Sprintf("%d-%d", l.low, l.high)
}
