package study

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"autotune/internal/record"
	"autotune/internal/trial"
	"autotune/internal/worker"
	"autotune/objectives"
)

// simulated is a trial on one of several hosts. It takes about a minute of the test's own clock.
type simulated struct {
	host string
	read func(host string, a float64) (trial.Result, error)
}

func (s simulated) Where() *record.Where { return &record.Where{Host: s.host} }
func (simulated) Close()                 {}

func (s simulated) Run(_ context.Context, spec trial.Spec, _ func(trial.Progress)) (trial.Result, error) {
	a, _ := spec.Params["a"].Float()
	time.Sleep(time.Minute + time.Duration(a)*time.Millisecond + time.Duration(s.host[0]))
	return s.read(s.host, a)
}

func took(time float64) (result trial.Result, _ error) {
	result.Metrics = objectives.Metrics{"time": time}
	return result, nil
}

func runOnHosts(t *testing.T, text string, options Options, read func(host string, a float64) (trial.Result, error)) (s *Study, err error) {
	synctest.Test(t, func(t *testing.T) {
		var hosts []worker.Host
		for _, name := range options.Workers.SSH {
			connect := func(context.Context, *worker.Allocation, func(string)) (worker.Session, error) {
				return simulated{name, read}, nil
			}
			hosts = append(hosts, worker.Host{Name: name, Connect: connect})
		}
		s = simulatedStudy(t, text, options, hosts...)
		err = s.searchAndConfirm(t.Context())
	})
	return s, err
}

var fourHosts = worker.Options{SSH: []string{"p", "q", "r", "s"}}

func TestSlowWorkerIsAllowedForAndKeptFromTheProof(t *testing.T) {
	var mu sync.Mutex
	random := rand.New(rand.NewPCG(1, 1))
	// The baseline runs on the slow host too.
	s, err := runOnHosts(t, "params: {a: {min: 1, max: 24, step: 1, default: 1}}", Options{Workers: fourHosts, Sampler: "grid", Confirm: 3}, func(host string, a float64) (trial.Result, error) {
		mu.Lock()
		defer mu.Unlock()
		return took((200 - 5*a) * map[bool]float64{true: 1.5, false: 1}[host == "p"] * math.Exp(0.005*random.NormFloat64()))
	})
	outcome := s.state.Study.Outcome
	if err != nil || len(outcome.Slow) != 1 || outcome.Slow[0].Where.Host != "p" || math.Abs(outcome.Slow[0].Factors["time"]-1.5) > 0.03 {
		t.Fatalf("%+v, %v", outcome, err)
	}
	for _, trial := range s.state.Trials {
		a, _ := trial.Params["a"].Float()
		if fair := s.fairly(s.state.Trial(trial.Number), trial.Metrics)["time"]; math.Abs(fair/(200-5*a)-1) > 0.04 || trial.Role != nil && trial.Where.Host == "p" {
			t.Errorf("trial %d on %s counts as %.0f", trial.Number, trial.Where, fair)
		}
	}
	if history := s.history(s.domain(), s.state.Ended(), nil); history[0].Values[0] > 205 || s.state.Trial(1).Metrics["time"] < 280 {
		t.Errorf("the search reads the baseline as %v, and the store as %v", history[0].Values, s.state.Trial(1).Metrics)
	}
}

func TestWorkersAreKeptBusyAndNothingIsTriedTwice(t *testing.T) {
	s, err := runOnHosts(t, "params: {a: [1, 2, 3, 4, 5, 6, 7, 8, 9]}", Options{Workers: fourHosts, Trials: 50}, func(_ string, a float64) (trial.Result, error) { return took(a) })
	trials := s.state.Trials
	if rounds := int(trials[len(trials)-1].Started.Sub(trials[0].Started)/time.Minute) + 1; err != nil || len(trials) != 9 || rounds != 3 {
		t.Errorf("%d trials in %d rounds: %v", len(trials), rounds, err)
	}
}

func TestTrialThatAlwaysOutlastsItsJobIsPutAside(t *testing.T) {
	read := func(limit float64) func(string, float64) (trial.Result, error) {
		return func(_ string, a float64) (trial.Result, error) {
			if a > limit {
				return trial.Result{}, worker.ErrTimeLimit
			}
			return took(a)
		}
	}
	s, err := runOnHosts(t, "params: {a: [1, 2, 3]}", Options{Workers: fourHosts}, read(2))
	if err != nil || len(s.state.Ended()) != 2 || len(s.state.Trials) != 2+maxLost {
		t.Errorf("%d trials: %v", len(s.state.Trials), err)
	}
	if _, err := runOnHosts(t, "params: {a: [1, 2, 3]}", Options{Workers: fourHosts}, read(0)); !strings.Contains(fmt.Sprint(err), "raise --time") {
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
	s, err := runOnHosts(t, "params: {a: {min: 1, max: 99}}", Options{Workers: fourHosts, Trials: 12}, read)
	if err != nil || len(s.state.Ended()) != 12 || len(s.state.Trials) != 13 {
		t.Errorf("%d trials: %v", len(s.state.Trials), err)
	}
	full = fourHosts.SSH
	if _, err := runOnHosts(t, "params: {a: [1, 2]}", Options{Workers: fourHosts}, read); fmt.Sprint(err) != "a disk is full" {
		t.Errorf("got %v", err)
	}
}
