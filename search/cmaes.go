package search

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/c-bata/goptuna/cmaes"
	"gonum.org/v1/gonum/floats"
)

const (
	cmaesSigma = 0.3 // the initial step size on the unit cube, as Hansen's CMA-ES tutorial advises
	cmaesDraws = 100 // for each proposal, before the nearest untried point is taken instead
)

// proposeCMAES replays the history into goptuna's CMA-ES, and returns its first draw that is allowed
// and untried.
func proposeCMAES(p *problem, rng *rand.Rand) (Point, error) {
	study, units, err := p.replayCMAES(rng)
	for draws := 1; err == nil; draws++ {
		if point, ok := p.resolveUntried(p.fromUnits(units)); ok {
			return point, nil
		}
		if draws == cmaesDraws {
			return p.nearestUntried(units, rng)
		}
		units, err = study.ask()
	}
	return nil, fmt.Errorf("cmaes: %w", err)
}

// replayCMAES returns a study that holds the history, and the first draw for its next trial.
//
// goptuna's sampler keeps its state in memory, and learns only from trials that it was asked for.
// So each launch is asked for again, and then told with the point that was really launched.
func (p *problem) replayCMAES(rng *rand.Rand) (*goptunaStudy, []float64, error) {
	var baseline Point
	if len(p.history) > 0 {
		baseline = p.history[0].Point
	}
	losses := p.rankLosses()
	study, units, err := p.startCMAES(baseline, rng)
	// The baseline is the starting mean, and is not told: a step of zero length would divide by zero.
	for i, best := 1, 0; i < len(p.history) && err == nil; i++ {
		if o := p.history[i]; o.State == Pending {
			err = study.nextTrial()
		} else {
			err = study.tell(p.moveTo(o.Point, units), losses[i])
		}
		if err != nil {
			break
		}
		if losses[i] < losses[best] {
			best = i
		}
		// A good point far outside the distribution, such as one from another sampler, can make the
		// update fail or the step size explode. The search then restarts from the best point so far.
		if units, err = study.ask(); err != nil || !slices.ContainsFunc(units, insideUnitInterval) {
			study, units, err = p.startCMAES(p.history[best].Point, rng)
		}
	}
	return study, units, err
}

func insideUnitInterval(u float64) bool { return u > 0 && u < 1 }

// startCMAES returns a new study centred on a point, and its first draw. An unordered parameter
// starts in the middle, from where every choice is within reach.
func (p *problem) startCMAES(centre Point, rng *rand.Rand) (*goptunaStudy, []float64, error) {
	mean := map[string]float64{}
	for i, name := range p.paramNames() {
		mean[name] = 0.5
		if i < len(centre) && !math.IsNaN(centre[i]) && !p.axes[i].unordered() {
			mean[name] = p.axes[i].unit(centre[i])
		}
	}
	study, err := p.newGoptunaStudy(cmaes.NewSampler(
		cmaes.SamplerOptionSeed(rng.Int64()),
		cmaes.SamplerOptionInitialMean(mean),
		cmaes.SamplerOptionInitialSigma(cmaesSigma),
	))
	if err != nil {
		return nil, nil, err
	}
	units, err := study.ask()
	return study, units, err
}

// moveTo changes a draw so that it maps to p. It keeps the coordinates that already do, and those of
// inactive parameters: a constant in their place would shrink the variance along them to nothing.
func (s *space) moveTo(p Point, units []float64) []float64 {
	for i, a := range s.axes {
		if !math.IsNaN(p[i]) && a.fromUnit(units[i]) != p[i] {
			units[i] = a.unit(p[i])
		}
	}
	return units
}

// rankLosses has each launch's place in the ranking. CMA-ES uses only the order, so one number can
// carry the limits and both objectives. Stopped launches follow the measured ones, and the rest come last.
func (p *problem) rankLosses() []float64 {
	place := map[string]int{}
	for _, point := range p.pointsIn(Stopped) {
		place[point.key()] = len(p.history) + 1
	}
	for i, r := range p.ranked() {
		place[p.history[r.first].Point.key()] = i + 1
	}
	losses := make([]float64, len(p.history))
	for i, o := range p.history {
		losses[i] = float64(cmp.Or(place[o.Point.key()], len(p.history)+2))
	}
	return losses
}

// nearestUntried returns the point of a candidate pool that is closest to a draw.
func (s *space) nearestUntried(units []float64, rng *rand.Rand) (Point, error) {
	pool, err := s.candidatePool(rng)
	if err != nil {
		return nil, err
	}
	distance := func(p Point) float64 { return floats.Distance(units, s.moveTo(p, slices.Clone(units)), 2) }
	return slices.MinFunc(pool, func(a, b Point) int { return cmp.Compare(distance(a), distance(b)) }), nil
}
