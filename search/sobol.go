package search

import (
	"fmt"
	"math/rand/v2"

	"github.com/c-bata/goptuna/sobol"
)

// A digitalShift randomises a Sobol sequence, which goptuna does not seed. It flips the same bits of
// a coordinate in every point, so the points stay evenly spread.
type digitalShift []uint32

func (s *space) newShift(rng *rand.Rand) digitalShift {
	shift := make(digitalShift, len(s.axes))
	for i := range shift {
		shift[i] = rng.Uint32()
	}
	return shift
}

func (d digitalShift) apply(units []float64) []float64 {
	shifted := make([]float64, len(d))
	for i, bits := range d {
		shifted[i] = float64(uint32(units[i]*(1<<32))^bits) / (1 << 32)
	}
	return shifted
}

// sobolSequence returns a source of unresolved points that cover the space evenly.
func (s *space) sobolSequence(shift digitalShift) func() Point {
	engine := sobol.NewEngine(uint32(max(1, len(s.axes))))
	units := make([]float64, len(s.axes)) // the sequence starts at the origin, which the engine skips
	return func() Point {
		p := s.fromUnits(shift.apply(units))
		units = engine.Draw()
		return p
	}
}

// studyShift is the same for every proposal of a study, so that they come from one sequence.
func (p *problem) studyShift() digitalShift { return p.newShift(newRand(p.options.Seed, 0)) }

// startingPoints returns the next n untried points of the study's Sobol sequence, or fewer.
func (p *problem) startingPoints(n int, rng *rand.Rand) ([]Point, error) {
	return p.untried(n, p.sobolSequence(p.studyShift()), rng)
}

// candidatePool returns untried points from a Sobol sequence that is new for each proposal.
func (s *space) candidatePool(rng *rand.Rand) ([]Point, error) {
	return s.untried(poolSize, s.sobolSequence(s.newShift(rng)), rng)
}

// proposeSobol returns the first point from goptuna's Sobol sampler that is allowed and untried.
// That sampler reads only the study's search space, so the history is not copied into the study.
func proposeSobol(p *problem, rng *rand.Rand) (Point, error) {
	const drawsPerTrial = 50 // enough for constraints that allow 2% of the space
	study, err := p.newGoptunaStudy(sobol.NewSampler())
	if err != nil {
		return nil, fmt.Errorf("sobol: %w", err)
	}
	shift := p.studyShift()
	for range drawsPerTrial * (len(p.history) + 10) {
		units, err := study.ask()
		if err != nil {
			return nil, fmt.Errorf("sobol: %w", err)
		}
		if point, ok := p.resolveUntried(p.fromUnits(shift.apply(units))); ok {
			return point, nil
		}
	}
	return proposeRandom(p, rng)
}
