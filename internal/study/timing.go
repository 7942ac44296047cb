package study

import (
	"errors"
	"slices"
	"time"

	"autotune/objectives"
)

var errOutOfTime = errors.New("no more trials fit before the deadline")

// launchTime is what one more launch is expected to take.
func (s *Study) launchTime() time.Duration {
	typical := s.state.TypicalTrial()
	if baseline := s.state.Trial(s.state.Study.Outcome.Baseline); typical == 0 && baseline != nil {
		typical = time.Duration(baseline.StartSeconds * float64(time.Second))
	}
	return typical + s.state.TypicalWait()
}

// fits reports whether so many launches would end before the deadline.
func (s *Study) fits(launches int) bool {
	deadline := s.state.Study.Deadline
	return deadline.IsZero() || time.Until(deadline) > time.Duration(launches)*s.launchTime()
}

// searchEnd is when the search must make way for confirmation, which gets at most half of the time. The baseline's
// launches may be far slower than a typical one, so they are counted apart.
func (s *Study) searchEnd() time.Time {
	const margin = 1.25 // for launches that take longer than the last, and for the stress test
	deadline := s.state.Study.Deadline
	baseline := s.state.Trial(s.state.Study.Outcome.Baseline)
	if deadline.IsZero() || baseline == nil {
		return deadline
	}
	pair := s.launchTime() + max(s.launchTime(), baseline.WithoutCalibration())
	reserve := time.Duration(margin * float64(s.options.Confirm) * float64(pair))
	return deadline.Add(-min(reserve, deadline.Sub(s.begun)/2))
}

// stressTime bounds each of a finalist's stress tests.
func (s *Study) stressTime() time.Duration {
	const usual, shareOfTimeLeft = time.Minute, 20
	limit := max(usual, s.launchTime()/2)
	if deadline := s.state.Study.Deadline; !deadline.IsZero() {
		limit = min(limit, max(time.Until(deadline)/shareOfTimeLeft, time.Second))
	}
	return limit.Round(time.Second)
}

// cutoffs are the readings at which a search trial is not worth finishing: twice as bad as the best that keeps the
// limits, or as a limit. While no trial keeps them, every one runs to its end, so that the nearest miss is known.
func (s *Study) cutoffs() []objectives.SLO {
	const factor = 2
	outcome := s.state.Study.Outcome
	if !outcome.Feasible || s.options.NoEarlyStop || s.goal.searchesLoad() {
		return nil
	}
	cutoffs := slices.Clone(outcome.Limits)
	if objective := s.goal.first(); len(s.goal.objectives) == 1 {
		op := map[bool]string{true: ">=", false: "<="}[objective.Maximize]
		cutoffs = append(cutoffs, objectives.SLO{Metric: objective.Metric, Op: op, Limit: s.state.Trial(outcome.Best).Metrics[objective.Metric]})
	}
	for i := range cutoffs {
		if cutoffs[i].Limit *= factor; cutoffs[i].Op[0] == '>' {
			cutoffs[i].Limit /= factor * factor
		}
	}
	return cutoffs
}
