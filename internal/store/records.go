package store

import (
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"autotune/internal/trial"
	"autotune/objectives"
	"autotune/probe"
	"autotune/spaces"
)

// Study is a study's definition, and where it stands.
type Study struct {
	Space     string               `json:"space"`
	Model     string               `json:"model,omitempty"`
	Engine    string               `json:"engine,omitempty"` // with its version
	Objective objectives.Objective `json:"objective"`
	Seed      uint64               `json:"seed"`
	Host      probe.Host           `json:"host"`
	// Identity is what must stay the same for trials to be comparable, by the name that a user would give it.
	Identity map[string]string `json:"identity"`
	// Variables are the secrets that commands refer to.
	Variables []string `json:"variables,omitempty"`

	Sampler  string    `json:"sampler"`
	Budget   int       `json:"budget,omitempty"` // 0 when only the deadline bounds it
	Deadline time.Time `json:"deadline,omitzero"`

	// FirstTrial is above 1 after a false start: earlier trials are kept, but no longer count.
	FirstTrial int     `json:"first_trial"`
	Outcome    Outcome `json:"outcome"`
}

// Outcome is what the trials so far come to. Trials are named by number, and 0 is none.
type Outcome struct {
	Baseline int              `json:"baseline,omitempty"`
	Best     int              `json:"best,omitempty"` // or the nearest miss
	Feasible bool             `json:"feasible,omitempty"`
	Lossless int              `json:"lossless,omitempty"` // the best with no lossy setting, where Best has one
	Limits   []objectives.SLO `json:"limits,omitempty"`   // SLOs and guard rails
	// Ended says why the last run ended by itself.
	Ended string `json:"ended,omitempty"`
}

// The phases of a study.
const (
	PhaseBaseline = "baseline"
	PhaseSearch   = "search"
)

// The states of a trial.
const (
	Running     = "running"
	OK          = "ok"
	Failed      = "failed"
	Interrupted = "interrupted"
)

// Trial is one launch.
type Trial struct {
	Number  int           `json:"number"`
	Phase   string        `json:"phase"`
	State   string        `json:"state"`
	Params  spaces.Config `json:"params"`
	Command string        `json:"command"` // as the user would launch it
	Lossy   []string      `json:"lossy,omitempty"`
	// Context is the context length, where it had to be lowered for the server to start.
	Context int       `json:"context,omitempty"`
	Started time.Time `json:"started"`
	Seconds float64   `json:"seconds,omitempty"`
	trial.Reading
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
		if t := &s.Trials[i]; t.Number >= s.Study.FirstTrial && t.State != Running && t.State != Interrupted {
			ended = append(ended, t)
		}
	}
	return ended
}

// LogDir is the folder of a trial's logs.
func (s *Snapshot) LogDir(number int) string {
	return filepath.Join(s.Dir, "trials", fmt.Sprintf("%04d", number))
}

// TypicalTrial is the median duration of the search's trials that measured, or 0 if there is none yet.
// The baseline is left out, as it also calibrates and may download the model.
func (s *Snapshot) TypicalTrial() time.Duration {
	var seconds []float64
	for _, t := range s.Ended() {
		if t.State == OK && t.Phase != PhaseBaseline {
			seconds = append(seconds, t.Seconds)
		}
	}
	if len(seconds) == 0 {
		return 0
	}
	slices.Sort(seconds)
	return time.Duration(seconds[len(seconds)/2] * float64(time.Second))
}

// ExpectedEnd is when the budget or the deadline will end the study. It is zero while that cannot be told.
func (s *Snapshot) ExpectedEnd(now time.Time) time.Time {
	typical, deadline := s.TypicalTrial(), s.Study.Deadline
	if s.Study.Budget == 0 || typical == 0 {
		return deadline
	}
	left := time.Duration(max(s.Study.Budget-len(s.Ended()), 0)) * typical
	if last := s.Trial(len(s.Trials)); last.State == Running {
		left -= min(now.Sub(last.Started), typical)
	}
	if end := now.Add(left); deadline.IsZero() || end.Before(deadline) {
		return end
	}
	return deadline
}
