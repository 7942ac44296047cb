package record

import (
	"slices"

	"autotune/internal/capacity"
	"autotune/spaces"
)

// LoadCurve is one launch's latency against its load.
type LoadCurve struct {
	Points capacity.Curve `json:"points"`
	// Aim names the limits around which the points were placed. It is empty for a sketch.
	Aim string `json:"aim,omitempty"`
}

// CurveOf returns the last launch of a configuration that measured a curve, or nil. The two commands of a comparison
// have no configuration, and are told apart by their side.
func (s *Snapshot) CurveOf(config spaces.Config, side Side) *Trial {
	for i := range slices.Backward(s.Trials) {
		t := &s.Trials[i]
		if t.Number < s.Study.FirstTrial || t.State != OK || t.LoadCurve == nil {
			continue
		}
		if s.Study.Compared && t.Role.Is(side) || !s.Study.Compared && t.Has(config) {
			return t
		}
	}
	return nil
}
