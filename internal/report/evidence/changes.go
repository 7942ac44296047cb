package evidence

import (
	"slices"
	"strings"

	"autotune/internal/record"
	"autotune/objectives"
)

// Change is how one metric differs between the sides.
type Change struct {
	Metric string `json:"metric"`
	// Ratio is the second side's reading over the baseline's, where both are positive. Low and High are its interval
	// at the given Confidence, which takes two pairs.
	Ratio      float64 `json:"ratio,omitempty"`
	Low        float64 `json:"low,omitempty"`
	High       float64 `json:"high,omitempty"`
	Confidence float64 `json:"confidence,omitempty"`
	// Maximize is absent for a metric whose better direction is not known.
	Maximize *bool `json:"maximize,omitempty"`
	// Better and Worse say that the whole interval lies on that side of no change.
	Better bool `json:"better,omitempty"`
	Worse  bool `json:"worse,omitempty"`
}

// Change returns how a metric differs between the sides.
func (r *Report) Change(metric string) Change {
	if i := slices.IndexFunc(r.Changes, func(c Change) bool { return c.Metric == metric }); i >= 0 {
		return r.Changes[i]
	}
	return Change{Metric: metric}
}

func (r *Report) change(name string, before, after []*record.Trial) Change {
	c := Change{Metric: name, Maximize: r.direction(name)}
	if len(r.Sides) < 2 {
		return c
	}
	rise := objectives.Objective{Metric: name, Maximize: true}
	c.Ratio, _ = rise.Gain(r.Sides[0].Metrics, r.Sides[1].Metrics)
	from, to := readings(before, name), readings(after, name)
	if r.Pairs < 2 || len(from) < r.Pairs || len(to) < r.Pairs {
		return c
	}
	c.Confidence = 0.95
	if len(r.Objectives) > 1 && slices.ContainsFunc(r.Objectives, func(o objectives.Objective) bool { return o.Metric == name }) {
		c.Confidence = 0.975 // as in the verdict, which either of them can win
	}
	pairs := rise.Compare(from, to, c.Confidence)
	c.Ratio, c.Low, c.High = pairs.Estimate, pairs.Low, pairs.High
	if c.Maximize != nil {
		if c.Better, c.Worse = pairs.Better, pairs.Worse; !*c.Maximize {
			c.Better, c.Worse = c.Worse, c.Better
		}
	}
	return c
}

// direction says whether more of a metric is better, or nil if nothing tells.
func (r *Report) direction(name string) *bool {
	for _, o := range r.Objectives {
		if o.Metric == name {
			return &o.Maximize
		}
	}
	if o, err := objectives.Parse(name, false); err == nil {
		return &o.Maximize
	}
	for _, limit := range r.Limits {
		if limit.Reads() == name {
			return new(strings.HasPrefix(limit.Op, ">"))
		}
	}
	return nil
}

func readings(launches []*record.Trial, metric string) (values []float64) {
	for _, t := range launches {
		if value, measured := t.Metrics[metric]; measured {
			values = append(values, value)
		}
	}
	return values
}

// LimitResult is a limit, and whether each side met it.
type LimitResult struct {
	Limit string `json:"limit"`
	Met   []bool `json:"met"`
}

// checkLimits follows the confirmation, whose guard rails are set by the baseline's fresh launches and not by its first.
func (r *Report) checkLimits(s *record.Snapshot) {
	confirmation, rails := s.Study.Outcome.Confirmation, objectives.GuardRails(r.Objectives[0], s.Study.SLOs, r.Sides[0].Metrics)
	for _, limit := range r.Limits {
		i := slices.IndexFunc(rails, func(rail objectives.SLO) bool { return rail.Metric == limit.Metric && rail.Op == limit.Op })
		if i >= 0 && !slices.Contains(s.Study.SLOs, limit) {
			limit = rails[i]
		}
		result := LimitResult{Limit: limit.String()}
		for n, side := range r.Sides {
			met := limit.Met(side.Metrics)
			if n == 0 && confirmation != nil {
				met = !slices.Contains(confirmation.BaselineUnmet, result.Limit)
			}
			result.Met = append(result.Met, met)
		}
		r.LimitResults = append(r.LimitResults, result)
	}
}
