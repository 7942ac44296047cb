package objectives

import "slices"

// RequestLimits returns the most milliseconds that one request may take, by timing, from the SLOs that were written
// without a statistic. They define goodput.
func RequestLimits(slos []SLO) map[string]float64 {
	limits := map[string]float64{}
	for _, slo := range slos {
		if earlier, twice := limits[slo.Metric]; slo.PerRequest && (!twice || slo.Limit < earlier) {
			limits[slo.Metric] = slo.Limit
		}
	}
	return limits
}

// Sustained reports whether one level of load keeps the SLOs. Unless an SLO limits failures, under 1% of its
// requests may fail.
func Sustained(slos []SLO, metrics Metrics) bool {
	return Unmet(slos, metrics) == nil && (limitsErrors(slos) || metrics["error-rate"] < maxErrorRate)
}

func limitsErrors(slos []SLO) bool {
	return slices.ContainsFunc(slos, func(s SLO) bool { return s.Metric == "error-rate" })
}
