package scheduler

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"

	"autotune/internal/plan"
	"autotune/internal/plan/plantest"
	"autotune/internal/record"
	"autotune/internal/trial"
	"autotune/internal/worker"
	"autotune/probe"
)

// memoryRecorder keeps trials in a snapshot, and takes the first that runs for the baseline.
type memoryRecorder struct{ *record.Snapshot }

func (r memoryRecorder) Begin(launch plan.Launch, where *record.Where) (*record.Trial, trial.Spec, error) {
	r.Trials = append(r.Trials, record.Trial{Number: len(r.Trials) + 1, Phase: launch.Phase, State: record.Running, Where: where})
	return r.Trial(len(r.Trials)), trial.Spec{}, nil
}

func (r memoryRecorder) Grade(t *record.Trial) {
	if t.State = record.Failed; t.Failure == nil {
		t.State, r.Study.Outcome.Baseline = record.OK, cmp.Or(r.Study.Outcome.Baseline, t.Number)
	}
}

func (memoryRecorder) Progress(*record.Trial, trial.Progress)   {}
func (memoryRecorder) End(*record.Trial, []*record.Trial) error { return nil }

func newScheduler(t *testing.T, workers worker.Options, run func() (trial.Result, error)) *Scheduler {
	_, pool := plantest.New(t, "params: {a: [1, 2]}", plan.Options{Workers: workers}, plantest.Host("here", func(trial.Spec) (trial.Result, error) { return run() }))
	state := &record.Snapshot{}
	return &Scheduler{Pool: pool, Workers: workers, State: state, Recorder: memoryRecorder{state}, Log: hclog.NewNullLogger()}
}

func jobIn(phase record.Phase) Job { return Job{Launch: plan.Launch{Phase: phase}} }

func states(s *Scheduler) (letters string) {
	for _, t := range s.State.Trials {
		letters += string(t.State[:1])
	}
	return letters
}

func onAGPU() (trial.Result, error) {
	return trial.Result{Reading: record.Reading{GPUs: []probe.Usage{{UUID: "GPU-a"}}}}, nil
}

func TestInterferenceRepeatsATrialTwiceAndThenOnlyWarns(t *testing.T) {
	s := newScheduler(t, worker.Options{}, onAGPU)
	s.Interference = func([]probe.Usage) string { return "process 7" }
	got, err := s.RunOne(t.Context(), jobIn(record.PhaseSearch))
	if err != nil || states(s) != "iio" || !strings.Contains(fmt.Sprint(got.Warnings), "process 7") {
		t.Errorf("%s, %v, %v", states(s), got.Warnings, err)
	}
}

// On the scheduler's goroutine, the first check would wait for a job that cannot begin.
func TestSlowInterferenceCheckHoldsUpNoOtherJob(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newScheduler(t, worker.Options{Jobs: 2}, onAGPU)
		var checks atomic.Int32
		third := make(chan struct{})
		s.Interference = func([]probe.Usage) string {
			switch checks.Add(1) {
			case 1:
				<-third
			case 3:
				close(third)
			}
			return ""
		}
		left := 3
		err := s.Run(t.Context(), func() (*Job, error) {
			if left--; left < 0 {
				return nil, nil
			}
			return new(jobIn(record.PhaseSearch)), nil
		})
		if err != nil || states(s) != "ooo" {
			t.Errorf("%s, %v", states(s), err)
		}
	})
}

func TestLostTrialRunsAgainUpToALimit(t *testing.T) {
	for attempts, workers := range map[int]worker.Options{maxLost: {}, maxLostByChance: {SSH: []string{"here"}}} {
		s := newScheduler(t, workers, func() (trial.Result, error) { return trial.Result{}, worker.ErrLost })
		if _, err := s.RunOne(t.Context(), jobIn(record.PhaseBaseline)); !errors.Is(err, worker.ErrLost) || states(s) != strings.Repeat("i", attempts) {
			t.Errorf("%+v: %s, %v", workers, states(s), err)
		}
	}
}

func TestStreakOfStartFailuresIsJudgedByTheBaseline(t *testing.T) {
	for machineBroke, want := range map[bool]string{true: "oiiiii", false: "offffo"} {
		launches := 0
		s := newScheduler(t, worker.Options{}, func() (result trial.Result, _ error) {
			if launches++; launches > 1 && (machineBroke || launches <= 1+suspiciousStreak) {
				result.Failure = &record.Failure{Code: record.Crashed, Message: fmt.Sprint("process ", launches, " died")}
			}
			return result, nil
		})
		for i := range 1 + suspiciousStreak {
			if _, suspect := s.SuspectWorker(); suspect {
				t.Fatalf("a suspect after %d trials", i)
			}
			if _, err := s.RunOne(t.Context(), jobIn(map[bool]record.Phase{true: record.PhaseBaseline, false: record.PhaseSearch}[i == 0])); err != nil {
				t.Fatal(err)
			}
		}
		_, suspect := s.SuspectWorker()
		if _, err := s.RunOne(t.Context(), jobIn(record.PhaseBaseline)); !suspect || states(s) != want || (err != nil) != machineBroke {
			t.Errorf("suspect %v, then %s, %v", suspect, states(s), err)
		}
	}
}

func TestJobPastItsDeadlineDoesNotBegin(t *testing.T) {
	s, job := newScheduler(t, worker.Options{}, onAGPU), jobIn(record.PhaseSearch)
	job.Deadline = time.Now().Add(-time.Second)
	if _, err := s.RunOne(t.Context(), job); !errors.Is(err, plan.ErrOutOfTime) || states(s) != "" {
		t.Errorf("%s, %v", states(s), err)
	}
}

func TestSymptomDecidesWhoseFaultAFailureIs(t *testing.T) {
	for _, c := range []struct {
		symptom  record.Symptom
		failures int
		want     string
		ends     bool
	}{
		{record.PortTaken, 1, "io", false},
		{record.PortTaken, 9, "iif", false},
		{record.SharedMemoryFull, 1, "f", false},
		{record.DiskFull, 1, "i", true},
	} {
		launches := 0
		s := newScheduler(t, worker.Options{}, func() (result trial.Result, _ error) {
			if launches++; launches <= c.failures {
				result.Failure, result.Symptom, result.StartSeconds = &record.Failure{Code: record.Crashed}, c.symptom, 40
			}
			return result, nil
		})
		if _, err := s.RunOne(t.Context(), jobIn(record.PhaseSearch)); states(s) != c.want || (err != nil) != c.ends {
			t.Errorf("%+v: %s, %v", c, states(s), err)
		}
	}
}
