// Package gp is Gaussian-process regression for a few noisy readings over mixed inputs.
//
// Each input has an effect: a kernel on that input alone. The covariance of two points is a sum of
// the effects, which learns quickly what each input does, plus their product, which holds the
// interactions. A model is an ensemble whose members are posterior samples of the hyperparameters.
//
// A reading may be only a bound. That serves for measurements that were cut short, and for
// classification, where all that is known is the sign.
package gp

import (
	"math/rand/v2"
	"slices"
)

// MaxLearned is how many readings the hyperparameters are learned from. The chain factorises
// their covariance hundreds of times; the whole set costs one factorisation for each member.
const MaxLearned = 64

// Input describes one coordinate. An ordered one lies in or near [0, 1]. Any may be NaN, which
// is a level unrelated to the others.
type Input struct {
	Unordered bool
	// Sentinel says that 0 may stand for "no limit", and so belong beyond the other end.
	Sentinel bool
}

// Bound is the side of Y on which the true reading lies.
type Bound int

// The kinds of reading.
const (
	AtMost  Bound = -1
	Exactly Bound = 0
	AtLeast Bound = 1
)

// Reading is one noisy observation.
type Reading struct {
	X         []float64
	Y         float64
	Bound     Bound
	NoiseGain float64 // multiplies the noise's standard deviation
	Foreign   bool    // from a function that may or may not resemble ours
}

// Prior is what is expected of the function, in the units of Y.
type Prior struct {
	Mean  float64
	Scale float64 // a typical deviation from the mean
	Noise float64 // a typical standard deviation of a reading
}

// Data is what a model is fitted to.
type Data struct {
	Inputs []Input
	// Readings has the most telling ones first: see [MaxLearned].
	Readings []Reading
	// Pending points are being measured. Each member imagines its own outcomes for them, so that
	// the ensemble expects what they will teach.
	Pending [][]float64
	Prior   Prior
}

// Model is a fitted ensemble. It is not safe for concurrent use.
type Model struct {
	*design
	prior   Prior
	members []*member

	// Candidates share most of their coordinates, so columns are kept: by input, then by the
	// coordinate's bits.
	columns []map[uint64][]float64

	// Scratch space for a prediction.
	related []relation
	totals  totals
}

// A member is one sample of the hyperparameters, conditioned on the readings.
type member struct {
	effects   []effect
	variances variances
	targets   []float64   // the readings, with a plausible value in place of each bound
	factor    []float64   // L, where LLᵀ is their covariance
	white     []float64   // L⁻¹ targets
	placed    [][]float64 // the design's levels, where each effect sees them
}

// Fit returns an ensemble of the given size. It needs at least one reading.
func Fit(data Data, members int, rng *rand.Rand) *Model {
	readings := slices.Clone(data.Readings)
	for i := range readings {
		readings[i].Y = (readings[i].Y - data.Prior.Mean) / data.Prior.Scale
	}
	m := &Model{design: newDesign(len(data.Inputs), readings[:min(len(readings), MaxLearned)]), prior: data.Prior}
	c := newChain(data.Inputs, m.design, data.Prior, rng)
	c.advance(4 + members)
	for range members {
		c.advance(2)
		m.members = append(m.members, c.sample())
	}

	if unseen := readings[len(m.readings):]; len(unseen) > 0 {
		m.extend(unseen)
		for _, b := range m.members {
			b.targets = append(b.targets, startingTargets(unseen)...)
			m.impute(b.factor, b.targets, 10, rng)
		}
	}
	for _, b := range m.members {
		b.white = slices.Clone(b.targets)
		whiten(b.factor, b.white)
	}
	m.imagine(data.Pending, rng)

	m.prepare()
	return m
}

// extend adds readings to the design, and to each member's factor.
func (m *Model) extend(readings []Reading) {
	m.design = newDesign(len(m.levels), slices.Concat(m.readings, readings))
	for _, b := range m.members {
		b.condition(m.design)
	}
}

func (m *Model) imagine(pending [][]float64, rng *rand.Rand) {
	if len(pending) == 0 {
		return
	}
	readings := make([]Reading, len(pending))
	for i, x := range pending {
		readings[i] = Reading{X: x, NoiseGain: 1}
	}
	m.extend(readings)
	// Once whitened, a joint draw of the outcomes given the readings is independent normals.
	for _, b := range m.members {
		for range pending {
			b.white = append(b.white, rng.NormFloat64())
		}
	}
}

// condition computes the member's factor for a design.
func (b *member) condition(d *design) {
	t, covariances := newTotals(len(d.relations)), make([]float64, len(d.relations))
	t.reset()
	for i := range b.effects {
		d.pairwise(covariances, i, &b.effects[i])
		t.add(&b.effects[i], covariances)
	}
	b.factor = make([]float64, len(d.matrix))
	for tries := 0; !d.factorize(b.factor, t, &b.variances) && tries < 20; tries++ {
		b.variances.noise *= 10
	}
}
