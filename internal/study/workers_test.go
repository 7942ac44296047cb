package study

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"

	"autotune/internal/feasibility"
	"autotune/internal/plan"
	"autotune/internal/plan/plantest"
	"autotune/internal/record"
	"autotune/internal/trial"
	"autotune/internal/worker"
	"autotune/objectives"
	"autotune/spaces"
)

func took(time float64) (result trial.Result, _ error) {
	result.Metrics = objectives.Metrics{"time": time}
	return result, nil
}

// runOnHosts gives each trial about a minute of the test's own clock.
func runOnHosts(t *testing.T, text string, options plan.Options, read func(host string, a float64) (trial.Result, error)) (s *history, err error) {
	synctest.Test(t, func(t *testing.T) {
		var hosts []worker.Host
		for _, name := range options.Workers.SSH {
			hosts = append(hosts, plantest.Host(name, func(spec trial.Spec) (trial.Result, error) {
				a, _ := spec.Params["a"].Float()
				time.Sleep(time.Minute + time.Duration(a)*time.Millisecond + time.Duration(name[0]))
				return read(name, a)
			}))
		}
		s, err = simulate(t, text, options, hosts...)
	})
	return s, err
}

var fourHosts = worker.Options{SSH: []string{"p", "q", "r", "s"}}

func TestSlowWorkerIsNormalizedAndKeptFromConfirmation(t *testing.T) {
	var mu sync.Mutex
	random := rand.New(rand.NewPCG(1, 1))
	// The baseline runs on the slow host too.
	s, err := runOnHosts(t, "params: {a: {min: 1, max: 24, step: 1, default: 1}}", plan.Options{Workers: fourHosts, Sampler: "grid", Confirm: 3}, func(host string, a float64) (trial.Result, error) {
		mu.Lock()
		defer mu.Unlock()
		return took((200 - 5*a) * map[bool]float64{true: 1.5, false: 1}[host == "p"] * math.Exp(0.005*random.NormFloat64()))
	})
	outcome := s.Study.Outcome
	if err != nil || len(outcome.Slow) != 1 || outcome.Slow[0].Where.Host != "p" || math.Abs(outcome.Slow[0].Factors["time"]-1.5) > 0.03 {
		t.Fatalf("%+v, %v", outcome, err)
	}
	for _, trial := range s.Trials {
		a, _ := trial.Params["a"].Float()
		if fair := s.normalize(s.Trial(trial.Number), trial.Metrics)["time"]; math.Abs(fair/(200-5*a)-1) > 0.04 || trial.Role != nil && trial.Where.Host == "p" {
			t.Errorf("trial %d on %s counts as %.0f", trial.Number, trial.Where, fair)
		}
	}
	if history := s.observations(s.domain(), s.Ended(), nil); history[0].Values[0] > 205 || s.Trial(1).Metrics["time"] < 280 {
		t.Errorf("the search reads the baseline as %v, and the store as %v", history[0].Values, s.Trial(1).Metrics)
	}
}

func TestWorkersAreKeptBusyAndNothingIsTriedTwice(t *testing.T) {
	s, err := runOnHosts(t, "params: {a: [1, 2, 3, 4, 5, 6, 7, 8, 9]}", plan.Options{Workers: fourHosts, Trials: 50}, func(_ string, a float64) (trial.Result, error) { return took(a) })
	trials := s.Trials
	if rounds := int(trials[len(trials)-1].Started.Sub(trials[0].Started)/time.Minute) + 1; err != nil || len(trials) != 9 || rounds != 3 {
		t.Errorf("%d trials in %d rounds: %v", len(trials), rounds, err)
	}
}

func TestTrialThatAlwaysOutlastsItsJobIsAbandoned(t *testing.T) {
	read := func(limit float64) func(string, float64) (trial.Result, error) {
		return func(_ string, a float64) (trial.Result, error) {
			if a > limit {
				return trial.Result{}, worker.ErrTimeLimit
			}
			return took(a)
		}
	}
	s, err := runOnHosts(t, "params: {a: [1, 2, 3]}", plan.Options{Workers: fourHosts}, read(2))
	if err != nil || len(s.Ended()) != 2 || len(s.Trials) != 2+3 {
		t.Errorf("%d trials: %v", len(s.Trials), err)
	}
	if _, err := runOnHosts(t, "params: {a: [1, 2, 3]}", plan.Options{Workers: fourHosts}, read(0)); !strings.Contains(fmt.Sprint(err), "raise --time") {
		t.Errorf("a baseline that never fits gave %v", err)
	}
}

func TestHostWithAFullDiskIsLeftOut(t *testing.T) {
	full := []string{"q"}
	read := func(host string, a float64) (trial.Result, error) {
		if slices.Contains(full, host) {
			return trial.Result{Error: "a disk is full"}, nil
		}
		return took(a)
	}
	s, err := runOnHosts(t, "params: {a: {min: 1, max: 99}}", plan.Options{Workers: fourHosts, Trials: 12}, read)
	if err != nil || len(s.Ended()) != 12 || len(s.Trials) != 13 {
		t.Errorf("%d trials: %v", len(s.Trials), err)
	}
	full = fourHosts.SSH
	if _, err := runOnHosts(t, "params: {a: [1, 2]}", plan.Options{Workers: fourHosts}, read); fmt.Sprint(err) != "a disk is full" {
		t.Errorf("got %v", err)
	}
}

func TestWinnerOnASlowWorkerIsConfirmed(t *testing.T) {
	p, _ := plantest.New(t, "params: {a: [1, 2]}", plan.Options{})
	h := &history{Snapshot: newState(p), plan: p, feasible: feasibility.New(p.Sizing), log: hclog.NewNullLogger()}
	for i, time := range []float64{100, 140} {
		h.Trials = append(h.Trials, record.Trial{
			Number: i + 1, State: record.OK, Params: spaces.Config{"a": spaces.Number(float64(i + 1))}, Where: &record.Where{Host: fourHosts.SSH[i]},
			Reading: record.Reading{Metrics: objectives.Metrics{"time": time}},
		})
	}
	if h.pickFinalist(nil) != nil {
		t.Error("a trial 40% behind got pairs")
	}
	h.Study.Outcome.Slow = []record.SlowWorker{{Where: *h.Trials[1].Where, Factors: map[string]float64{"time": 2}}}
	if h.pickFinalist(nil) != h.Trial(2) {
		t.Error("it got none on a worker of half the speed")
	}
}
