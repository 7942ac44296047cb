package report

import (
	"fmt"
	"io"

	"github.com/jedib0t/go-pretty/v6/table"

	"autotune/internal/loadgen"
	"autotune/internal/trial"
	"autotune/objectives"
)

// Bench is the result of a load test alone.
type Bench struct {
	Requests   trial.Requests     `json:"requests"`
	Metrics    objectives.Metrics `json:"metrics"`
	Errors     map[string]int     `json:"errors"`
	FirstError string             `json:"first_error,omitempty"`
	Warnings   []string           `json:"warnings,omitempty"`
	Model      string             `json:"model"`
	Workload   string             `json:"workload"`
	Seconds    float64            `json:"seconds"`
}

// BenchOf describes a load test's result.
func BenchOf(model string, result *loadgen.Result) Bench {
	return Bench{
		Requests: trial.Requests{Sent: result.Sent, OK: result.OK, Failed: result.Failed},
		Metrics:  result.Metrics, Errors: result.Errors, FirstError: result.FirstError, Warnings: result.Warnings,
		Model: model, Workload: result.Workload, Seconds: result.Elapsed.Seconds(),
	}
}

// WriteBench writes a load test's result for people.
func WriteBench(w io.Writer, b Bench) {
	lines := [][2]string{
		{"Model", b.Model},
		{"Workload", b.Workload},
		{"Requests", fmt.Sprintf("%d sent, %d ok, %d failed, in %s", b.Requests.Sent, b.Requests.OK, b.Requests.Failed, briefly(seconds(b.Seconds)))},
		{"Errors", counts(b.Errors)},
		{"", b.FirstError},
	}
	if b.Requests.OK == 0 {
		WriteLabelled(w, lines)
		return
	}
	WriteLabelled(w, append(lines, [2]string{"Throughput", reading(b.Metrics, "throughput") + ", " + reading(b.Metrics, "request-rate")}))
	t := newTable(table.Row{"", "mean", "p50", "p90", "p95", "p99"}, 2, 3, 4, 5, 6)
	for _, timing := range []string{"ttft", "tpot", "itl", "latency"} {
		row := table.Row{timing}
		for _, statistic := range []string{"mean", "p50", "p90", "p95", "p99"} {
			row = append(row, reading(b.Metrics, statistic+"-"+timing))
		}
		t.AppendRow(row)
	}
	fmt.Fprintf(w, "\n%s\n", t.Render())
}
