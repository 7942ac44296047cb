package confirm

import (
	"cmp"
	"context"
	"strings"
	"testing"

	"github.com/hashicorp/go-hclog"

	"autotune/internal/plan"
	"autotune/internal/plan/plantest"
	"autotune/internal/record"
	"autotune/objectives"
	"autotune/spaces"
)

// fakeLauncher measures a configuration's time by a function, and has time for so many launches.
type fakeLauncher struct {
	time  func(launch plan.Launch) float64 // 0 is a crash
	left  int
	roles []string
}

func (l *fakeLauncher) Launch(_ context.Context, launches ...plan.Launch) (trials []record.Trial, _ error) {
	for _, launch := range launches {
		if l.left--; l.left < 0 {
			return nil, plan.ErrOutOfTime
		}
		l.roles = append(l.roles, launch.Role.Label()+map[bool]string{true: "!"}[launch.Stress])
		t := record.Trial{State: record.OK, Role: launch.Role}
		if t.Metrics = (objectives.Metrics{"time": l.time(launch)}); t.Metrics["time"] == 0 {
			t.State, t.Metrics, t.Failure = record.Failed, nil, &record.Failure{Code: record.Crashed}
		}
		if trials = append(trials, t); t.State == record.Failed && launch.Role.Is(record.SideFinalist) {
			break
		}
	}
	return trials, nil
}

func number(launch plan.Launch, name string) float64 { f, _ := launch.Config[name].Float(); return f }

// confirmWith confirms a=2 b=2, and then a=3 b=2, a=4 b=2 and so on, in three pairs.
func confirmWith(t *testing.T, launcher *fakeLauncher) *record.Confirmation {
	p, _ := plantest.New(t, "params: {a: [1, 2, 3, 4, 5], b: [1, 2]}", plan.Options{Confirm: 3})
	first := &record.Trial{Reading: record.Reading{Metrics: objectives.Metrics{"time": 100}}}
	c := Confirmer{Plan: p, Launcher: launcher, Baseline: p.Baseline, Searched: []*record.Trial{first}, Log: hclog.NewNullLogger()}
	result, err := c.Confirm(t.Context(), func(rejected []spaces.Config) *record.Trial {
		n := 2 + len(rejected)
		return &record.Trial{Number: n, Params: spaces.Config{"a": spaces.Number(float64(n)), "b": spaces.Number(2)}}
	})
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func TestShorterCommandGetsPairsAndAStressTestOfItsOwn(t *testing.T) {
	launcher := &fakeLauncher{left: 99, time: func(l plan.Launch) float64 { return 100 / number(l, "a") }}
	result := confirmWith(t, launcher)
	const pairs = "baseline,finalist!,finalist,baseline,baseline,finalist"
	if got := strings.Join(launcher.roles, ","); got != pairs+",without a,without b,"+pairs || result.Finalist.Params.String() != "a=2 b=1" {
		t.Errorf("launched %s, and emitted %s", got, result.Finalist.Params)
	}
}

func TestDeadlineKeepsWhatThePairsHaveShown(t *testing.T) {
	for launches, want := range map[int]record.Verdict{0: "", 1: "", 2: record.Unconfirmed, 5: record.Improved, 9: record.Improved} {
		result := cmp.Or(confirmWith(t, &fakeLauncher{left: launches, time: func(l plan.Launch) float64 { return 100 / number(l, "a") }}), &record.Confirmation{})
		if result.Verdict != want || want != "" && result.Finalist.Params.String() != "a=2 b=2" {
			t.Errorf("with time for %d launches: %+v", launches, result)
		}
	}
}

func TestThreeFinalistsThatCrashLeaveTheBaseline(t *testing.T) {
	result := confirmWith(t, &fakeLauncher{left: 99, time: func(l plan.Launch) float64 { return map[bool]float64{true: 100}[number(l, "a") == 1] }})
	if result.Verdict != record.KeepBaseline || result.Trial != 4 || len(result.Notes) != 3 {
		t.Errorf("%+v", result)
	}
}

func TestBaselineThatMostlyCrashesIsReplaced(t *testing.T) {
	result := confirmWith(t, &fakeLauncher{left: 99, time: func(l plan.Launch) float64 { return map[bool]float64{false: 120}[number(l, "a") == 1] }})
	if result.Verdict != record.Improved || result.Baseline.Metrics["time"] != 100 || len(result.BaselineUnmet) != 1 {
		t.Errorf("%+v", result)
	}
}

func TestTwoCrashesOfABaselineThatAlsoRanConfirmNothing(t *testing.T) {
	result := confirmWith(t, &fakeLauncher{left: 99, time: func(l plan.Launch) float64 {
		if number(l, "a") > 1 {
			return 115
		}
		return map[int]float64{3: 100}[l.Role.Pair]
	}})
	if result.Verdict != record.Unconfirmed {
		t.Errorf("%+v", result)
	}
}

func TestComparisonVerdicts(t *testing.T) {
	better := evidence{better: true, twoSided: true}
	crashed, near := better, better
	crashed.finalistFailed = &record.Trial{}
	near.limits = []limitEvidence{{LimitCheck: record.LimitCheck{Finalist: record.Standing{Status: record.LimitClose}}}}
	if a, b := crashed.comparisonVerdict(), near.comparisonVerdict(); a != record.Regressed || b != record.Improved {
		t.Errorf("a second command that crashed gave %s, and one whose SLO is too close to call %s", a, b)
	}
}

func TestOnePairNeverReplacesABaselineThatBreaksItsSLO(t *testing.T) {
	p, _ := plantest.New(t, "params: {a: [1, 2]}\nslo: time < 80", plan.Options{})
	launch := func(time float64) record.Trial {
		return record.Trial{State: record.OK, Reading: record.Reading{Metrics: objectives.Metrics{"time": time}}}
	}
	if got := (Confirmer{Plan: p}).weigh(pairedSamples{pairs: []pair{{launch(100), launch(50)}}}, 1).studyVerdict(); got != record.Unconfirmed {
		t.Error(got)
	}
}

func TestStandingOfTwoLaunches(t *testing.T) {
	for readings, want := range map[[2]float64]record.LimitStatus{
		{50, 51}: record.LimitMet, {50, 90}: record.LimitClose, {110, 190}: record.LimitClose, {150, 151}: record.LimitBroken, {210, 900}: record.LimitBroken,
	} {
		launches := []objectives.Metrics{{"time": readings[0]}, {"time": readings[1]}}
		if got := standing(objectives.SLO{Metric: "time", Op: "<", Limit: 100}, objectives.Objective{Metric: "time"}, []float64{100, 100}, launches, objectiveError); got.Status != want {
			t.Errorf("%v is %s, want %s", readings, got.Status, want)
		}
	}
}
