package record

import (
	"fmt"
	"strings"

	"autotune/objectives"
	"autotune/probe"
)

// Reading is what a trial saw.
type Reading struct {
	Metrics objectives.Metrics `json:"metrics"`
	GPUs    []probe.Usage      `json:"gpus"`
	Failure *Failure           `json:"failure,omitempty"`
	Details

	Curves         map[string]Curve `json:"curves,omitempty"`
	Symptom        Symptom          `json:"symptom,omitempty"`
	FittingContext int              `json:"fitting_context,omitempty"`
	Answers        *Answers         `json:"answers,omitempty"`
	Calibration    *Calibration     `json:"calibration,omitempty"`
	Findings       []Finding        `json:"findings,omitempty"`

	QualityReference *QualityReference `json:"quality_reference,omitempty"`
	LoadCurve        *LoadCurve        `json:"load_curve,omitempty"`
	// SessionSeconds is how long a session of several turns lasted on average.
	SessionSeconds float64 `json:"session_seconds,omitempty"`
}

// Details qualify a trial's metrics. Their JSON names are also the trials command's.
type Details struct {
	Requests  *Requests           `json:"requests,omitempty"`
	Errors    map[string]int      `json:"errors,omitempty"`
	Warnings  []string            `json:"warnings,omitempty"`
	Intervals map[string]Interval `json:"intervals,omitempty"`
	Classes   map[string]Class    `json:"classes,omitempty"`
	Levels    []Level             `json:"levels,omitempty"`
	Client    Client              `json:"client,omitzero"`
	Engine    *EngineReadings     `json:"engine,omitempty"`
	// Bounds stands in place of metrics for a trial that was stopped early: none could have ended better than this.
	Bounds objectives.Metrics `json:"bounds,omitempty"`
	// OutputTokens is below AskedTokens where the model ended answers itself.
	OutputTokens int `json:"output_tokens,omitempty"`
	AskedTokens  int `json:"asked_tokens,omitempty"`
	// StartSeconds is how long the server took to become ready; it is absent if it never did.
	StartSeconds float64 `json:"start_seconds,omitempty"`
	// CalibrationSeconds is the part of a baseline's trial that went on fixing the load.
	CalibrationSeconds float64 `json:"calibration_seconds,omitempty"`
	// FollowUpSeconds is the part that went on the quality check and the curve.
	FollowUpSeconds float64  `json:"follow_up_seconds,omitempty"`
	Quality         *Quality `json:"quality,omitempty"`
	// Effective lists the values that the engine did not apply as the command gave them.
	Effective []Override `json:"effective,omitempty"`
	// PeakResidentBytes sums the host memory of the server's processes.
	PeakResidentBytes uint64 `json:"peak_resident_bytes,omitempty"`
}

// EngineReadings is what the engine said of itself during the measurement. What it did not say is absent.
type EngineReadings struct {
	KVCapacityTokens int      `json:"kv_capacity_tokens,omitempty"`
	MeanRunning      *float64 `json:"mean_running,omitempty"`
	PeakRunning      *float64 `json:"peak_running,omitempty"`
	MeanWaiting      *float64 `json:"mean_waiting,omitempty"`
	PeakWaiting      *float64 `json:"peak_waiting,omitempty"`
	MeanKVUsage      *float64 `json:"mean_kv_usage,omitempty"`
	PeakKVUsage      *float64 `json:"peak_kv_usage,omitempty"`
	Preemptions      *float64 `json:"preemptions,omitempty"`
	PrefixHitRate    *float64 `json:"prefix_hit_rate,omitempty"`
	DraftAcceptance  *float64 `json:"draft_acceptance,omitempty"`
	AcceptLength     *float64 `json:"accept_length,omitempty"`

	Timeline []EngineSample `json:"timeline,omitempty"`
}

// EngineSample is one point of a timeline, counted from the start of the measurement.
type EngineSample struct {
	Seconds float64  `json:"seconds"`
	Running *float64 `json:"running,omitempty"`
	Waiting *float64 `json:"waiting,omitempty"`
	KVUsage *float64 `json:"kv_usage,omitempty"`
}

// Override is a value that the engine did not apply as the command gave it.
type Override struct {
	Flag    string `json:"flag"`
	Asked   string `json:"asked"`
	Applied string `json:"applied"`
	Source  string `json:"source"` // where the engine said so
	Note    string `json:"note,omitempty"`
}

func (c Override) String() string {
	return fmt.Sprintf("the command asks for --%s %s, but the engine applied %s (%s)", c.Flag, c.Asked, strings.TrimSpace(c.Applied+" "+c.Note), c.Source)
}

// Answers is what a baseline said to the questions for a context of this length.
type Answers struct {
	ContextTokens int         `json:"context_tokens,omitempty"`
	References    []Reference `json:"references,omitempty"`
}

// Reference is what the baseline said to one question, asked twice.
type Reference struct {
	Question string    `json:"question"`
	Answers  [2]string `json:"answers"`
}
