package trial

import (
	"autotune/internal/diagnose"
	"autotune/internal/engine"
	"autotune/internal/loadgen"
	"autotune/objectives"
	"autotune/probe"
)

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

	Curves         map[string]loadgen.Curve `json:"curves,omitempty"`
	Symptom        engine.Symptom           `json:"symptom,omitempty"`
	FittingContext int                      `json:"fitting_context,omitempty"`
	Answers        *Answers                 `json:"answers,omitempty"`
	Calibration    *loadgen.Calibration     `json:"calibration,omitempty"`
	Findings       []diagnose.Finding       `json:"findings,omitempty"`
}

// Result is how a trial ended. With Interrupted or Error, the configuration is not to blame.
type Result struct {
	Reading
	Interrupted bool   `json:"interrupted,omitempty"`
	Error       string `json:"error,omitempty"` // a fault of this machine or of the tuner
}
