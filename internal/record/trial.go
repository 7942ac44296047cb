package record

import (
	"time"

	"autotune/objectives"
	"autotune/spaces"
)

// Phase is the part of a study that a trial belongs to.
type Phase string

// The phases.
const (
	PhaseBaseline Phase = "baseline"
	PhaseSearch   Phase = "search"
	PhaseConfirm  Phase = "confirm"
)

// State is how far a trial got.
type State string

// The states.
const (
	Running     State = "running"
	OK          State = "ok"
	Failed      State = "failed"
	Stopped     State = "stopped"     // early, as hopeless
	Interrupted State = "interrupted" // says nothing about its configuration
)

// Exclusion says why a trial stopped counting when its study's goal or space changed.
type Exclusion string

// The exclusions.
const (
	OutsideSpace          Exclusion = "outside-space"
	LacksObjective        Exclusion = "lacks-objective"
	StoppedForAnotherGoal Exclusion = "stopped-for-another-goal"
)

// Trial is one launch.
type Trial struct {
	Number   int           `json:"number"`
	Phase    Phase         `json:"phase"`
	State    State         `json:"state"`
	Params   spaces.Config `json:"params"`
	Command  string        `json:"command"`            // as the user would launch it
	Template string        `json:"template,omitempty"` // the command with its {port}, if it has one
	Role     *Role         `json:"role,omitempty"`
	Lossy    []string      `json:"lossy,omitempty"`
	// LoadShare is its load over the baseline's, where that is not 1. The rates in Metrics and Bounds are divided by it.
	LoadShare float64 `json:"load_share,omitempty"`
	// Unjudged says which of its settings the workload cannot judge.
	Unjudged []string `json:"unjudged,omitempty"`
	// Context is the context length, where it had to be lowered for the server to start.
	Context      int                `json:"context,omitempty"`
	Where        *Where             `json:"where,omitempty"`
	Started      time.Time          `json:"started"`
	Seconds      float64            `json:"seconds,omitempty"`
	Tried        bool               `json:"tried,omitempty"` // the user asked for it, with --try
	Excluded     Exclusion          `json:"excluded,omitempty"`
	StageSeconds map[string]float64 `json:"stage_seconds,omitempty"`
	// Predicted is what the performance model expected before the launch.
	Predicted objectives.Metrics `json:"predicted,omitempty"`
	// Interference marks a trial that was interrupted as another process used its GPU.
	Interference bool `json:"interference,omitempty"`
	Reading
}

// Configuration is the trial's command and readings. A nil trial has an empty one.
func (t *Trial) Configuration() Configuration {
	if t == nil {
		return Configuration{}
	}
	return Configuration{Params: t.Params, Command: t.Command, Metrics: t.Metrics}
}

// Has reports whether the trial launched that configuration.
func (t *Trial) Has(config spaces.Config) bool { return t.Params.String() == config.String() }

// WithoutCalibration is how long another launch of the same configuration would take.
func (t *Trial) WithoutCalibration() time.Duration {
	return time.Duration((t.Seconds - t.CalibrationSeconds) * float64(time.Second))
}
