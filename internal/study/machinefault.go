package study

import (
	"fmt"
	"regexp"
	"slices"

	"autotune/internal/engine"
	"autotune/internal/store"
)

// suspiciousStreak is how many servers in a row must fail to start in one way before the machine is suspected.
const suspiciousStreak = 4

var digits = regexp.MustCompile(`\d+`)

// sameFailure ignores ports, process ids, sizes and times, which differ between two showings of one fault.
func sameFailure(a, b *store.Trial) bool {
	return a.Failure != nil && b.Failure != nil && digits.ReplaceAllString(a.Failure.Message, "") == digits.ReplaceAllString(b.Failure.Message, "")
}

// startFailures lists the search's last trials that failed to start in one way, latest first.
func startFailures(ended []*store.Trial) []*store.Trial {
	var streak []*store.Trial
	for _, t := range slices.Backward(ended) {
		if t.Phase != store.PhaseSearch || t.StartSeconds > 0 || !sameFailure(t, ended[len(ended)-1]) {
			break
		}
		streak = append(streak, t)
	}
	return streak
}

// suspectsMachine reports whether the baseline should be launched again, to tell a fault of the machine (a model
// that has gone, a GPU that another has taken) from faults of configurations. Each false alarm doubles its patience.
func (s *Study) suspectsMachine() bool {
	ended := s.state.Ended()
	streak := startFailures(ended)
	if s.engine == nil || len(streak) == 0 {
		return false
	}
	patience := suspiciousStreak
	if streak[0].Symptom == engine.NotInstalled {
		patience = 1
	}
	for _, t := range ended {
		if t.Phase == store.PhaseBaseline && t.Number > s.state.Study.Outcome.Baseline {
			patience *= 2
		}
	}
	return len(streak) >= patience
}

// acquit takes back the failures that led to a check of the baseline, if that has now failed too.
// It returns the trials that it changed, and why the study cannot go on.
func (s *Study) acquit(check *store.Trial) ([]*store.Trial, error) {
	if baseline := s.state.Study.Outcome.Baseline; baseline == 0 || check.Phase != store.PhaseBaseline || check.State != store.Failed {
		return nil, nil
	}
	err := fmt.Errorf("the baseline no longer runs, so the fault is this machine's; mend it and run the same command again: %s", check.Failure.Message)
	ended := s.state.Ended()
	acquitted := startFailures(ended[:len(ended)-1])
	for _, t := range append(acquitted, check) {
		t.State, t.Warnings, t.Failure = store.Interrupted, append(t.Warnings, t.Failure.Message), nil
	}
	return acquitted, err
}
