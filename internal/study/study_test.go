package study

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/go-hclog"

	"autotune/internal/plan"
	"autotune/internal/plan/plantest"
	"autotune/internal/record"
	"autotune/internal/trial"
	"autotune/internal/worker"
	"autotune/objectives"
)

// fakeServer stands for the launches, so that thousands of whole studies can run.
type fakeServer struct {
	read     func(a, b, c float64, launch int) objectives.Metrics // nil is a crash
	launches int
	seed     uint64 // of the requests; it is the study's own until confirmation
}

func (m *fakeServer) run(spec trial.Spec) (result trial.Result, _ error) {
	m.launches, m.seed = m.launches+1, spec.Seed
	number := func(name string) float64 { f, _ := spec.Params[name].Float(); return f }
	if result.Metrics = m.read(number("a"), number("b"), number("c"), m.launches); result.Metrics == nil {
		result.Failure = &record.Failure{Code: record.Crashed, Message: "boom"}
	}
	return result, nil
}

// discard is a store and an observer that keep nothing.
type discard struct{}

func (discard) Save(*record.Study, ...*record.Trial) error                    { return nil }
func (discard) Close()                                                        {}
func (discard) TrialProgress(*record.Snapshot, *record.Trial, trial.Progress) {}
func (discard) TrialEnded(*record.Snapshot, *record.Trial)                    {}

func simulate(t testing.TB, text string, options plan.Options, hosts ...worker.Host) (*history, error) {
	p, pool := plantest.New(t, text, options, hosts...)
	s := newStudy(p, pool, newState(p), discard{}, hclog.NewNullLogger())
	return s.history, s.Run(t.Context(), Hooks{Observer: discard{}})
}

// runStudy runs a study with the program's defaults.
func runStudy(t testing.TB, text string, seed uint64, m *fakeServer) *history {
	h, err := simulate(t, text, plan.Options{Confirm: plan.DefaultPairs, Sequential: true, Seed: &seed}, plantest.Host("here", m.run))
	if err != nil {
		t.Fatal(err)
	}
	return h
}

const (
	twoParams   = "params: {a: [1, 2, 3], b: [1, 2]}\n"
	threeParams = "params: {a: [1, 2], b: [1, 2], c: [1, 2]}\n"
)

func TestDriftingMachineKeepsTheBaselineAndIsNamed(t *testing.T) {
	for _, perLaunch := range []float64{1.02, 0.98} {
		result := runStudy(t, twoParams, 1, &fakeServer{read: func(_, _, _ float64, launch int) objectives.Metrics {
			return objectives.Metrics{"time": 100 * math.Pow(perLaunch, float64(launch))}
		}}).Study.Outcome.Confirmation
		if result.Verdict != record.KeepBaseline || math.Abs(1+result.Drift-perLaunch) > 1e-9 {
			t.Errorf("%v a launch: %+v", perLaunch, result)
		}
	}
}

func TestVerdicts(t *testing.T) {
	for name, c := range map[string]struct {
		read func(a float64, confirming bool) objectives.Metrics
		want string
	}{
		"the fastest is the baseline, and breaks the SLO": {func(a float64, _ bool) objectives.Metrics {
			return objectives.Metrics{"time": 100 * a, "cost": 6 / a}
		}, "improved a=2"},
		"the finalist kept the SLO by luck": {func(a float64, confirming bool) objectives.Metrics {
			return objectives.Metrics{"time": 100 / a, "cost": map[bool]float64{true: 6, false: 4}[a > 3 && confirming]}
		}, "improved a=3"},
		"all kept the SLO by luck": {func(a float64, confirming bool) objectives.Metrics {
			return objectives.Metrics{"time": 100 / a, "cost": map[bool]float64{true: 6, false: 4}[confirming]}
		}, "infeasible"},
		"the finalist crashes on a fresh launch": {func(a float64, confirming bool) objectives.Metrics {
			return map[bool]objectives.Metrics{false: {"time": 100 / a, "cost": 1}}[a > 3 && confirming]
		}, "improved a=3"},
		"three kept the SLO by luck, and the baseline never": {func(a float64, confirming bool) objectives.Metrics {
			return objectives.Metrics{"time": 100 / a, "cost": map[bool]float64{true: 6, false: 4}[a == 1 || a > 2 && confirming]}
		}, "improved a=2"},
		"the gain was luck": {func(a float64, confirming bool) objectives.Metrics {
			return objectives.Metrics{"time": map[bool]float64{true: 100, false: 100 / a}[confirming], "cost": 1}
		}, "keep-baseline a=1"},
	} {
		m := &fakeServer{}
		m.read = func(a, _, _ float64, _ int) objectives.Metrics { return c.read(a, m.seed != 1) }
		s := runStudy(t, "params: {a: [1, 2, 3, 4, 5]}\nslo: cost < 5", 1, m)
		_, best := s.Result()
		if got := string(s.Study.Outcome.Confirmation.Verdict) + " " + best.Params.String(); !strings.HasPrefix(got, c.want) {
			t.Errorf("%s: %s, want %s", name, got, c.want)
		}
	}
}

func TestPairsAlternateOnRequestsOfTheirOwn(t *testing.T) {
	s := runStudy(t, "params: {a: [1, 2]}", 1, &fakeServer{read: func(a, _, _ float64, _ int) objectives.Metrics { return objectives.Metrics{"time": 1 / a} }})
	order, seeds := "", map[uint64]int{}
	for _, launched := range s.Trials {
		if launched.Role != nil {
			order += launched.Role.Label()[:1]
			seeds[seedOf(1, launched.Role)]++
		}
	}
	if order != "bffbbf" || len(seeds) != 3 || seeds[seedOf(1, nil)] > 0 {
		t.Errorf("the order was %s, on the seeds %v", order, seeds)
	}
}

func TestShortestCommandThatKeepsTheGain(t *testing.T) {
	// a halves the time, b takes a further 20% off, and c next to nothing.
	s := runStudy(t, threeParams, 1, &fakeServer{read: func(a, b, c float64, _ int) objectives.Metrics {
		return objectives.Metrics{"time": 100 / a * (1.2 - 0.2*b) * (1.02 - 0.02*c)}
	}})
	result := s.Study.Outcome.Confirmation
	var worth []string
	for _, w := range result.Ablations {
		worth = append(worth, fmt.Sprintf("%s %.2f %v", w.Param, w.Gain, w.Kept))
	}
	if got := result.Finalist.Params.String(); got != "a=2 b=2 c=1" || math.Abs(result.Gains[0].Estimate-2.5) > 1e-9 || !slices.Equal(worth, []string{"a 2.00 true", "b 1.25 true", "c 1.02 false"}) {
		t.Errorf("emitted %s with a gain of %v; worth %v", got, result.Gains[0], worth)
	}
}

func TestSettingThatKeepsAnSLOOrTheServerAliveStays(t *testing.T) {
	s := runStudy(t, threeParams+"slo: cost < 2", 1, &fakeServer{read: func(a, b, c float64, _ int) objectives.Metrics {
		return map[bool]objectives.Metrics{false: {"time": 100 / a, "cost": a / c}}[a == 2 && b == 1]
	}})
	result := s.Study.Outcome.Confirmation
	if result.Finalist.Params.String() != "a=2 b=2 c=2" || !strings.Contains(result.Ablations[1].Needed, "fails") || !strings.Contains(result.Ablations[2].Needed, "cost < 2") {
		t.Errorf("%+v", result)
	}
}

func TestTwoObjectivesGiveTheirFront(t *testing.T) {
	s := runStudy(t, twoParams+"objective: min:time, max:speed", 1, &fakeServer{read: func(a, b, _ float64, _ int) objectives.Metrics {
		return objectives.Metrics{"time": a * (3 - b), "speed": a}
	}})
	var front []string
	for _, number := range s.Study.Outcome.Front {
		front = append(front, s.Trial(number).Params.String())
	}
	if want := []string{"a=1 b=2", "a=2 b=2", "a=3 b=2"}; !slices.Equal(front, want) {
		t.Errorf("the front is %v", front)
	}
}

func TestSearchEndsWhenItHasConverged(t *testing.T) {
	s := runStudy(t, "params: {a: {min: 1, max: 1000}}", 1, &fakeServer{read: func(a, _, _ float64, _ int) objectives.Metrics {
		return objectives.Metrics{"time": 1 + (a-600)*(a-600)/250_000}
	}})
	if ended := s.Study.Outcome.Ended; len(s.Ended()) >= s.Study.Budget || !strings.Contains(ended, "nothing clearly better") {
		t.Errorf("after %d trials: %s", len(s.Ended()), ended)
	}
}

func TestOneBadLaunchDoesNotCondemnTheBaseline(t *testing.T) {
	for slo, glitch := range map[string]objectives.Metrics{"": {"time": 100, "error-rate": 0.5}, "slo: cost < 5": {"time": 100, "error-rate": 0}} {
		s := runStudy(t, "params: {a: [1, 2]}\n"+slo, 1, &fakeServer{read: func(a, _, _ float64, launch int) objectives.Metrics {
			if launch == 3 {
				return glitch
			}
			return objectives.Metrics{"time": 90 + 10*a, "error-rate": 0, "cost": 1}
		}})
		if result := s.Study.Outcome.Confirmation; result.Verdict != record.KeepBaseline {
			t.Errorf("%q: %+v", slo, result)
		}
	}
}

func TestFinalistThatCrashedIsNoLongerTheSearchsBest(t *testing.T) {
	s := runStudy(t, "params: {a: [1, 2, 3]}", 1, &fakeServer{read: func(a, _, _ float64, launch int) objectives.Metrics {
		return map[bool]objectives.Metrics{false: {"time": 100 / a}}[a == 3 && launch > 3]
	}})
	if best := s.Trial(s.Study.Outcome.Best).Params.String(); best != "a=2" {
		t.Errorf("without its confirmation the study would emit %s", best)
	}
}

func TestSearchFailsOnlyAfterThreeTrialsThatAllCrash(t *testing.T) {
	for trials, fails := range map[int]bool{3: false, 4: true} {
		server := &fakeServer{read: func(a, _, _ float64, _ int) objectives.Metrics {
			return map[bool]objectives.Metrics{true: {"time": 1}}[a == 1]
		}}
		h, err := simulate(t, "params: {a: {min: 1, max: 99}}", plan.Options{Trials: trials}, plantest.Host("here", server.run))
		if strings.Contains(fmt.Sprint(err), "measured nothing but the baseline") != fails || (h.Study.Outcome.Ended == record.OnlyBaseline) != fails {
			t.Errorf("after %d trials: %v", trials, err)
		}
	}
}
