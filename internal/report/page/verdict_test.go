package page

import (
	"strings"
	"testing"
	"time"

	"autotune/internal/record"
	"autotune/internal/report/evidence"
	"autotune/objectives"
)

func TestAFinalistThatIsTurnedDownIsNotCalledBetter(t *testing.T) {
	slo := objectives.SLO{Metric: "p99-itl", Op: "<", Limit: 50}
	s := &record.Snapshot{Study: record.Study{Objective: objectives.Objective{Metric: "p50-ttft"}, FirstTrial: 1}}
	for pair := range 4 {
		for i, side := range []record.Side{record.SideBaseline, record.SideFinalist} {
			trial := record.Trial{Number: len(s.Trials) + 1, State: record.OK, Command: "serve " + string(side)}
			if trial.Metrics = (objectives.Metrics{"p50-ttft": float64(400 - 300*i + pair), "p99-itl": float64(49 + 30*i)}); pair > 0 {
				trial.Phase, trial.Role = record.PhaseConfirm, &record.Role{Finalist: "f", Side: side, Pair: pair}
			}
			s.Trials = append(s.Trials, trial)
		}
	}
	s.Study.Outcome = record.Outcome{Baseline: 1, Best: 2, Feasible: true, Ended: "done", Limits: []objectives.SLO{slo}, Confirmation: &record.Confirmation{
		Verdict: record.KeepBaseline, Trial: 2, Baseline: s.Trial(1).Configuration(), Finalist: s.Trial(2).Configuration(), Unmet: []string{slo.String()},
		Gains: []objectives.Comparison{{Estimate: 4, Low: 2, High: 8, Better: true, Pairs: 3}},
		Limits: []record.LimitCheck{{
			SLO: slo, Baseline: record.Standing{Status: record.LimitClose, Mean: new(49.0), Low: new(45.0), High: new(53.0)}, Finalist: record.Standing{Status: record.LimitBroken},
		}},
	}}
	var markdown strings.Builder
	if err := Report(evidence.Of(s, time.Time{})).WriteMarkdown(&markdown); err != nil {
		t.Fatal(err)
	}
	if text := markdown.String(); strings.Contains(text, "(better)") || !strings.Contains(text, "| too close to call (45 ms to 53 ms) | broken |") {
		t.Error(text)
	}
}
