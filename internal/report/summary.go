package report

import (
	"cmp"
	"encoding/json"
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
	if best.Trial == 0 {
		writeNothingRan(w, s)
		return
	}
	fmt.Fprintf(w, "\n%s\n\n", comparison(s, best).Render())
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
}

func comparison(s *store.Snapshot, best Best) table.Writer {
	baseline, title := best.Baseline, "best"
	if best.Verdict == Infeasible {
		title = "nearest miss"
	}
	t := newTable(table.Row{"", fmt.Sprintf("baseline (#%d)", s.Study.Outcome.Baseline), fmt.Sprintf("%s (#%d)", title, best.Trial), "change"}, 2, 3, 4)
	names := []string{s.Study.Objective.Metric}
	for _, limit := range s.Study.Outcome.Limits {
		names = append(names, limit.Reads())
	}
	before, after := s.Trial(s.Study.Outcome.Baseline), s.Trial(best.Trial)
	shown := map[string]bool{}
	for i, name := range append(names, usualMetrics...) {
		if _, measured := best.Metrics[name]; measured && !shown[name] {
			shown[name] = true
			t.AppendRow(table.Row{name, reading(baseline.Metrics, name), reading(best.Metrics, name), change(baseline.Metrics, best.Metrics, name)})
		}
		if interval, has := after.Intervals[name]; has && i == 0 {
			t.AppendRow(table.Row{"  95% within", relativeInterval(before.Metrics[name], before.Intervals[name]), relativeInterval(after.Metrics[name], interval), ""})
		}
	}
	if before.Requests != nil && after.Requests != nil {
		t.AppendRow(table.Row{"requests measured", before.Requests.OK, after.Requests.OK, ""})
	}
	t.AppendSeparator()
	params := maps.Clone(best.Params)
	maps.Copy(params, baseline.Params)
	for _, name := range slices.Sorted(maps.Keys(params)) {
		t.AppendRow(table.Row{name, setting(baseline.Params, name), setting(best.Params, name), ""})
	}
	return t
}

func setting(config spaces.Config, name string) string {
	if value := config[name]; !value.IsNull() {
		return engine.Printable(value.String())
	}
	return "not set"
}

func verdict(s *store.Snapshot, best Best) []string {
	switch {
	case best.Verdict == Infeasible:
		return []string{fmt.Sprintf("Verdict: infeasible. No trial met every limit; the nearest miss breaks %s.", strings.Join(best.Unmet, " and ")), "Nearest miss: " + Result(best.Configuration)}
	case best.Trial == s.Study.Outcome.Baseline:
		return []string{"Verdict: unconfirmed. No trial did better than the baseline within the limits."}
	}
	lines := []string{"Verdict: unconfirmed. Each side was measured once, and the best of many noisy trials looks better than it is."}
	if broken := unmet(s, s.Trial(s.Study.Outcome.Baseline)); len(broken) > 0 {
		lines = append(lines, fmt.Sprintf("The baseline breaks %s.", strings.Join(broken, " and ")))
	}
	return lines
}

func caveats(s *store.Snapshot, best Best) []string {
	var lines []string
	winner := s.Trial(best.Trial)
	if first := s.Ended()[0]; first.Failure != nil && (first.Command != best.Baseline.Command || first.Command == "") {
		lines = append(lines, fmt.Sprintf("Your own command failed (%s), so trial %d is the baseline.", first.Failure.Code, s.Study.Outcome.Baseline))
	}
	if winner.Context > 0 {
		lines = append(lines, fmt.Sprintf("The context length was lowered to %d tokens so that the server starts.", winner.Context))
	}
	if metric := s.Study.Objective.Metric; winner.Intervals[metric].TooFew {
		lines = append(lines, fmt.Sprintf("Note: %s rests on %d samples, too few to give it an upper bound; raise --requests.", metric, winner.Intervals[metric].Samples))
	}
	for _, warning := range winner.Warnings {
		lines = append(lines, "Note: "+warning)
	}
	for _, gpu := range winner.GPUs {
		if len(gpu.Throttling) > 0 {
			lines = append(lines, fmt.Sprintf("Note: %s was throttled during this trial (%s).", gpu.UUID, strings.Join(gpu.Throttling, ", ")))
		}
	}
	if len(best.Lossy) > 0 {
		lines = append(lines, fmt.Sprintf("This is lossy, and may change the model's answers: %s.", strings.Join(best.Lossy, ", ")))
	}
	if lossless, metric := best.Lossless, s.Study.Objective.Metric; lossless != nil {
		lines = append(lines, fmt.Sprintf("The best lossless one has %s %s:", metric, reading(lossless.Metrics, metric)), "  "+Result(*lossless))
	}
	if len(s.Study.Variables) > 0 && best.Command != "" {
		lines = append(lines, "Secrets are left out of the command. Before you run it, export "+strings.Join(s.Study.Variables, " and ")+".")
	}
	return lines
}

// Result is a configuration's command or, where no server is launched, its parameters as JSON.
func Result(c Configuration) string {
	params, _ := json.Marshal(c.Params) // they were stored as JSON
	return cmp.Or(c.Command, string(params))
}
