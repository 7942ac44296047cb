package objectives

const (
	maxErrorRate        = 0.01
	minThroughputShare  = 0.9
	maxTimePerTokenRise = 1.5
)

// GuardRails returns the limits that rule out a false gain, such as a first token that comes sooner because the server
// drops requests. They are relative to the baseline: at most 1 more failed request in 100 and, for a latency objective,
// at most 10% less throughput and 50% more time per token. SLOs replace them, except that failures stay bounded
// unless an SLO limits them. No guard rail is set on a metric that the baseline lacks.
func GuardRails(objective Objective, slos []SLO, baseline Metrics) []SLO {
	var rails []SLO
	add := func(metric, op string, limit float64) {
		if _, measured := baseline[metric]; measured {
			rails = append(rails, SLO{Metric: metric, Op: op, Limit: limit})
		}
	}
	if !limitsErrors(slos) {
		add("error-rate", map[bool]string{true: "<", false: "<="}[len(slos) == 0], baseline["error-rate"]+maxErrorRate)
	}
	if len(slos) == 0 && objective.IsLatency() {
		add("throughput", ">=", minThroughputShare*baseline["throughput"])
		add("mean-tpot", "<=", maxTimePerTokenRise*baseline["mean-tpot"])
	}
	return rails
}
