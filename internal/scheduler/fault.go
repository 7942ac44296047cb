package scheduler

import (
	"fmt"
	"regexp"
	"slices"

	"autotune/internal/record"
)

// Culprit is what must change for a failure to end.
type Culprit int

// The culprits.
const (
	Configuration Culprit = iota // the tuned flags, so the search learns from it
	Chance                       // nothing: the same launch is likely to run
	Machine                      // the worker, on which nothing will run
	Command                      // what the user gave, beyond the tuned flags
)

// Blame says whose fault a failure with this symptom is. A full /dev/shm is the configuration's, as those with fewer
// processes still run. What no symptom explains is left to [Scheduler.SuspectWorker].
func Blame(symptom record.Symptom) Culprit {
	switch symptom {
	case record.PortTaken:
		return Chance
	case record.DiskFull:
		return Machine
	case record.NotInstalled, record.NoChatTemplate, record.Redirected, record.Daemonized:
		return Command
	}
	return Configuration
}

func (c completion) culprit() Culprit {
	if c.Failure == nil {
		return Configuration
	}
	return Blame(c.Symptom)
}

// suspiciousStreak is how many servers in a row must fail to start in one way before the machine is suspected.
const suspiciousStreak = 4

var digits = regexp.MustCompile(`\d+`)

// SameFailure ignores ports, process ids, sizes and times, which differ between two instances of one fault.
func SameFailure(a, b *record.Trial) bool {
	return a.Failure != nil && b.Failure != nil && digits.ReplaceAllString(a.Failure.Message, "") == digits.ReplaceAllString(b.Failure.Message, "")
}

// SuspectWorker finds a worker on which the baseline should be launched again, to tell a fault of the machine (a
// model that has gone, a GPU that another process has taken) from faults of configurations.
func (s *Scheduler) SuspectWorker() (*record.Where, bool) {
	var seen []*record.Where
	for _, last := range slices.Backward(s.State.Ended()) {
		isCheck := func(job *activeJob) bool { return job.Phase == record.PhaseBaseline && job.Prefer.Overlaps(last.Where) }
		if slices.ContainsFunc(seen, last.Where.Overlaps) || slices.ContainsFunc(s.active, isCheck) {
			continue
		}
		if seen = append(seen, last.Where); last.Failure != nil && s.isSuspect(last.Where) {
			return last.Where, true
		}
	}
	return nil, false
}

// isSuspect doubles the streak that it needs with each false alarm about that worker.
func (s *Scheduler) isSuspect(where *record.Where) bool {
	streak, needed := s.startFailures(where, nil), suspiciousStreak
	if len(streak) > 0 && Blame(streak[0].Symptom) == Command {
		needed = 1
	}
	for _, t := range s.endedOn(where) {
		if t.Phase == record.PhaseBaseline && t.Number > s.State.Study.Outcome.Baseline {
			needed *= 2
		}
	}
	return len(streak) >= needed
}

func (s *Scheduler) endedOn(where *record.Where) []*record.Trial {
	return slices.DeleteFunc(s.State.Ended(), func(t *record.Trial) bool { return s.Workers.Spread() && !t.Where.Overlaps(where) })
}

// startFailures lists a worker's last search trials that failed to start in one way, latest first.
// It looks past check, the launch of the baseline that they led to.
func (s *Scheduler) startFailures(where *record.Where, check *record.Trial) (streak []*record.Trial) {
	for _, t := range slices.Backward(s.endedOn(where)) {
		if t == check {
			continue
		}
		if t.Phase != record.PhaseSearch || t.StartSeconds > 0 || t.Failure == nil || len(streak) > 0 && !SameFailure(t, streak[0]) {
			break
		}
		streak = append(streak, t)
	}
	return streak
}

// judgeBaselineCheck blames the worker if t launched a measured baseline again and failed. It then invalidates t and
// the failures that led to it.
func (s *Scheduler) judgeBaselineCheck(t *record.Trial) (invalidated []*record.Trial, fault error) {
	if s.State.Baseline() == nil || t.Phase != record.PhaseBaseline || t.State != record.Failed {
		return nil, nil
	}
	fault = fmt.Errorf("the baseline no longer runs, so the problem is with this machine; fix it and run the same command again: %s", t.Failure.Message)
	if s.Workers.Spread() {
		fault = fmt.Errorf("the baseline does not run on %s, so the problem is with that worker: %s", t.Where, t.Failure.Message)
	}
	return invalidate(append(s.startFailures(t.Where, t), t)), fault
}

// invalidate makes failures say nothing about their configurations.
func invalidate(failed []*record.Trial) []*record.Trial {
	for _, t := range failed {
		t.State, t.Warnings, t.Failure = record.Interrupted, append(t.Warnings, t.Failure.Message), nil
	}
	return failed
}
