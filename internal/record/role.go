package record

import (
	"encoding/json"
	"strings"
)

// Side says which command a confirmation trial launches.
type Side string

// The sides.
const (
	SideBaseline Side = "baseline"
	SideFinalist Side = "finalist"
	SideAblation Side = "without" // the finalist, with one parameter put back to the baseline's value
	SideCurve    Side = "curve"   // the result, launched only for its curve
)

// Role is a trial's place in a confirmation, by which a resumed study knows what it has launched.
type Role struct {
	Finalist string // whose confirmation it serves
	Side     Side
	Param    string // that an ablation puts back
	Unpaired bool   // its worker was lost before the other side ran
	Pair     int    // from 1; launches of one pair get the same requests
}

const unpairedSuffix = ", unpaired"

// Label reads "baseline", "without max-num-seqs" or "finalist, unpaired". It is stored, and shown as the trial's role.
func (r Role) Label() string {
	switch {
	case r.Side == SideAblation:
		return string(r.Side) + " " + r.Param
	case r.Unpaired:
		return string(r.Side) + unpairedSuffix
	}
	return string(r.Side)
}

// Is reports whether a trial is that side of a pair. A search trial, with a nil role, is neither.
func (r *Role) Is(side Side) bool { return r != nil && r.Side == side && !r.Unpaired }

type storedRole struct {
	Finalist string `json:"finalist"`
	Label    string `json:"side"`
	Pair     int    `json:"pair"`
}

// MarshalJSON writes the store's format.
func (r Role) MarshalJSON() ([]byte, error) {
	return json.Marshal(storedRole{r.Finalist, r.Label(), r.Pair})
}

// UnmarshalJSON reads the store's format.
func (r *Role) UnmarshalJSON(data []byte) error {
	var stored storedRole
	err := json.Unmarshal(data, &stored)
	label, unpaired := strings.CutSuffix(stored.Label, unpairedSuffix)
	side, param, _ := strings.Cut(label, " ")
	*r = Role{Finalist: stored.Finalist, Side: Side(side), Param: param, Unpaired: unpaired, Pair: stored.Pair}
	return err
}
