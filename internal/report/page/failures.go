package page

import (
	"fmt"
	"maps"
	"slices"

	"autotune/internal/record"
	"autotune/internal/report/evidence"
)

func failures(r *evidence.Report) Section {
	s := Section{ID: "failures", Title: "Failures"}
	if len(r.Trials) == 0 {
		return s
	}
	failed, discarded := 0, 0
	for _, f := range r.Failures {
		failed += len(f.Trials)
	}
	for _, t := range r.Trials {
		if t.FalseStart {
			discarded++
		}
	}
	text := fmt.Sprintf("%d of %s failed.", failed, count(len(r.Trials)-discarded, "launch"))
	if failed == 0 {
		text = "No launch failed."
	}
	if discarded > 0 {
		text += " This excludes " + count(discarded, "launch") + " from a failed first attempt, after which the study restarted."
	}
	if stopped := r.Status.Trials[record.Stopped]; stopped > 0 {
		text += " The search stopped " + count(stopped, "trial") + " early that could no longer win."
	}
	s.Blocks = []Block{{Text: text}, {Facts: factsOf(r.Failures)}}
	t := &Table{Columns: []Column{{Title: "Failed requests, by cause"}, {Title: "in all launches", Numeric: true}}}
	for _, cause := range slices.Sorted(maps.Keys(r.RequestErrors)) {
		t.add(Cell{Text: cause}, Cell{Text: count(r.RequestErrors[cause], "request")})
	}
	s.addTables(t)
	return s
}

func findings(r *evidence.Report) Section {
	s := Section{ID: "findings", Title: "Findings"}
	add := func(heading string, found []record.Finding) {
		var facts []Fact
		for _, f := range found {
			facts = append(facts, Fact{Label: string(f.Code), Text: f.Evidence, Detail: f.Advice})
		}
		if facts != nil {
			s.Blocks = append(s.Blocks, Block{Heading: heading}, Block{Facts: facts})
		}
	}
	add("Bottlenecks in the baseline", r.Findings)
	if len(r.Sides) > 1 {
		add("Bottlenecks in the "+r.Sides[1].Title, r.Sides[1].Findings)
	}
	if len(r.OtherFindings) > 0 {
		s.Blocks = append(s.Blocks, Block{Heading: "Seen in other launches"}, Block{Facts: factsOf(r.OtherFindings)})
	}
	if s.Blocks == nil && len(r.Sides) > 0 {
		s.Blocks = []Block{{Text: "The logs and metrics showed no known problems."}}
	}
	return s
}

func factsOf(causes []evidence.Cause) (facts []Fact) {
	for _, c := range causes {
		facts = append(facts, Fact{Label: string(c.Code) + ", " + count(len(c.Trials), "launch"), Text: trialNumbers(c.Trials) + "; the first: " + c.Message, Detail: c.Advice})
	}
	return facts
}
