// Package report shows a study: live in a terminal, as a closing summary, and as JSON.
// The JSON shapes here are a promise to other programs, and so are kept apart from the store's records.
package report

import (
	"encoding/json"
	"io"
	"time"

	"autotune/internal/store"
	"autotune/internal/trial"
	"autotune/objectives"
	"autotune/probe"
	"autotune/spaces"
)

// The verdicts.
const (
	Unconfirmed = "unconfirmed"
	Infeasible  = "infeasible"
)

// Configuration is a trial's settings and readings.
type Configuration struct {
	Params  spaces.Config      `json:"params"`
	Command string             `json:"command"`
	Metrics objectives.Metrics `json:"metrics"`
}

func configurationOf(t *store.Trial) Configuration {
	c := Configuration{Params: spaces.Config{}, Metrics: objectives.Metrics{}}
	if t == nil {
		return c
	}
	c.Command = t.Command
	if t.Params != nil {
		c.Params = t.Params
	}
	if t.Metrics != nil {
		c.Metrics = t.Metrics
	}
	return c
}

// Gain is the best configuration's ratio to the baseline, above 1 when better.
type Gain struct {
	Estimate float64 `json:"estimate,omitempty"`
}

// Best is a study's result. With the verdict infeasible it describes the nearest miss, if anything ran.
type Best struct {
	Verdict string `json:"verdict"`
	Configuration
	Baseline  Configuration  `json:"baseline"`
	Gain      Gain           `json:"gain"`
	Objective string         `json:"objective"`
	Trial     int            `json:"trial,omitempty"`
	Unmet     []string       `json:"unmet,omitempty"`
	Lossy     []string       `json:"lossy,omitempty"`
	Lossless  *Configuration `json:"lossless,omitempty"`
}

// BestOf returns a study's result so far.
func BestOf(s *store.Snapshot) Best {
	outcome := s.Study.Outcome
	winner := s.Trial(outcome.Best)
	best := Best{
		Verdict: Infeasible, Configuration: configurationOf(winner), Baseline: configurationOf(s.Trial(outcome.Baseline)),
		Objective: s.Study.Objective.String(), Trial: outcome.Best,
	}
	if winner == nil {
		return best
	}
	if outcome.Feasible {
		best.Verdict = Unconfirmed
	}
	best.Gain.Estimate, _ = s.Study.Objective.Gain(best.Baseline.Metrics, best.Metrics)
	best.Unmet, best.Lossy = unmet(s, winner), winner.Lossy
	if lossless := s.Trial(outcome.Lossless); lossless != nil {
		best.Lossless = new(configurationOf(lossless))
	}
	return best
}

func unmet(s *store.Snapshot, t *store.Trial) []string {
	var broken []string
	for _, limit := range s.Study.Outcome.Limits {
		if !limit.Met(t.Metrics) {
			broken = append(broken, limit.String())
		}
	}
	return broken
}

// Trial is one entry of a study's trials.
type Trial struct {
	Number int    `json:"number"`
	Phase  string `json:"phase"`
	State  string `json:"state"`
	Configuration
	GPUs    []probe.Usage  `json:"gpus"`
	Failure *trial.Failure `json:"failure,omitempty"`
	trial.Details

	Started time.Time `json:"started"`
	Seconds float64   `json:"seconds,omitempty"`
	Logs    string    `json:"logs"`
}

// TrialsOf lists a study's trials.
func TrialsOf(s *store.Snapshot) []Trial {
	trials := make([]Trial, len(s.Trials))
	for i, t := range s.Trials {
		trials[i] = Trial{
			Number: t.Number, Phase: t.Phase, State: t.State, Configuration: configurationOf(&t),
			GPUs: append([]probe.Usage{}, t.GPUs...), Failure: t.Failure, Details: t.Details,
			Started: t.Started, Seconds: t.Seconds, Logs: s.LogDir(t.Number),
		}
	}
	return trials
}

// Status is where a study stands.
type Status struct {
	Study       string         `json:"study"`
	State       string         `json:"state"` // running, finished or interrupted
	Reason      string         `json:"reason,omitempty"`
	Space       string         `json:"space"`
	Model       string         `json:"model,omitempty"`
	Engine      string         `json:"engine,omitempty"`
	Objective   string         `json:"objective"`
	Budget      int            `json:"budget,omitempty"`
	Ended       int            `json:"ended"`
	Trials      map[string]int `json:"trials"` // by state
	ExpectedEnd time.Time      `json:"expected_end,omitzero"`
	Best        *Best          `json:"best,omitempty"`
}

// StatusOf returns where a study stands.
func StatusOf(s *store.Snapshot, now time.Time) Status {
	study := s.Study
	status := Status{
		Study: s.Dir, State: "interrupted", Reason: study.Outcome.Ended, Space: study.Space, Model: study.Model, Engine: study.Engine,
		Objective: study.Objective.String(), Budget: study.Budget, Ended: len(s.Ended()), Trials: map[string]int{},
	}
	if study.Outcome.Ended != "" {
		status.State = "finished"
	} else if s.Running {
		status.State, status.ExpectedEnd = "running", s.ExpectedEnd(now)
	}
	for _, t := range s.Trials {
		status.Trials[t.State]++
	}
	if study.Outcome.Best != 0 {
		status.Best = new(BestOf(s))
	}
	return status
}

// WriteJSON writes a value for programs and people alike.
func WriteJSON(w io.Writer, value any) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}
