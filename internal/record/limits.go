package record

import "autotune/objectives"

// LimitStatus says where a command stands against a limit.
type LimitStatus string

// The statuses.
const (
	LimitMet    LimitStatus = "met"
	LimitClose  LimitStatus = "too-close" // the interval holds the limit
	LimitBroken LimitStatus = "broken"
)

// LimitCheck is what a confirmation's launches say about one limit.
type LimitCheck struct {
	SLO      objectives.SLO `json:"limit"`
	Baseline Standing       `json:"baseline"`
	Finalist Standing       `json:"finalist"`
}

// Standing is one command's mean reading of a limit's metric, and its interval. One launch gives no interval.
type Standing struct {
	Status LimitStatus `json:"status"`
	Mean   *float64    `json:"mean,omitempty"`
	Low    *float64    `json:"low,omitempty"`
	High   *float64    `json:"high,omitempty"`
}

// Holds reports whether one side's mean is within the limit.
func (c LimitCheck) Holds(side Standing) bool {
	return side.Mean != nil && c.SLO.Met(objectives.Metrics{c.SLO.Reads(): *side.Mean})
}
