package evidence

import (
	"cmp"
	"slices"
	"time"

	"autotune/internal/record"
	"autotune/internal/report"
	"autotune/objectives"
	"autotune/spaces"
)

// Trial is one launch, without its timelines.
type Trial struct {
	Number  int                `json:"number"`
	Phase   record.Phase       `json:"phase"`
	Part    string             `json:"part"` // the phase, with a confirmation's pair and side
	State   record.State       `json:"state"`
	Where   string             `json:"where,omitempty"`
	Params  spaces.Config      `json:"params,omitempty"`
	Metrics objectives.Metrics `json:"metrics,omitempty"`
	Problem string             `json:"problem,omitempty"`
	// Predicted is what the performance model expected before the launch.
	Predicted objectives.Metrics `json:"predicted,omitempty"`
	// Excluded says why it stopped counting when the goal or space changed.
	Excluded record.Exclusion `json:"excluded,omitempty"`
	// FalseStart marks a trial from before the study began anew, and Slow one on a worker that reads worse than others.
	FalseStart bool `json:"false_start,omitempty"`
	Slow       bool `json:"slow_worker,omitempty"`
	// Searched marks a measured trial of the baseline or the search, and Feasible one of those that meets the limits.
	Searched bool `json:"searched,omitempty"`
	Feasible bool `json:"fit,omitempty"`
	// BestSoFar marks a feasible trial that read better on the first objective than all that had ended before it.
	BestSoFar bool    `json:"best_so_far,omitempty"`
	Seconds   float64 `json:"seconds,omitempty"`
	// EndedAt counts the seconds in which some trial ran, so it leaves out pauses and counts overlaps once.
	EndedAt float64 `json:"ended_at_seconds,omitempty"`
}

func trialsOf(s *record.Snapshot) []Trial {
	trials, ends := make([]Trial, len(s.Trials)), endTimes(report.CurrentTrials(s))
	for i := range s.Trials {
		t := &s.Trials[i]
		trials[i] = Trial{
			Number: t.Number, Phase: t.Phase, Part: report.PhaseOf(t), State: t.State, Where: t.Where.String(), Params: t.Params, Metrics: t.Metrics, Problem: report.ProblemOf(s, t),
			Predicted: t.Predicted, Excluded: t.Excluded, Seconds: t.Seconds, EndedAt: ends[t.Number], FalseStart: t.Number < s.Study.FirstTrial,
			Slow: slices.ContainsFunc(s.Study.Outcome.Slow, func(slow record.SlowWorker) bool { return slow.Where.Overlaps(t.Where) }),
		}
	}
	searched := s.Ended()
	slices.SortStableFunc(searched, func(a, b *record.Trial) int { return cmp.Compare(ends[a.Number], ends[b.Number]) })
	objective := s.Study.Objective
	var best *record.Trial
	for _, t := range searched {
		value, measured := t.Metrics[objective.Metric]
		if t.State != record.OK || !measured {
			continue
		}
		row := &trials[t.Number-1]
		row.Searched, row.Feasible = true, objectives.Unmet(s.Study.Outcome.Limits, t.Metrics) == nil
		if row.Feasible && (best == nil || order(objective, value, best.Metrics[objective.Metric]) < 0) {
			row.BestSoFar, best = true, t
		}
	}
	return trials
}

// endTimes gives each trial's end in seconds of running time, without pauses.
func endTimes(trials []*record.Trial) map[int]float64 {
	slices.SortStableFunc(trials, func(a, b *record.Trial) int { return a.Started.Compare(b.Started) })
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
