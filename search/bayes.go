package search

import (
	"cmp"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
)

const (
	blindLaunches = 4 // the baseline included
	// Past those, a model of even two ended launches chooses better than chance while the others run.
	leastEnded = 2

	// boldness narrows the beliefs. With dozens of launches rather than hundreds, a search does
	// better to follow what it has found than to visit every corner that it has not seen.
	boldness = 0.75

	// recommendRisk makes an even chance of breaking a limit weigh as much as being 40% slower.
	recommendRisk = 0.5

	poolSize = 64 // random candidates for each proposal

	// A point is repeated only once the noise can be judged, and never in a space that is nearly
	// used up: trying the rest of it costs little more, and ends the search.
	repeatAfter   = 10
	repeatMinPool = 16
	maxReadings   = 4
)

var errTooManyObjectives = errors.New("the gp sampler takes one or two objectives")

// proposeGP is Bayesian optimisation: it launches the point that the models expect most of.
func proposeGP(p *problem, rng *rand.Rand) (Point, error) {
	if len(p.options.Maximize) > 2 {
		return nil, errTooManyObjectives
	}
	pool, err := p.untried(poolSize, rng)
	if err != nil {
		return nil, err
	}
	pending := p.pointsIn(Pending)
	warm := len(p.foreign().contenders()) > 0
	switch {
	case len(p.history) < blindLaunches && (!warm || len(p.contenders()) == 0):
		return p.leastCrowded(p.mostCentral(pool)), nil
	case len(p.contenders()) == 0, len(p.history)-len(pending) < leastEnded && !warm:
		return p.leastCrowded(pool), nil
	}

	a := newAcquisition(newSurrogate(p, pending, rng), boldness)
	if p.options.WeighTime {
		a.cost = a.fitCost()
	}
	best := a.bestUntried(pool)
	if len(p.history) >= repeatAfter && len(pool) >= repeatMinPool {
		for _, point := range a.repeatable() {
			if worth := a.worth(point, best.worth); worth > best.worth {
				best = candidate{point, worth}
			}
		}
	}
	return best.point, nil
}

// mostCentral returns the third of the points that lie furthest from the ends of the ranges. They
// crash less often than corners do, and say more about the rest.
func (s *space) mostCentral(points []Point) []Point {
	offCentre := func(p Point) float64 {
		total := 0.0
		for i, a := range s.axes {
			if math.IsNaN(p[i]) {
				total += 0.25 // as much as an average value
			} else if !a.unordered() {
				total += math.Abs(a.unit(p[i]) - 0.5)
			}
		}
		return total
	}
	sorted := slices.SortedStableFunc(slices.Values(points), func(a, b Point) int { return cmp.Compare(offCentre(a), offCentre(b)) })
	return sorted[:(len(sorted)+2)/3]
}

// repeatable returns the leading points that may be launched again.
func (s *surrogate) repeatable() []Point {
	barred := map[string]bool{}
	for _, point := range slices.Concat(s.pointsIn(Pending), s.pointsIn(Stopped)) {
		barred[point.key()] = true
	}
	var points []Point
	for _, r := range s.leaders {
		key := s.history[r.first].Point.key()
		// The baseline need not be a point of the space.
		point, allowed := s.resolve(s.fill(s.history[r.first].Point, s.rng))
		if allowed && point.key() == key && !barred[key] && r.readings < maxReadings {
			points = append(points, point)
		}
	}
	return points
}

// recommendGP chooses by the models' belief, as the best of many noisy readings is mostly luck.
// It never chooses a point whose own readings break a limit, if there is another.
func recommendGP(p *problem) (result, bool) {
	eligible := p.paretoResults()
	if len(eligible) == 0 {
		return recommendByReadings(p)
	}
	s := newSurrogate(p, nil, newRand(p.options.Seed, 0))
	if len(s.objectives) == 1 {
		eligible = s.leadersWithinLimits()
	}
	return s.believedBest(eligible), true
}

func (s *surrogate) leadersWithinLimits() []result {
	return slices.DeleteFunc(slices.Clone(s.leaders), func(r result) bool { return r.violation() > 0 })
}

// believedBest returns the result with the least sum of believed losses, to which doubt about the limits adds.
func (s *surrogate) believedBest(results []result) (best result) {
	least := math.Inf(1)
	for _, r := range results {
		features := s.features(s.history[r.first].Point)
		loss := -recommendRisk * math.Log(s.chanceWithinLimits(features)+1e-9)
		for _, objective := range s.objectives {
			loss += objective.squash.invert(objective.Predict(features).Mean())
		}
		if loss < least || best.readings == 0 {
			best, least = r, loss
		}
	}
	return best
}
