package search

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
)

const (
	topStarts   = 3 // top results whose neighbours are scored
	maxClimbs   = 2 // from the best of the starts
	climbPasses = 2 // over every axis
)

type candidate struct {
	point Point
	value float64
}

var noCandidate = candidate{value: -1}

// A localSearch maximises the acquisition over untried points by hill climbing, one axis at a time. It
// scores only valid points, because expected improvement is inflated between the levels.
type localSearch struct {
	*acquisition
	scored map[string]bool
}

// bestUntried climbs from the best of the pool, and from the best neighbour of each top result.
func (a *acquisition) bestUntried(pool []Point) candidate {
	l := localSearch{a, map[string]bool{}}
	starts := []candidate{l.bestOf(noCandidate, pool)}
	for _, r := range a.top[:min(topStarts, len(a.top))] {
		start := noCandidate
		for i := range a.axes {
			start = l.bestOf(start, a.neighbours(a.history[r.first].Point, i, a.rng))
		}
		if start.point != nil {
			starts = append(starts, start)
		}
	}
	byValue := func(a, b candidate) int { return cmp.Compare(b.value, a.value) }
	slices.SortStableFunc(starts, byValue)
	for i := range min(maxClimbs, len(starts)) {
		starts[i] = l.climb(starts[i])
	}
	return slices.MinFunc(starts, byValue)
}

func (l localSearch) climb(at candidate) candidate {
	for range climbPasses {
		before := at.value
		for _, i := range l.rng.Perm(len(l.axes)) {
			at = l.bestOf(at, l.neighbours(at.point, i, l.rng))
		}
		if at.value == before {
			break
		}
	}
	return at
}

// bestOf returns best, or the best of the points if that has a higher value. It skips points that were
// scored before, so that one climb does not repeat another.
func (l localSearch) bestOf(best candidate, points []Point) candidate {
	for _, p := range points {
		key := p.key()
		if l.tried[key] || l.scored[key] {
			continue
		}
		l.scored[key] = true
		if value := l.value(p, best.value); value > best.value || best.point == nil {
			best = candidate{p, value}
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
