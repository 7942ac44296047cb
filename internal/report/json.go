// Package report shows a study: live in a terminal, as a closing summary, and as JSON.
// The JSON shapes here are a promise to other programs, and so are kept apart from the store's records.
package report

import (
	"encoding/json"
	"io"
	"time"

	"autotune/internal/diagnose"
	"autotune/internal/record"
	"autotune/objectives"
	"autotune/probe"
	"autotune/spaces"
)

// withEmptyMaps has empty objects where JSON would have null.
func withEmptyMaps(c record.Configuration) record.Configuration {
	if c.Params == nil {
		c.Params = spaces.Config{}
	}
	if c.Metrics == nil {
		c.Metrics = objectives.Metrics{}
	}
	return c
}

// Gain is a ratio to the baseline, above 1 when better. Low and High are its interval, which only pairs give.
type Gain struct {
	Estimate float64 `json:"estimate,omitempty"`
	Low      float64 `json:"low,omitempty"`
	High     float64 `json:"high,omitempty"`
	Pairs    int     `json:"pairs,omitempty"`
}

func gainOf(c objectives.Comparison) Gain {
	return Gain{Estimate: c.Estimate, Low: c.Low, High: c.High, Pairs: c.Pairs}
}

// Best is a study's result. With the verdict infeasible it describes the nearest miss, if anything ran. With
// keep-baseline it describes the baseline, and Gain is that of the finalist that did not beat it.
type Best struct {
	Verdict record.Verdict `json:"verdict"`
	record.Configuration
	Baseline   record.Configuration   `json:"baseline"`
	Gain       Gain                   `json:"gain"`
	SecondGain *Gain                  `json:"second_gain,omitempty"`
	Objective  string                 `json:"objective"`
	Trial      int                    `json:"trial,omitempty"`
	Unmet      []string               `json:"unmet,omitempty"`
	Lossy      []string               `json:"lossy,omitempty"`
	Lossless   *record.Configuration  `json:"lossless,omitempty"`
	Front      []record.Configuration `json:"front,omitempty"`
	Ablations  []record.Ablation      `json:"worth,omitempty"`
	Drift      float64                `json:"drift,omitempty"`
	Notes      []string               `json:"notes,omitempty"`
	Slow       []record.SlowWorker    `json:"slow_workers,omitempty"`
	Findings   []record.Finding       `json:"findings"` // the baseline's

	Limits []record.LimitCheck `json:"limits,omitempty"`
	// PairsNeeded, if positive, marks an inconclusive result, and says about how many pairs would decide it.
	PairsNeeded int             `json:"pairs_needed,omitempty"`
	Recheck     *record.Recheck `json:"recheck,omitempty"`
	// OwnCommandFailed says that the baseline is not the user's command, but the first configuration that ran.
	OwnCommandFailed bool `json:"own_command_failed,omitempty"`
	// Reranked says that this ranks stored trials under another goal than the study's.
	Reranked bool `json:"reranked,omitempty"`

	// Changed is how the result differs from the user's own command. Better and Worse are what pairs show of that.
	Changed []FlagChange `json:"changed,omitempty"`
	Better  []Change     `json:"better,omitempty"`
	Worse   []Change     `json:"worse,omitempty"`
}

// BestOf returns a study's result so far.
func BestOf(s *record.Snapshot) Best {
	outcome := s.Study.Outcome
	baseline, chosen := s.Result()
	best := Best{Verdict: record.Infeasible, Configuration: withEmptyMaps(chosen), Baseline: withEmptyMaps(baseline), Objective: objectiveOf(s), Trial: outcome.Best}
	best.Findings, best.Slow, best.Reranked = baselineFindings(s), outcome.Slow, outcome.Reranked
	winner := s.Trial(outcome.Best)
	if winner == nil {
		return best
	}
	best.Gain.Estimate, _ = s.Study.Objective.Gain(baseline.Metrics, chosen.Metrics)
	best.Lossy = winner.Lossy
	if ended := s.Ended(); len(ended) > 0 {
		best.OwnCommandFailed = ended[0].Failure != nil && (ended[0].Command != s.Baseline().Command || !ended[0].Has(s.Baseline().Params))
	}
	switch {
	case outcome.Confirmation != nil:
		best.applyConfirmation(s, outcome.Confirmation)
	case outcome.Feasible:
		best.Verdict = record.Unconfirmed
	default:
		best.Unmet = objectives.Unmet(outcome.Limits, chosen.Metrics)
	}
	if lossless := s.Lossless(); lossless != nil && best.Lossy != nil {
		if best.Lossless = new(withEmptyMaps(lossless.Configuration())); lossless == s.Baseline() {
			best.Lossless = new(best.Baseline) // one command has one figure
		}
	}
	for _, number := range outcome.Front {
		best.Front = append(best.Front, s.Trial(number).Configuration())
	}
	if best.Verdict != record.Infeasible {
		best.addChanges(s)
	}
	return best
}

func (b *Best) addChanges(s *record.Snapshot) {
	own := b.Baseline
	if b.OwnCommandFailed {
		own = s.Ended()[0].Configuration()
	}
	if b.Changed = flagChanges(own, b.Configuration); b.Verdict == record.KeepBaseline {
		return // the pairs are of a finalist that is not the result
	}
	for _, c := range ChangesOf(s, *b) {
		if c.Better {
			b.Better = append(b.Better, c)
		} else if c.Worse {
			b.Worse = append(b.Worse, c)
		}
	}
}

func (b *Best) applyConfirmation(s *record.Snapshot, confirmation *record.Confirmation) {
	b.Verdict, b.Trial, b.Lossy, b.Unmet = confirmation.Verdict, confirmation.Trial, confirmation.Lossy, confirmation.Unmet
	b.Ablations, b.Drift, b.Notes = confirmation.Ablations, confirmation.Drift, confirmation.Notes
	b.Limits, b.PairsNeeded, b.Recheck = confirmation.Limits, confirmation.PairsNeeded, confirmation.Recheck
	if confirmation.Verdict == record.KeepBaseline {
		baseline := s.Trial(s.Study.Outcome.Baseline)
		b.Trial, b.Lossy, b.Unmet = baseline.Number, baseline.Lossy, nil
		b.Gain = Gain{Estimate: 1, Low: 1, High: 1} // against itself, unless a finalist was measured
	}
	if len(confirmation.Gains) > 0 && confirmation.Gains[0].Pairs > 0 {
		b.Gain = gainOf(confirmation.Gains[0])
	}
	if len(confirmation.Gains) > 1 {
		b.SecondGain = new(gainOf(confirmation.Gains[1]))
	}
}

func objectiveOf(s *record.Snapshot) string {
	if second := s.Study.Second; second != nil {
		return s.Study.Objective.String() + "," + second.String()
	}
	return s.Study.Objective.String()
}

// Trial is one entry of a study's trials.
type Trial struct {
	Number int          `json:"number"`
	Phase  record.Phase `json:"phase"`
	State  record.State `json:"state"`
	record.Configuration
	Role    string          `json:"role,omitempty"`
	Pair    int             `json:"pair,omitempty"`
	GPUs    []probe.Usage   `json:"gpus"`
	Failure *record.Failure `json:"failure,omitempty"`
	record.Details
	Findings []record.Finding `json:"findings"`

	// Excluded says why it stopped counting when the study's goal or space changed.
	Excluded record.Exclusion `json:"excluded,omitempty"`
	// Predicted is what the performance model expected before the launch.
	Predicted objectives.Metrics `json:"predicted,omitempty"`
	// LoadShare is its load over the baseline's, where that is not 1. Its rates are divided by it.
	LoadShare float64 `json:"load_share,omitempty"`

	Where   *record.Where `json:"where,omitempty"`
	Started time.Time     `json:"started"`
	Seconds float64       `json:"seconds,omitempty"`
	Logs    string        `json:"logs"`
}

// TrialsOf lists a study's trials.
func TrialsOf(s *record.Snapshot) []Trial {
	trials := make([]Trial, len(s.Trials))
	for i, t := range s.Trials {
		trials[i] = Trial{
			Number: t.Number, Phase: t.Phase, State: t.State, Configuration: withEmptyMaps(t.Configuration()),
			GPUs: append([]probe.Usage{}, t.GPUs...), Failure: t.Failure, Details: t.Details, Findings: diagnose.AllFindings(t.Reading),
			Excluded: t.Excluded, Predicted: t.Predicted, LoadShare: t.LoadShare, Where: t.Where, Started: t.Started, Seconds: t.Seconds, Logs: s.LogDir(t.Number),
		}
		if t.Role != nil {
			trials[i].Role, trials[i].Pair = t.Role.Label(), t.Role.Pair
		}
	}
	return trials
}

// The values of Status.State.
const (
	Running     = "running"
	Finished    = "finished"
	Interrupted = "interrupted"
)

// Status is where a study stands.
type Status struct {
	Study       string               `json:"study"`
	State       string               `json:"state"`
	Reason      string               `json:"reason,omitempty"`
	Space       string               `json:"space"`
	Model       string               `json:"model,omitempty"`
	Engine      string               `json:"engine,omitempty"`
	Objective   string               `json:"objective"`
	Budget      int                  `json:"budget,omitempty"`
	Ended       int                  `json:"ended"`
	Trials      map[record.State]int `json:"trials"` // by state
	ExpectedEnd time.Time            `json:"expected_end,omitzero"`
	// Launched counts the launches that have ended, and LaunchesLeft those expected still, confirmation included.
	Launched     int   `json:"launched"`
	LaunchesLeft int   `json:"launches_left,omitempty"`
	Best         *Best `json:"best,omitempty"`
}

// StatusOf returns where a study stands.
func StatusOf(s *record.Snapshot, now time.Time) Status {
	study := s.Study
	status := Status{
		Study: s.Dir, State: Interrupted, Reason: study.Outcome.Ended, Space: study.Space, Model: study.Model, Engine: study.Engine,
		Objective: objectiveOf(s), Budget: study.Budget, Ended: len(s.Ended()), Trials: map[record.State]int{},
	}
	if study.Outcome.Ended != "" {
		status.State = Finished
	} else if s.Running {
		status.State, status.ExpectedEnd = Running, s.ExpectedEnd(now)
		if s.Baseline() != nil {
			status.LaunchesLeft = max(s.Forecast(now).Launches(), 1)
		}
	}
	for _, t := range s.Trials {
		status.Trials[t.State]++
	}
	status.Launched = len(s.Trials) - status.Trials[record.Running] - status.Trials[record.Interrupted]
	if s.HasResult() && study.Outcome.Best != 0 {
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

// ExpectedLaunches is how many launches the whole study is expected to make.
func (s Status) ExpectedLaunches() int { return s.Launched + s.LaunchesLeft }
