package record

import (
	"cmp"
	"slices"
	"time"
)

// Pace is how long further launches are expected to take, with their wait for a worker.
type Pace struct {
	Measured           time.Duration // a search trial that runs to its end
	Search             time.Duration // on average, as some fail or are stopped early
	Baseline, Finalist time.Duration
}

// Pair is the time for one pair of a confirmation.
func (p Pace) Pair() time.Duration { return p.Baseline + p.Finalist }

// Pace is zero until the baseline is measured. A first start may include downloads, so while it is the only one,
// it counts for at most longestStart, unless that is 0.
func (s *Snapshot) Pace(longestStart time.Duration) (p Pace) {
	baseline := s.Baseline()
	if baseline == nil {
		return p
	}
	var starts, waits []float64
	lastBaseline := baseline
	for i := range s.Trials {
		t := &s.Trials[i]
		if t.Number > baseline.Number && t.StartSeconds > 0 {
			starts = append(starts, t.StartSeconds)
		}
		if t.Where != nil {
			waits = append(waits, t.Where.QueuedSeconds)
		}
		if t.State == OK && t.Role.Is(SideBaseline) {
			lastBaseline = t
		}
	}
	seconds := func(t *Trial) float64 {
		start := t.StartSeconds
		if t == baseline && starts != nil {
			start = min(start, median(starts))
		} else if t == baseline && longestStart > 0 {
			start = min(start, longestStart.Seconds())
		}
		return t.WithoutCalibration().Seconds() - t.StartSeconds + start
	}
	var measured []float64
	var total, count float64
	for _, t := range s.Ended() {
		if t.Number <= baseline.Number {
			continue
		}
		if total, count = total+seconds(t), count+1; t.State == OK {
			measured = append(measured, seconds(t))
		}
	}
	wait := median(waits)
	duration := func(seconds float64) time.Duration { return time.Duration((seconds + wait) * float64(time.Second)) }
	p.Measured, p.Search = duration(cmp.Or(median(measured), seconds(baseline))), duration(cmp.Or(total/max(count, 1), seconds(baseline)))
	if p.Baseline, p.Finalist = duration(seconds(lastBaseline)), p.Measured; s.Study.Outcome.Best > baseline.Number {
		p.Finalist = duration(seconds(s.Trial(s.Study.Outcome.Best)))
	}
	return p
}

func median(values []float64) float64 {
	if len(values) == 0 {
		return 0
	}
	slices.Sort(values)
	return values[len(values)/2]
}
