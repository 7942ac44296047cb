package record

import (
	"fmt"
	"path/filepath"
	"slices"
)

// Snapshot is a study at one moment.
type Snapshot struct {
	Dir     string
	Study   Study
	Trials  []Trial // by number, from 1
	Running bool    // whether a controller holds it
}

// Trial returns the trial of that number, or nil.
func (s *Snapshot) Trial(number int) *Trial {
	if number < 1 || number > len(s.Trials) {
		return nil
	}
	return &s.Trials[number-1]
}

// Baseline returns the trial that the others are compared with, or nil until one is measured.
func (s *Snapshot) Baseline() *Trial { return s.Trial(s.Study.Outcome.Baseline) }

// Ended lists the trials that count against the budget.
func (s *Snapshot) Ended() []*Trial {
	var ended []*Trial
	for i := range s.Trials {
		if t := &s.Trials[i]; t.Number >= s.Study.FirstTrial && t.Phase != PhaseConfirm && t.State != Running && t.State != Interrupted && t.Excluded == "" {
			ended = append(ended, t)
		}
	}
	return ended
}

// FailedAgain reports whether a trial's configuration later failed as a finalist.
func (s *Snapshot) FailedAgain(t *Trial) bool {
	return slices.ContainsFunc(s.Trials[t.Number:], func(later Trial) bool {
		return later.State == Failed && later.Role.Is(SideFinalist) && later.Has(t.Params)
	})
}

// HasResult is false until a search has measured something or ended, and until a comparison has ended.
func (s *Snapshot) HasResult() bool {
	return s.Study.Outcome.Ended != "" || s.Study.Outcome.Best != 0 && !s.Study.Compared
}

// Result returns the baseline and what to launch instead, which may be the same: by the confirmation if there is one,
// else by the search.
func (s *Snapshot) Result() (baseline, best Configuration) {
	outcome := s.Study.Outcome
	switch confirmation := outcome.Confirmation; {
	case confirmation == nil:
		return s.Baseline().Configuration(), s.Trial(outcome.Best).Configuration()
	case confirmation.Verdict == KeepBaseline:
		return confirmation.Baseline, confirmation.Baseline
	default:
		return confirmation.Baseline, confirmation.Finalist
	}
}

// Lossless returns the best trial with no lossy setting that meets the limits, or nil.
func (s *Snapshot) Lossless() *Trial {
	outcome := s.Study.Outcome
	switch c := outcome.Confirmation; {
	case c != nil && c.Lossless != 0:
		return s.Trial(c.Lossless)
	case c != nil && c.BaselineUnmet != nil && outcome.Lossless == outcome.Baseline:
		return nil
	}
	return s.Trial(outcome.Lossless)
}

// LogDir is the folder of a trial's logs.
func (s *Snapshot) LogDir(number int) string {
	return filepath.Join(s.Dir, "trials", fmt.Sprintf("%04d", number))
}
