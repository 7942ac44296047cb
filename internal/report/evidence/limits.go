package evidence

import (
	"slices"

	"autotune/internal/record"
	"autotune/objectives"
)

// LimitResult is a limit, and whether each side met it.
type LimitResult struct {
	Limit string `json:"limit"`
	Met   []bool `json:"met"`
	// Metric and Standings are there where a confirmation judged the limit. Met then follows the mean of a close call.
	Metric    string            `json:"metric,omitempty"`
	Standings []record.Standing `json:"standings,omitempty"`
}

// checkLimits follows the confirmation, whose guard rails are set by the baseline's fresh launches and not by its first.
func (r *Report) checkLimits(s *record.Snapshot) {
	confirmation := s.Study.Outcome.Confirmation
	if confirmation != nil && confirmation.Limits != nil {
		for _, check := range confirmation.Limits {
			result := LimitResult{Limit: check.SLO.String(), Metric: check.SLO.Reads(), Standings: []record.Standing{check.Baseline, check.Finalist}[:len(r.Sides)]}
			for _, side := range result.Standings {
				result.Met = append(result.Met, side.Status == record.LimitMet || side.Status == record.LimitClose && check.Holds(side))
			}
			r.LimitResults = append(r.LimitResults, result)
		}
		return
	}
	rails := objectives.GuardRails(r.Objectives[0], s.Study.SLOs, r.Sides[0].Metrics)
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
