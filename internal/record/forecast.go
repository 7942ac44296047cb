package record

import (
	"cmp"
	"math"
	"slices"
	"time"
)

// Forecast is the launches that a study is expected to make from now on, the running ones included.
type Forecast struct{ Search, Pairs, Ablations int }

// Launches counts them all.
func (f Forecast) Launches() int { return f.Search + 2*f.Pairs + f.Ablations }

// Forecast takes the best configuration so far for the winner. A search that may converge is counted to its budget, unless a model steers it.
func (s *Snapshot) Forecast(now time.Time) (f Forecast) {
	study, pace := s.Study, s.Pace(0)
	if study.Outcome.SearchEnded == "" && !study.Compared {
		f.Search = math.MaxInt32
		for _, most := range []int{study.Budget, study.SpaceSize} {
			if most > 0 {
				f.Search = min(f.Search, max(most-len(s.Ended()), 0))
			}
		}
		if study.Outcome.Settles {
			const usualTrials, fewestLeft = 6, 2
			f.Search = min(f.Search, max(usualTrials-len(s.Ended()), fewestLeft))
		}
		if end := cmp.Or(study.SearchEnd, study.Deadline); !end.IsZero() && pace.Search > 0 {
			f.Search = min(f.Search, max(study.Jobs, 1)*int(max(end.Sub(now)+s.runningFor(now, pace), 0)/pace.Search))
		}
	}
	// A baseline that has beaten more trials than are left will most likely stay ahead, and then needs no pairs.
	baseline, best := s.Baseline(), s.Trial(study.Outcome.Best)
	if holds := best == baseline && !study.Compared && f.Search < len(s.Ended())-1; baseline != nil && best != nil && study.Confirm > 0 && !holds {
		f.Pairs, f.Ablations = s.confirmationLeft(baseline, best)
	}
	return f
}

// confirmationLeft counts the finalist's pairs, the launches without each of its flags, and the shorter command's pairs.
func (s *Snapshot) confirmationLeft(baseline, best *Trial) (pairs, ablations int) {
	// With usual noise, a gain of clearGain takes the fewest pairs, and one below likelyGain is not confirmed.
	const fewestPairs, clearGain, likelyGain = 3, 1.6, 1.15
	// A flag takes one launch or two. The shorter command gets pairs only if some flag after the first is dropped.
	const launchesPerFlag, keptShare = 1.5, 0.6
	gain, _ := s.Study.Objective.Gain(baseline.Metrics, best.Metrics)
	if pairs = s.Study.Confirm; s.Study.Sequential && gain >= clearGain {
		pairs = fewestPairs
	}
	changed := 0
	for name, value := range best.Params {
		if !value.Equal(baseline.Params[name]) && !slices.Contains(s.Study.Outcome.Modelled, name) {
			changed++
		}
	}
	shorter := 0
	if s.Study.Ablates && gain >= likelyGain && changed > 1 {
		ablations = int(launchesPerFlag * float64(changed))
		shorter = int(math.Round(float64(pairs) * (1 - math.Pow(keptShare, float64(changed-1)))))
	}
	// The launches since the search tell which of the three steps is under way.
	var paired, ablated int
	for _, t := range slices.Backward(s.Trials) {
		if t.Role == nil || s.Study.Outcome.SearchEnded == "" && !s.Study.Compared {
			break
		}
		if done := t.State == OK || t.State == Failed; done && t.Role.Side == SideAblation {
			ablated++
		} else if done && ablated == 0 {
			paired++
		}
	}
	switch left := max(pairs-paired/2, 1); {
	case ablated == 0:
		return left + shorter, ablations
	case paired == 0:
		return shorter, max(ablations-ablated, 0)
	default:
		return left, 0
	}
}

// runningFor is the part of the forecast's first launches that is behind us.
func (s *Snapshot) runningFor(now time.Time, pace Pace) (spent time.Duration) {
	last := s.Trial(len(s.Trials))
	if last == nil {
		return 0
	}
	if last.State == Running {
		spent = min(now.Sub(last.Started), pace.Measured)
	}
	if last.Role != nil && last.Role.Side != SideAblation { // half of its pair may have ended
		for _, t := range s.Trials[max(len(s.Trials)-2, 0):] {
			if t.State == OK && t.Role != nil && t.Role.Pair == last.Role.Pair && t.Role.Finalist == last.Role.Finalist {
				spent += pace.Pair() / 2
			}
		}
	}
	return spent % max(pace.Pair(), 1)
}

// ExpectedEnd is when the study's forecast launches will have ended, or its deadline. It is zero while that cannot be told.
func (s *Snapshot) ExpectedEnd(now time.Time) time.Time {
	pace, deadline, f := s.Pace(0), s.Study.Deadline, s.Forecast(now)
	if pace.Search == 0 || f.Search == math.MaxInt32 {
		return deadline
	}
	jobs := max(s.Study.Jobs, 1) // only the search's launches run side by side
	left := time.Duration((f.Search+jobs-1)/jobs)*pace.Search + time.Duration(f.Pairs)*pace.Pair() + time.Duration(f.Ablations)*pace.Finalist
	if f.Pairs > 0 || s.Study.Confirm == 0 { // the pairs measure the curves
		left += s.Study.CurveTime
	}
	if end := now.Add(max(left-s.runningFor(now, pace), 0)); deadline.IsZero() || end.Before(deadline) {
		return end
	}
	return deadline
}
