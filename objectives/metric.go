// Package objectives names what a study measures, and says which readings are better and which are acceptable.
//
// One name serves as objective, SLO and JSON key. Times are milliseconds, rates are per second, and the error
// rate is a fraction. A metric that could not be measured is absent, never zero.
package objectives

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
)

// Metrics holds one measurement's readings by name.
type Metrics map[string]float64

type unit int

const (
	plain unit = iota
	milliseconds
	fraction
)

type definition struct {
	unit     unit
	suffix   string
	maximize bool
}

var timings = []string{"ttft", "tpot", "itl", "latency"}

var builtIn = func() map[string]definition {
	all := map[string]definition{
		"throughput":         {suffix: "tok/s", maximize: true},
		"throughput-per-gpu": {suffix: "tok/s", maximize: true},
		"request-rate":       {suffix: "req/s", maximize: true},
		"goodput":            {suffix: "req/s", maximize: true},
		"max-rate":           {suffix: "req/s", maximize: true},
		"max-rate-per-gpu":   {suffix: "req/s", maximize: true},
		"tokens-per-joule":   {suffix: "tok/J", maximize: true},
		"error-rate":         {unit: fraction},
	}
	for _, statistic := range []string{"mean", "p50", "p90", "p95", "p99"} {
		for _, timing := range timings {
			all[statistic+"-"+timing] = definition{unit: milliseconds}
		}
	}
	return all
}()

// UnknownMetricError reports a name that the built-in load test does not measure.
type UnknownMetricError struct {
	Name  string
	Known []string
}

func (e *UnknownMetricError) Error() string { return fmt.Sprintf("unknown metric %q", e.Name) }

// builtInName finds a built-in metric however its name is cased or joined.
func builtInName(name string) (string, error) {
	folded := strings.ReplaceAll(strings.ToLower(name), "_", "-")
	if _, ok := builtIn[folded]; ok {
		return folded, nil
	}
	if slices.Contains(timings, folded) {
		return "", fmt.Errorf("%q needs a statistic, as in mean-%s or p99-%[2]s", name, folded)
	}
	return "", &UnknownMetricError{Name: name, Known: Names()}
}

// Names lists the metrics of the built-in load test.
func Names() []string { return slices.Sorted(maps.Keys(builtIn)) }

// Format writes a reading for people, with its unit and about four significant digits.
func Format(metric string, value float64) string {
	known := builtIn[metric]
	switch {
	case known.unit == milliseconds && value >= 10_000:
		return significant(value/1000) + " s"
	case known.unit == milliseconds:
		return significant(value) + " ms"
	case known.unit == fraction:
		return significant(value*100) + "%"
	}
	return strings.TrimSpace(significant(value) + " " + known.suffix)
}

func significant(value float64) string {
	if value >= 1000 || value <= -1000 {
		return humanize.FormatFloat("#,###.", value)
	}
	return fmt.Sprintf("%.4g", value)
}
