package objectives

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// SLO is a limit on one metric. Limit is in the metric's own unit.
type SLO struct {
	Metric string  `json:"metric"`
	Op     string  `json:"op"` // <, <=, > or >=
	Limit  float64 `json:"limit"`
	// PerRequest marks a limit such as ttft < 2s, which each request keeps or breaks. It defines goodput. A whole
	// run keeps it when its 99th percentile does.
	PerRequest bool `json:"per_request,omitempty"`
}

var (
	sloSyntax     = regexp.MustCompile(`^\s*([^\s<>=]+)\s*(<=|>=|<|>)\s*(\S.*?)\s*$`)
	sloTypography = strings.NewReplacer("≤", "<=", "≥", ">=", "\u00a0", " ")
)

// ParseSLO reads a limit such as "p99-itl < 80ms", "error-rate < 1%" or "throughput >= 500".
// ownMetrics says that the user's own command measures, so that any name may stand on the left.
func ParseSLO(text string, ownMetrics bool) (SLO, error) {
	parts := sloSyntax.FindStringSubmatch(sloTypography.Replace(text))
	if parts == nil {
		return SLO{}, fmt.Errorf("invalid SLO %q: write a metric, one of < <= > >=, and a limit, as in p99-itl < 80ms", text)
	}
	slo := SLO{Metric: parts[1], Op: parts[2]}
	var err error
	switch timing := strings.ToLower(slo.Metric); {
	case ownMetrics:
	case slices.Contains(timings, timing) && slo.Op[0] == '>':
		return SLO{}, fmt.Errorf("SLO %q: a per-request limit must be an upper bound, as in %s < 2s", text, timing)
	case slices.Contains(timings, timing):
		slo.Metric, slo.PerRequest = timing, true
	default:
		if slo.Metric, err = builtInName(slo.Metric); err != nil {
			return SLO{}, err
		}
	}
	if slo.Limit, err = parseLimit(slo.Reads(), parts[3]); err != nil {
		return SLO{}, fmt.Errorf("SLO %q: %w", text, err)
	}
	return slo, nil
}

func parseLimit(metric, text string) (float64, error) {
	known, isBuiltIn := builtIn[metric]
	compact := strings.TrimSuffix(strings.ToLower(strings.ReplaceAll(text, " ", "")), known.suffix)
	number, isPercent := strings.CutSuffix(compact, "%")
	given := plain
	limit, err := strconv.ParseFloat(number, 64)
	if duration, notDuration := time.ParseDuration(compact); err != nil && notDuration == nil {
		given, limit, err = milliseconds, float64(duration)/float64(time.Millisecond), nil
	} else if isPercent {
		given, limit = fraction, limit/100
	}
	switch {
	case err != nil || math.IsNaN(limit) || math.IsInf(limit, 0):
		return 0, fmt.Errorf("invalid limit %q: write a number, a time such as 80ms or 2s, or a percentage", text)
	case !isBuiltIn:
		return limit, nil
	case given != plain && given != known.unit:
		return 0, fmt.Errorf("%s is not measured in the unit of %q", metric, text)
	case limit < 0:
		return 0, fmt.Errorf("%s is never negative", metric)
	case known.unit == fraction && limit > 1:
		return 0, fmt.Errorf("%s is a fraction: write 5%% or 0.05", metric)
	}
	return limit, nil
}

func (s SLO) String() string { return s.Metric + " " + s.Op + " " + Format(s.Reads(), s.Limit) }

// Reads is the metric of a run by which the limit is judged.
func (s SLO) Reads() string {
	if s.PerRequest {
		return "p99-" + s.Metric
	}
	return s.Metric
}

// Met reports whether the readings keep the limit. A metric that was not measured does not.
func (s SLO) Met(metrics Metrics) bool { return s.Excess(metrics) <= 0 }

// Excess says how far the readings are past the limit: at most 0 when it is met, the log of the ratio where there
// is one, and +Inf when the metric is absent. It lets a search tell a near miss from a far one.
func (s SLO) Excess(metrics Metrics) float64 {
	value, measured := metrics[s.Reads()]
	if !measured {
		return math.Inf(1)
	}
	var excess float64
	switch {
	case value > 0 && s.Limit > 0:
		excess = math.Log(value) - math.Log(s.Limit)
	case value != s.Limit:
		excess = (value - s.Limit) / max(math.Abs(value), math.Abs(s.Limit))
	}
	if strings.HasPrefix(s.Op, ">") {
		excess = -excess
	}
	if excess == 0 && !strings.HasSuffix(s.Op, "=") {
		return math.SmallestNonzeroFloat64
	}
	return excess
}

// Unmet lists the limits that the readings break.
func Unmet(limits []SLO, metrics Metrics) []string {
	var broken []string
	for _, limit := range limits {
		if !limit.Met(metrics) {
			broken = append(broken, limit.String())
		}
	}
	return broken
}
