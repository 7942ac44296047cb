package search

import (
	"math"
	"math/bits"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/mathext"
)

const (
	ruleDraws = 20_000
	maxCauses = 8 // in one explanation
	// newCauseOdds is how plausible a rule stays if only launches of an earlier study refute it.
	newCauseOdds = 0.1

	burnIn, explanations = 10, 100

	// crashAversion is the power of the probability of starting in a candidate's score. It is above 1 because
	// the objective stays uncertain where servers crash, which keeps the expected improvement high there.
	crashAversion = 1.5
)

// A crashModel predicts which points crash. A launch crashes if any one of a few rules applies to it, or
// by chance. A success therefore refutes every rule that applies to it, however far the rule reaches, and
// so says much more than it would to a smooth classifier.
type crashModel [][]*rule // explanations of the crashes so far, sampled from the posterior

// probStarts leaves out the crashes that come by chance, which are as likely at one point as at another.
func (m crashModel) probStarts(p Point, features []float64) float64 {
	starts := 0.5 // so that points that are all expected to crash are still ranked
	for _, causes := range m {
		if !slices.ContainsFunc(causes, func(r *rule) bool { return r.applies(p, features) }) {
			starts++
		}
	}
	return starts / (float64(len(m)) + 0.5)
}

// discount is the factor for the score of an untried point.
func (m crashModel) discount(p Point, features []float64) float64 {
	return math.Pow(m.probStarts(p, features), crashAversion)
}

// A crashSet has a bit for each crash of the training set.
type crashSet [maxTraining / 64]uint64

func (s *crashSet) add(other *crashSet) {
	for i := range s {
		s[i] |= other[i]
	}
}

func (s *crashSet) countWith(other *crashSet) (n int) {
	for i := range s {
		n += bits.OnesCount64(s[i] | other[i])
	}
	return n
}

// A suspect is the rules that explain the same crashes, between which the launches cannot decide.
type suspect struct {
	explains crashSet
	rules    []rule
}

// suspects draws rules, and keeps those that no launch refutes.
func (s *space) suspects(crashed, started []trainingPoint, rng *rand.Rand) []suspect {
	var suspects []suspect
	index, prior := map[crashSet]int{}, s.newRulePrior(rng)
	var r rule
	for range ruleDraws {
		prior.draw(&r)
		// This study's launches come first.
		if i := slices.IndexFunc(started, func(t trainingPoint) bool { return r.applies(t.Point, t.features) }); i >= 0 &&
			(!started[i].warmStart || rng.Float64() > newCauseOdds) {
			continue
		}
		var explains crashSet
		for i := range crashed {
			if r.applies(crashed[i].Point, crashed[i].features) {
				explains[i/64] |= 1 << (i % 64)
			}
		}
		at, ok := index[explains]
		if !ok {
			at, index[explains] = len(suspects), len(suspects)
			suspects = append(suspects, suspect{explains: explains})
		}
		suspects[at].rules = append(suspects[at].rules, r.clone())
	}
	return suspects
}

// explainCrashes samples explanations by redrawing one cause at a time, given the others (Gibbs sampling).
// If nothing has crashed it returns nil, by which every point starts.
func (s *space) explainCrashes(training []trainingPoint, rng *rand.Rand) crashModel {
	var crashed, started []trainingPoint
	for _, t := range training {
		if t.State == Failed {
			crashed = append(crashed, t)
		} else {
			started = append(started, t)
		}
	}
	if len(crashed) == 0 {
		return nil
	}
	// The first suspect stands for no cause.
	suspects := append([]suspect{{}}, s.suspects(crashed, started, rng)...)
	likelihoods := chanceLikelihoods(len(crashed), len(started))

	var m crashModel
	var chosen [maxCauses]int
	cumulative := make([]float64, len(suspects))
	for sweep := range burnIn + explanations {
		var causes []*rule
		for slot := range chosen {
			chosen[slot] = 0
			var explained crashSet
			others := 0.0
			for _, at := range chosen {
				if at > 0 {
					explained.add(&suspects[at].explains)
					others++
				}
			}
			// The more causes there are, the likelier is one more.
			odds := (others + 1) / (maxCauses - others) / ruleDraws
			total := likelihoods[explained.countWith(&explained)]
			for at := range suspects {
				total += odds * float64(len(suspects[at].rules)) * likelihoods[explained.countWith(&suspects[at].explains)]
				cumulative[at] = total
			}
			chosen[slot], _ = slices.BinarySearch(cumulative, total*rng.Float64())
			if rules := suspects[chosen[slot]].rules; len(rules) > 0 {
				causes = append(causes, &rules[rng.IntN(len(rules))])
			}
		}
		if sweep >= burnIn {
			m = append(m, causes)
		}
	}
	return m
}

// chanceLikelihoods has, for each number of crashes that rules explain, the likelihood that the
// rest came by chance. The rate of those has a beta prior, and is most likely near 0.
func chanceLikelihoods(crashed, started int) []float64 {
	likelihoods := make([]float64, crashed+1)
	for explained := range likelihoods {
		likelihoods[explained] = math.Exp(mathext.Lbeta(0.3+float64(crashed-explained), 4+float64(started)))
	}
	return likelihoods
}
