package report

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"autotune/internal/record"
	"autotune/objectives"
	"autotune/spaces"
)

// confirmedStudy has three pairs, in which the finalist's first token comes sooner and its others later.
func confirmedStudy() *record.Snapshot {
	s := &record.Snapshot{Study: record.Study{
		Objective: objectives.Objective{Metric: "p99-ttft"}, FirstTrial: 1, Outcome: record.Outcome{Baseline: 1, Best: 2, Feasible: true, Ended: "done"},
	}}
	for pair := range 4 {
		for i, side := range []record.Side{record.SideBaseline, record.SideFinalist} {
			t := record.Trial{Number: len(s.Trials) + 1, State: record.OK, Params: spaces.Config{"seqs": spaces.Number(float64(1 + 7*i)), "same": spaces.Number(1)}}
			t.Command, t.Metrics = "serve "+t.Params.String(), objectives.Metrics{"p99-ttft": float64(400 - 300*i + pair), "p50-tpot": 10 + 3.6*float64(i)}
			if pair > 0 {
				t.Phase, t.Role = record.PhaseConfirm, &record.Role{Finalist: "f", Side: side, Pair: pair}
			}
			s.Trials = append(s.Trials, t)
		}
	}
	s.Study.Outcome.Confirmation = &record.Confirmation{
		Verdict: record.Improved, Trial: 2, Launches: 3, Baseline: s.Trial(1).Configuration(), Finalist: s.Trial(2).Configuration(),
		Gains: []objectives.Comparison{{Estimate: 4, Low: 2, High: 8, Better: true, Pairs: 3}},
	}
	return s
}

func TestSummaryOpensWithTheAccount(t *testing.T) {
	undecided := func(s *record.Snapshot) {
		c := s.Study.Outcome.Confirmation
		c.Verdict, c.PairsNeeded, c.Gains[0].Low, c.Gains[0].Better = record.KeepBaseline, 12, 0.5, false
	}
	for name, c := range map[string]struct {
		change     func(*record.Snapshot)
		want, lack string
	}{
		"a gain with a cost": {func(*record.Snapshot) {}, "confirm it. Changed seqs: 1 -> 8 Gains p99-ttft: 400 ms -> 100 ms (-75.0%) Got worse p50-tpot: 10 ms -> 13.6 ms (+36.0%)", "same:"},
		"no cost": {func(s *record.Snapshot) {
			for _, trial := range s.Trials {
				trial.Metrics["p50-tpot"] = 10
			}
		}, "Got worse nothing that 3 pairs of fresh launches show", "unconfirmed"},
		"unconfirmed":  {func(s *record.Snapshot) { s.Study.Outcome.Confirmation = nil }, "(-75.0%, unconfirmed) Got worse p50-tpot: 10 ms -> 13.6 ms (+36.0%, unconfirmed)", "Switch"},
		"inconclusive": {undecided, "Inconclusive: keep your current configuration until more pairs decide. Changed nothing", "Gains"},
		"inconclusive comparison": {func(s *record.Snapshot) {
			undecided(s)
			s.Study.Compared, s.Study.Outcome.Confirmation.Verdict = true, record.NoDifference
		}, "(-75.0%, inconclusive)", "Neither"},
		"own command failed": {func(s *record.Snapshot) {
			first := s.Trial(1)
			first.State, first.Failure = record.Failed, &record.Failure{Code: record.RequestErrors}
			s.Study.Outcome.Baseline, s.Study.Outcome.Confirmation = 2, &record.Confirmation{Verdict: record.KeepBaseline, Trial: 2, Baseline: s.Trial(2).Configuration()}
		}, "in place of your own. Changed seqs: 1 -> 8 Your own command failed (request-errors)", "your current"},
	} {
		s := confirmedStudy()
		c.change(s)
		var summary strings.Builder
		WriteSummary(&summary, s)
		if opening, _, _ := strings.Cut(strings.Join(strings.Fields(summary.String()), " "), "─"); !strings.Contains(opening, c.want) || strings.Contains(opening, c.lack) {
			t.Errorf("%s:\n%s", name, &summary)
		}
	}
}

func TestTheObjectivesIntervalIsTheConfirmations(t *testing.T) {
	s := confirmedStudy()
	s.Study.Outcome.Confirmation.Gains[0] = objectives.Comparison{Estimate: 4, Low: 0.5, High: 32, Pairs: 3}
	want := Change{Metric: "p99-ttft", Ratio: 0.25, Low: 1.0 / 32, High: 2, Confidence: 0.95, Maximize: new(false)}
	if diff := cmp.Diff(want, ChangesOf(s, BestOf(s))[0]); diff != "" {
		t.Error(diff)
	}
}

func TestAWarningIsGivenOnce(t *testing.T) {
	s := confirmedStudy()
	s.Trial(1).Findings = []record.Finding{{Code: record.NoisyHost, Evidence: "another process ran"}}
	s.Trial(2).Warnings = []string{"another process ran", "a flag was ignored", "a flag was ignored"}
	var summary strings.Builder
	WriteSummary(&summary, s)
	if text := summary.String(); strings.Count(text, "another process ran") != 1 || strings.Count(text, "a flag was ignored") != 1 {
		t.Error(text)
	}
}

func TestStatusShowsAConfirmedResultBesideTheSearch(t *testing.T) {
	s := confirmedStudy()
	s.Running, s.Study.Outcome.Ended = true, ""
	var status strings.Builder
	WriteStatus(&status, s, s.Trial(1).Started)
	if text := status.String(); !strings.Contains(text, "single readings\nVerdict    improved") || !strings.Contains(text, Stands) {
		t.Error(text)
	}
}

func TestCommandsAreComparedFlagByFlag(t *testing.T) {
	got := flagChanges(record.Configuration{Command: "serve m -ngl -1 --eager --seqs=1 --same 2"}, record.Configuration{Command: "serve n -ngl 9 --same 2 --seqs 4"})
	if diff := cmp.Diff([]FlagChange{{"--eager", "set", "not set"}, {"--seqs", "1", "4"}, {"-ngl", "-1", "9"}, {"command", "serve m", "serve n"}}, got); diff != "" {
		t.Error(diff)
	}
}
