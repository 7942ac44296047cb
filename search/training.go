package search

import (
	"cmp"
	"math/rand/v2"
	"slices"

	"autotune/search/internal/gp"
)

const (
	// maxTraining bounds the training set, because fitting takes cubic time.
	maxTraining = 256
	// Parallel workers need proposals faster, so each running trial shrinks the training set by this much.
	pendingWeight = 3
	minTraining   = 96
	// maxWarmStart bounds the points from another study, so that they cannot outweigh this study's.
	maxWarmStart = 40
)

// A trainingPoint is an observation that the models are fitted to.
type trainingPoint struct {
	Observation
	features  []float64
	warmStart bool
}

func (t trainingPoint) observation(y float64) gp.Observation {
	o := gp.Observation{X: t.features, Y: y, NoiseScale: 1, WarmStart: t.warmStart}
	if t.State == Stopped {
		o.Bound = gp.AtLeast
	}
	return o
}

// training returns the finished launches, the most informative first. Warm-start points only fill what is
// left of [gp.MaxFitted], because their correlation with this study is learned there.
func (p *problem) training(rng *rand.Rand) []trainingPoint {
	var training []trainingPoint
	for _, o := range p.mostInformative(max(maxTraining-pendingWeight*len(p.pointsIn(Pending)), minTraining), rng) {
		training = append(training, trainingPoint{o, p.features(o.Point), false})
	}
	spare := max(0, min(maxWarmStart, gp.MaxFitted-len(training)))
	for _, o := range p.warmStart().mostInformative(spare, rng) {
		training = append(training, trainingPoint{o, p.features(o.Point), true})
	}
	return training
}

// warmStart is the problem with the earlier study's history in place of this study's.
func (p *problem) warmStart() *problem {
	other := *p
	other.history = p.options.Prior
	return &other
}

// mostInformative returns up to n finished launches: the baseline, then alternately the best of the rest
// and a random one. Any prefix of the list is dense near the optimum and covers the space.
func (p *problem) mostInformative(n int, rng *rand.Rand) []Observation {
	rank := map[string]int{}
	for i, r := range p.completeResults() {
		rank[p.history[r.first].Point.key()] = i - len(p.history) // below the 0 of the unranked
	}
	var finished []int
	ranks := make([]int, len(p.history))
	for i, o := range p.history {
		if o.State != Pending {
			finished, ranks[i] = append(finished, i), rank[o.Point.key()]
		}
	}
	if len(finished) == 0 {
		return nil
	}
	slices.SortStableFunc(finished[1:], func(a, b int) int { return cmp.Compare(ranks[a], ranks[b]) })

	var chosen []Observation
	for len(chosen) < n && len(finished) > 0 {
		next := 0
		if len(chosen) > 0 && len(chosen)%2 == 0 {
			next = rng.IntN(len(finished))
		}
		chosen = append(chosen, p.history[finished[next]])
		finished = slices.Delete(finished, next, next+1)
	}
	return chosen
}
