package objectives

import (
	"fmt"
	"strconv"
	"strings"
)

// Objective is the metric that a study improves, and the direction that is better.
type Objective struct {
	Metric   string `json:"metric"`
	Maximize bool   `json:"maximize"`
}

// Parse reads an objective: a built-in metric, or min:NAME or max:NAME.
// ownMetrics says that the user's own command measures, so that any name may follow a direction.
func Parse(text string, ownMetrics bool) (Objective, error) {
	direction, name, directed := strings.Cut(text, ":")
	if !directed {
		direction, name = "", text
	}
	direction, name = strings.ToLower(strings.TrimSpace(direction)), strings.TrimSpace(name)
	if name == "" || directed && direction != "min" && direction != "max" {
		return Objective{}, fmt.Errorf("invalid objective %q: write a metric, min:NAME or max:NAME", text)
	}
	if directed && ownMetrics {
		return Objective{Metric: name, Maximize: direction == "max"}, nil
	}
	metric, err := builtInName(name)
	if err != nil && ownMetrics {
		return Objective{}, fmt.Errorf("a measure command's metric needs a direction: min:%s or max:%[1]s", name)
	} else if err != nil {
		return Objective{}, err
	}
	objective := Objective{Metric: metric, Maximize: builtIn[metric].maximize}
	if directed && objective.Maximize != (direction == "max") {
		return Objective{}, fmt.Errorf("%s would optimize for the worst %s: write %[2]s alone", text, metric)
	}
	return objective, nil
}

// String writes the objective as Parse reads it.
func (o Objective) String() string {
	if known, ok := builtIn[o.Metric]; ok && known.maximize == o.Maximize {
		return o.Metric
	}
	if o.Maximize {
		return "max:" + o.Metric
	}
	return "min:" + o.Metric
}

// IsLatency reports whether the objective is one of the built-in times.
func (o Objective) IsLatency() bool { return builtIn[o.Metric].unit == milliseconds }

// Percentile is 99 for p99-ttft, and 0 for an objective that is no percentile.
func (o Objective) Percentile() float64 {
	statistic, _, _ := strings.Cut(o.Metric, "-")
	percentile, err := strconv.ParseFloat(strings.TrimPrefix(statistic, "p"), 64)
	if err != nil || !o.IsLatency() {
		return 0
	}
	return percentile
}

// Gain is the ratio of two readings, above 1 when the candidate is better.
// There is none unless both are positive.
func (o Objective) Gain(baseline, candidate Metrics) (float64, bool) {
	before, after := baseline[o.Metric], candidate[o.Metric]
	if before <= 0 || after <= 0 {
		return 0, false
	}
	if o.Maximize {
		return after / before, true
	}
	return before / after, true
}
