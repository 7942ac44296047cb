package search

import (
	"cmp"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
)

const (
	initialTrials = 4 // the baseline included
	// After the initial trials, a model of even two finished trials beats random choice.
	minFinished = 2

	// explorationScale shrinks the posterior standard deviations. With dozens of launches rather than
	// hundreds, exploiting good regions pays more than exploring every corner.
	explorationScale = 0.75

	// recommendRiskPenalty makes a 50% risk of violating a limit weigh as much as being 40% slower.
	recommendRiskPenalty = 0.5

	poolSize = 64 // candidates for each proposal

	// A point is measured again only once the noise can be estimated, and never in a space that is nearly
	// exhausted: trying the rest of it costs little more, and ends the search.
	repeatAfter     = 10
	repeatMinPool   = 16
	maxMeasurements = 4
)

var errTooManyObjectives = errors.New("the gp sampler takes one or two objectives")

func proposeGP(p *problem, rng *rand.Rand) (Point, error) {
	if g := newGuided(p, rng); g != nil {
		return g.propose(rng)
	}
	return proposeUnguided(p, rng)
}

// proposeUnguided is Bayesian optimisation: it returns the point with the highest acquisition value.
func proposeUnguided(p *problem, rng *rand.Rand) (Point, error) {
	if len(p.options.Maximize) > 2 {
		return nil, errTooManyObjectives
	}
	pending := p.pointsIn(Pending)
	warm := len(p.warmStart().completeResults()) > 0
	tooFew := len(p.history) < initialTrials || len(p.history)-len(pending) < minFinished
	if tooFew && !warm || len(p.completeResults()) == 0 {
		return p.startGP(rng)
	}
	pool, err := p.candidatePool(rng)
	if err != nil {
		return nil, err
	}
	a := newAcquisition(newSurrogate(p, pending, rng), explorationScale)
	if p.options.WeighTime {
		a.cost = a.fitCost()
	}
	best := a.bestUntried(pool)
	if len(p.history) >= repeatAfter && len(pool) >= repeatMinPool {
		for _, point := range a.repeatable() {
			if value := a.value(point, best.value); value > best.value {
				best = candidate{point, value}
			}
		}
	}
	return best.point, nil
}

// startGP returns a starting point, for when there is too little to fit a model to.
func (p *problem) startGP(rng *rand.Rand) (Point, error) {
	points, err := p.startingPoints(poolSize, rng)
	if err != nil {
		return nil, err
	}
	if len(p.history) < initialTrials {
		points = p.mostCentral(points)
	}
	return p.leastOverlapping(points), nil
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

// repeatable returns the top points that may be measured again.
func (s *surrogate) repeatable() []Point {
	excluded := map[string]bool{}
	for _, point := range slices.Concat(s.pointsIn(Pending), s.pointsIn(Stopped)) {
		excluded[point.key()] = true
	}
	var points []Point
	for _, r := range s.top {
		key := s.history[r.first].Point.key()
		// The baseline need not be a point of the space.
		point, allowed := s.resolve(s.fill(s.history[r.first].Point, s.rng))
		if allowed && point.key() == key && !excluded[key] && r.count < maxMeasurements {
			points = append(points, point)
		}
	}
	return points
}

// recommendGP ranks by the posterior mean, because the best of many noisy measurements is biased by luck.
// It never chooses a point whose own measurements violate a limit, if there is another.
func recommendGP(p *problem) (result, bool) {
	eligible := p.paretoResults()
	if len(eligible) == 0 {
		return recommendByMean(p)
	}
	if g := newGuided(p, newRand(p.options.Seed, 0)); g != nil && g.reliable() {
		if best, ok := g.recommend(); ok {
			return best, true
		}
	}
	s := newSurrogate(p, nil, newRand(p.options.Seed, 0))
	if len(s.objectives) == 1 {
		eligible = s.topWithinLimits()
	}
	return s.predictedBest(eligible), true
}

func (s *surrogate) topWithinLimits() []result {
	return slices.DeleteFunc(slices.Clone(s.top), func(r result) bool { return r.violation() > 0 })
}

// predictedBest returns the result with the least sum of predicted losses, plus a penalty for the risk of
// violating a limit.
func (s *surrogate) predictedBest(results []result) (best result) {
	least := math.Inf(1)
	for _, r := range results {
		features := s.features(s.history[r.first].Point)
		loss := -recommendRiskPenalty * math.Log(s.probWithinLimits(features)+1e-9)
		for _, objective := range s.objectives {
			loss += objective.compression.invert(objective.Predict(features).Mean())
		}
		if loss < least || best.count == 0 {
			best, least = r, loss
		}
	}
	return best
}
