package page

import (
	"fmt"
	"maps"
	"slices"

	"autotune/internal/diagnose"
	"autotune/internal/report/evidence"
	"autotune/internal/store"
)

func failures(r *evidence.Report) Section {
	s := Section{ID: "failures", Title: "Failures"}
	if len(r.Trials) == 0 {
		return s
	}
	var facts []Fact
	failed := 0
	for _, f := range r.Failures {
		failed += len(f.Trials)
		facts = append(facts, Fact{Label: f.Code + ", " + count(len(f.Trials), "launch"), Text: numbers(f.Trials) + ". The first: " + f.Message, Detail: f.Advice})
	}
	text := fmt.Sprintf("%d of %s failed.", failed, count(len(r.Trials), "launch"))
	if failed == 0 {
		text = "No launch failed."
	}
	if stopped := r.Status.Trials[store.Stopped]; stopped > 0 {
		text += " The search stopped " + count(stopped, "trial") + " early, with no chance left to win."
	}
	s.Blocks = []Block{{Text: text}, {Facts: facts}}
	t := &Table{Columns: []Column{{Title: "Failed requests, by cause"}, {Title: "in all launches", Numeric: true}}}
	for _, cause := range slices.Sorted(maps.Keys(r.RequestErrors)) {
		t.add(Cell{Text: cause}, Cell{Text: count(r.RequestErrors[cause], "request")})
	}
	if len(t.Rows) > 0 {
		s.Blocks = append(s.Blocks, Block{Table: t})
	}
	return s
}

func findings(r *evidence.Report) Section {
	s := Section{ID: "findings", Title: "Findings"}
	add := func(heading string, found []diagnose.Finding) {
		var facts []Fact
		for _, f := range found {
			facts = append(facts, Fact{Label: f.Code, Text: f.Evidence, Detail: f.Advice})
		}
		if facts != nil {
			s.Blocks = append(s.Blocks, Block{Heading: heading}, Block{Facts: facts})
		}
	}
	add("What held the baseline back", r.Findings)
	if len(r.Sides) > 1 {
		add("What holds back the "+r.Sides[1].Title, r.Sides[1].Findings)
	}
	if s.Blocks == nil && len(r.Sides) > 0 {
		s.Blocks = []Block{{Text: "The logs and readings showed none of the known faults."}}
	}
	return s
}
