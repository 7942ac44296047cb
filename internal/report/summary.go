package report

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/jedib0t/go-pretty/v6/table"

	"autotune/internal/engine"
	"autotune/internal/store"
	"autotune/spaces"
)

var usualMetrics = []string{"p50-ttft", "p99-ttft", "p50-tpot", "p99-itl", "p50-latency", "p99-latency", "throughput", "error-rate"}

// WriteSummary writes the baseline against the best, and what a user must know before running the command.
func WriteSummary(w io.Writer, s *store.Snapshot) {
	if ended := s.Study.Outcome.Ended; ended != "" {
		fmt.Fprintf(w, "\nEnded after %s: %s.\n", tally(s), ended)
	}
	best := BestOf(s)
	if s.Study.Outcome.Best == 0 {
		writeNothingRan(w, s)
		return
	}
	fmt.Fprintf(w, "\n%s\n\n", comparison(s, best).Render())
	writeWorth(w, best)
	writeFront(w, s, best)
	writeHeldBack(w, best)
	for _, line := range slices.Concat(verdict(s, best), caveats(s, best)) {
		fmt.Fprintln(w, line)
	}
	fmt.Fprintln(w)
}

func tally(s *store.Snapshot) string {
	ended, failures := s.Ended(), map[string]int{}
	for _, t := range ended {
		if t.Failure != nil {
			failures[t.Failure.Code]++
		}
	}
	counted := fmt.Sprintf("%d trials", len(ended))
	if len(ended) == 1 {
		counted = "1 trial"
	}
	if len(failures) > 0 {
		counted += " (" + counts(failures) + ")"
	}
	return counted
}

func counts(byName map[string]int) string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		parts = append(parts, fmt.Sprintf("%d %s", byName[name], name))
	}
	return strings.Join(parts, ", ")
}

func writeNothingRan(w io.Writer, s *store.Snapshot) {
	ended := s.Ended()
	if len(ended) == 0 {
		fmt.Fprintln(w, "No trial has ended, so there is no result.")
		return
	}
	first := ended[0]
	fmt.Fprintf(w, "No configuration could be measured. The first failure (%s): %s\nIts logs are in %s\n", first.Failure.Code, first.Failure.Message, s.LogDir(first.Number))
	fmt.Fprintln(w, first.AllFindings()[0].Advice)
}

// comparison sets the baseline against the best, or against the finalist that failed to beat it.
func comparison(s *store.Snapshot, best Best) table.Writer {
	outcome := s.Study.Outcome
	baseline, other := best.Baseline, best.Configuration
	titles := table.Row{"", fmt.Sprintf("baseline (#%d)", outcome.Baseline), fmt.Sprintf("best (#%d)", best.Trial), "change"}
	switch proof := outcome.Proof; {
	case proof != nil && proof.Trial == 0:
		titles[1], titles[2] = "first", "second"
	case best.Verdict == store.Infeasible:
		titles[2] = fmt.Sprintf("nearest miss (#%d)", best.Trial)
	case best.Verdict == store.KeepBaseline && proof.Trial != outcome.Baseline:
		other, titles[2] = proof.Finalist, fmt.Sprintf("finalist (#%d)", proof.Trial)
	}
	t := newTable(titles, 2, 3, 4)
	var names []string
	for _, objective := range s.Study.Objectives() {
		names = append(names, objective.Metric)
	}
	for _, limit := range outcome.Limits {
		names = append(names, limit.Reads())
	}
	shown := map[string]bool{}
	for _, name := range append(names, usualMetrics...) {
		if _, measured := other.Metrics[name]; !shown[name] && (measured || name == names[0]) {
			shown[name] = true
			t.AppendRow(table.Row{name, reading(baseline.Metrics, name), reading(other.Metrics, name), change(baseline.Metrics, other.Metrics, name)})
		}
	}
	if before, after := s.Trial(outcome.Baseline), s.Trial(best.Trial); best.Gain.Pairs > 0 {
		t.AppendRow(table.Row{"launches averaged", best.Gain.Pairs, best.Gain.Pairs, ""})
	} else if after != nil && before.Requests != nil && after.Requests != nil {
		t.AppendRow(table.Row{"requests measured", before.Requests.OK, after.Requests.OK, ""})
		if metric := names[0]; after.Intervals[metric].Samples > 0 {
			t.AppendRow(table.Row{metric + ", 95% within", relativeInterval(before.Metrics[metric], before.Intervals[metric]), relativeInterval(after.Metrics[metric], after.Intervals[metric]), ""})
		}
	}
	t.AppendSeparator()
	params := maps.Clone(baseline.Params)
	maps.Copy(params, other.Params)
	for _, name := range slices.Sorted(maps.Keys(params)) {
		t.AppendRow(table.Row{name, setting(baseline.Params, name), setting(other.Params, name), ""})
	}
	return t
}

func writeWorth(w io.Writer, best Best) {
	if len(best.Worth) < 2 {
		return
	}
	t := newTable(table.Row{"flag", "worth about", ""}, 2)
	for _, worth := range best.Worth {
		gain, fate := "-", "dropped"
		if worth.Gain > 0 {
			gain = fmt.Sprintf("%.2fx", worth.Gain)
		}
		if worth.Kept {
			fate = strings.TrimSuffix("kept: "+worth.Needed, ": ")
		}
		t.AppendRow(table.Row{worth.Param, gain, fate})
	}
	fmt.Fprintf(w, "%s\n\n", t.Render())
}

func writeFront(w io.Writer, s *store.Snapshot, best Best) {
	if len(best.Front) == 0 || best.Trial == 0 {
		return
	}
	first, second := s.Study.Objective.Metric, s.Study.Second.Metric
	t := newTable(table.Row{first, second, "the Pareto front, by the search's readings"}, 1, 2)
	for _, point := range best.Front {
		t.AppendRow(table.Row{reading(point.Metrics, first), reading(point.Metrics, second), engine.Printable(Result(point))})
	}
	fmt.Fprintf(w, "%s\n\n", t.Render())
}

func setting(config spaces.Config, name string) string {
	if value := config[name]; !value.IsNull() {
		return engine.Printable(value.String())
	}
	return "not set"
}
