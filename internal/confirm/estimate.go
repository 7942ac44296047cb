package confirm

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/distuv"

	"autotune/internal/plan"
	"autotune/objectives"
)

const (
	// worthwhileGain is never given up for lack of patience: pairs go on while a gain this large is plausible.
	worthwhileGain = 1.1
	// plausible is the chance below which a gain counts as ruled out.
	plausible = 0.1
)

// estimate is by how much some readings beat their references, one for one. It is a log ratio where all are
// positive, and else a difference.
type estimate struct {
	mean, stdDev float64
	n            int
	isLog        bool
}

func advantage(metric objectives.Objective, references, readings []float64) estimate {
	e := estimate{n: len(readings)}
	if e.n == 0 {
		return e
	}
	e.isLog = slices.Min(slices.Concat(references, readings)) > 0 && metric.Metric != "error-rate"
	margins := make([]float64, e.n)
	for i, reading := range readings {
		if margins[i] = references[i] - reading; e.isLog {
			margins[i] = math.Log(references[i] / reading)
		}
		if metric.Maximize {
			margins[i] = -margins[i]
		}
	}
	if e.mean = stat.Mean(margins, nil); e.n > 1 {
		e.stdDev = stat.StdDev(margins, nil)
	}
	return e
}

// halfWidth is how far the mean of n such readings strays to one side with the given chance. n is at least 2.
func (e estimate) halfWidth(chance float64, n int) float64 {
	return distuv.StudentsT{Sigma: 1, Nu: float64(n - 1)}.Quantile(1-chance) * e.stdDev / math.Sqrt(float64(n))
}

// isPositive is wrong with at most the given chance.
func (e estimate) isPositive(chance float64) bool {
	return e.n > 1 && e.mean > e.halfWidth(chance, e.n)
}

func (e estimate) negated() estimate {
	e.mean = -e.mean
	return e
}

// smallestOfInterest is the advantage that the most pairs could show at this noise, or a worthwhile one if that is less.
func (e estimate) smallestOfInterest() float64 {
	smallest := e.halfWidth(objectiveError*lookShare(plan.MaxPairs, true), plan.MaxPairs)
	if e.isLog {
		return min(smallest, math.Log(worthwhileGain))
	}
	return smallest
}

// isRuledOut reports whether more pairs would be wasted on looking for an advantage.
func (e estimate) isRuledOut() bool {
	return e.n > 1 && e.mean+e.halfWidth(plausible, e.n) <= e.smallestOfInterest()
}

// pairsNeeded is how many pairs would tell the advantage from none, if it and the noise are as estimated.
func (e estimate) pairsNeeded() int {
	const most = 999
	n := e.n + 1
	for n < most && e.halfWidth(objectiveError, n) > max(math.Abs(e.mean), e.smallestOfInterest()) {
		n++
	}
	return n
}
