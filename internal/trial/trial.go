// Package trial is one launch and its measurement, run in a process of its own.
//
// That process owns the server's whole tree and stops it whatever happens to the controller. It also keeps the
// search's arithmetic off the load generator's clock. It writes the trial's logs, or sends them from another
// machine, and never writes the store.
package trial

import (
	"time"

	"autotune/internal/engine"
	"autotune/internal/loadgen"
	"autotune/internal/record"
	"autotune/internal/workload"
	"autotune/objectives"
	"autotune/spaces"
)

// Spec says what a trial launches and measures. It holds secrets, so it goes through a pipe and nowhere else.
type Spec struct {
	Engine  string         `json:"engine"`  // empty when no server is launched
	Command spaces.Command `json:"command"` // with {port} still to be filled in
	Secrets spaces.Secrets `json:"secrets"`
	APIKey  string         `json:"api_key"`
	// Model is the name to put in requests. If it is empty the server is asked, and failing that FallbackModel is used.
	Model         string `json:"model"`
	FallbackModel string `json:"fallback_model"`

	// Asked is what the command sets of the flags that the engine can be asked about.
	Asked engine.Asked `json:"asked,omitempty"`

	Measure string        `json:"measure"` // the user's own load test, instead of Workload
	Params  spaces.Config `json:"params"`

	Workload    workload.Spec    `json:"workload"`
	Calibrate   *loadgen.Goal    `json:"calibrate"` // fix what Workload leaves open, before measuring
	TimeLimit   *TimeLimit       `json:"time_limit,omitempty"`
	Seed        uint64           `json:"seed"`
	Stall       time.Duration    `json:"stall"`
	SLOs        []objectives.SLO `json:"slos"`
	MaxRate     bool             `json:"max_rate"`     // search for the highest rate that keeps the SLOs
	SharedCache bool             `json:"shared_cache"` // the server's slots draw on one KV cache

	// Cutoffs stop the measurement once it is sure to break one. UsualTokens is the baseline's output.
	Cutoffs     []objectives.SLO `json:"cutoffs"`
	UsualTokens int              `json:"usual_tokens"`
	OutputCheck *OutputCheck     `json:"output_check"` // nil for none
	// Stress, if positive, is the time for each of the stress tests that follow the measurement.
	Stress  time.Duration `json:"stress"`
	Quality *QualityCheck `json:"quality,omitempty"`
	Curve   *CurveSpec    `json:"curve,omitempty"`

	Timeouts spaces.Timeouts `json:"timeouts"`
	// FirstLaunch says that no server has started on this worker yet, so this one may have to download and compile.
	FirstLaunch bool `json:"first_launch,omitempty"`
	// KeepIfFrozen lets a trial that was frozen go on, and keep its reading.
	KeepIfFrozen bool `json:"keep_if_frozen"`

	// Where it runs.
	GPUs  []string `json:"gpus"` // UUIDs
	Cores []int    `json:"cores"`
	// Alone makes it wait until no other study's trial runs on this machine's GPUs, and them wait for it.
	Alone bool `json:"alone"`
	// Preemptible says that a scheduler may signal the server and the trial, in any order.
	Preemptible bool `json:"preemptible"`
	// LogDir is empty where the logs are to be sent to the controller.
	LogDir string `json:"log_dir"`
	// Slot is a file that successive trials of a study lock, so that one left by a killed controller has cleaned up
	// before the next begins. Trials side by side have one each.
	Slot string `json:"slot"`
}

// OutputCheck says to record a server's answers, or gives those that its answers are compared with.
type OutputCheck struct {
	Record bool `json:"record"`
	record.Answers
}

// Progress says what a trial is doing. Total is 0 where there is nothing to count.
type Progress struct {
	Stage string `json:"stage"`
	Done  int    `json:"done,omitempty"`
	Total int    `json:"total,omitempty"`
	// Notes are for the user, now.
	Notes []string `json:"notes,omitempty"`
}

// The stages of a trial besides the load generator's.
const (
	StageWait    = "wait for a GPU that another study holds"
	StageQuiet   = "wait for another study's turn on this machine to end"
	StageStart   = "start"
	StageCheck   = "check the output"
	StageStress  = "stress"
	StageQuality = "check quality"
	StageStop    = "stop"
)
