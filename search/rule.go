package search

import (
	"math"
	"math/rand/v2"
	"slices"
)

const maxTerms = 4 // of a rule

// A rule is a possible cause of crashes. It applies where all of its conditions hold and its terms add
// up to its threshold or more. No rule applies through a parameter that is switched off.
type rule struct {
	conditions []condition
	terms      []term
	threshold  float64
	// If multiple lists axes, the rule applies where the first is not a multiple of the product of the rest.
	multiple []int
}

// A condition holds where a feature is from low to high.
type condition struct {
	axis      int
	low, high float64
}

type term struct {
	axis   int
	weight float64
}

func (r *rule) applies(p Point, features []float64) bool {
	for _, c := range r.conditions {
		if x := features[c.axis]; !(x >= c.low && x <= c.high) {
			return false
		}
	}
	if len(r.multiple) > 0 {
		quotient := p[r.multiple[0]]
		for _, i := range r.multiple[1:] {
			quotient /= p[i]
		}
		return quotient > math.Floor(quotient)
	}
	total := 0.0
	for _, t := range r.terms {
		total += t.weight * features[t.axis]
	}
	return total >= r.threshold
}

func (r *rule) clone() rule {
	return rule{slices.Clone(r.conditions), slices.Clone(r.terms), r.threshold, slices.Clone(r.multiple)}
}

// A rulePrior draws the rules that are plausible before any launch: few parameters each, and more
// often against large values than small ones.
type rulePrior struct {
	rng                 *rand.Rand
	axes                []axis
	all, ordered, whole []int       // axes that vary; those with an order; those of positive whole numbers
	typical             [][]float64 // for each axis, features of evenly spread values
	spans               []float64   // for each axis, the logarithm of its largest value over its smallest
}

func (s *space) newRulePrior(rng *rand.Rand) *rulePrior {
	rp := &rulePrior{rng: rng, axes: s.axes}
	for i, a := range s.axes {
		typical := make([]float64, 240)
		for k := range typical {
			typical[k] = a.feature(a.fromUnit((float64(k) + 0.5) / float64(len(typical))))
		}
		low, high, span := a.fromUnit(0), a.fromUnit(1), 1.0
		if low > 0 {
			span = math.Log(high) - math.Log(low)
		}
		rp.typical, rp.spans = append(rp.typical, typical), append(rp.spans, span)
		if a.levels == 1 {
			continue
		}
		rp.all = append(rp.all, i)
		if !a.unordered() {
			rp.ordered = append(rp.ordered, i)
		}
		if low > 0 && a.levels > 0 && decimals(low)+decimals(a.level(1)) == 0 {
			rp.whole = append(rp.whole, i)
		}
	}
	return rp
}

// draw overwrites r, because most rules are discarded at once.
func (rp *rulePrior) draw(r *rule) {
	*r = rule{conditions: r.conditions[:0], terms: r.terms[:0], multiple: r.multiple[:0]}
	switch u := rp.rng.Float64(); {
	case u < 0.2 && len(rp.whole) > 1:
		r.multiple = append(r.multiple, rp.some(rp.whole, 2+rp.rng.IntN(2))...)
	case u < 0.7 && len(rp.ordered) > 0:
		rp.drawLimit(r)
		if rp.rng.IntN(4) == 0 {
			rp.drawConditions(r, 1)
		}
	default:
		rp.drawConditions(r, []int{1, 2, 2, 2, 3}[rp.rng.IntN(5)])
	}
}

// some returns up to n of the axes. It reorders them.
func (rp *rulePrior) some(axes []int, n int) []int {
	n = min(n, len(axes))
	for i := range n {
		j := i + rp.rng.IntN(len(axes)-i)
		axes[i], axes[j] = axes[j], axes[i]
	}
	return axes[:n]
}

func (rp *rulePrior) feature(axis int) float64 {
	return rp.typical[axis][rp.rng.IntN(len(rp.typical[axis]))]
}

// drawLimit bounds a product or a ratio of sizes, or something like one, as memory does.
func (rp *rulePrior) drawLimit(r *rule) {
	mixed, exact := rp.rng.IntN(2) == 0, rp.rng.IntN(2) == 0
	var first, second float64
	for _, i := range rp.some(rp.ordered, 1+rp.rng.IntN(maxTerms)) {
		weight := rp.spans[i]
		if !exact {
			weight = 0.3 + rp.rng.Float64()
		}
		if mixed && rp.rng.IntN(2) == 0 {
			weight = -weight
		}
		r.terms = append(r.terms, term{i, weight})
		first, second = first+weight*rp.feature(i), second+weight*rp.feature(i)
	}
	// The higher of two random points, so that a rule tends to rule out the smaller part of the space.
	r.threshold = max(first, second) - 1e-9
}

// drawConditions forbids a combination of values. Each condition is one value, or all those on one side of it.
func (rp *rulePrior) drawConditions(r *rule, n int) {
	for _, i := range rp.some(rp.all, n) {
		x := rp.feature(i)
		c := condition{i, x, x}
		switch side := rp.rng.IntN(3); {
		case rp.axes[i].unordered(), side == 0 && rp.axes[i].levels > 0 && rp.axes[i].levels <= 16:
		case side == 1:
			c.low = math.Inf(-1)
		default:
			c.high = math.Inf(1)
		}
		r.conditions = append(r.conditions, c)
	}
}
