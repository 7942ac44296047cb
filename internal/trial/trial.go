// Package trial is one launch and its measurement, run in a process of its own.
//
// That process owns the server's whole tree and stops it whatever becomes of the controller. It also keeps the
// search's arithmetic off the load generator's clock. It writes the trial's logs, and never the store.
package trial

import (
	"time"

	"autotune/internal/answers"
	"autotune/internal/diagnose"
	"autotune/internal/engine"
	"autotune/internal/loadgen"
	"autotune/internal/workload"
	"autotune/objectives"
	"autotune/probe"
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
	Stress time.Duration `json:"stress"`

	Timeouts spaces.Timeouts `json:"timeouts"`
	GPUs     []string        `json:"gpus"` // UUIDs
	LogDir   string          `json:"log_dir"`
	// Slot is a file that successive trials of a study lock, so that one left by a killed controller has cleaned up
	// before the next begins.
	Slot string `json:"slot"`
}

// OutputCheck says to record a server's answers, or gives those that its answers are held against.
type OutputCheck struct {
	Record bool `json:"record"`
	Answers
}

// Answers is what a baseline said to the questions for a context of this length.
type Answers struct {
	ContextTokens int                 `json:"context_tokens,omitempty"`
	References    []answers.Reference `json:"references,omitempty"`
}

// The failure codes, which are finding codes too.
const (
	OutOfMemory   = diagnose.OutOfMemory
	BadFlag       = diagnose.BadFlag
	Crashed       = diagnose.Crashed
	StartTimeout  = diagnose.StartTimeout
	Hung          = diagnose.Hung
	RequestErrors = diagnose.RequestErrors
	BadOutput     = diagnose.BadOutput
)

// Failure is why a configuration gave no usable reading.
type Failure struct {
	Code    string `json:"code"`
	Message string `json:"message"`
}

// Requests counts the measured requests.
type Requests struct {
	Sent   int `json:"sent"`
	OK     int `json:"ok"`
	Failed int `json:"failed"`
}

// Details qualify a trial's metrics. Their JSON names are part of the store's format and of the trials command's.
type Details struct {
	Requests  *Requests                   `json:"requests,omitempty"`
	Errors    map[string]int              `json:"errors,omitempty"`
	Warnings  []string                    `json:"warnings,omitempty"`
	Intervals map[string]loadgen.Interval `json:"intervals,omitempty"`
	Classes   map[string]loadgen.Class    `json:"classes,omitempty"`
	Levels    []loadgen.Level             `json:"levels,omitempty"`
	Client    loadgen.Client              `json:"client,omitzero"`
	Engine    *EngineReadings             `json:"engine,omitempty"`
	// Bounds stands in place of metrics for a trial that was stopped early: none could have ended better than this.
	Bounds objectives.Metrics `json:"bounds,omitempty"`
	// OutputTokens is below AskedTokens where the model ended answers itself.
	OutputTokens int `json:"output_tokens,omitempty"`
	AskedTokens  int `json:"asked_tokens,omitempty"`
	// StartSeconds is how long the server took to become ready; it is absent if it never did.
	StartSeconds float64 `json:"start_seconds,omitempty"`
	// CalibrationSeconds is the part of a baseline's trial that went on fixing the load.
	CalibrationSeconds float64 `json:"calibration_seconds,omitempty"`
	// Effective lists the values that the engine did not apply as the command gave them.
	Effective []engine.Change `json:"effective,omitempty"`
	// PeakResidentBytes sums the host memory of the server's processes.
	PeakResidentBytes uint64 `json:"peak_resident_bytes,omitempty"`
}

// Reading is what a trial saw. It is stored as it is, so its JSON names are part of the store's format.
type Reading struct {
	Metrics objectives.Metrics `json:"metrics"`
	GPUs    []probe.Usage      `json:"gpus"`
	Failure *Failure           `json:"failure,omitempty"`
	Details

	Symptom        engine.Symptom       `json:"symptom,omitempty"`
	FittingContext int                  `json:"fitting_context,omitempty"`
	Answers        *Answers             `json:"answers,omitempty"`
	Calibration    *loadgen.Calibration `json:"calibration,omitempty"`
	Findings       []diagnose.Finding   `json:"findings,omitempty"`
}

// Result is how a trial ended. With Interrupted or Error, the configuration is not to blame.
type Result struct {
	Reading
	Interrupted bool   `json:"interrupted,omitempty"`
	Error       string `json:"error,omitempty"` // a fault of this machine or of the tuner
}

// Progress says what a trial is doing. Total is 0 where there is nothing to count.
type Progress struct {
	Stage string `json:"stage"`
	Done  int    `json:"done,omitempty"`
	Total int    `json:"total,omitempty"`
}

// The stages of a trial besides the load generator's.
const (
	StageWait   = "wait for a GPU that another study holds"
	StageStart  = "start"
	StageCheck  = "check the output"
	StageStress = "stress"
	StageStop   = "stop"
)
