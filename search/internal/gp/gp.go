// Package gp is Gaussian-process regression for a few noisy observations over mixed inputs.
//
// Each input has an effect: a kernel on that input alone. The covariance of two points is a sum of
// the effects, which learns quickly what each input does, plus their product, which holds the
// interactions, plus a curvature that the ordered inputs share. A model is an ensemble whose members are
// posterior samples of the hyperparameters.
//
// An observation may be censored, so that only a bound is known. That serves for trials that were stopped
// early, and for classification, where only the sign is known.
package gp

import (
	"math/rand/v2"
	"slices"
)

// MaxFitted is how many observations the hyperparameters are fitted to. The chain factorises their
// covariance hundreds of times; the whole set costs one factorisation for each member.
const MaxFitted = 64

// Input describes one coordinate. An ordered one lies in or near [0, 1]. Any may be NaN, which
// is a level unrelated to the others.
type Input struct {
	Unordered bool
	// Sentinel says that 0 may stand for "no limit", and so belong beyond the other end.
	Sentinel bool
}

// Bound is the side of Y on which the true observation lies.
type Bound int

// The kinds of observation.
const (
	AtMost  Bound = -1
	Exactly Bound = 0
	AtLeast Bound = 1
)

// Observation is one noisy value of the function.
type Observation struct {
	X          []float64
	Y          float64
	Bound      Bound
	NoiseScale float64 // multiplies the noise's standard deviation
	WarmStart  bool    // from another study, whose function may or may not be similar

	bowl float64 // see [bowl]
}

// Prior is what is expected of the function, in the units of Y.
type Prior struct {
	Mean  float64
	Scale float64 // a typical deviation from the mean
	Noise float64 // a typical standard deviation of an observation
	// Curvature is how far the function is expected to rise towards the ends of the ordered inputs, in Scales.
	Curvature float64
}

func (p Prior) meanAt(bowl float64) float64 { return p.Mean + p.Scale*p.Curvature*bowl }

// Data is what a model is fitted to.
type Data struct {
	Inputs []Input
	// Observations has the most informative ones first: see [MaxFitted].
	Observations []Observation
	// Pending points are being measured. Each member fantasizes its own outcomes for them, so that the
	// acquisition accounts for what they will show.
	Pending [][]float64
	Prior   Prior
}

// Model is a fitted ensemble. It is not safe for concurrent use.
type Model struct {
	*design
	inputs  []Input
	prior   Prior
	members []*member

	// Candidates share most of their coordinates, so columns are cached: by input, then by the
	// coordinate's bits.
	columns []map[uint64][]float64

	// Scratch space for a prediction.
	related []relation
	totals  totals
}

// A member is one sample of the hyperparameters, conditioned on the observations.
type member struct {
	effects     []effect
	variances   variances
	targets     []float64   // the observations, with a plausible value in place of each bound
	factor      []float64   // L, where LLᵀ is their covariance
	white       []float64   // L⁻¹ targets
	transformed [][]float64 // the design's levels, as each effect transforms them
}

// Fit returns an ensemble of the given size. It needs at least one observation.
func Fit(data Data, members int, rng *rand.Rand) *Model {
	observations := slices.Clone(data.Observations)
	for i := range observations {
		o := &observations[i]
		o.bowl = bowl(data.Inputs, o.X)
		o.Y = (o.Y - data.Prior.meanAt(o.bowl)) / data.Prior.Scale
	}
	m := &Model{design: newDesign(len(data.Inputs), observations[:min(len(observations), MaxFitted)]), inputs: data.Inputs, prior: data.Prior}
	c := newChain(data.Inputs, m.design, data.Prior, rng)
	c.advance(4 + members)
	for range members {
		c.advance(2)
		m.members = append(m.members, c.sample())
	}

	if rest := observations[len(m.observations):]; len(rest) > 0 {
		m.extend(rest)
		for _, b := range m.members {
			b.targets = append(b.targets, initialTargets(rest)...)
			m.impute(b.factor, b.targets, 10, rng)
		}
	}
	for _, b := range m.members {
		b.white = slices.Clone(b.targets)
		whiten(b.factor, b.white)
	}
	m.fantasize(data.Pending, rng)

	m.prepare()
	return m
}

// extend adds observations to the design, and to each member's factor.
func (m *Model) extend(observations []Observation) {
	m.design = newDesign(len(m.levels), slices.Concat(m.observations, observations))
	for _, b := range m.members {
		b.condition(m.design)
	}
}

func (m *Model) fantasize(pending [][]float64, rng *rand.Rand) {
	if len(pending) == 0 {
		return
	}
	observations := make([]Observation, len(pending))
	for i, x := range pending {
		observations[i] = Observation{X: x, NoiseScale: 1, bowl: bowl(m.inputs, x)}
	}
	m.extend(observations)
	// Once whitened, a joint draw of the outcomes given the observations is independent normals.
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
