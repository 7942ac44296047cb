package record

import (
	"autotune/internal/capacity"
	"autotune/objectives"
	"autotune/spaces"
)

// Verdict is the conclusion of a study or a comparison.
type Verdict string

// The verdicts. The last two are those of comparing two commands.
const (
	Improved     Verdict = "improved"
	KeepBaseline Verdict = "keep-baseline"
	Unconfirmed  Verdict = "unconfirmed"
	Infeasible   Verdict = "infeasible"
	Regressed    Verdict = "regressed"
	NoDifference Verdict = "no-difference"
)

// Configuration is a launch command and its readings. Its JSON is also that of the best command.
type Configuration struct {
	Params  spaces.Config      `json:"params"`
	Command string             `json:"command"`
	Metrics objectives.Metrics `json:"metrics"`
	// Curve and Capacity are worked out for a report, and never stored.
	Curve    capacity.Curve     `json:"curve,omitempty"`
	Capacity *capacity.Capacity `json:"capacity,omitempty"`
}

// Confirmation is what fresh launches say of a finalist. Its metrics are means over the pairs.
type Confirmation struct {
	Verdict  Verdict       `json:"verdict"`
	Baseline Configuration `json:"baseline"`
	Finalist Configuration `json:"finalist"`
	Trial    int           `json:"trial,omitempty"` // the finalist's, in the search
	Lossy    []string      `json:"lossy,omitempty"`
	// Gains has an entry for each objective, or none if no pair was launched.
	Gains []objectives.Comparison `json:"gains,omitempty"`
	// Launches counts the finalist's that were measured.
	Launches       int  `json:"launches,omitempty"`
	FinalistFailed bool `json:"finalist_failed,omitempty"`
	// Unmet and BaselineUnmet are the limits that each side broke.
	Unmet         []string     `json:"unmet,omitempty"`
	BaselineUnmet []string     `json:"baseline_unmet,omitempty"`
	Sequential    bool         `json:"sequential,omitempty"`
	Limits        []LimitCheck `json:"limits,omitempty"`
	// PairsNeeded, if positive, says that the pairs were inconclusive, and about how many would decide.
	PairsNeeded int `json:"pairs_needed,omitempty"`
	// Lossless is a trial of the winner with its lossy settings put back, where that beat the search's best lossless one.
	Lossless int      `json:"lossless,omitempty"`
	Recheck  *Recheck `json:"recheck,omitempty"`
	// Drift is the share by which the objective changed with each launch, where that was more than noise.
	Drift     float64    `json:"drift,omitempty"`
	Ablations []Ablation `json:"worth,omitempty"`
	Notes     []string   `json:"notes,omitempty"`
}

// IsConfirmed reports whether pairs have decided it. Such a result stands while the search goes on. c may be nil.
func (c *Confirmation) IsConfirmed() bool {
	return c != nil && (c.Verdict == Improved || c.Verdict == KeepBaseline && c.Launches > 1)
}

// Recheck is what an earlier study measured of the two commands that a comparison has launched again.
type Recheck struct {
	Engine   string             `json:"engine,omitempty"` // with its version then
	Baseline objectives.Metrics `json:"baseline"`
	Winner   objectives.Metrics `json:"winner"`
	// Change is the winner now against the winner then, above 1 when better. It is zero where the load differs.
	Change objectives.Comparison `json:"change,omitzero"`
}

// Ablation is what putting one of the winner's settings back to the baseline's showed.
type Ablation struct {
	Param string `json:"param"`
	// Gain is the ratio that the setting brings; it is absent where the winner does not run without it.
	Gain float64 `json:"gain,omitempty"`
	// Needed says why the setting must stay whatever its gain.
	Needed string `json:"needed,omitempty"`
	Kept   bool   `json:"kept"`
	// Predicted says that the performance model judged it, with no launch.
	Predicted bool `json:"predicted,omitempty"`
}
