// Package record is what a study stores, as plain data. It does no I/O and starts nothing.
//
// JSON names and the values of the string types are the store's format: add optional fields, and change none.
package record

import (
	"time"

	"autotune/internal/capacity"
	"autotune/objectives"
	"autotune/probe"
	"autotune/spaces"
)

// Study is a study's definition, and where it stands.
type Study struct {
	Space     string                `json:"space"`
	Model     string                `json:"model,omitempty"`
	Engine    string                `json:"engine,omitempty"` // with its version
	Objective objectives.Objective  `json:"objective"`
	Second    *objectives.Objective `json:"second_objective,omitempty"`
	Seed      uint64                `json:"seed"`
	Host      probe.Host            `json:"host"`
	// What a later comparison of its baseline and winner needs.
	SpacePath    string           `json:"space_path,omitempty"`
	SLOs         []objectives.SLO `json:"slos,omitempty"`
	NoGuardRails bool             `json:"no_guard_rails,omitempty"`
	Timeouts     spaces.Timeouts  `json:"timeouts,omitzero"`
	Quality      *QualityRule     `json:"quality,omitempty"` // nil where it is not checked
	Demand       capacity.Demand  `json:"demand,omitzero"`
	// ShippedSpace is the text of a built-in space, so that the study resumes with it whatever later releases ship.
	ShippedSpace string `json:"shipped_space,omitempty"`
	// Identity is what must stay the same for trials to be comparable, by the name that a user would give it.
	Identity map[string]string `json:"identity"`
	// Variables are the secrets that commands refer to.
	Variables []string `json:"variables,omitempty"`

	Sampler string `json:"sampler"`
	Budget  int    `json:"budget,omitempty"`  // 0 when only the deadline bounds it
	Confirm int    `json:"confirm,omitempty"` // pairs
	// Sequential says that confirmation stops when the answer is clear. Confirm is then the pairs to plan for.
	Sequential bool      `json:"sequential,omitempty"`
	Deadline   time.Time `json:"deadline,omitzero"`
	Jobs       int       `json:"jobs,omitempty"` // search trials at once, where that is more than one
	// For the forecast: when the search makes way for confirmation, how many configurations a finite space has, and
	// whether a winner is tried without each of its flags.
	SearchEnd time.Time     `json:"search_end,omitzero"`
	SpaceSize int           `json:"space_size,omitempty"`
	CurveTime time.Duration `json:"curve_time,omitempty"` // for the curves that are still to be measured
	Ablates   bool          `json:"ablates,omitempty"`

	// Compared marks a comparison of two commands. An earlier release's shows only by its confirmation.
	Compared bool `json:"compared,omitempty"`
	// Invocation is the command line of the last run, with secrets as references, and Version that autotune's.
	Invocation string `json:"invocation,omitempty"`
	Version    string `json:"version,omitempty"`

	// FirstTrial is above 1 after a false start: earlier trials are kept, but no longer count.
	FirstTrial int     `json:"first_trial"`
	Outcome    Outcome `json:"outcome"`
}

// Outcome is what the trials so far come to. Trials are named by number, and 0 is none.
type Outcome struct {
	Baseline     int              `json:"baseline,omitempty"`
	Best         int              `json:"best,omitempty"` // or the nearest miss
	Feasible     bool             `json:"feasible,omitempty"`
	Lossless     int              `json:"lossless,omitempty"` // the best with no lossy setting, where any trial has one
	Limits       []objectives.SLO `json:"limits,omitempty"`   // SLOs and guard rails
	Front        []int            `json:"front,omitempty"`    // of two objectives
	Confirmation *Confirmation    `json:"proof,omitempty"`
	Slow         []SlowWorker     `json:"slow_workers,omitempty"`
	// For the forecast: the parameters that the performance model knows, and whether it is expected to end the search soon.
	Modelled []string `json:"modelled,omitempty"`
	Settles  bool     `json:"settles,omitempty"`
	// SearchEnded says why the search ended, for as long as its confirmation is unfinished.
	SearchEnded string `json:"search_ended,omitempty"`
	// Reranked marks an outcome that was worked out for another goal than the study's. It is never stored.
	Reranked bool `json:"-"`
	// Ended says why the last run ended by itself.
	Ended string `json:"ended,omitempty"`
}

// OnlyBaseline is why a run ended that failed, as its search has nothing to compare.
const OnlyBaseline = "the search measured nothing but the baseline"

// Objectives lists the study's one or two objectives.
func (s Study) Objectives() []objectives.Objective {
	if s.Second == nil {
		return []objectives.Objective{s.Objective}
	}
	return []objectives.Objective{s.Objective, *s.Second}
}
