package objectives

import (
	"math"
	"slices"

	"golang.org/x/perf/benchmath"
	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/distuv"
)

// Comparison is what pairs of launches say about a candidate against a baseline.
type Comparison struct {
	// Estimate is the gain, a ratio that is above 1 when the candidate is better; Low and High are its interval.
	// All are 0 where a reading is not positive, and the interval also with fewer than two pairs.
	Estimate float64 `json:"estimate,omitempty"`
	Low      float64 `json:"low,omitempty"`
	High     float64 `json:"high,omitempty"`
	// Better and Worse say that the whole interval lies on that side of no change.
	Better bool `json:"better,omitempty"`
	Worse  bool `json:"worse,omitempty"`
	Pairs  int  `json:"pairs,omitempty"`
}

// Compare judges a candidate by paired readings: baseline[i] and candidate[i] ran back to back, on the same requests.
// The interval is Student's, on the pairs' log ratios, so a confidence of 0.95 calls a candidate that is no better
// Better one time in 40. Where a reading is not positive, the pairs' differences decide instead.
func (o Objective) Compare(baseline, candidate []float64, confidence float64) Comparison {
	c := Comparison{Pairs: min(len(baseline), len(candidate))}
	if c.Pairs == 0 {
		return c
	}
	scale, isRatio := scaleFor(slices.Concat(baseline, candidate))
	gains := make([]float64, c.Pairs)
	for i := range gains {
		if gains[i] = scale(baseline[i]) - scale(candidate[i]); o.Maximize {
			gains[i] = -gains[i]
		}
	}
	summary := benchmath.AssumeNormal.Summary(benchmath.NewSample(gains, &benchmath.DefaultThresholds), confidence)
	if isRatio {
		c.Estimate = math.Exp(summary.Center)
	}
	if c.Pairs < 2 {
		return c
	}
	c.Better, c.Worse = summary.Lo > 0, summary.Hi < 0
	if isRatio {
		c.Low, c.High = math.Exp(summary.Lo), min(math.Exp(summary.Hi), math.MaxFloat64)
	}
	return c
}

func scaleFor(readings []float64) (scale func(float64) float64, isLog bool) {
	if slices.Min(readings) > 0 {
		return math.Log, true
	}
	return func(x float64) float64 { return x }, false
}

// Drift is the share by which readings changed with each launch, whichever side was launched, and whether that is
// more than noise and enough to matter. The readings are in the order taken, and isCandidate gives each one's side.
func Drift(readings []float64, isCandidate []bool) (perLaunch float64, found bool) {
	const parameters, minTotalChange, alpha = 3, 0.03, 0.025 // two levels and a slope are fitted
	n := len(readings)
	if n <= parameters || slices.Min(readings) <= 0 {
		return 0, false
	}
	var times, logs []float64
	for _, side := range []bool{false, true} {
		var t, y []float64
		for i, reading := range readings {
			if isCandidate[i] == side {
				t, y = append(t, float64(i)), append(y, math.Log(reading))
			}
		}
		for i := range t {
			times, logs = append(times, t[i]-stat.Mean(t, nil)), append(logs, y[i]-stat.Mean(y, nil))
		}
	}
	_, slope := stat.LinearRegression(times, logs, nil, true)
	var residual, spread float64
	for i, t := range times {
		deviation := logs[i] - slope*t
		residual += deviation * deviation
		spread += t * t
	}
	dof := float64(n - parameters)
	margin := distuv.StudentsT{Sigma: 1, Nu: dof}.Quantile(1-alpha) * math.Sqrt(residual/dof/spread)
	return math.Expm1(slope), math.Abs(slope) > margin && math.Abs(slope)*float64(n-1) > minTotalChange
}

// Mean combines several launches' readings of the metrics that all of them have. It is geometric where they are
// positive, so that the ratio of two means is the gain that [Objective.Compare] estimates.
func Mean(launches []Metrics) Metrics {
	mean := Metrics{}
	if len(launches) == 0 {
		return mean
	}
	for name := range launches[0] {
		var readings []float64
		for _, metrics := range launches {
			if reading, measured := metrics[name]; measured {
				readings = append(readings, reading)
			}
		}
		switch lowest := slices.Min(readings); {
		case len(readings) < len(launches):
		case lowest == slices.Max(readings): // free of rounding, which could cross a limit
			mean[name] = lowest
		case lowest > 0 && builtIn[name].unit != fraction:
			mean[name] = stat.GeometricMean(readings, nil)
		default:
			mean[name] = stat.Mean(readings, nil)
		}
	}
	return mean
}
