package store

import (
	"autotune/objectives"
	"autotune/spaces"
)

// The verdicts. The last two are those of comparing two commands.
const (
	Improved     = "improved"
	KeepBaseline = "keep-baseline"
	Unconfirmed  = "unconfirmed"
	Infeasible   = "infeasible"
	Regressed    = "regressed"
	NoDifference = "no-difference"
)

// Configuration is a launch command and its readings. Its JSON is also that of the best command.
type Configuration struct {
	Params  spaces.Config      `json:"params"`
	Command string             `json:"command"`
	Metrics objectives.Metrics `json:"metrics"`
}

// Role is a confirmation trial's place in the proof, by which a resumed study knows what it has launched.
type Role struct {
	Finalist string `json:"finalist"` // whose proof it serves
	Side     string `json:"side"`
	Pair     int    `json:"pair"` // from 1; launches of one pair get the same requests
}

// Proof is what fresh launches say of a finalist. Its metrics are means over the pairs.
type Proof struct {
	Verdict  string        `json:"verdict"`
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
	Unmet         []string `json:"unmet,omitempty"`
	BaselineUnmet []string `json:"baseline_unmet,omitempty"`
	// Drift is the share by which the objective changed with each launch, where that was more than noise.
	Drift float64  `json:"drift,omitempty"`
	Worth []Worth  `json:"worth,omitempty"`
	Notes []string `json:"notes,omitempty"`
}

// Worth is what putting one of the winner's settings back to the baseline's showed.
type Worth struct {
	Param string `json:"param"`
	// Gain is the ratio that the setting brings; it is absent where the winner does not run without it.
	Gain float64 `json:"gain,omitempty"`
	// Needed says why the setting must stay whatever its gain.
	Needed string `json:"needed,omitempty"`
	Kept   bool   `json:"kept"`
}
