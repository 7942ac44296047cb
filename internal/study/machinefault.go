package study

import (
	"fmt"
	"regexp"
	"slices"

	"autotune/internal/record"
)

// suspiciousStreak is how many servers in a row must fail to start in one way before the machine is suspected.
const suspiciousStreak = 4

var digits = regexp.MustCompile(`\d+`)

// sameFailure ignores ports, process ids, sizes and times, which differ between two showings of one fault.
func sameFailure(a, b *record.Trial) bool {
	return a.Failure != nil && b.Failure != nil && digits.ReplaceAllString(a.Failure.Message, "") == digits.ReplaceAllString(b.Failure.Message, "")
}

// onWorker lists the ended trials of one worker.
func (s *Study) onWorker(where *record.Where) []*record.Trial {
	return slices.DeleteFunc(s.state.Ended(), func(t *record.Trial) bool { return s.options.Workers.Spread() && !t.Where.Overlaps(where) })
}

// startFailures lists a worker's last search trials that failed to start in one way, latest first.
// They may be followed by the check of the baseline that they led to.
func (s *Study) startFailures(where *record.Where, check ...*record.Trial) (streak []*record.Trial) {
	for _, t := range slices.Backward(s.onWorker(where)) {
		if slices.Contains(check, t) {
			continue
		}
		if t.Phase != record.PhaseSearch || t.StartSeconds > 0 || t.Failure == nil || len(streak) > 0 && !sameFailure(t, streak[0]) {
			break
		}
		streak = append(streak, t)
	}
	return streak
}

// suspectWorker finds a worker on which the baseline should be launched again, to tell a fault of the machine (a
// model that has gone, a GPU that another has taken) from faults of configurations. Each false alarm doubles its
// patience with that worker.
func (s *Study) suspectWorker() (*record.Where, bool) {
	if s.engine == nil {
		return nil, false
	}
	var seen []*record.Where
	for _, last := range slices.Backward(s.state.Ended()) {
		isChecked := func(fl *flight) bool { return fl.phase == record.PhaseBaseline && fl.near.Overlaps(last.Where) }
		if slices.ContainsFunc(seen, last.Where.Overlaps) || slices.ContainsFunc(s.underWay(), isChecked) {
			continue
		}
		if seen = append(seen, last.Where); last.Failure != nil && s.isSuspect(last.Where) {
			return last.Where, true
		}
	}
	return nil, false
}

func (s *Study) isSuspect(where *record.Where) bool {
	streak, patience := s.startFailures(where), suspiciousStreak
	if len(streak) > 0 && streak[0].Symptom == record.NotInstalled {
		patience = 1
	}
	for _, t := range s.onWorker(where) {
		if t.Phase == record.PhaseBaseline && t.Number > s.state.Study.Outcome.Baseline {
			patience *= 2
		}
	}
	return len(streak) >= patience
}

// acquit takes back the failures that led to a check of the baseline, if that has now failed too.
// It returns the trials that it changed, and why their worker cannot go on.
func (s *Study) acquit(check *record.Trial) ([]*record.Trial, error) {
	if baseline := s.state.Study.Outcome.Baseline; baseline == 0 || check.Phase != record.PhaseBaseline || check.State != record.Failed {
		return nil, nil
	}
	err := fmt.Errorf("the baseline no longer runs, so the fault is this machine's; mend it and run the same command again: %s", check.Failure.Message)
	if s.options.Workers.Spread() {
		err = fmt.Errorf("the baseline does not run on %s, so the fault is that worker's: %s", check.Where, check.Failure.Message)
	}
	return takeBack(append(s.startFailures(check.Where, check), check)), err
}

// takeBack makes failures say nothing about their configurations.
func takeBack(failed []*record.Trial) []*record.Trial {
	for _, t := range failed {
		t.State, t.Warnings, t.Failure = record.Interrupted, append(t.Warnings, t.Failure.Message), nil
	}
	return failed
}
