package study

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/go-hclog"

	"autotune/internal/record"
	"autotune/internal/trial"
	"autotune/internal/worker"
	"autotune/objectives"
	"autotune/probe"
	"autotune/spaces"
)

// machine stands for the launches and the disk, so that thousands of whole studies can run.
type machine struct {
	read     func(a, b, c float64, launch int) objectives.Metrics // nil is a crash
	launches int
	seed     uint64 // of the requests; it is the study's own until confirmation
}

func (m *machine) Run(_ context.Context, spec trial.Spec, _ func(trial.Progress)) (result trial.Result, _ error) {
	m.launches, m.seed = m.launches+1, spec.Seed
	number := func(name string) float64 { f, _ := spec.Params[name].Float(); return f }
	if result.Metrics = m.read(number("a"), number("b"), number("c"), m.launches); result.Metrics == nil {
		result.Failure = &record.Failure{Code: record.Crashed, Message: "boom"}
	}
	return result, nil
}

func (*machine) Where() *record.Where                                          { return &record.Where{Host: "here"} }
func (*machine) Save(*record.Study, ...*record.Trial) error                    { return nil }
func (*machine) Close()                                                        {}
func (*machine) TrialProgress(*record.Snapshot, *record.Trial, trial.Progress) {}
func (*machine) TrialEnded(*record.Snapshot, *record.Trial)                    {}

const (
	twoParams   = "params: {a: [1, 2, 3], b: [1, 2]}\n"
	threeParams = "params: {a: [1, 2], b: [1, 2], c: [1, 2]}\n"
)

// simulatedStudy has the lowest time as its objective, unless the space says otherwise.
func simulatedStudy(t testing.TB, text string, options Options, hosts ...worker.Host) *Study {
	if !strings.Contains(text, "objective:") {
		text += "\nobjective: min:time"
	}
	space, err := spaces.Parse("s.yaml", []byte(text+"\nmeasure: unused"), nil)
	if err != nil {
		t.Fatal(err)
	}
	s := &Study{options: options, space: space, log: hclog.NewNullLogger(), reader: &probe.Reader{}, store: &machine{}, observer: &machine{}}
	if s.pool, err = worker.NewPool(options.Workers, worker.Request{}, hosts); err != nil {
		t.Fatal(err)
	}
	if _, err := s.readSpace(); err != nil {
		t.Fatal(err)
	}
	s.state = &record.Snapshot{Study: s.definition(record.Study{})}
	s.state.Study.FirstTrial = 1
	return s
}

// runStudy runs a study with the program's defaults.
func runStudy(t testing.TB, text string, seed uint64, m *machine) *Study {
	connect := func(context.Context, *worker.Allocation, func(string)) (worker.Session, error) { return m, nil }
	s := simulatedStudy(t, text, Options{Confirm: DefaultPairs, Seed: &seed}, worker.Host{Name: "here", Connect: connect})
	if err := s.searchAndConfirm(t.Context()); err != nil {
		t.Fatal(err)
	}
	return s
}

func noisy(seed uint64, truth func(a float64) float64) *machine {
	random := rand.New(rand.NewPCG(seed, 99))
	return &machine{read: func(a, _, _ float64, _ int) objectives.Metrics {
		return objectives.Metrics{"time": truth(a) * math.Exp(0.08*random.NormFloat64())}
	}}
}

func TestFlatNoiseIsSeldomCalledAGain(t *testing.T) {
	t.Parallel()
	const studies = 400
	improved := 0
	for seed := range uint64(studies) {
		if runStudy(t, twoParams, seed, noisy(seed, func(float64) float64 { return 100 })).state.Study.Outcome.Confirmation.Verdict == record.Improved {
			improved++
		}
	}
	if t.Logf("improved in %d of %d", improved, studies); improved > studies*5/100 {
		t.Fail()
	}
}

func TestTrueGainIsFoundAndCovered(t *testing.T) {
	t.Parallel()
	const studies, gain = 400, 1.3
	truth := func(a float64) float64 { return map[bool]float64{true: 100 / gain, false: 100}[a == 3] }
	found, covered := 0, 0
	for seed := range uint64(studies) {
		proof := runStudy(t, twoParams, seed, noisy(seed, truth)).state.Study.Outcome.Confirmation
		a, _ := proof.Finalist.Params["a"].Float()
		if proof.Verdict == record.Improved && a == 3 {
			found++
		}
		if real := 100 / truth(a); len(proof.Gains) > 0 && proof.Gains[0].Low <= real && real <= proof.Gains[0].High {
			covered++
		}
	}
	if t.Logf("found in %d and covered in %d of %d", found, covered, studies); min(found, covered) < studies*90/100 {
		t.Fail()
	}
}

func TestDriftingMachineKeepsTheBaselineAndIsNamed(t *testing.T) {
	for _, perLaunch := range []float64{1.02, 0.98} {
		proof := runStudy(t, twoParams, 1, &machine{read: func(_, _, _ float64, launch int) objectives.Metrics {
			return objectives.Metrics{"time": 100 * math.Pow(perLaunch, float64(launch))}
		}}).state.Study.Outcome.Confirmation
		if proof.Verdict != record.KeepBaseline || math.Abs(1+proof.Drift-perLaunch) > 1e-9 {
			t.Errorf("%v a launch: %+v", perLaunch, proof)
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
		m := &machine{}
		m.read = func(a, _, _ float64, _ int) objectives.Metrics { return c.read(a, m.seed != 1) }
		s := runStudy(t, "params: {a: [1, 2, 3, 4, 5]}\nslo: cost < 5", 1, m)
		_, best := s.state.Result()
		if got := string(s.state.Study.Outcome.Confirmation.Verdict) + " " + best.Params.String(); !strings.HasPrefix(got, c.want) {
			t.Errorf("%s: %s, want %s", name, got, c.want)
		}
	}
}

func TestPairsAlternateOnRequestsOfTheirOwn(t *testing.T) {
	s := runStudy(t, "params: {a: [1, 2]}", 1, &machine{read: func(a, _, _ float64, _ int) objectives.Metrics { return objectives.Metrics{"time": 1 / a} }})
	order, seeds := "", map[uint64]int{}
	for _, launched := range s.state.Trials {
		if launched.Role != nil {
			order += launched.Role.Label()[:1]
			seeds[s.seedOf(launched.Role)]++
		}
	}
	if order != "bffbbffbbf" || len(seeds) != 5 || seeds[s.seedOf(nil)] > 0 {
		t.Errorf("the order was %s, on the seeds %v", order, seeds)
	}
}

func TestShortestCommandThatKeepsTheGain(t *testing.T) {
	// a halves the time, b takes a further 20% off, and c next to nothing.
	s := runStudy(t, threeParams, 1, &machine{read: func(a, b, c float64, _ int) objectives.Metrics {
		return objectives.Metrics{"time": 100 / a * (1.2 - 0.2*b) * (1.02 - 0.02*c)}
	}})
	proof := s.state.Study.Outcome.Confirmation
	var worth []string
	for _, w := range proof.Ablations {
		worth = append(worth, fmt.Sprintf("%s %.2f %v", w.Param, w.Gain, w.Kept))
	}
	if got := proof.Finalist.Params.String(); got != "a=2 b=2 c=1" || math.Abs(proof.Gains[0].Estimate-2.5) > 1e-9 || !slices.Equal(worth, []string{"a 2.00 true", "b 1.25 true", "c 1.02 false"}) {
		t.Errorf("emitted %s with a gain of %v; worth %v", got, proof.Gains[0], worth)
	}
}

func TestSettingThatKeepsAnSLOOrTheServerAliveStays(t *testing.T) {
	s := runStudy(t, threeParams+"slo: cost < 2", 1, &machine{read: func(a, b, c float64, _ int) objectives.Metrics {
		return map[bool]objectives.Metrics{false: {"time": 100 / a, "cost": a / c}}[a == 2 && b == 1]
	}})
	proof := s.state.Study.Outcome.Confirmation
	if proof.Finalist.Params.String() != "a=2 b=2 c=2" || !strings.Contains(proof.Ablations[1].Needed, "fails") || !strings.Contains(proof.Ablations[2].Needed, "cost < 2") {
		t.Errorf("%+v", proof)
	}
}

func TestTwoObjectivesGiveTheirFront(t *testing.T) {
	s := runStudy(t, twoParams+"objective: min:time, max:speed", 1, &machine{read: func(a, b, _ float64, _ int) objectives.Metrics {
		return objectives.Metrics{"time": a * (3 - b), "speed": a}
	}})
	var front []string
	for _, number := range s.state.Study.Outcome.Front {
		front = append(front, s.state.Trial(number).Params.String())
	}
	if want := []string{"a=1 b=2", "a=2 b=2", "a=3 b=2"}; !slices.Equal(front, want) {
		t.Errorf("the front is %v", front)
	}
}

func TestSearchEndsWhenItHasConverged(t *testing.T) {
	s := runStudy(t, "params: {a: {min: 1, max: 1000}}", 1, &machine{read: func(a, _, _ float64, _ int) objectives.Metrics {
		return objectives.Metrics{"time": 1 + (a-600)*(a-600)/250_000}
	}})
	if ended := s.state.Study.Outcome.Ended; len(s.state.Ended()) >= defaultBudget || !strings.Contains(ended, "nothing clearly better") {
		t.Errorf("after %d trials: %s", len(s.state.Ended()), ended)
	}
}

func TestOneBadLaunchDoesNotCondemnTheBaseline(t *testing.T) {
	for slo, glitch := range map[string]objectives.Metrics{"": {"time": 100, "error-rate": 0.5}, "slo: cost < 5": {"time": 100, "error-rate": 0}} {
		s := runStudy(t, "params: {a: [1, 2]}\n"+slo, 1, &machine{read: func(a, _, _ float64, launch int) objectives.Metrics {
			if launch == 3 {
				return glitch
			}
			return objectives.Metrics{"time": 90 + 10*a, "error-rate": 0, "cost": 1}
		}})
		if proof := s.state.Study.Outcome.Confirmation; proof.Verdict != record.KeepBaseline {
			t.Errorf("%q: %+v", slo, proof)
		}
	}
}

func TestFinalistThatCrashedIsNoLongerTheSearchsBest(t *testing.T) {
	s := runStudy(t, "params: {a: [1, 2, 3]}", 1, &machine{read: func(a, _, _ float64, launch int) objectives.Metrics {
		return map[bool]objectives.Metrics{false: {"time": 100 / a}}[a == 3 && launch > 3]
	}})
	if best := s.state.Trial(s.state.Study.Outcome.Best).Params.String(); best != "a=2" {
		t.Errorf("without its proof the study would emit %s", best)
	}
}

func TestEdgesOfTheVerdicts(t *testing.T) {
	better, unfit := []objectives.Comparison{{Better: true, Pairs: 3}}, []string{"cost < 5"}
	if got := verdictOf(&record.Confirmation{Launches: 1, Gains: []objectives.Comparison{{Pairs: 1}}, BaselineUnmet: unfit}); got != record.Unconfirmed {
		t.Errorf("one pair gave %s", got)
	}
	if got := comparedVerdict(&record.Confirmation{Gains: better, FinalistFailed: true, Unmet: unfit, BaselineUnmet: unfit}); got != record.Regressed {
		t.Errorf("a second command that crashed gave %s", got)
	}
}
