package study

import (
	"fmt"
	"math"
	"slices"
	"time"

	"autotune/internal/plan"
	"autotune/internal/record"
	"autotune/internal/trial"
)

// margin allows for a launch that takes longer than those before it.
const margin = 1.15

func withMargin(d time.Duration) time.Duration { return time.Duration(margin*float64(d)) + time.Second }

func (h *history) pace() record.Pace { return h.Pace(h.plan.LongestStart()) }

// hasTimeFor reports whether work of that length would end before the deadline.
func (h *history) hasTimeFor(work time.Duration) bool {
	return h.Study.Deadline.IsZero() || time.Until(h.Study.Deadline) > work
}

// searchEnd is when the search must make way for confirmation. That gets its usual pairs and its curves if they take at
// most half of the time, and its fewest pairs and a quality check in any case, as the last trial may be the first lossy one to lead.
func (h *history) searchEnd() time.Time {
	deadline := h.Study.Deadline
	if deadline.IsZero() {
		return deadline
	}
	pair := withMargin(h.pace().Pair())
	usual, fewest := time.Duration(h.Study.Confirm)*pair, time.Duration(h.plan.FewestPairs())*pair
	if fewest > 0 {
		usual, fewest = usual+h.qualityTime(), fewest+h.qualityTime()
	}
	return deadline.Add(-max(min(usual+h.curveTime(), deadline.Sub(h.plan.Made)/2), fewest))
}

// trialDeadline is the search's end, unless that is for pairs and there is nothing to confirm yet.
func (h *history) trialDeadline() time.Time {
	if h.hasFinalist() || h.Study.Confirm == 0 {
		return h.searchEnd()
	}
	return h.Study.Deadline
}

// hasFinalist reports whether some trial is worth the pairs that time would be kept for.
func (h *history) hasFinalist() bool {
	damaging := h.Damaging()
	return slices.ContainsFunc(h.Ended(), func(t *record.Trial) bool {
		return t.State == record.OK && t != h.Baseline() && !damaging(t.Lossy) && h.hasChance(t)
	})
}

// shortestConfirmation is the time for the fewest pairs, and a finalist's quality check.
func (h *history) shortestConfirmation() time.Duration {
	return time.Duration(h.plan.FewestPairs())*h.pace().Pair() + h.qualityTime()
}

// outOfTime says why no further search trial should begin, or returns "".
func (h *history) outOfTime() string {
	if h.Study.Deadline.IsZero() {
		return ""
	}
	if last := h.Trial(len(h.Trials)); last != nil && last.Calibration != nil && last.Calibration.NeededSeconds > 0 && last.Started.After(h.plan.Made) {
		return h.tooLittleTime(time.Duration(last.Calibration.NeededSeconds * float64(time.Second)))
	}
	pace := h.pace()
	needed := pace.Measured + h.shortestConfirmation()
	switch tooLate := h.Baseline() != nil && !h.hasFinalist() && h.Study.Confirm > 0 && !h.hasTimeFor(needed); {
	case tooLate && len(h.comparable()) == 1:
		return h.tooLittleTime(needed)
	case tooLate, time.Until(h.trialDeadline()) <= pace.Measured:
		return plan.ErrOutOfTime.Error()
	}
	return ""
}

func (h *history) tooLittleTime(needed time.Duration) string {
	advice := rerunWith(needed)
	if h.Baseline() == nil {
		advice += ", or shorten the load test with --prompt-tokens, --output-tokens or --requests"
	} else {
		advice += ", or with --confirm 0 to search without confirming"
	}
	return "the deadline leaves too little time for a confirmed answer; " + advice
}

func rerunWith(needed time.Duration) string {
	const spare = 1.25
	return fmt.Sprintf("run the same command with --time %.0fm or more", math.Ceil(spare*needed.Minutes()))
}

// warnIfPairsCannotFit speaks up before a pair, where launches have become too slow for the pairs that were planned.
func (h *history) warnIfPairsCannotFit(pair int) (warned bool) {
	needed := time.Duration(h.plan.FewestPairs()-pair+1) * h.pace().Pair()
	if needed <= 0 || h.hasTimeFor(needed) {
		return false
	}
	h.log.Warn(fmt.Sprintf("launches now take longer than planned, so fewer than %d pairs fit before the deadline; to finish them, %s", h.plan.FewestPairs(), rerunWith(needed+h.pace().Measured)))
	return true
}

// timeLimit lets the baseline's trial fit its load test to the deadline. It is nil without one.
func (h *history) timeLimit() *trial.TimeLimit {
	if h.Study.Deadline.IsZero() {
		return nil
	}
	limit := &trial.TimeLimit{Left: time.Until(h.Study.Deadline), Launches: 1, LongestStart: h.plan.LongestStart()}
	if h.Study.Confirm > 0 {
		limit.Launches += 1 + 2*h.plan.FewestPairs()
	}
	return limit
}

// stressTime bounds each of a finalist's two stress tests, by a small part of the time that its pairs leave over.
func (h *history) stressTime() time.Duration {
	const usual, shareOfSpareTime = time.Minute, 5
	limit := max(usual, h.pace().Measured/2)
	if deadline := h.Study.Deadline; !deadline.IsZero() {
		spare := time.Until(deadline) - h.shortestConfirmation()
		limit = min(limit, max(spare/shareOfSpareTime, time.Second))
	}
	return limit.Round(time.Second)
}

// hasAblated reports whether a winner is already confirmed, so that further pairs only shorten its command.
func (h *history) hasAblated() bool {
	last := h.Ended()[len(h.Ended())-1]
	return slices.ContainsFunc(h.Trials[last.Number:], func(t record.Trial) bool { return t.Role.Is(record.SideAblation) })
}
