package study

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"

	"autotune/internal/plan"
	"autotune/internal/plan/plantest"
	"autotune/internal/record"
	"autotune/internal/report"
	"autotune/internal/store"
	"autotune/internal/trial"
	"autotune/objectives"
	"autotune/spaces"
)

// folder runs one study again and again on a real store, as a user repeats a command.
type folder struct {
	t         *testing.T
	dir       string
	read      func(config spaces.Config) record.Reading
	launched  []string // by the last run
	stopAfter int      // launches, if positive
	followUp  func(trial.Spec, *record.Reading)
}

func newFolder(t *testing.T, read func(a, b float64) objectives.Metrics) *folder {
	return &folder{t: t, dir: t.TempDir(), read: func(config spaces.Config) record.Reading {
		a, _ := config["a"].Float()
		b, _ := config["b"].Float()
		return record.Reading{Metrics: read(a, max(b, 1))}
	}}
}

func fasterButCostlier(a, b float64) objectives.Metrics {
	return objectives.Metrics{"time": 120 / a / b, "cost": a * b}
}

func (f *folder) try(space string, options plan.Options) (*record.Snapshot, error) {
	ctx, cancel := context.WithCancel(f.t.Context())
	defer cancel()
	f.launched, options.Dir, options.Sampler = nil, f.dir, cmp.Or(options.Sampler, "grid")
	p, pool := plantest.New(f.t, space, options, plantest.Host("here", func(spec trial.Spec) (trial.Result, error) {
		if f.stopAfter > 0 && len(f.launched) == f.stopAfter {
			cancel()
			return trial.Result{}, context.Canceled
		}
		f.launched = append(f.launched, spec.Params.String())
		reading := f.read(spec.Params)
		if f.followUp != nil {
			f.followUp(spec, &reading)
		}
		return trial.Result{Reading: reading}, nil
	}))
	s, err := Open(ctx, p, pool, hclog.NewNullLogger())
	if err != nil {
		return nil, err
	}
	defer s.Close()
	if err := s.Run(ctx, Hooks{Observer: discard{}}); err != nil && f.stopAfter == 0 {
		return nil, err
	}
	f.stopAfter = 0
	return store.Read(f.dir)
}

func (f *folder) run(space string, options plan.Options) *record.Snapshot {
	f.t.Helper()
	s, err := f.try(space, options)
	if err != nil {
		f.t.Fatal(err)
	}
	return s
}

func (f *folder) expect(s *record.Snapshot, want string) {
	f.t.Helper()
	best := report.BestOf(s)
	if got := fmt.Sprintf("%s %s, after %v", best.Verdict, best.Params, f.launched); got != want {
		f.t.Errorf("got  %s\nwant %s", got, want)
	}
}

const threeValues = "params: {a: [1, 2, 3]}\n"

func TestChangedGoalReusesEveryTrial(t *testing.T) {
	f := newFolder(t, fasterButCostlier)
	f.run(threeValues, plan.Options{Confirm: 2})
	f.expect(f.run(threeValues+"slo: cost < 2.5", plan.Options{Confirm: 2}), "improved a=2, after [a=1 a=2 a=2 a=1]")
	f.expect(f.run(threeValues+"objective: min:cost", plan.Options{}), "unconfirmed a=1, after []")
	f.expect(f.run(threeValues, plan.Options{Confirm: 2}), "improved a=3, after []") // its pairs are paid for too
}

func TestChangedSpaceKeepsTheTrialsThatApply(t *testing.T) {
	f := newFolder(t, fasterButCostlier)
	f.run(threeValues, plan.Options{})
	f.expect(f.run("params: {a: [1, 2]}", plan.Options{}), "unconfirmed a=2, after []")
	f.expect(f.run("params: {a: [1, 2], b: [1, 2]}", plan.Options{}), "unconfirmed a=2 b=2, after [a=2 b=2 a=1 b=2]")
	f.expect(f.run("params: {a: [1, 2], b: [1, 2]}\nconstraints: [a + b < 4]", plan.Options{}), "unconfirmed a=2 b=1, after []")
	f.expect(f.run("params: {a: [1, 2, 3, 4]}", plan.Options{}), "unconfirmed a=4, after [a=4]")
	f.expect(f.run("params: {a: [1, 2], b: [1, 2]}", plan.Options{}), "unconfirmed a=2 b=2, after []")
}

func TestWinnerOutsideTheNewSpaceNoLongerStands(t *testing.T) {
	f := newFolder(t, fasterButCostlier)
	f.run(threeValues, plan.Options{Confirm: 2})
	f.expect(f.run("params: {a: [1, 2]}", plan.Options{}), "unconfirmed a=2, after []")
}

func TestTrialStoppedForTheOldGoalRunsAgain(t *testing.T) {
	f := newFolder(t, fasterButCostlier)
	measure := f.read
	f.read = func(config spaces.Config) record.Reading {
		if config.String() == "a=3" {
			return record.Reading{Details: record.Details{Bounds: objectives.Metrics{"cost": 3}}}
		}
		return measure(config)
	}
	f.run(threeValues+"objective: min:cost", plan.Options{})
	f.read = measure
	f.expect(f.run(threeValues, plan.Options{}), "unconfirmed a=3, after [a=3]")
}

func TestRefusalToResumeOffersAWarmStartAndChangesNothing(t *testing.T) {
	f := newFolder(t, fasterButCostlier)
	before := f.run(threeValues, plan.Options{})
	for space, want := range map[string]string{
		threeValues + "objective: max:speed":           "speed was not measured",
		threeValues + "model: other":                   "model: was not set",
		"params: {a: {values: [1, 2, 3], default: 2}}": "default 2",
	} {
		_, err := f.try(space, plan.Options{})
		after, _ := store.Read(f.dir)
		if text := fmt.Sprint(err); !strings.Contains(text, want) || !strings.Contains(text, "--warm-start "+f.dir) || !reflect.DeepEqual(after.Study, before.Study) {
			t.Errorf("%s: %v", space, err)
		}
	}
}

func TestInterruptedConfirmationGoesOnUnderANewDeadline(t *testing.T) {
	const space = "params: {a: {min: 1, max: 9, step: 1}}"
	f := newFolder(t, fasterButCostlier)
	options := plan.Options{Confirm: 3, Deadline: time.Now().Add(time.Hour)}
	f.stopAfter = 3 + 3
	first := options
	first.Trials, first.Try = 3, []string{"a=2", "a=3"} // the budget stands for the time that the search had
	f.run(space, first)
	f.expect(f.run(space, options), "improved a=3, after [a=1 a=1 a=3]")
}

func TestConfirmedResultStandsUntilABetterIsConfirmed(t *testing.T) {
	const space = "params: {a: [1, 2, 3, 4]}"
	lucky := true
	f := newFolder(t, func(a, _ float64) objectives.Metrics {
		return objectives.Metrics{"time": map[float64]float64{1: 100, 2: 50, 3: map[bool]float64{true: 40, false: 80}[lucky], 4: 25}[a]}
	})
	f.run(space, plan.Options{Trials: 2, Confirm: 2, Try: []string{"a=2"}})
	f.stopAfter = 1
	f.expect(f.run(space, plan.Options{Trials: 4, Confirm: 2, Try: []string{"a=3"}}), "improved a=2, after [a=3]")
	lucky = false
	f.expect(f.run(space, plan.Options{Trials: 3, Confirm: 2}), "improved a=2, after [a=1 a=3 a=3 a=1]")
	f.expect(f.run(space, plan.Options{Trials: 5, Confirm: 2}), "improved a=4, after [a=4 a=1 a=4 a=4 a=1]")
}

func TestTryLaunchesOnceAndNextEvenPastTheBudget(t *testing.T) {
	const space = "params: {a: [1, 2, 3], b: [1, 2]}"
	f := newFolder(t, fasterButCostlier)
	f.expect(f.run(space, plan.Options{Trials: 2, Try: []string{"a=3"}}), "unconfirmed a=3 b=1, after [a=1 b=1 a=3 b=1]")
	f.expect(f.run(space, plan.Options{Trials: 2, Try: []string{"a=3", "b=2, a=2.5"}}), "unconfirmed a=2.5 b=2, after [a=2.5 b=2]")
}

func TestLossyWinnerGetsAMeasuredLosslessAlternative(t *testing.T) {
	const space = "params: {a: [1, 2], b: {values: [1, 2], lossy: [2]}}"
	for try, want := range map[string]string{"a=2,b=2": "a=2 b=1 at 60", "b=2": "a=1 b=1 at 120"} {
		f := newFolder(t, nil)
		f.read = newFolder(t, func(a, b float64) objectives.Metrics {
			return objectives.Metrics{"time": map[bool]float64{true: 90, false: 120 / a / b}[len(f.launched) == 1]} // the first reading is an outlier
		}).read
		lossless := report.BestOf(f.run(space, plan.Options{Trials: 2, Confirm: 2, KeepFlags: true, Try: []string{try}})).Lossless
		if got := fmt.Sprint(lossless.Params, " at ", lossless.Metrics["time"]); got != want {
			t.Errorf("%s: got %s, want %s", try, got, want)
		}
	}
}

func TestRerank(t *testing.T) {
	f := newFolder(t, fasterButCostlier)
	stored := f.run("params: {a: [1, 2, 3], b: {values: [1, 2], lossy: [2]}}", plan.Options{Confirm: 2})
	for want, flags := range map[string]plan.Options{
		"improved a=3 b=2":                      {Objective: "min:time"},
		"unconfirmed a=2 b=2, lossless a=3 b=1": {SLOs: []string{"cost<=4"}},
		"unconfirmed a=1 b=1":                   {Objective: "min:cost"},
		"infeasible a=3 b=2":                    {SLOs: []string{"time<1"}},
		"unconfirmed a=3 b=1, a front of 3":     {Objective: "min:time,min:cost", SLOs: []string{"cost<4"}},
	} {
		s, err := Rerank(stored, flags)
		if err != nil {
			t.Fatal(err)
		}
		best := report.BestOf(s)
		got := fmt.Sprint(best.Verdict, " ", best.Params)
		if best.Lossless != nil && best.Verdict == record.Unconfirmed {
			got += fmt.Sprint(", lossless ", best.Lossless.Params)
		}
		if best.Front != nil {
			got += fmt.Sprint(", a front of ", len(best.Front))
		}
		if got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	if _, err := Rerank(stored, plan.Options{SLOs: []string{"speed>1"}}); !strings.Contains(fmt.Sprint(err), "speed was not measured") {
		t.Error(err)
	}
}

func TestLosslessIgnoresAConfirmedLossyWinner(t *testing.T) {
	const space = "params: {a: {values: [1, 2, 3], lossy: [3]}}"
	f := newFolder(t, fasterButCostlier)
	if best := report.BestOf(f.run(space, plan.Options{Confirm: 2})); best.Verdict != record.Improved || best.Lossy == nil {
		t.Errorf("%+v", best)
	}
	f.expect(f.run(space, plan.Options{Lossless: true}), "unconfirmed a=2, after []")
}

func TestSameSeedGivesTheSameStudyAcrossAResume(t *testing.T) {
	launches := func(budgets ...int) (all []string) {
		f := newFolder(t, func(a, b float64) objectives.Metrics {
			return objectives.Metrics{"time": 1 + (a-7)*(a-7) + (b-3)*(b-3)}
		})
		for _, budget := range budgets {
			f.run("params: {a: {min: 0, max: 20}, b: {min: 1, max: 20}}", plan.Options{Sampler: "gp", Seed: new(uint64(7)), Trials: budget})
			all = append(all, f.launched...)
		}
		return all
	}
	if whole, resumed := launches(12), launches(3, 7, 12); len(whole) != 12 || !slices.Equal(whole, resumed) {
		t.Errorf("without a resume %v, with two %v", whole, resumed)
	}
}

func TestTrialsThatLackANewObjectiveAreNotReused(t *testing.T) {
	f := newFolder(t, func(a, _ float64) objectives.Metrics {
		return map[bool]objectives.Metrics{true: {"time": 100, "lat": 50}, false: {"time": 50}}[a == 1]
	})
	f.run("params: {a: [1, 2]}", plan.Options{Confirm: 2})
	f.expect(f.run("params: {a: [1, 2]}\nobjective: min:lat", plan.Options{Confirm: 2}), "keep-baseline a=1, after [a=2]")
}

func TestFewerPairsNeverOverturnAConfirmedResult(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	f := newFolder(t, func(a, _ float64) objectives.Metrics {
		return objectives.Metrics{"time": math.Exp(noise*random.NormFloat64() - 0.06*a)}
	})
	f.run("params: {a: [1, 2]}", plan.Options{Confirm: 60})
	for _, options := range []plan.Options{{Confirm: plan.DefaultPairs, Sequential: true}, {Confirm: 2}} {
		f.expect(f.run("params: {a: [1, 2]}", options), "improved a=2, after []")
	}
}

func TestBaselineThatJustMissesItsSLOIsLaunchedAgain(t *testing.T) {
	for later, want := range map[float64]string{90: "keep-baseline", 110: "infeasible"} {
		var f *folder
		f = newFolder(t, func(a, _ float64) objectives.Metrics {
			return objectives.Metrics{"time": a * map[bool]float64{true: 103, false: later}[len(f.launched) == 1]}
		})
		f.expect(f.run("params: {a: [1, 2]}\nslo: time < 100", plan.Options{Confirm: plan.DefaultPairs, Sequential: true}), want+" a=1, after [a=1 a=2 a=1 a=1 a=1]")
	}
}

func TestConfirmedWinnerIsHeldToTheNewSpace(t *testing.T) {
	f := newFolder(t, fasterButCostlier)
	f.run(threeValues, plan.Options{Confirm: 2})
	f.expect(f.run("params: {a: {values: [1, 2, 3], lossy: [3]}}", plan.Options{Lossless: true}), "unconfirmed a=2, after []")

	const space = "params: {a: [1, 2], b: [1, 2]}"
	f = newFolder(t, func(a, b float64) objectives.Metrics { return objectives.Metrics{"time": 100/a - b/10} })
	if got := report.BestOf(f.run(space, plan.Options{Confirm: 2})).Params.String(); got != "a=2 b=1" {
		t.Fatalf("the shortened winner is %s", got)
	}
	f.expect(f.run(space+"\nconstraints: [a == 1 || b == 2]", plan.Options{}), "unconfirmed a=2 b=2, after []")
}

func TestTriedValueOutlivesAChangeToItsParameter(t *testing.T) {
	f := newFolder(t, fasterButCostlier)
	f.run("params: {a: [1, 2]}", plan.Options{Try: []string{"a=8"}})
	f.expect(f.run(threeValues, plan.Options{}), "unconfirmed a=8, after [a=3]")
	f.expect(f.run("params: {a: [1, 2, 3], b: {values: [1], default: 1, when: a > 1}}", plan.Options{}), "unconfirmed a=8 b=1, after []")
}

func TestSmallerGainOnANegativeMetricReplacesNothing(t *testing.T) {
	confirmed := func(time float64) *record.Confirmation {
		return &record.Confirmation{Gains: []objectives.Comparison{{}}, Finalist: record.Configuration{Metrics: objectives.Metrics{"time": time}}}
	}
	if lowest := (objectives.Objective{Metric: "time"}); gainsMore(lowest, confirmed(-198), confirmed(-399)) || !gainsMore(lowest, confirmed(-399), confirmed(-198)) {
		t.Fail()
	}
}

func TestGoodputIsNotCarriedOverToOtherLimits(t *testing.T) {
	p, _ := plantest.New(t, threeValues, plan.Options{})
	state := newState(p)
	state.Trials, state.Study.Outcome.Baseline = []record.Trial{{Number: 1, Reading: record.Reading{Metrics: objectives.Metrics{"goodput": 9, "time": 1}}}}, 1
	state.Study.SLOs = []objectives.SLO{{Metric: "ttft", Op: "<", Limit: 1000, PerRequest: true}}
	newCarryOver(p, state, nil, hclog.NewNullLogger()).trials(state, hclog.NewNullLogger())
	if got := fmt.Sprint(state.Trials[0].Metrics); got != "map[time:1]" {
		t.Error(got)
	}
}

func TestChangeToABuiltInSpaceTakesNoTrialAway(t *testing.T) {
	f := newFolder(t, fasterButCostlier)
	state := f.run("params: {a: [1, 2], b: [1, 2]}", plan.Options{Confirm: 2})
	p, _ := plantest.New(t, "params: {a: [1, 2]}", plan.Options{})
	p.Options.Space = "vllm.yaml"
	if _, err := resume(p, state, hclog.NewNullLogger()); err != nil || len(state.Ended()) != 4 || !state.Study.Outcome.Confirmation.IsConfirmed() {
		t.Errorf("%v: %d trials count, and the result is %+v", err, len(state.Ended()), state.Study.Outcome.Confirmation)
	}
}
