package page

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"autotune/internal/report/chart"
	"autotune/internal/report/evidence"
	"autotune/objectives"
)

const (
	timeLayout = "2 Jan 2006, 15:04 MST"
	absent     = "–"
)

var (
	sideTones   = []chart.Tone{chart.Baseline, chart.Best}
	timingNames = map[string]string{"ttft": "Time to first token", "tpot": "Time per output token", "itl": "Inter-token latency", "latency": "End-to-end latency"}
	// The built-in metrics that are no times, for a reader who has not used autotune.
	metricNames = map[string]string{
		"throughput": "output tokens per second", "request-rate": "requests per second", "error-rate": "failed requests",
		"goodput": "requests per second within the limits", "max-rate": "highest load within the limits",
	}
)

func explain(metric string) string {
	if _, timing, _ := strings.Cut(metric, "-"); (objectives.Objective{Metric: metric}).IsLatency() {
		return strings.ToLower(timingNames[timing])
	}
	return metricNames[metric]
}

func join(separator string, parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), separator)
}

func count(n int, singular string) string {
	return humanize.Comma(int64(n)) + " " + english.PluralWord(n, singular, map[string]string{"launch": "launches", "GPU": "GPUs"}[singular])
}

func reading(metrics objectives.Metrics, name string) string {
	if value, measured := metrics[name]; measured {
		return objectives.Format(name, value)
	}
	return absent
}

func formatRatio(ratio float64) string { return fmt.Sprintf("%.2f×", ratio) }

func percent(share float64) string { return fmt.Sprintf("%.3g%%", share) }

func goal(r *evidence.Report) string {
	var parts []string
	for _, o := range r.Objectives {
		parts = append(parts, map[bool]string{false: "lowest ", true: "highest "}[o.Maximize]+o.Metric)
	}
	return strings.Join(parts, " and ")
}

func trialCount(r *evidence.Report) string {
	if launches := len(r.Trials); r.Compared {
		return count(launches, "launch")
	}
	return count(r.Status.Ended, "trial")
}

func metricAxis(o objectives.Objective) chart.Axis {
	return chart.Axis{
		Label:  o.Metric + map[bool]string{false: ", lower is better", true: ", higher is better"}[o.Maximize],
		Format: ticksOf(o.Metric), MayBeLog: true,
	}
}

// ticksOf labels an axis. Its times turn to seconds sooner than a reading's, so that 5,000 ms never stands beside 10 s.
func ticksOf(metric string) func(float64) string {
	return func(value float64) string {
		if value >= 1000 && (objectives.Objective{Metric: metric}).IsLatency() {
			return withUnit(" s")(value / 1000)
		}
		return objectives.Format(metric, value)
	}
}

// clockAxis picks the unit in which ticks fall on round numbers, and returns it in seconds.
func clockAxis(label string, longest float64) (axis chart.Axis, unit float64) {
	name, unit := "s", 1.0
	if longest > 3*3600 {
		name, unit = "h", 3600
	} else if longest > 180 {
		name, unit = "min", 60
	}
	return chart.Axis{Label: label, FromZero: true, Format: withUnit(" " + name)}, unit
}

func withUnit(unit string) func(float64) string {
	return func(value float64) string { return fmt.Sprintf("%.4g%s", value, unit) }
}

func trialNumbers(trials []int) string {
	const most = 12
	var parts []string
	for _, number := range trials[:min(len(trials), most)] {
		parts = append(parts, fmt.Sprint("#", number))
	}
	if len(trials) > most {
		parts = append(parts, fmt.Sprintf("and %d more", len(trials)-most))
	}
	return strings.Join(parts, ", ")
}

var bracketedUUID = regexp.MustCompile(` \((GPU|MIG)-[^)]*\)`)

// gpuCounts shortens a study's list of GPUs to a count of each model.
func gpuCounts(listed string) string {
	counts := map[string]int{}
	for name := range strings.SplitSeq(bracketedUUID.ReplaceAllString(listed, ""), ", ") {
		counts[name]++
	}
	names := slices.Sorted(maps.Keys(counts))
	for i, name := range names {
		if counts[name] > 1 {
			names[i] = fmt.Sprintf("%d x %s", counts[name], name)
		}
	}
	return strings.Join(names, ", ")
}
