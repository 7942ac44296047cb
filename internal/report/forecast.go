package report

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/jedib0t/go-pretty/v6/table"

	"autotune/internal/predict"
	"autotune/internal/termtext"
	"autotune/objectives"
	"autotune/spaces"
)

var forecastMetrics = []string{"mean-ttft", "p99-ttft", "mean-tpot", "p99-itl", "p99-latency", "throughput", "request-rate", "max-rate"}

// WriteForecast writes a prediction. The goal's metrics come first, and a ranking shows what it changes from the baseline.
func WriteForecast(w io.Writer, f *predict.Forecast, baseline spaces.Config, goal []string) {
	lines := [][2]string{{"Command", f.Command}, {"Runs on", fmt.Sprintf("%d x %s", f.GPUs, f.GPU)}, {"Workload", f.Workload}, {"Based on", f.Basis}}
	if f.Capacity != nil {
		lines = append(lines, [2]string{"Capacity", "predicted: " + DescribeCapacity(*f.Capacity)})
	}
	for i, note := range f.Notes {
		lines = append(lines, [2]string{map[bool]string{true: "Notes"}[i == 0], note})
	}
	WriteLabelled(w, lines)

	t := newTable(table.Row{"", "predicted", "90% interval"}, 2, 3)
	for _, name := range distinct(slices.Concat(goal, forecastMetrics)) {
		if interval, has := f.Intervals[name]; has {
			t.AppendRow(table.Row{name, reading(f.Metrics, name), objectives.Format(name, interval.Low) + " to " + objectives.Format(name, interval.High)})
		}
	}
	if t.Length() > 0 {
		fmt.Fprintf(w, "\n%s\n", t.Render())
	}
	if len(f.Ranking) > 0 {
		writeRanking(w, f.Ranking, baseline, distinct(goal))
	}
	fmt.Fprintln(w, "\nThese figures are predicted, not measured.")
}

func distinct(names []string) (kept []string) {
	for _, name := range names {
		if !slices.Contains(kept, name) {
			kept = append(kept, name)
		}
	}
	return kept
}

func writeRanking(w io.Writer, ranking []predict.Ranked, baseline spaces.Config, goal []string) {
	header, sized := table.Row{"", "GPUs"}, ranking[0].Capacity != nil && ranking[0].Capacity.GPUs > 0
	for _, name := range goal {
		header = append(header, name)
	}
	if sized {
		header = append(header, "replicas", "GPUs in all", "cost/M tokens")
	}
	var numeric []int
	for i := range header {
		numeric = append(numeric, i+1)
	}
	t := newTable(append(header, "changes"), numeric...)
	for i, r := range ranking {
		row := table.Row{i + 1, r.GPUs}
		for _, name := range goal {
			row = append(row, reading(r.Metrics, name))
		}
		if c := r.Capacity; sized && c.GPUs == 0 {
			row = append(row, "-", "-", "-")
		} else if sized {
			row = append(row, c.Replicas, c.GPUs, strings.Replace(fmt.Sprintf("%.3f", c.CostPerMillionTokens), "0.000", "-", 1))
		}
		t.AppendRow(append(row, termtext.Printable(describeRanked(r, baseline))))
	}
	fmt.Fprintf(w, "\nThe best predicted settings for each layout and precision:\n\n%s\n\nThe first is:\n  %s\n", t.Render(), termtext.Printable(ranking[0].Command))
}

func describeRanked(r predict.Ranked, baseline spaces.Config) string {
	var changes []string
	for _, name := range ParamNames(r.Params) {
		if !r.Params[name].Equal(baseline[name]) {
			changes = append(changes, name+"="+Setting(r.Params, name))
		}
	}
	if changes == nil {
		changes = []string{"none"}
	}
	if r.Lossy != nil {
		changes = append(changes, "(lossy)")
	}
	if r.Unmet != nil {
		changes = append(changes, "(breaks "+strings.Join(r.Unmet, ", ")+")")
	}
	return strings.Join(changes, " ")
}
