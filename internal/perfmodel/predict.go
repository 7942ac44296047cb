package perfmodel

import (
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/mat"

	"autotune/internal/capacity"
	"autotune/objectives"
)

// Predict returns the metrics that a load test is expected to measure.
func (m Model) Predict(s Server, load Load) objectives.Metrics { return simulate(s, m.best, load) }

// Predicts reports whether a metric is one that the model gives.
func Predicts(metric string) bool {
	return slices.Contains(objectives.Names(), metric) && metric != "error-rate" && metric != "tokens-per-joule"
}

// Interval is where a metric is expected to lie, nine times in ten.
type Interval struct {
	Low  float64 `json:"low"`
	High float64 `json:"high"`
}

// samples is how many sets of coefficients an interval is taken from.
const samples = 30

// Intervals surrounds a prediction with the doubt about the coefficients, the differences between draws of the load,
// and the model's own error.
func (m Model) Intervals(s Server, loads []Load, predicted objectives.Metrics) map[string]Interval {
	rng, drawn := rand.New(rand.NewPCG(1, 1)), map[string][]float64{}
	for i := range samples {
		for metric, value := range simulate(s, m.sample(rng), loads[i%len(loads)]) {
			drawn[metric] = append(drawn[metric], value)
		}
	}
	intervals := map[string]Interval{}
	for metric, values := range drawn {
		if centre, has := predicted[metric]; has { // some draws may have no answer of two tokens, and so no TPOT
			intervals[metric] = m.interval(metric, centre, values)
		}
	}
	return intervals
}

// MaxRateInterval is [Model.Intervals] for a predicted [Model.MaxRate].
func (m Model) MaxRateInterval(s Server, loads []Load, accepts func(objectives.Metrics) bool, predicted float64) Interval {
	rng, rates := rand.New(rand.NewPCG(1, 1)), make([]float64, samples)
	for i := range rates {
		rates[i], _ = Model{best: m.sample(rng)}.MaxRate(s, loads[i%len(loads)], accepts)
	}
	return m.interval("max-rate", predicted, rates)
}

func (m Model) interval(metric string, centre float64, drawn []float64) Interval {
	const normal90 = 1.645
	outside := len(drawn) / 20
	slices.Sort(drawn)
	own := normal90 * 1.5 * math.Hypot(max(expectedError(metric), 0.03), m.Error)
	low, high := min(drawn[outside], centre), max(drawn[len(drawn)-1-outside], centre)
	if centre <= 0 {
		return Interval{low, high}
	}
	return Interval{centre / math.Exp(math.Hypot(math.Log(centre/low), own)), centre * math.Exp(math.Hypot(math.Log(high/centre), own))}
}

func (m Model) sample(rng *rand.Rand) coefficients {
	noise := mat.NewVecDense(coefficientCount, nil)
	for i := range coefficientCount {
		noise.SetVec(i, rng.NormFloat64())
	}
	if m.precision != nil {
		_ = noise.SolveVec(m.precision.RawU(), noise) // the prior keeps it well conditioned
	}
	z := m.best
	for i := range z {
		z[i] += noise.AtVec(i)
	}
	return z
}

// MaxRate returns the highest rate of an open loop that the server sustains and whose metrics are accepted, to 2%,
// with those metrics. It is 0 if there is none; the metrics are then those of an idle server.
func (m Model) MaxRate(s Server, load Load, accepts func(objectives.Metrics) bool) (rate float64, metrics objectives.Metrics) {
	const precision, lowestShare = 1.02, 1.0 / 256
	high, _ := m.Saturation(s, load)
	high *= capacity.MaxUtilization
	for low := high * lowestShare; high > low*precision; {
		middle := math.Sqrt(low * high)
		if tried := m.Predict(s, load.AtRate(middle)); accepts(tried) {
			low, rate, metrics = middle, middle, tried
		} else if high = middle; rate == 0 {
			metrics = tried
		}
	}
	return rate, metrics
}

// Saturation is the requests a second that the server completes when they all come at once, and how many it then runs.
// They are repeated, so that the last ones, which run in a thin batch, weigh little.
func (m Model) Saturation(s Server, load Load) (rate float64, running int) {
	const enough = 1500
	segments := 0
	for _, r := range load.Requests {
		for _, segment := range r.Prefix {
			segments = max(segments, segment.ID+1)
		}
	}
	var requests []Request
	for round := 0; len(requests) < enough*max(s.Replicas, 1) && len(load.Requests) > 0; round++ {
		for _, r := range load.Requests {
			r.Prefix = slices.Clone(r.Prefix)
			for i := range r.Prefix {
				r.Prefix[i].ID += round * segments
			}
			requests = append(requests, r)
		}
	}
	metrics := m.Predict(s, Load{Requests: requests, Users: len(requests)})
	return metrics["request-rate"], max(int(metrics["request-rate"]*(metrics["mean-latency"]-metrics["mean-ttft"])/1000), 1)
}
