package gp

import (
	"math"
	"math/rand/v2"
	"slices"
)

// A chain samples the hyperparameters from their posterior by MCMC, one block at a time. A few dozen
// observations do not determine them, and a single best fit would be overconfident.
type chain struct {
	*design
	inputs []Input
	prior  Prior
	rng    *rand.Rand

	member                  // the current state
	latents     []latent    // one for each input, then one for the variances
	covariances [][]float64 // of each effect, for each pair
	likelihood  float64     // as a logarithm

	// Scratch space for a move.
	accumulated                         totals
	proposedCovariances, proposedFactor []float64
}

// newChain starts at the prior's median.
func newChain(inputs []Input, d *design, prior Prior, rng *rand.Rand) *chain {
	n, pairs := len(d.observations), len(d.relations)
	c := &chain{
		design: d, inputs: inputs, prior: prior, rng: rng,
		member:              member{variances: newVariances(prior, latent{}), targets: initialTargets(d.observations)},
		latents:             make([]latent, len(inputs)+1),
		accumulated:         newTotals(pairs),
		proposedCovariances: make([]float64, pairs),
		proposedFactor:      make([]float64, n*n),
	}
	for i, in := range inputs {
		c.effects = append(c.effects, newEffect(in, latent{}, len(inputs)))
		c.covariances = append(c.covariances, make([]float64, pairs))
		c.pairwise(c.covariances[i], i, &c.effects[i])
	}
	c.condition(d)
	c.likelihood = c.logLikelihood(c.factor, c.targets)
	return c
}

// advance proposes one move for every block in each sweep.
func (c *chain) advance(sweeps int) {
	for range sweeps {
		for i := range c.inputs {
			c.moveEffect(i)
		}
		c.accumulate(-1)
		c.moveVariances()
		c.moveVariances()
		c.impute(c.factor, c.targets, 3, c.rng)
		c.likelihood = c.logLikelihood(c.factor, c.targets)
	}
}

// accumulate totals every effect but one.
func (c *chain) accumulate(except int) {
	c.accumulated.reset()
	for i := range c.effects {
		if i != except {
			c.accumulated.add(&c.effects[i], c.covariances[i])
		}
	}
}

// perturb is a preconditioned Crank-Nicolson move. It preserves the prior, so acceptance depends on the
// likelihood alone.
func (c *chain) perturb(u latent) latent {
	step := 0.2 + 0.8*c.rng.Float64()
	keep := math.Sqrt(1 - step*step)
	for i := range u {
		u[i] = keep*u[i] + step*c.rng.NormFloat64()
	}
	return u
}

func (c *chain) moveEffect(i int) {
	u := c.perturb(c.latents[i])
	e := newEffect(c.inputs[i], u, len(c.inputs))
	c.pairwise(c.proposedCovariances, i, &e)
	c.accumulate(i)
	c.accumulated.add(&e, c.proposedCovariances)
	if c.accept(&c.variances) {
		c.latents[i], c.effects[i] = u, e
		c.covariances[i], c.proposedCovariances = c.proposedCovariances, c.covariances[i]
	}
}

func (c *chain) moveVariances() {
	last := len(c.inputs)
	u := c.perturb(c.latents[last])
	v := newVariances(c.prior, u)
	if c.accept(&v) {
		c.latents[last], c.variances = u, v
	}
}

// accept is the Metropolis test of the accumulated effects with these variances.
func (c *chain) accept(v *variances) bool {
	if !c.factorize(c.proposedFactor, c.accumulated, v) {
		return false
	}
	proposed := c.logLikelihood(c.proposedFactor, c.targets)
	if proposed < c.likelihood-c.rng.ExpFloat64() {
		return false
	}
	c.likelihood = proposed
	c.factor, c.proposedFactor = c.proposedFactor, c.factor
	return true
}

func (c *chain) sample() *member {
	return &member{effects: slices.Clone(c.effects), variances: c.variances, targets: slices.Clone(c.targets), factor: slices.Clone(c.factor)}
}
