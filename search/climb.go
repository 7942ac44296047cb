package search

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
)

const (
	leadersClimbed = 3 // whose neighbours are scored
	climbs         = 2 // from the best of the starts
	climbPasses    = 2 // over every axis
)

// A candidate is a point, and what launching it is worth.
type candidate struct {
	point Point
	worth float64
}

var noCandidate = candidate{worth: -1}

// A climber looks for the untried point that is worth most. It moves along one axis at a time, and
// only ever scores valid points: between the levels, improvement looks larger than it is.
type climber struct {
	*acquisition
	scored map[string]bool
}

// bestUntried starts from the best of the pool, and from the best neighbour of each leading result.
func (a *acquisition) bestUntried(pool []Point) candidate {
	c := climber{a, map[string]bool{}}
	starts := []candidate{c.bestOf(noCandidate, pool)}
	for _, r := range a.leaders[:min(leadersClimbed, len(a.leaders))] {
		start := noCandidate
		for i := range a.axes {
			start = c.bestOf(start, a.neighbours(a.history[r.first].Point, i, a.rng))
		}
		if start.point != nil {
			starts = append(starts, start)
		}
	}
	byWorth := func(a, b candidate) int { return cmp.Compare(b.worth, a.worth) }
	slices.SortStableFunc(starts, byWorth)
	for i := range min(climbs, len(starts)) {
		starts[i] = c.climb(starts[i])
	}
	return slices.MinFunc(starts, byWorth)
}

func (c climber) climb(at candidate) candidate {
	for range climbPasses {
		before := at.worth
		for _, i := range c.rng.Perm(len(c.axes)) {
			at = c.bestOf(at, c.neighbours(at.point, i, c.rng))
		}
		if at.worth == before {
			break
		}
	}
	return at
}

// bestOf returns best, or the best of the points if that is worth more. It skips those that this
// search has scored before: one climb has no need to follow another.
func (c climber) bestOf(best candidate, points []Point) candidate {
	for _, p := range points {
		key := p.key()
		if c.tried[key] || c.scored[key] {
			continue
		}
		c.scored[key] = true
		if worth := c.worth(p, best.worth); worth > best.worth || best.point == nil {
			best = candidate{p, worth}
		}
	}
	return best
}

// neighbours returns allowed points that differ from p along one axis.
func (s *space) neighbours(p Point, along int, rng *rand.Rand) []Point {
	var points []Point
	full := s.fill(p, rng)
	for _, x := range s.axes[along].alternatives(full[along], rng) {
		full[along] = x
		if point, allowed := s.resolve(full); allowed {
			points = append(points, point)
		}
	}
	return points
}

// alternatives is every level of a short axis. On a long one it is the ends, two random points,
// and a short and a long step each way from x.
func (a axis) alternatives(x float64, rng *rand.Rand) []float64 {
	var values []float64
	if a.levels > 0 && (a.levels <= 8 || a.unordered() && a.levels <= 32) {
		for k := range a.levels {
			values = append(values, a.level(k))
		}
		return values
	}
	values = []float64{a.fromUnit(0), a.fromUnit(1), a.fromUnit(rng.Float64()), a.fromUnit(rng.Float64())}
	for _, step := range []float64{0.03, 0.15} {
		step *= math.Exp(rng.NormFloat64() / 2)
		if a.levels > 0 {
			step = max(step, 1/float64(a.levels))
		}
		values = append(values, a.fromUnit(a.unit(x)-step), a.fromUnit(a.unit(x)+step))
	}
	return values
}
