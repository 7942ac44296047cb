package search

import (
	"cmp"
	"math/rand/v2"
	"slices"

	"autotune/search/internal/gp"
)

const (
	// maxModelled bounds the observations that the models see, as their cost is cubic.
	maxModelled = 256
	// Many launches at once ask for proposals as much faster, so each takes the place of several observations.
	pendingWeight = 3
	leastModelled = 96
	// maxForeign bounds those taken from another study, so that they cannot drown our own.
	maxForeign = 40
)

// A witness is an observation that the models learn from.
type witness struct {
	Observation
	features []float64
	foreign  bool
}

func (w witness) reading(y float64) gp.Reading {
	r := gp.Reading{X: w.features, Y: y, NoiseGain: 1, Foreign: w.foreign}
	if w.State == Stopped {
		r.Bound = gp.AtLeast
	}
	return r
}

// witnesses returns the launches that have ended, the most telling first. Another study's give
// way as ours accumulate: they are used only while the models can learn how far to trust them.
func (p *problem) witnesses(rng *rand.Rand) []witness {
	var witnesses []witness
	for _, o := range p.mostTelling(max(maxModelled-pendingWeight*len(p.pointsIn(Pending)), leastModelled), rng) {
		witnesses = append(witnesses, witness{o, p.features(o.Point), false})
	}
	room := max(0, min(maxForeign, gp.MaxLearned-len(witnesses)))
	for _, o := range p.foreign().mostTelling(room, rng) {
		witnesses = append(witnesses, witness{o, p.features(o.Point), true})
	}
	return witnesses
}

// foreign is the problem with the other study's history in place of ours.
func (p *problem) foreign() *problem {
	other := *p
	other.history = p.options.Prior
	return &other
}

// mostTelling returns up to n ended launches: the baseline, and then in turn the best of the
// others and a random one. Any beginning of that list is detailed near the optimum and covers the rest.
func (p *problem) mostTelling(n int, rng *rand.Rand) []Observation {
	rank := map[string]int{}
	for i, r := range p.contenders() {
		rank[p.history[r.first].Point.key()] = i - len(p.history) // below the 0 of the unranked
	}
	var ended []int
	ranks := make([]int, len(p.history))
	for i, o := range p.history {
		if o.State != Pending {
			ended, ranks[i] = append(ended, i), rank[o.Point.key()]
		}
	}
	if len(ended) == 0 {
		return nil
	}
	slices.SortStableFunc(ended[1:], func(a, b int) int { return cmp.Compare(ranks[a], ranks[b]) })

	var telling []Observation
	for len(telling) < n && len(ended) > 0 {
		next := 0
		if len(telling) > 0 && len(telling)%2 == 0 {
			next = rng.IntN(len(ended))
		}
		telling = append(telling, p.history[ended[next]])
		ended = slices.Delete(ended, next, next+1)
	}
	return telling
}
