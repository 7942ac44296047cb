package study

import "time"

// launchTime is what one more launch is expected to take.
func (h *history) launchTime() time.Duration {
	typical := h.TypicalTrial()
	if baseline := h.Baseline(); typical == 0 && baseline != nil {
		typical = time.Duration(baseline.StartSeconds * float64(time.Second))
	}
	return typical + h.TypicalWait()
}

// hasTimeForLaunch reports whether one more launch would end before the deadline.
func (h *history) hasTimeForLaunch() bool {
	return h.Study.Deadline.IsZero() || time.Until(h.Study.Deadline) > h.launchTime()
}

// searchEnd is when the search must make way for confirmation, which gets at most half of the time. The baseline's
// launches may be far slower than a typical one, so they are counted apart.
func (h *history) searchEnd() time.Time {
	const margin = 1.25 // for launches that take longer than the last, and for the stress test
	deadline, baseline := h.Study.Deadline, h.Baseline()
	if deadline.IsZero() || baseline == nil {
		return deadline
	}
	pair := h.launchTime() + max(h.launchTime(), baseline.WithoutCalibration())
	reserve := time.Duration(margin * float64(h.Study.Confirm) * float64(pair))
	return deadline.Add(-min(reserve, deadline.Sub(h.plan.Made)/2))
}

// stressTime bounds each of a finalist's stress tests.
func (h *history) stressTime() time.Duration {
	const usual, shareOfTimeLeft = time.Minute, 20
	limit := max(usual, h.launchTime()/2)
	if deadline := h.Study.Deadline; !deadline.IsZero() {
		limit = min(limit, max(time.Until(deadline)/shareOfTimeLeft, time.Second))
	}
	return limit.Round(time.Second)
}
