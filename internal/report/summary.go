package report

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/jedib0t/go-pretty/v6/table"

	"autotune/internal/diagnose"
	"autotune/internal/record"
	"autotune/internal/termtext"
)

// WriteSummary writes the baseline against the best, and what a user must know before running the command.
func WriteSummary(w io.Writer, s *record.Snapshot) {
	if ended := s.Study.Outcome.Ended; ended != "" {
		fmt.Fprintf(w, "\nEnded after %s: %s.\n", trialCounts(s), ended)
		writeStageTimes(w, s)
		writeModelRecord(w, s)
	}
	best := BestOf(s)
	if s.Study.Outcome.Best == 0 {
		writeNothingRan(w, s)
		return
	}
	if s.Study.Outcome.Ended == record.OnlyBaseline {
		last := s.Ended()[len(s.Ended())-1]
		fmt.Fprintf(w, "There is no verdict, as nothing could be compared with the baseline. The last trial's logs are in %s\n", s.LogDir(last.Number))
		return
	}
	fmt.Fprintf(w, "\nVerdict: %s.\n%s.\n", Conclusion(best), Headline(s, best))
	for _, topic := range Account(s, best) {
		for _, line := range topic.Lines {
			fmt.Fprintf(w, "  %-13s %s\n", topic.Label, termtext.Printable(line.Text("->")))
			topic.Label = ""
		}
	}
	explainVerdict(s, best).write(w)
	fmt.Fprintf(w, "%s\n\n", comparison(s, best).Render())
	writeCurves(w, CurveSides(s, best), CurveLimits(s), LatencyObjectives(s.Study.Objectives())...)
	writeAblations(w, best)
	writeFront(w, s, best)
	if len(best.Findings) > 0 {
		fmt.Fprint(w, "Bottlenecks in the baseline:\n\n")
		WriteFindings(w, best.Findings)
		fmt.Fprintln(w)
	}
	if notes := caveats(s, best); notes != nil {
		notes.write(w)
	}
}

func (r remarks) write(w io.Writer) {
	for _, remark := range r {
		if fmt.Fprintln(w, remark.Text); remark.Command != "" {
			fmt.Fprintln(w, "  "+remark.Command)
		}
	}
	fmt.Fprintln(w)
}

func trialCounts(s *record.Snapshot) string {
	ended, failures := s.Ended(), map[string]int{}
	for _, t := range ended {
		if t.Failure != nil {
			failures[string(t.Failure.Code)]++
		}
	}
	counted := strconv.Itoa(len(ended)) + " " + english.PluralWord(len(ended), "trial", "")
	if len(failures) > 0 {
		counted += " (" + counts(failures) + ")"
	}
	return counted
}

func counts[K ~string](byName map[K]int) string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		parts = append(parts, fmt.Sprintf("%d %s", byName[name], name))
	}
	return strings.Join(parts, ", ")
}

func writeNothingRan(w io.Writer, s *record.Snapshot) {
	ended := s.Ended()
	if len(ended) == 0 {
		fmt.Fprintln(w, "No trial has ended, so there is no result.")
		return
	}
	first := ended[0]
	fmt.Fprintf(w, "No configuration could be measured. The first failure (%s): %s\nIts logs are in %s\n", first.Failure.Code, first.Failure.Message, s.LogDir(first.Number))
	fmt.Fprintln(w, diagnose.AllFindings(first.Reading)[0].Advice)
}

func comparison(s *record.Snapshot, best Best) table.Writer {
	outcome := s.Study.Outcome
	baseline, other := SidesOf(s, best)
	t := newTable(table.Row{"", baseline.Title, other.Title, "change"}, 2, 3, 4)
	names := KeyMetrics(s, other.Metrics)
	for _, name := range names {
		t.AppendRow(table.Row{name, reading(baseline.Metrics, name), reading(other.Metrics, name), change(baseline.Metrics, other.Metrics, name)})
	}
	if before, after := s.Trial(outcome.Baseline), s.Trial(best.Trial); best.Gain.Pairs > 0 {
		t.AppendRow(table.Row{"launches averaged", best.Gain.Pairs, best.Gain.Pairs, ""})
	} else if after != nil && before.Requests != nil && after.Requests != nil {
		t.AppendRow(table.Row{"requests measured", before.Requests.OK, after.Requests.OK, ""})
		if metric := names[0]; after.Intervals[metric].Samples > 0 {
			t.AppendRow(table.Row{metric + ", 95% interval", relativeInterval(before.Metrics[metric], before.Intervals[metric]), relativeInterval(after.Metrics[metric], after.Intervals[metric]), ""})
		}
	}
	t.AppendSeparator()
	for _, name := range ParamNames(baseline.Params, other.Params) {
		from, to := Setting(baseline.Params, name), Setting(other.Params, name)
		t.AppendRow(table.Row{name, from, to, map[bool]string{true: "changed"}[from != to]})
	}
	return t
}

func writeAblations(w io.Writer, best Best) {
	if len(best.Ablations) < 2 {
		return
	}
	t := newTable(table.Row{"flag", "estimated gain", ""}, 2)
	for _, ablation := range best.Ablations {
		gain, outcome := "-", "dropped"
		if ablation.Gain > 0 {
			gain = fmt.Sprintf("%.2fx", ablation.Gain)
		}
		if ablation.Predicted && ablation.Gain > 0 {
			gain = "predicted " + gain
		}
		if ablation.Kept {
			outcome = strings.TrimSuffix("kept: "+ablation.Needed, ": ")
		}
		t.AppendRow(table.Row{ablation.Param, gain, outcome})
	}
	fmt.Fprintf(w, "%s\n\n", t.Render())
}

func writeFront(w io.Writer, s *record.Snapshot, best Best) {
	if len(best.Front) == 0 || best.Trial == 0 {
		return
	}
	first, second := s.Study.Objective.Metric, s.Study.Second.Metric
	t := newTable(table.Row{first, second, "Pareto front (as measured in the search)"}, 1, 2)
	for _, point := range best.Front {
		t.AppendRow(table.Row{reading(point.Metrics, first), reading(point.Metrics, second), termtext.Printable(Result(point))})
	}
	fmt.Fprintf(w, "%s\n\n", t.Render())
}

// writeStageTimes says where the trials' time went, the longest stage first. Trials side by side each count.
func writeStageTimes(w io.Writer, s *record.Snapshot) {
	seconds := map[string]float64{}
	for _, t := range s.Trials {
		for stage, spent := range t.StageSeconds {
			seconds[stage] += spent
		}
	}
	var parts []string
	for _, stage := range slices.SortedFunc(maps.Keys(seconds), func(a, b string) int { return cmp.Compare(seconds[b], seconds[a]) }) {
		parts = append(parts, stage+" "+Duration(seconds[stage]))
	}
	if parts != nil {
		fmt.Fprintf(w, "Time by stage: %s.\n", strings.Join(parts, ", "))
	}
}
