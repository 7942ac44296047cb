package main

import (
	"math"
	"math/rand/v2"
	"slices"

	"autotune/search"
)

// A wide problem has ten parameters, and this share of its combinations crash.
const minCrashing, maxCrashing = 0.7, 0.88

// Nothing in the search is to be chosen on the families named held_*. They are for final figures.
var wideGenerators = []generator{
	{"budgets", composed(hungry, productLimit)},
	{"clashes", composed(plateaus, clash)},
	{"flaky", composed(rugged, atRandom, productLimit, multiple)},
	{"matmul", matmul},
	{"held_mixed", composed(hungry, sumLimit, clash, multiple, atRandom)},
	{"held_sums", composed(plateaus, sumLimit, band)},
	{"held_stencil", stencil},
}

type (
	// A crash reports whether a point fails.
	crash func(search.Point) bool
	// A logCost is the logarithm of the objective.
	logCost func(search.Point) float64
)

// A layout is ten parameters in a random order.
type layout struct {
	search.Domain
	sizes []int // the ordered ones
}

func newLayout(rng *rand.Rand) layout {
	dimensions := []search.Dimension{choices(2), choices(2), choices(2 + rng.IntN(2))}
	for _, levels := range []int{3, 3, 3, 3, 4, 4, 5} {
		d := powersOfTwo(math.Ldexp(1, rng.IntN(4)), levels)
		if rng.IntN(4) == 0 {
			d = integers(levels)
		}
		dimensions = append(dimensions, d)
	}
	l := layout{Domain: domainOf(shuffled(rng, dimensions)...)}
	for i, d := range l.Dimensions {
		if d.Choices == 0 {
			l.sizes = append(l.sizes, i)
		}
	}
	return l
}

func shuffled[T any](rng *rand.Rand, items []T) []T {
	items = slices.Clone(items)
	rng.Shuffle(len(items), func(i, j int) { items[i], items[j] = items[j], items[i] })
	return items
}

func (l layout) someSizes(rng *rand.Rand, n int) []int { return shuffled(rng, l.sizes)[:n] }

// level is the index of a point's value on an axis.
func (l layout) level(p search.Point, axis int) int {
	if values := l.Dimensions[axis].Values; values != nil {
		return slices.Index(values, p[axis])
	}
	return int(p[axis])
}

// position is from -1 at an axis's first value to 1 at its last.
func (l layout) position(p search.Point, axis int) float64 {
	d := l.Dimensions[axis]
	return 2*float64(l.level(p, axis))/float64(d.Choices+len(d.Values)-1) - 1
}

func randomPoint(rng *rand.Rand, domain search.Domain) search.Point {
	var p search.Point
	for _, d := range domain.Dimensions {
		if d.Choices > 0 {
			p = append(p, float64(rng.IntN(d.Choices)))
		} else {
			p = append(p, d.Values[rng.IntN(len(d.Values))])
		}
	}
	return p
}

func crashingShare(rng *rand.Rand, domain search.Domain, crashes crash) (share float64) {
	const draws = 400
	for range draws {
		if crashes(randomPoint(rng, domain)) {
			share += 1.0 / draws
		}
	}
	return share
}

// wideProblem returns nil if too few or too many combinations crash. One baseline in five is a random
// point, which mostly crashes. The others are the median.
func wideProblem(rng *rand.Rand, domain search.Domain, crashes crash, cost logCost) *problem {
	if share := crashingShare(rng, domain, crashes); share < minCrashing || share > maxCrashing {
		return nil
	}
	p := &problem{domain: domain, metrics: func(x search.Point) []float64 {
		if crashes(x) {
			return nil
		}
		return []float64{math.Exp(cost(x)) * roughness(x, 0.03)}
	}}
	if rng.IntN(5) == 0 {
		p.baseline = randomPoint(rng, domain)
	}
	return p
}

// composed adds causes of crashes, of each kind in turn, until enough combinations crash.
func composed(objective func(*rand.Rand, layout) logCost, kinds ...func(*rand.Rand, layout) crash) func(*rand.Rand) *problem {
	return func(rng *rand.Rand) *problem {
		l := newLayout(rng)
		var causes []crash
		crashes := func(p search.Point) bool {
			return slices.ContainsFunc(causes, func(c crash) bool { return c(p) })
		}
		for crashingShare(rng, l.Domain, crashes) < minCrashing+0.04 {
			cause := kinds[len(causes)%len(kinds)](rng, l)
			if share := crashingShare(rng, l.Domain, cause); share > 0.05 && share < 0.55 {
				causes = append(causes, cause)
			}
		}
		return wideProblem(rng, l.Domain, crashes, objective(rng, l))
	}
}

func product(p search.Point, axes []int) float64 {
	total := 1.0
	for _, i := range axes {
		total *= p[i]
	}
	return total
}

func productLimit(rng *rand.Rand, l layout) crash {
	axes := l.someSizes(rng, 2+rng.IntN(3))
	limit := product(randomPoint(rng, l.Domain), axes)
	return func(p search.Point) bool { return product(p, axes) > limit }
}

// sumLimit is two buffers that share a memory.
func sumLimit(rng *rand.Rand, l layout) crash {
	axes, typical := l.someSizes(rng, 4), randomPoint(rng, l.Domain)
	first, second := axes[:2], axes[1+rng.IntN(2):]
	return func(p search.Point) bool {
		return product(p, first)/product(typical, first)+product(p, second)/product(typical, second) > 2
	}
}

// band needs a product to be neither too small nor too large.
func band(rng *rand.Rand, l layout) crash {
	axes := l.someSizes(rng, 2+rng.IntN(2))
	low := product(randomPoint(rng, l.Domain), axes)
	return func(p search.Point) bool { return product(p, axes) < low || product(p, axes) > 6*low }
}

// multiple needs one size to be a multiple of another, or of a product of two.
func multiple(rng *rand.Rand, l layout) crash {
	axes := l.someSizes(rng, 2+rng.IntN(2))
	return func(p search.Point) bool { return int(p[axes[0]])%int(product(p, axes[1:])) != 0 }
}

// clash forbids one pair of values.
func clash(rng *rand.Rand, l layout) crash {
	axes, bad := rng.Perm(len(l.Dimensions)), randomPoint(rng, l.Domain)
	return func(p search.Point) bool { return p[axes[0]] == bad[axes[0]] && p[axes[1]] == bad[axes[1]] }
}

// atRandom fails the same points each time, with no pattern.
func atRandom(rng *rand.Rand, _ layout) crash {
	salt, limit := float64(rng.IntN(1<<20)), math.Exp(between(rng, 0.3, 1))
	return func(p search.Point) bool { return roughness(append(slices.Clip(p), salt), 1) > limit }
}

// hungry mostly gains from larger sizes, which puts its optimum next to the limits. Pairs interact.
func hungry(rng *rand.Rand, l layout) logCost {
	n := len(l.Dimensions)
	weights, best, pairs, strengths := normals(rng, n, 0.8), normals(rng, n, 0.6), slices.Concat(rng.Perm(n), rng.Perm(n)), normals(rng, n, 0.08)
	return func(p search.Point) (cost float64) {
		for i := range n {
			cost += 0.1 * math.Exp(weights[i]) * math.Abs(l.position(p, i)-best[i]-0.5)
			cost += strengths[i] * l.position(p, pairs[2*i]) * l.position(p, pairs[2*i+1])
		}
		return cost
	}
}

// plateaus is as slow as the slowest of three stages, so most changes do nothing.
func plateaus(rng *rand.Rand, l layout) logCost {
	axes, slopes, offsets := rng.Perm(len(l.Dimensions)), normals(rng, 9, 0.4), normals(rng, 3, 0.2)
	return func(p search.Point) float64 {
		stages := [3]float64(offsets)
		for k, slope := range slopes {
			stages[k%3] += slope * l.position(p, axes[k])
		}
		return slices.Max(stages[:]) + 0.1*l.position(p, axes[9])
	}
}

// rugged has an unrelated effect for each value of a parameter, and for each pair of values of some pairs.
func rugged(rng *rand.Rand, l layout) logCost {
	axes := rng.Perm(len(l.Dimensions))
	var alone, paired [][]float64
	for range axes {
		alone, paired = append(alone, normals(rng, 5, 0.1*math.Exp(0.7*rng.NormFloat64()))), append(paired, normals(rng, 25, 0.1))
	}
	return func(p search.Point) (cost float64) {
		for k, i := range axes {
			cost += alone[k][l.level(p, i)]
			if k%2 == 1 {
				cost += paired[k][5*l.level(p, i)+l.level(p, axes[k-1])]
			}
		}
		return cost
	}
}
