package study

import (
	"cmp"
	"slices"

	"autotune/internal/bias"
	"autotune/internal/record"
	"autotune/objectives"
	"autotune/search"
	"autotune/spaces"
)

const (
	// hopelessGain is a reading in the search so far behind the baseline's that pairs would be wasted on it.
	hopelessGain = 0.8
	// nearMiss is how far past a limit one reading may be by chance, as a log ratio: twice the usual noise.
	nearMiss = 0.16
)

// decide brings the outcome up to date with the trials.
func (h *history) decide() {
	goal, outcome := h.plan.Goal, &h.Study.Outcome
	knownSlow := outcome.Slow
	*outcome = record.Outcome{Limits: goal.SLOs, Confirmation: outcome.Confirmation, SearchEnded: outcome.SearchEnded}
	trials := h.trainingSet()
	if len(trials) == 0 || trials[0].State != record.OK {
		return
	}
	baseline := trials[0]
	outcome.Baseline = baseline.Number
	if c := outcome.Confirmation; c != nil && !h.Study.Compared && h.Damaging()(c.Lossy) { // as after the limit was lowered
		outcome.Confirmation = nil
	}
	outcome.Slow = bias.SlowWorkers(trials, goal.First(), h.domain())
	for _, slow := range outcome.Slow {
		if !slices.ContainsFunc(knownSlow, func(known record.SlowWorker) bool { return known.Where.String() == slow.Where.String() }) {
			h.log.Warn(slow.Describe(goal.First().Metric))
		}
	}
	outcome.Limits = goal.Limits(h.normalize(baseline, baseline.Metrics))
	// The user's own command stands under --lossless, whatever it holds.
	lossless := slices.DeleteFunc(slices.Clone(trials), func(t *record.Trial) bool { return len(t.Lossy) > 0 && (t != baseline || !h.plan.Options.Lossless) })
	if h.plan.Options.Lossless {
		trials = lossless
	}
	if guide := h.guide(); guide != nil {
		outcome.Modelled, outcome.Settles = guide.Known(), h.plan.EndsWhenConverged()
	}
	best, feasible := h.recommend(trials)
	outcome.Best, outcome.Feasible = cmp.Or(best, baseline).Number, feasible // nil if the baseline has failed since, and nothing else has run
	if len(lossless) < len(trials) {
		if best, feasible := h.recommend(lossless); feasible {
			outcome.Lossless = best.Number
		}
	}
	if len(goal.Objectives) > 1 {
		for _, i := range search.Front(h.searchArgs(h.domain(), trials)) {
			outcome.Front = append(outcome.Front, trials[i].Number)
		}
	}
}

// dropUnconfirmed lets the search's own result show again, unless pairs have decided another.
func (h *history) dropUnconfirmed() {
	if outcome := &h.Study.Outcome; !outcome.Confirmation.IsConfirmed() {
		outcome.Confirmation = nil
	}
}

// normalize returns a trial's readings as a usual worker would have given them. What is stored and shown stays as measured.
func (h *history) normalize(t *record.Trial, readings objectives.Metrics) objectives.Metrics {
	if h.Trial(t.Number) != t { // another study's trial says nothing of its workers now
		return readings
	}
	return bias.Normalize(h.Study.Outcome.Slow, t.Where, readings)
}

// recommend returns the best of some trials and whether it meets the limits, or nil if none was measured.
func (h *history) recommend(among []*record.Trial) (*record.Trial, bool) {
	i, feasible := search.Recommend(h.searchArgs(h.domain(), among))
	if i < 0 {
		return nil, false
	}
	return among[i], feasible
}

// pickFinalist returns the best trial but the baseline, by the search's readings alone. It does so even where the
// baseline read best: a machine that slows down would have favoured it. The first finalist may be a near miss.
func (h *history) pickFinalist(rejected []spaces.Config) *record.Trial {
	trials := h.comparable()
	baseline, damaging := trials[0], h.Damaging()
	trials = slices.DeleteFunc(trials, func(t *record.Trial) bool {
		return t != baseline && (damaging(t.Lossy) || slices.ContainsFunc(rejected, t.Has) || h.plan.Options.Lossless && len(t.Lossy) > 0)
	})
	pick, feasible := h.recommend(trials)
	if pick == baseline {
		pick, feasible = h.recommend(slices.DeleteFunc(trials, func(t *record.Trial) bool { return t.Has(baseline.Params) }))
	}
	if pick == nil {
		return nil
	}
	if !feasible && (len(rejected) > 0 || !h.isNearMiss(pick)) || !h.hasChance(pick) {
		return nil
	}
	return pick
}

// hasChance is false for a trial so far behind a baseline that meets the limits that pairs would be wasted on it.
func (h *history) hasChance(t *record.Trial) bool {
	baseline := h.comparable()[0]
	before, after := h.normalize(baseline, baseline.Metrics), h.normalize(t, t.Metrics)
	return objectives.Unmet(h.Study.Outcome.Limits, before) != nil || slices.ContainsFunc(h.plan.Goal.Objectives, func(objective objectives.Objective) bool {
		gain, isRatio := objective.Gain(before, after)
		return !isRatio || gain >= hopelessGain
	})
}

// isNearMiss reports whether a trial is past no limit by more than one reading may be by chance.
func (h *history) isNearMiss(t *record.Trial) bool {
	return !slices.ContainsFunc(h.Study.Outcome.Limits, func(limit objectives.SLO) bool { return limit.Excess(h.normalize(t, t.Metrics)) > nearMiss })
}

// unchallenged is the confirmation where nothing was worth launching against the baseline. It is nil if the search's
// own result must stand: a nearest miss, or a winner that there was no time to confirm.
func (h *history) unchallenged() *record.Confirmation {
	outcome := h.Study.Outcome
	if !outcome.Feasible || outcome.Best != outcome.Baseline {
		return nil
	}
	kept := h.baselineLaunch().Configuration(h.Baseline().Metrics)
	return &record.Confirmation{Verdict: record.KeepBaseline, Baseline: kept, Finalist: kept, Trial: outcome.Baseline}
}
