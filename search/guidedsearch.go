package search

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"autotune/search/internal/gp"
)

const (
	guidedPool, guidedClimbs, shortlist = 300, 4, 8

	// Below worthLaunching, the guide has nothing to offer. Below settledGain it has nothing that confirmation could show.
	worthLaunching = 0.004
	settledGain    = 0.015
	// minRecord is how many launches, the baseline included, must have tested the guide before it may end a search.
	minRecord = 4
	// accurateError is the size of its errors below which it may end a search that has a budget.
	accurateError = 0.05
	// warmStartLaunches follow the earlier study's measurements before the guide's predictions.
	warmStartLaunches = 2
)

// ErrNothingInDoubt is an [ErrExhausted] where points are left, but a [Guide] with a good record expects nothing of them.
var ErrNothingInDoubt = fmt.Errorf("%w, or is predicted to gain nothing", ErrExhausted)

// A guidedSearch finds the launch with the highest expected improvement under a guide.
type guidedSearch struct {
	*guided
	rng       *rand.Rand
	averaged  bool
	front     front  // nil while nothing meets the limits
	reference *guess // the best so far
	starts    func(Point) float64
	results   map[string]result
}

// propose returns the guide's best launch, or else that of the search without it.
func (g *guided) propose(rng *rand.Rand) (Point, error) {
	warm := len(g.history) <= warmStartLaunches && len(g.warmStart().completeResults()) > 0
	reliable := g.reliable()
	if !warm && (reliable || len(g.history)%2 == 0) {
		if best, err := g.bestLaunch(rng); err != nil || best.value > worthLaunching {
			return best.point, err
		}
	}
	proven := reliable && len(g.launched) >= minRecord // a failure does not test the guide
	if proven && !warm && len(g.history) >= g.fullRecord() && g.errsLessThan(accurateError) {
		return nil, ErrNothingInDoubt
	}
	point, err := proposeUnguided(g.withoutHopeless(reliable), rng)
	switch {
	case !errors.Is(err, ErrExhausted) && !errors.Is(err, errNothingAllowed):
		return point, err
	case !proven:
		return proposeUnguided(g.problem, rng)
	}
	return nil, ErrNothingInDoubt
}

// fullRecord is the launches after which a guide is believed that nothing is left, though the user would allow more.
// Until then the search goes where the guide does not lead, which tests it.
func (g *guided) fullRecord() int {
	const least, forEachDoubt = 10, 3
	launches := least
	for _, doubt := range g.guide.Doubt {
		if doubt > 0 {
			launches += forEachDoubt
		}
	}
	return launches
}

// withoutHopeless is the problem less the points that the guide knows not to start and, if it is reliable, less those
// that are like launched ones or far from winning.
func (g *guided) withoutHopeless(reliable bool) *problem {
	const farOff = 0.3 // a third worse than the best, or than a limit
	best, found := g.recommend()
	hopeless := func(at *guess) bool {
		o := g.outlook(at, nil, false)
		beyond := func(p gp.Posterior, level float64) bool { return p.Mean-p.StdDev > level+farOff }
		return found && (slices.ContainsFunc(o.limits, func(excess gp.Posterior) bool { return beyond(excess, 0) }) ||
			len(o.losses) == 1 && beyond(o.losses[0], g.outputs(g.history[best.first].Values, nil)[0]))
	}
	narrowed, inner, allows := *g.problem, *g.space, map[*guess]bool{nil: false}
	narrowed.space, inner.resolve = &inner, func(full Point) (Point, bool) {
		point, allowed := g.resolve(full)
		if !allowed || g.tried[point.key()] {
			return point, allowed
		}
		at := g.at(point)
		if _, judged := allows[at]; !judged {
			allows[at] = !reliable || !g.wasLaunched(at) && !hopeless(at)
		}
		return point, allows[at]
	}
	return &narrowed
}

// settled reports whether the guide has a good record, and expects little of any further launch.
func (g *guided) settled(rng *rand.Rand) (reason string, ok bool) {
	tested := len(g.pointsIn(Measured)) + len(g.pointsIn(Stopped))
	if tested < minRecord || !g.reliable() || len(g.eligible()) == 0 {
		return "", false
	}
	if best, err := g.bestLaunch(rng); err != nil || best.value > settledGain {
		return "", false
	}
	return fmt.Sprintf("nothing is left in doubt: the model agrees with %d launches, and no other configuration is expected to gain %g%%", tested, 100*settledGain), true
}

// bestLaunch screens by the launches' own draw of the load, and judges the best few by the average of many.
func (g *guided) bestLaunch(rng *rand.Rand) (candidate, error) {
	pool, err := g.untried(guidedPool, g.sobolSequence(g.newShift(rng)), rng)
	if err != nil {
		return noCandidate, err
	}
	s := &guidedSearch{guided: g, rng: rng, starts: g.startProbability(rng), results: map[string]result{}}
	for _, r := range g.results() {
		s.results[g.history[r.first].Point.key()] = r
	}
	s.findFront()
	scored := s.climb(pool)
	s.averaged = true
	s.findFront()
	best := noCandidate
	var judged []*guess
	for _, c := range scored {
		at := s.at(c.point)
		if len(judged) == shortlist || c.value < 0 {
			break
		} else if slices.ContainsFunc(judged, func(other *guess) bool { return s.guide.alike(at, other) }) {
			continue
		}
		if judged = append(judged, at); s.value(c.point) > best.value {
			best = candidate{c.point, s.value(c.point)}
		}
	}
	return best, nil
}

// findFront takes pending launches to turn out as expected, so that others go elsewhere.
func (s *guidedSearch) findFront() {
	points := s.pointsIn(Pending)
	for _, r := range s.eligible() {
		points = append(points, s.history[r.first].Point)
	}
	var reached [][]float64
	s.front, s.reference = nil, nil
	for _, point := range points {
		if at := s.at(point); at != nil {
			reached = append(reached, s.outlook(at, nil, s.averaged).risked())
			if s.front = newFront(reached); slices.Equal(s.front[0], reached[len(reached)-1]) {
				s.reference = at
			}
		}
	}
}

// climb scores the pool and the best results, improves the best of them one axis at a time, and returns all, best first.
func (s *guidedSearch) climb(pool []Point) (scored []candidate) {
	seen := map[string]bool{}
	bestOf := func(best candidate, points []Point) candidate {
		for _, point := range points {
			if key := point.key(); !seen[key] {
				seen[key], scored = true, append(scored, candidate{point, s.value(point)})
				best = slices.MaxFunc([]candidate{best, scored[len(scored)-1]}, func(a, b candidate) int { return cmp.Compare(a.value, b.value) })
			}
		}
		return best
	}
	byValue := func(a, b candidate) int { return cmp.Compare(b.value, a.value) }
	for _, o := range s.history {
		// The baseline need not be a point of the space.
		if point, allowed := s.resolve(s.fill(o.Point, s.rng)); allowed && point.key() == o.Point.key() {
			pool = append(pool, point)
		}
	}
	bestOf(noCandidate, pool)
	slices.SortStableFunc(scored, byValue)
	starts := slices.Clone(scored[:min(len(scored), guidedClimbs)])
	if s.reference != nil {
		starts = append(starts, candidate{s.reference.point, 0})
	}
	for _, at := range starts {
		for before, passes := -1.0, 0; at.value > before && passes < 3; passes++ {
			before = at.value
			for _, i := range s.rng.Perm(len(s.axes)) {
				at = bestOf(at, s.neighbours(at.point, i, s.rng))
			}
		}
	}
	slices.SortStableFunc(scored, byValue)
	return scored
}

// value is a launch's expected improvement, if it starts, meets the limits, and is measured to. It is negative for a
// point that is not to be launched.
func (s *guidedSearch) value(point Point) float64 {
	at := s.at(point)
	earlier, measured := s.results[point.key()]
	unfinished := func(o Observation) bool { return o.State != Measured && o.Point.key() == point.key() }
	switch {
	case at == nil, measured && (earlier.count >= maxMeasurements || slices.ContainsFunc(s.history, unfinished)):
		return -1
	case !measured && (s.tried[point.key()] || s.wasLaunched(at)):
		return -1
	}
	o, objectives := s.outlook(at, s.reference, s.averaged), len(s.options.Maximize)
	value := o.within
	for k, excess := range o.limits {
		if m := s.models[objectives+k]; m != nil {
			allowed := 0.0 // for the mean of its readings to be within the limit
			if measured {
				allowed = -float64(earlier.count) * earlier.excess[k]
			}
			value *= gp.Posterior{Mean: excess.Mean, StdDev: math.Hypot(excess.StdDev, m.noise())}.ProbBelow(allowed)
		}
	}
	if !measured {
		value *= s.starts(point)
	}
	for k := range o.losses { // one launch shows only a part of a difference that is small beside the noise
		o.losses[k].StdDev *= o.losses[k].StdDev / math.Hypot(o.losses[k].StdDev, s.models[k].noise())
	}
	if s.front == nil { // any point within the limits is a gain, and the best is worth the most
		return math.Max(value, 1e-300) * math.Exp(min(s.launched[0].outputs[0]-o.losses[0].Mean, 5))
	}
	// A gain counts as a share of the loss, so that a far point's few chances at a huge one do not win.
	return value * -math.Expm1(-s.front.improvement(o.losses))
}

// startProbability returns the chance that a point starts, by the failures so far.
func (g *guided) startProbability(rng *rand.Rand) func(Point) float64 {
	crashes := g.explainCrashes(g.training(rng), rng)
	return func(point Point) float64 { return crashes.discount(point, g.features(point)) }
}
