package search

import (
	"math"
	"math/rand/v2"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat/distuv"
)

const (
	tpeInitialTrials = 6    // trials before there is anything to model
	tpeGoodShare     = 0.15 // of the results, counted as good
	tpeMaxGood       = 25
	tpeCandidates    = 32
)

// proposeTPE is a multivariate tree-structured Parzen estimator: it draws candidates near the good
// points, and takes the one likeliest under them relative to the rest. Failed and pending points
// count among the rest, which keeps proposals away from crashes and from each other.
func proposeTPE(p *problem, rng *rand.Rand) (Point, error) {
	ranked := p.ranked()
	if len(p.history) < tpeInitialTrials || len(ranked) == 0 {
		return firstPoint(p.startingPoints(1, rng))
	}
	var goodPoints, otherPoints []Point
	isGood := map[string]bool{}
	for _, r := range ranked[:min(tpeMaxGood, int(math.Ceil(tpeGoodShare*float64(len(ranked)))))] {
		point := p.history[r.first].Point
		goodPoints = append(goodPoints, point)
		isGood[point.key()] = true
	}
	for _, point := range p.triedPoints {
		if !isGood[point.key()] {
			otherPoints = append(otherPoints, point)
		}
	}
	// The kernels narrow as trials accumulate.
	width := max(0.03, 0.5/math.Sqrt(float64(len(p.history))))
	good, other := newParzen(p.axes, goodPoints, width), newParzen(p.axes, otherPoints, width)

	var best Point
	bestScore := math.Inf(-1)
	for draws, scored := 0, 0; scored < tpeCandidates && draws < 20*tpeCandidates; draws++ {
		point, ok := p.resolveUntried(good.draw(rng))
		if !ok {
			continue
		}
		scored++
		if score := good.logDensity(point) - other.logDensity(point); score > bestScore {
			best, bestScore = point, score
		}
	}
	if best == nil {
		return proposeRandom(p, rng)
	}
	return best, nil
}

// A parzen is an even mixture of kernels on the unit cube: one at each point, and a uniform one.
type parzen struct {
	axes    []axis
	centres [][]float64 // NaN makes a kernel uniform along that axis
	width   float64
}

func newParzen(axes []axis, points []Point, width float64) parzen {
	uniform := make([]float64, len(axes))
	floats.AddConst(math.NaN(), uniform)
	z := parzen{axes: axes, centres: [][]float64{uniform}, width: width}
	for _, p := range points {
		z.centres = append(z.centres, z.units(p))
	}
	return z
}

func (z parzen) units(p Point) []float64 {
	units := make([]float64, len(p))
	for i, a := range z.axes {
		units[i] = a.unit(p[i])
	}
	return units
}

// kernel is wide enough to reach the next level of a coarse axis.
func (z parzen) kernel(a axis, centre float64) distuv.Normal {
	if a.levels > 0 {
		return distuv.Normal{Mu: centre, Sigma: max(z.width, 0.6/float64(a.levels))}
	}
	return distuv.Normal{Mu: centre, Sigma: z.width}
}

// redraw is the probability that a kernel replaces its centre's choice by a random one.
func (z parzen) redraw() float64 { return max(0.25, 2*z.width) }

func (z parzen) draw(rng *rand.Rand) Point {
	centre := z.centres[rng.IntN(len(z.centres))]
	p := make(Point, len(z.axes))
	for i, a := range z.axes {
		u := centre[i]
		switch {
		case math.IsNaN(u), a.unordered() && rng.Float64() < z.redraw():
			u = rng.Float64()
		case !a.unordered():
			u += z.kernel(a, u).Sigma * rng.NormFloat64()
		}
		p[i] = a.fromUnit(u)
	}
	return p
}

func (z parzen) logDensity(p Point) float64 {
	units := z.units(p)
	terms := make([]float64, len(z.centres))
	for c, centre := range z.centres {
		for i, a := range z.axes {
			switch u := units[i]; {
			case math.IsNaN(u) || math.IsNaN(centre[i]):
			case !a.unordered():
				terms[c] += z.kernel(a, centre[i]).LogProb(u)
			case u == centre[i]:
				terms[c] += math.Log(z.redraw() + (1-z.redraw())*float64(a.levels))
			default:
				terms[c] += math.Log(z.redraw())
			}
		}
	}
	return floats.LogSumExp(terms) - math.Log(float64(len(terms)))
}
