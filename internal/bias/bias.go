// Package bias tells a slow worker from bad luck in the settings that it was given, at the cost of no launch.
//
// The logarithm of a reading is taken for a smooth function of the settings (a Gaussian process), plus a constant
// on one worker, plus noise. A worker is slow if that constant makes the readings far likelier. The model is cruder
// than the search's, as it is fitted once for every worker.
package bias

import (
	"maps"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"
)

const (
	maxSamples = 160 // the latest; the cost is cubic
	// A worker and the rest must each have so many samples.
	minSamples = 3
	// leastEvidence is twice the log likelihood ratio, before the allowance for the number of workers. It is high
	// because the question is asked again after every trial.
	leastEvidence = 8
	leastLoss     = 0.05
)

// Sample is one trial.
type Sample struct {
	Settings []float64 // NaN where one is not set
	Workers  []int     // such as its host and each of its GPUs
	Readings map[string]float64
}

// Data is a study's trials, all with a positive reading of the objective.
type Data struct {
	Samples   []Sample
	Unordered []bool // for each setting
	Objective string
	Maximize  bool
}

// Slow is a slow worker.
type Slow struct {
	Worker, Samples int
	// Factors holds the ratio of its readings to the others', for the metrics in which it differs.
	Factors map[string]float64
}

// Find returns the slow workers, the surest first.
func Find(data Data) (slow []Slow) {
	samples := data.Samples[max(len(data.Samples)-maxSamples, 0):]
	members := membership(samples)
	if len(members) == 0 {
		return nil
	}
	fits, logs := regressionsFor(samples, data.Unordered), logReadings(samples)
	threshold := leastEvidence + 2*math.Log(float64(len(members)))
	for {
		worker, f := mostSuspect(fits, members, logs[data.Objective], data.Maximize, threshold)
		if f == nil {
			return slow
		}
		member := members[worker]
		found := Slow{Worker: worker, Samples: int(mat.Sum(member)), Factors: map[string]float64{}}
		for metric, y := range logs {
			const significant = 2 // standard errors
			if e := f.effect(member, y); metric == data.Objective || math.Abs(e.size) > significant*e.deviation {
				found.Factors[metric] = math.Exp(e.size)
				y.AddScaledVec(y, -e.size, member)
			}
		}
		slow = append(slow, found)
		delete(members, worker)
	}
}

// membership has, for each worker that can be judged, a 1 for each of its samples.
func membership(samples []Sample) map[int]*mat.VecDense {
	members := map[int]*mat.VecDense{}
	for i, sample := range samples {
		for _, worker := range sample.Workers {
			if members[worker] == nil {
				members[worker] = mat.NewVecDense(len(samples), nil)
			}
			members[worker].SetVec(i, 1)
		}
	}
	maps.DeleteFunc(members, func(_ int, member *mat.VecDense) bool {
		count := int(mat.Sum(member))
		return min(count, len(samples)-count) < minSamples
	})
	return members
}

// logReadings covers the metrics that are positive in every sample. Each is centred.
func logReadings(samples []Sample) map[string]*mat.VecDense {
	logs := map[string]*mat.VecDense{}
	for metric := range samples[0].Readings {
		if slices.ContainsFunc(samples, func(s Sample) bool { return s.Readings[metric] <= 0 }) {
			continue
		}
		y := make([]float64, len(samples))
		for i, sample := range samples {
			y[i] = math.Log(sample.Readings[metric])
		}
		floats.AddConst(-stat.Mean(y, nil), y)
		logs[metric] = mat.NewVecDense(len(y), y)
	}
	return logs
}

// mostSuspect returns the worker with the most evidence against it, and the fit that shows it, or nil.
func mostSuspect(fits []*regression, members map[int]*mat.VecDense, y *mat.VecDense, maximize bool, threshold float64) (worker int, shownBy *regression) {
	even := math.Inf(-1)
	for _, f := range fits {
		even = max(even, f.likelihood(f.product(y, y)))
	}
	for _, w := range slices.Sorted(maps.Keys(members)) {
		var best effect
		var bestFit *regression
		for _, f := range fits {
			if e := f.effect(members[w], y); bestFit == nil || e.likelihood > best.likelihood {
				best, bestFit = e, f
			}
		}
		loss := best.size
		if maximize {
			loss = -loss
		}
		if evidence := 2 * (best.likelihood - even); evidence > threshold && loss > leastLoss {
			worker, shownBy, threshold = w, bestFit, evidence
		}
	}
	return worker, shownBy
}
