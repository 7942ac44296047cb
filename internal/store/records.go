package store

import (
	"fmt"
	"path/filepath"
	"time"

	"autotune/internal/trial"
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
	// Identity is what must stay the same for trials to be comparable, by the name that a user would give it.
	Identity map[string]string `json:"identity"`
	// Variables are the secrets that commands refer to.
	Variables []string `json:"variables,omitempty"`

	Sampler  string    `json:"sampler"`
	Budget   int       `json:"budget,omitempty"`  // 0 when only the deadline bounds it
	Confirm  int       `json:"confirm,omitempty"` // pairs
	Deadline time.Time `json:"deadline,omitzero"`
	Jobs     int       `json:"jobs,omitempty"` // search trials at once, where that is more than one

	// Compared marks a comparison of two commands. An earlier release's shows only by its proof.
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
	Baseline int              `json:"baseline,omitempty"`
	Best     int              `json:"best,omitempty"` // or the nearest miss
	Feasible bool             `json:"feasible,omitempty"`
	Lossless int              `json:"lossless,omitempty"` // the best with no lossy setting, where any trial has one
	Limits   []objectives.SLO `json:"limits,omitempty"`   // SLOs and guard rails
	Front    []int            `json:"front,omitempty"`    // of two objectives
	Proof    *Proof           `json:"proof,omitempty"`
	Slow     []SlowWorker     `json:"slow_workers,omitempty"`
	// Ended says why the last run ended by itself.
	Ended string `json:"ended,omitempty"`
}

// The phases of a study.
const (
	PhaseBaseline = "baseline"
	PhaseSearch   = "search"
	PhaseConfirm  = "confirm"
)

// The states of a trial.
const (
	Running     = "running"
	OK          = "ok"
	Failed      = "failed"
	Stopped     = "stopped" // early, as hopeless
	Interrupted = "interrupted"
)

// Trial is one launch.
type Trial struct {
	Number   int           `json:"number"`
	Phase    string        `json:"phase"`
	State    string        `json:"state"`
	Params   spaces.Config `json:"params"`
	Command  string        `json:"command"`            // as the user would launch it
	Template string        `json:"template,omitempty"` // the command with its {port}, if it has one
	Role     *Role         `json:"role,omitempty"`
	Lossy    []string      `json:"lossy,omitempty"`
	// Context is the context length, where it had to be lowered for the server to start.
	Context int       `json:"context,omitempty"`
	Where   *Where    `json:"where,omitempty"`
	Started time.Time `json:"started"`
	Seconds float64   `json:"seconds,omitempty"`
	trial.Reading
}

// Configuration is the trial's command and readings. A nil trial has an empty one.
func (t *Trial) Configuration() Configuration {
	if t == nil {
		return Configuration{}
	}
	return Configuration{Params: t.Params, Command: t.Command, Metrics: t.Metrics}
}

// WithoutCalibration is how long another launch of the same configuration would take.
func (t *Trial) WithoutCalibration() time.Duration {
	return time.Duration((t.Seconds - t.CalibrationSeconds) * float64(time.Second))
}

// Objectives lists the study's one or two objectives.
func (s Study) Objectives() []objectives.Objective {
	if s.Second == nil {
		return []objectives.Objective{s.Objective}
	}
	return []objectives.Objective{s.Objective, *s.Second}
}

// Snapshot is a study at one moment.
type Snapshot struct {
	Dir     string
	Study   Study
	Trials  []Trial // by number, from 1
	Running bool    // whether a controller holds it
}

// Trial returns the trial of that number, or nil.
func (s *Snapshot) Trial(number int) *Trial {
	if number < 1 || number > len(s.Trials) {
		return nil
	}
	return &s.Trials[number-1]
}

// Ended lists the trials that count against the budget.
func (s *Snapshot) Ended() []*Trial {
	var ended []*Trial
	for i := range s.Trials {
		if t := &s.Trials[i]; t.Number >= s.Study.FirstTrial && t.Phase != PhaseConfirm && t.State != Running && t.State != Interrupted {
			ended = append(ended, t)
		}
	}
	return ended
}

// HasResult is false until a search has measured something or ended, and until a comparison has ended.
func (s *Snapshot) HasResult() bool {
	return s.Study.Outcome.Ended != "" || s.Study.Outcome.Best != 0 && !s.Study.Compared
}

// Result returns the baseline and what to launch instead, which may be the same: by the proof if there is one,
// else by the search.
func (s *Snapshot) Result() (baseline, best Configuration) {
	outcome := s.Study.Outcome
	switch proof := outcome.Proof; {
	case proof == nil:
		return s.Trial(outcome.Baseline).Configuration(), s.Trial(outcome.Best).Configuration()
	case proof.Verdict == KeepBaseline:
		return proof.Baseline, proof.Baseline
	default:
		return proof.Baseline, proof.Finalist
	}
}

// LogDir is the folder of a trial's logs.
func (s *Snapshot) LogDir(number int) string {
	return filepath.Join(s.Dir, "trials", fmt.Sprintf("%04d", number))
}
