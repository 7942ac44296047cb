package evidence

import (
	"cmp"
	"slices"
	"time"

	"autotune/internal/report"
	"autotune/internal/store"
	"autotune/objectives"
	"autotune/spaces"
)

// Trial is one launch, without its timelines.
type Trial struct {
	Number  int                `json:"number"`
	Phase   string             `json:"phase"`
	Part    string             `json:"part"` // the phase, with a confirmation's pair and side
	State   string             `json:"state"`
	Where   string             `json:"where,omitempty"`
	Params  spaces.Config      `json:"params,omitempty"`
	Metrics objectives.Metrics `json:"metrics,omitempty"`
	Problem string             `json:"problem,omitempty"`
	// Searched marks a measured trial of the baseline or the search, and Fit one of those that keeps the limits.
	Searched bool `json:"searched,omitempty"`
	Fit      bool `json:"fit,omitempty"`
	// BestSoFar marks a fit trial that read better on the first objective than all that had ended before it.
	BestSoFar bool    `json:"best_so_far,omitempty"`
	Seconds   float64 `json:"seconds,omitempty"`
	// EndedAt counts the seconds in which some trial ran, so it leaves out pauses and counts overlaps once.
	EndedAt float64 `json:"ended_at_seconds,omitempty"`
}

func trialsOf(s *store.Snapshot) []Trial {
	trials, ends := make([]Trial, len(s.Trials)), endsOf(counted(s))
	for i := range s.Trials {
		t := &s.Trials[i]
		part, problem := report.DescribeTrial(s, t)
		trials[i] = Trial{
			Number: t.Number, Phase: t.Phase, Part: part, State: t.State, Where: t.Where.String(), Params: t.Params, Metrics: t.Metrics, Problem: problem,
			Seconds: t.Seconds, EndedAt: ends[t.Number],
		}
	}
	searched := s.Ended()
	slices.SortStableFunc(searched, func(a, b *store.Trial) int { return cmp.Compare(ends[a.Number], ends[b.Number]) })
	objective := s.Study.Objective
	var best *store.Trial
	for _, t := range searched {
		value, measured := t.Metrics[objective.Metric]
		if t.State != store.OK || !measured {
			continue
		}
		row := &trials[t.Number-1]
		row.Searched, row.Fit = true, objectives.Unmet(s.Study.Outcome.Limits, t.Metrics) == nil
		if row.Fit && (best == nil || order(objective, value, best.Metrics[objective.Metric]) < 0) {
			row.BestSoFar, best = true, t
		}
	}
	return trials
}

// endsOf gives each ended trial's place on a clock that stands still while none runs.
func endsOf(trials []*store.Trial) map[int]float64 {
	slices.SortStableFunc(trials, func(a, b *store.Trial) int { return a.Started.Compare(b.Started) })
	ends := map[int]float64{}
	var busyUntil time.Time
	var busy time.Duration
	for _, t := range trials {
		if t.Seconds == 0 {
			continue
		}
		if t.Started.After(busyUntil) {
			busyUntil = t.Started
		}
		end := t.Started.Add(time.Duration(t.Seconds * float64(time.Second)))
		beyond := end.Sub(busyUntil)
		if ends[t.Number] = (busy + beyond).Seconds(); beyond > 0 {
			busy, busyUntil = busy+beyond, end
		}
	}
	return ends
}

// Failure is the trials that failed for one cause. Message and Advice are those of the first.
type Failure struct {
	Code    string `json:"code"`
	Trials  []int  `json:"trials"`
	Message string `json:"message"`
	Advice  string `json:"advice,omitempty"`
}

func failuresOf(s *store.Snapshot) (failures []Failure, requests map[string]int) {
	requests = map[string]int{}
	for _, t := range counted(s) {
		for cause, count := range t.Errors {
			requests[cause] += count
		}
		if t.Failure == nil {
			continue
		}
		i := slices.IndexFunc(failures, func(f Failure) bool { return f.Code == t.Failure.Code })
		if i < 0 {
			i, failures = len(failures), append(failures, Failure{Code: t.Failure.Code, Message: t.Failure.Message})
			for _, finding := range t.AllFindings() {
				if finding.Code == t.Failure.Code {
					failures[i].Advice = finding.Advice
				}
			}
		}
		failures[i].Trials = append(failures[i].Trials, t.Number)
	}
	slices.SortStableFunc(failures, func(a, b Failure) int { return len(b.Trials) - len(a.Trials) })
	return failures, requests
}
