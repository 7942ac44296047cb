package gp

import (
	"math"
	"math/rand/v2"
	"slices"
)

// A chain samples the hyperparameters from their posterior, one block at a time. A few dozen
// readings cannot pin them down, and a single best fit would be sure of things it has not seen.
type chain struct {
	*design
	inputs []Input
	prior  Prior
	rng    *rand.Rand

	member                  // the current state
	draws       []draw      // one for each input, then one for the variances
	covariances [][]float64 // of each effect, for each pair
	likelihood  float64     // as a logarithm

	// Scratch space for a move.
	gathered                      totals
	triedCovariances, triedFactor []float64
}

// newChain starts at the prior's median.
func newChain(inputs []Input, d *design, prior Prior, rng *rand.Rand) *chain {
	n, pairs := len(d.readings), len(d.relations)
	c := &chain{
		design: d, inputs: inputs, prior: prior, rng: rng,
		member:           member{variances: newVariances(prior, draw{}), targets: startingTargets(d.readings)},
		draws:            make([]draw, len(inputs)+1),
		gathered:         newTotals(pairs),
		triedCovariances: make([]float64, pairs),
		triedFactor:      make([]float64, n*n),
	}
	for i, in := range inputs {
		c.effects = append(c.effects, newEffect(in, draw{}, len(inputs)))
		c.covariances = append(c.covariances, make([]float64, pairs))
		c.pairwise(c.covariances[i], i, &c.effects[i])
	}
	c.condition(d)
	c.likelihood = c.logLikelihood(c.factor, c.targets)
	return c
}

// advance offers every block a move, so many times over.
func (c *chain) advance(sweeps int) {
	for range sweeps {
		for i := range c.inputs {
			c.moveEffect(i)
		}
		c.gather(-1)
		c.moveVariances()
		c.moveVariances()
		c.impute(c.factor, c.targets, 3, c.rng)
		c.likelihood = c.logLikelihood(c.factor, c.targets)
	}
}

// gather totals every effect but one.
func (c *chain) gather(except int) {
	c.gathered.reset()
	for i := range c.effects {
		if i != except {
			c.gathered.add(&c.effects[i], c.covariances[i])
		}
	}
}

// perturb is a Crank-Nicolson move: it leaves the prior as it is, so the likelihood alone decides.
func (c *chain) perturb(u draw) draw {
	step := 0.2 + 0.8*c.rng.Float64()
	keep := math.Sqrt(1 - step*step)
	for i := range u {
		u[i] = keep*u[i] + step*c.rng.NormFloat64()
	}
	return u
}

func (c *chain) moveEffect(i int) {
	u := c.perturb(c.draws[i])
	e := newEffect(c.inputs[i], u, len(c.inputs))
	c.pairwise(c.triedCovariances, i, &e)
	c.gather(i)
	c.gathered.add(&e, c.triedCovariances)
	if c.accept(&c.variances) {
		c.draws[i], c.effects[i] = u, e
		c.covariances[i], c.triedCovariances = c.triedCovariances, c.covariances[i]
	}
}

func (c *chain) moveVariances() {
	last := len(c.inputs)
	u := c.perturb(c.draws[last])
	v := newVariances(c.prior, u)
	if c.accept(&v) {
		c.draws[last], c.variances = u, v
	}
}

// accept is the Metropolis test of the gathered effects with these variances.
func (c *chain) accept(v *variances) bool {
	if !c.factorize(c.triedFactor, c.gathered, v) {
		return false
	}
	tried := c.logLikelihood(c.triedFactor, c.targets)
	if tried < c.likelihood-c.rng.ExpFloat64() {
		return false
	}
	c.likelihood = tried
	c.factor, c.triedFactor = c.triedFactor, c.factor
	return true
}

func (c *chain) sample() *member {
	return &member{effects: slices.Clone(c.effects), variances: c.variances, targets: slices.Clone(c.targets), factor: slices.Clone(c.factor)}
}
