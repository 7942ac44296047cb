package search

import (
	"encoding/binary"
	"errors"
	"fmt"
	"iter"
	"math"
	"math/rand/v2"
	"slices"
)

const (
	// maxEnumerated is the largest space that is listed in full, which takes about a second.
	maxEnumerated = 1 << 20
	// maxDraws bounds the random search for an allowed point in a space too big to list.
	maxDraws = 100_000
)

var errNothingAllowed = errors.New("found no configuration that the constraints allow: loosen them, or narrow the ranges")

// A space is a validated Domain, with the points that have been tried in it.
type space struct {
	axes        []axis
	resolve     func(Point) (Point, bool)
	tried       map[string]bool
	triedPoints []Point // in order
}

func newSpace(domain Domain, history []Observation) (*space, error) {
	s := &space{resolve: domain.Resolve, tried: make(map[string]bool, len(history))}
	if s.resolve == nil {
		s.resolve = func(p Point) (Point, bool) { return slices.Clone(p), true }
	}
	for _, d := range domain.Dimensions {
		a, err := newAxis(d)
		if err != nil {
			return nil, fmt.Errorf("parameter %q: %w", d.Name, err)
		}
		s.axes = append(s.axes, a)
	}
	for _, o := range history {
		s.tried[o.Point.key()] = true
		s.triedPoints = append(s.triedPoints, o.Point)
	}
	return s, nil
}

// key is equal for equal points, taking all NaNs as one value.
func (p Point) key() string {
	key := make([]byte, 0, 8*len(p))
	for _, x := range p {
		if math.IsNaN(x) {
			x = math.NaN()
		}
		key = binary.LittleEndian.AppendUint64(key, math.Float64bits(x+0))
	}
	return string(key)
}

// size counts the points before conditions and constraints; +Inf if an axis is continuous.
func (s *space) size() float64 {
	size := 1.0
	for _, a := range s.axes {
		if a.levels == 0 {
			return math.Inf(1)
		}
		size *= float64(a.levels)
	}
	return size
}

// all yields every point of a finite space, unresolved, in one reused slice.
func (s *space) all() iter.Seq[Point] {
	return func(yield func(Point) bool) {
		p := make(Point, len(s.axes))
		for n := range int(s.size()) {
			for i, a := range s.axes {
				p[i] = a.level(n % a.levels)
				n /= a.levels
			}
			if !yield(p) {
				return
			}
		}
	}
}

// fromUnits returns the unresolved point at a position in the unit cube.
func (s *space) fromUnits(units []float64) Point {
	p := make(Point, len(s.axes))
	for i, a := range s.axes {
		p[i] = a.fromUnit(units[i])
	}
	return p
}

// uniform returns a source of independent unresolved points, uniform on each axis's own scale.
func (s *space) uniform(rng *rand.Rand) func() Point {
	units := make([]float64, len(s.axes))
	return func() Point {
		for i := range units {
			units[i] = rng.Float64()
		}
		return s.fromUnits(units)
	}
}

// resolveUntried resolves a point, and reports whether it is allowed and untried.
func (s *space) resolveUntried(full Point) (Point, bool) {
	p, allowed := s.resolve(full)
	return p, allowed && !s.tried[p.key()]
}

// fill returns the valid unresolved point nearest to p, with a random value for each NaN.
func (s *space) fill(p Point, rng *rand.Rand) Point {
	full := make(Point, len(p))
	for i, a := range s.axes {
		if math.IsNaN(p[i]) {
			full[i] = a.fromUnit(rng.Float64())
		} else {
			full[i] = a.snap(p[i])
		}
	}
	return full
}

// mutate returns an unresolved point that differs from p on an axis or two.
func (s *space) mutate(p Point, rng *rand.Rand) Point {
	full := s.fill(p, rng)
	for range 1 + rng.IntN(2) {
		i := rng.IntN(len(full))
		full[i] = s.axes[i].fromUnit(rng.Float64())
	}
	return full
}

// untried returns between 1 and n distinct, allowed, untried points, in the order that draw gives them.
// If draw finds none, or the space has at most n points, it searches the space and the order is random.
func (s *space) untried(n int, draw func() Point, rng *rand.Rand) ([]Point, error) {
	var found []Point
	seen := map[string]bool{}
	anyAllowed := false
	offer := func(full Point) {
		p, allowed := s.resolve(full)
		if !allowed {
			return
		}
		anyAllowed = true
		if key := p.key(); !s.tried[key] && !seen[key] {
			seen[key] = true
			found = append(found, p)
		}
	}

	size := s.size()
	for draws := 0; len(found) < n && draws < 4*n+200+len(s.tried) && float64(n) < size; draws++ {
		offer(draw())
	}
	switch {
	case len(found) > 0:
	case size <= maxEnumerated:
		for p := range s.all() {
			offer(p)
		}
		rng.Shuffle(len(found), func(i, j int) { found[i], found[j] = found[j], found[i] })
	default:
		// Under tight constraints, the neighbours of allowed points are the best place to look.
		for draws := 0; len(found) < n && draws < maxDraws; draws++ {
			if draws%2 == 0 && len(s.triedPoints) > 0 {
				offer(s.mutate(s.triedPoints[rng.IntN(len(s.triedPoints))], rng))
			} else {
				offer(draw())
			}
		}
		if !anyAllowed {
			return nil, errNothingAllowed
		}
	}
	if len(found) == 0 {
		return nil, ErrExhausted
	}
	return found[:min(n, len(found))], nil
}
