package evidence

import (
	"fmt"
	"slices"

	"autotune/internal/record"
	"autotune/internal/report"
	"autotune/objectives"
	"autotune/probe"
)

// Side is a configuration, and what its launches showed.
type Side struct {
	report.Side
	// Launches are the trials behind its metrics, in the order of their pairs.
	Launches []int `json:"launches"`
	// Requests counts the successful requests of them all.
	Requests int `json:"requests,omitempty"`
	// Intervals are those of its percentiles, where there is only one launch. With more, they only mark the
	// percentiles that rest on too few samples in each.
	Intervals     map[string]record.Interval `json:"intervals,omitempty"`
	Distributions map[string]Distribution    `json:"distributions,omitempty"`
	// GPUs, Engine and Findings are those of the last launch. The first may also hold a stress test.
	GPUs     []probe.Usage          `json:"gpus,omitempty"`
	Engine   *record.EngineReadings `json:"engine,omitempty"`
	Findings []record.Finding       `json:"findings,omitempty"`
}

// Distribution is a timing's curve in each launch, and their mean, whose samples are those of them all.
type Distribution struct {
	Mean     record.Curve   `json:"mean"`
	Launches []record.Curve `json:"launches"`
}

func (r *Report) compare(s *record.Snapshot, best report.Best) {
	baseline, other := report.SidesOf(s, best)
	before, after := report.PairsOf(s)
	if r.Pairs = len(before); r.Pairs == 0 {
		before = []*record.Trial{s.Trial(baseline.Trial)}
		if confirmation := s.Study.Outcome.Confirmation; confirmation == nil {
			after = []*record.Trial{s.Trial(other.Trial)}
		} else { // no launch of the baseline was measured beside them
			after = slices.DeleteFunc(report.LaunchesOf(s, confirmation), func(t *record.Trial) bool { return !t.Role.Is(record.SideFinalist) })
		}
	}
	r.Sides = []Side{sideOf(baseline, before)}
	if r.Compared || other.Trial != baseline.Trial {
		r.Sides = append(r.Sides, sideOf(other, after))
	}
	r.Changes = report.ChangesOf(s, best)
	r.checkLimits(s)
}

func sideOf(side report.Side, launches []*record.Trial) Side {
	s := Side{Side: side, Launches: []int{}, Distributions: map[string]Distribution{}}
	for _, t := range launches {
		s.Launches, s.GPUs, s.Engine, s.Findings = append(s.Launches, t.Number), t.GPUs, t.Engine, t.Findings
		if t.Requests != nil {
			s.Requests += t.Requests.OK
		}
	}
	if len(launches) == 1 {
		s.Intervals = launches[0].Intervals
	} else if len(launches) > 1 {
		s.Intervals = map[string]record.Interval{}
		for name, interval := range launches[0].Intervals {
			if interval.TooFew {
				s.Intervals[name] = record.Interval{Samples: interval.Samples, TooFew: true}
			}
		}
	}
	for _, timing := range report.Timings {
		if d := distributionOf(launches, timing); len(d.Mean.Points) > 0 {
			s.Distributions[timing] = d
		}
	}
	return s
}

// distributionOf averages each percentile as the metrics are averaged, so that the curve passes through them.
func distributionOf(launches []*record.Trial, timing string) (d Distribution) {
	var all []objectives.Metrics
	for _, t := range launches {
		curve, byPercentile := curveOf(t, timing), objectives.Metrics{}
		if len(curve.Points) == 0 {
			continue
		}
		for _, point := range curve.Points {
			byPercentile[fmt.Sprint(point[0])] = point[1]
		}
		all, d.Launches = append(all, byPercentile), append(d.Launches, curve)
		d.Mean.Samples += curve.Samples
	}
	if all == nil {
		return d
	}
	mean := objectives.Mean(all)
	for _, point := range d.Launches[0].Points {
		if value, inAll := mean[fmt.Sprint(point[0])]; inAll {
			d.Mean.Points = append(d.Mean.Points, [2]float64{point[0], value})
		}
	}
	return d
}

// curveOf falls back to the percentiles among the metrics, for a trial that was stored without curves.
func curveOf(t *record.Trial, timing string) record.Curve {
	curve, stored := t.Curves[timing]
	if stored {
		return curve
	}
	for _, p := range []float64{50, 90, 95, 99} {
		name := fmt.Sprintf("p%g-%s", p, timing)
		if value, measured := t.Metrics[name]; measured {
			curve.Points, curve.Samples = append(curve.Points, [2]float64{p, value}), t.Intervals[name].Samples
		}
	}
	return curve
}
