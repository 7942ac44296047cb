package record

import (
	"testing"
	"time"
)

func TestExpectedEnd(t *testing.T) {
	now := time.Unix(1000, 0)
	s := Snapshot{Study: Study{FirstTrial: 1, Budget: 5, Outcome: Outcome{Baseline: 1}}, Trials: []Trial{
		{Number: 1, Phase: PhaseBaseline, State: OK, Seconds: 900},
		{Number: 2, Phase: PhaseSearch, State: OK, Seconds: 60},
		{Number: 3, Phase: PhaseSearch, State: Running, Started: now.Add(-10 * time.Second)},
	}}
	if left := s.ExpectedEnd(now).Sub(now); left != 170*time.Second {
		t.Errorf("%v left", left)
	}
	if s.Study.Deadline = now.Add(time.Minute); s.ExpectedEnd(now).Sub(now) != 50*time.Second {
		t.Error("it counts trials that cannot end in time")
	}
	if s.Study.Confirm, s.Study.Outcome.Best = 2, 2; !s.ExpectedEnd(now).Equal(s.Study.Deadline) {
		t.Error("it ends after its deadline")
	}
}

func TestNoPairsAreExpectedOnceTheBaselineIsLikelyToHold(t *testing.T) {
	s := Snapshot{Study: Study{FirstTrial: 1, Budget: 6, Confirm: 3, Outcome: Outcome{Baseline: 1, Best: 1}}}
	for ended, want := range []int{3, 3, 3, 0, 0, 0} {
		s.Trials = append(s.Trials, Trial{Number: ended + 1, Phase: PhaseSearch, State: OK, Seconds: 60})
		if got := s.Forecast(time.Now()).Pairs; got != want {
			t.Errorf("%d pairs after %d trials of 6", got, ended+1)
		}
	}
	now := time.Now()
	if s.Study.CurveTime = time.Minute; !s.ExpectedEnd(now).Equal(now) {
		t.Error("it expects curves, but no pair to measure them")
	}
	if s.Study.Outcome.Best = 2; s.Forecast(now).Pairs != 3 {
		t.Error("a winner gets no pairs")
	}
	if s.ExpectedEnd(now).Sub(now) != 7*time.Minute {
		t.Errorf("a winner's three pairs and curves take %v", s.ExpectedEnd(now).Sub(now))
	}
}

func TestFirstStartsDownloadIsNotExpectedAgain(t *testing.T) {
	trial := func(number int, start, seconds float64) Trial {
		return Trial{Number: number, State: OK, Seconds: seconds, Reading: Reading{Details: Details{StartSeconds: start}}}
	}
	s := Snapshot{Study: Study{Outcome: Outcome{Baseline: 1}}, Trials: []Trial{trial(1, 900, 960)}}
	alone := s.Pace(2 * time.Minute).Baseline
	s.Trials = append(s.Trials, trial(2, 30, 50))
	if later := s.Pace(2 * time.Minute).Baseline; alone != 180*time.Second || later != 90*time.Second {
		t.Errorf("%v, and then %v", alone, later)
	}
}
