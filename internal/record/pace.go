package record

import (
	"slices"
	"time"
)

// TypicalTrial is the median duration of the search's trials that measured, or 0 if there is none yet.
// The baseline is left out, as it also calibrates and may download the model.
func (s *Snapshot) TypicalTrial() time.Duration {
	var seconds []float64
	for _, t := range s.Ended() {
		if t.State == OK && t.Phase != PhaseBaseline {
			seconds = append(seconds, t.Seconds)
		}
	}
	return median(seconds)
}

// TypicalWait is the median time that trials spent in Slurm's queue.
func (s *Snapshot) TypicalWait() time.Duration {
	var seconds []float64
	for i := range s.Trials {
		if where := s.Trials[i].Where; where != nil {
			seconds = append(seconds, where.QueuedSeconds)
		}
	}
	return median(seconds)
}

func median(seconds []float64) time.Duration {
	if len(seconds) == 0 {
		return 0
	}
	slices.Sort(seconds)
	return time.Duration(seconds[len(seconds)/2] * float64(time.Second))
}

// ExpectedEnd is when the budget or the deadline will end the study. It is zero while that cannot be told.
func (s *Snapshot) ExpectedEnd(now time.Time) time.Time {
	typical, deadline := s.TypicalTrial(), s.Study.Deadline
	if s.Study.Budget == 0 || typical == 0 {
		return deadline
	}
	confirmed := 0
	for _, t := range slices.Backward(s.Trials) {
		if t.Phase != PhaseConfirm {
			break
		}
		if t.State == OK || t.State == Failed {
			confirmed++
		}
	}
	rounds := max(2*s.Study.Confirm-confirmed, 0) // these run one at a time
	if jobs := max(s.Study.Jobs, 1); s.Trial(len(s.Trials)).Phase != PhaseConfirm {
		rounds += (max(s.Study.Budget-len(s.Ended()), 0) + jobs - 1) / jobs
	}
	left := time.Duration(rounds) * (typical + s.TypicalWait())
	if last := s.Trial(len(s.Trials)); last.State == Running {
		left -= min(now.Sub(last.Started), typical)
	}
	if end := now.Add(left); deadline.IsZero() || end.Before(deadline) {
		return end
	}
	return deadline
}
