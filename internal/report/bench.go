package report

import (
	"fmt"
	"io"
	"maps"
	"math"
	"slices"

	"github.com/jedib0t/go-pretty/v6/table"

	"autotune/internal/capacity"
	"autotune/internal/loadgen"
	"autotune/internal/record"
	"autotune/objectives"
)

// Bench is the result of a load test alone.
type Bench struct {
	Requests   record.Requests    `json:"requests"`
	Metrics    objectives.Metrics `json:"metrics"`
	Errors     map[string]int     `json:"errors"`
	FirstError string             `json:"first_error,omitempty"`
	Warnings   []string           `json:"warnings,omitempty"`
	Model      string             `json:"model"`
	Workload   string             `json:"workload"`
	Seconds    float64            `json:"seconds"`

	PromptTokens int                        `json:"prompt_tokens,omitempty"`
	OutputTokens int                        `json:"output_tokens,omitempty"`
	Intervals    map[string]record.Interval `json:"intervals,omitempty"`
	Classes      map[string]record.Class    `json:"classes,omitempty"`
	Levels       []record.Level             `json:"levels,omitempty"`
	Curve        capacity.Curve             `json:"curve,omitempty"`
	Client       record.Client              `json:"client,omitzero"`
}

// BenchOf describes a load test's result.
func BenchOf(model string, result *loadgen.Result) Bench {
	return Bench{
		Requests: record.Requests{Sent: result.Sent, OK: result.OK, Failed: result.Failed},
		Metrics:  result.Metrics, Errors: result.Errors, FirstError: result.FirstError, Warnings: result.Warnings,
		Model: model, Workload: result.Workload, Seconds: result.Elapsed.Seconds(),
		PromptTokens: result.PromptTokens, OutputTokens: result.OutputTokens,
		Intervals: result.Intervals, Classes: result.Classes, Levels: result.Levels, Client: result.Client,
	}
}

// WriteBench writes a load test's result for people. A curve comes first, and marks the rates that miss an SLO.
func WriteBench(w io.Writer, b Bench, slos []objectives.SLO) {
	if b.Curve != nil {
		writeCurves(w, []Side{{Configuration: record.Configuration{Curve: b.Curve}}}, capacity.Limits(slos))
	}
	lines := [][2]string{
		{"Model", b.Model},
		{"Workload", b.Workload},
		{"Requests", fmt.Sprintf("%d sent, %d ok, %d failed, in %s", b.Requests.Sent, b.Requests.OK, b.Requests.Failed, Duration(b.Seconds))},
		{"Errors", counts(b.Errors)},
		{"", b.FirstError},
	}
	if b.Requests.OK == 0 {
		WriteLabelled(w, lines)
		return
	}
	lines = append(lines, [2]string{"Throughput", reading(b.Metrics, "throughput") + ", " + reading(b.Metrics, "request-rate")})
	for _, rate := range [][2]string{{"Goodput", "goodput"}, {"Max rate", "max-rate"}} {
		if _, measured := b.Metrics[rate[1]]; measured {
			lines = append(lines, [2]string{rate[0], reading(b.Metrics, rate[1])})
		}
	}
	WriteLabelled(w, lines)
	tooFew := writeTimings(w, "", b.Metrics, b.Intervals)
	for _, name := range slices.Sorted(maps.Keys(b.Classes)) {
		class := b.Classes[name]
		tooFew = writeTimings(w, fmt.Sprintf("%s (%d ok)", name, class.OK), class.Metrics, class.Intervals) || tooFew
	}
	if tooFew {
		fmt.Fprintln(w, "\n* too few samples for a confidence interval: a p99 needs 368, a p95 72 and a p90 36")
	}
}

// writeTimings writes a table of times with the 95% interval of each percentile, and reports whether any rests on too few requests.
func writeTimings(w io.Writer, title string, metrics objectives.Metrics, intervals map[string]record.Interval) (tooFew bool) {
	t := newTable(table.Row{title, "mean", "p50", "p90", "p95", "p99"}, 2, 3, 4, 5, 6)
	for _, timing := range Timings {
		values, ranges := table.Row{timing, reading(metrics, "mean-"+timing)}, table.Row{"  95% interval", ""}
		for _, percentile := range []string{"p50-", "p90-", "p95-", "p99-"} {
			value, interval := reading(metrics, percentile+timing), intervals[percentile+timing]
			if interval.TooFew {
				value, tooFew = "*"+value, true
			}
			values, ranges = append(values, value), append(ranges, relativeInterval(metrics[percentile+timing], interval))
		}
		t.AppendRow(values)
		if intervals["p50-"+timing].Samples > 0 {
			t.AppendRow(ranges)
		}
	}
	fmt.Fprintf(w, "\n%s\n", t.Render())
	return tooFew
}

func relativeInterval(value float64, interval record.Interval) string {
	switch {
	case interval.Low == nil || interval.High == nil:
		return "too few samples"
	case value == 0:
		return "-"
	}
	percent := func(bound float64) float64 { return 100 * math.Abs(bound/value-1) }
	return fmt.Sprintf("-%.0f%% +%.0f%%", percent(*interval.Low), percent(*interval.High))
}
