package report

import (
	"strings"
	"testing"

	"autotune/internal/record"
	"autotune/objectives"
	"autotune/spaces"
)

func TestRemarksKeepACommandApartFromItsText(t *testing.T) {
	s := &record.Snapshot{Study: record.Study{
		Objective: objectives.Objective{Metric: "cost"},
		Outcome:   record.Outcome{Baseline: 1, Best: 2, Lossless: 1, Feasible: true},
	}}
	for i, command := range []string{"serve --share 100%", "serve --fp8"} {
		reading := record.Reading{Metrics: objectives.Metrics{"cost": float64(2 - i)}}
		s.Trials = append(s.Trials, record.Trial{Number: i + 1, State: record.OK, Command: command, Reading: reading})
	}
	s.Trial(2).Lossy, s.Trial(2).Warnings = []string{"fp8=true"}, []string{"5% failed"}

	var summary strings.Builder
	WriteSummary(&summary, s)
	if !strings.Contains(summary.String(), "Note: 5% failed\n") || !strings.Contains(summary.String(), "cost 2:\n  serve --share 100%\n") {
		t.Errorf("the summary is:\n%s", &summary)
	}
	remarks := Remarks(s, BestOf(s))
	if last := remarks[len(remarks)-1]; last.Command != "serve --share 100%" || strings.Contains(last.Text, "serve") {
		t.Errorf("the last remark is %+v", last)
	}
}

func TestParamNamesIsASortedUnion(t *testing.T) {
	one := spaces.Number(1)
	if got := strings.Join(ParamNames(spaces.Config{"c": one, "a": one}, nil, spaces.Config{"b": one, "a": one}), " "); got != "a b c" {
		t.Errorf("got %q", got)
	}
}
