package study

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"

	"autotune/internal/capacity"
	"autotune/internal/plan"
	"autotune/internal/plan/plantest"
	"autotune/internal/quality"
	"autotune/internal/record"
	"autotune/internal/trial"
	"autotune/objectives"
)

// forecasts notes, as each trial ends, when the study is expected to.
type forecasts struct {
	discard
	ends []time.Time
}

func (f *forecasts) TrialEnded(s *record.Snapshot, _ *record.Trial) {
	f.ends = append(f.ends, s.ExpectedEnd(time.Now()))
}

// runTimed runs a study in which a launch takes a minute of the test's own clock. Parameter a halves the time, b
// takes a further fifth, and c next to nothing. It returns how long the study took, and was expected to after each trial.
func runTimed(t *testing.T, space string, options plan.Options, limit time.Duration) (h *history, took time.Duration, expected []time.Duration) {
	synctest.Test(t, func(t *testing.T) {
		began, random := time.Now(), rand.New(rand.NewPCG(1, 1))
		if limit > 0 {
			options.Deadline = began.Add(limit)
		}
		server := &fakeServer{read: func(a, b, c float64, _ int) objectives.Metrics {
			time.Sleep(time.Minute)
			return objectives.Metrics{"time": 100 / min(a, 2) * (1.2 - 0.2*b) * (1.03 - 0.03*c) * math.Exp(0.005*random.NormFloat64())}
		}}
		p, pool := plantest.New(t, space, options, plantest.Host("here", server.run))
		s, seen := newStudy(p, pool, newState(p), discard{}, hclog.NewNullLogger()), &forecasts{}
		if err := s.Run(t.Context(), Hooks{Observer: seen}); err != nil {
			t.Fatal(err)
		}
		h, took = s.history, time.Since(began)
		for _, end := range seen.ends {
			expected = append(expected, end.Sub(began))
		}
	})
	return h, took, expected
}

var sequential = plan.Options{Confirm: plan.DefaultPairs, Sequential: true}

const endlessSpace = "params: {a: {min: 1, max: 4.5}, b: [1, 2], c: [1, 2]}"

func TestDeadlineGivesAConfirmedAnswerOrTheTimeNeeded(t *testing.T) {
	for minutes := 2; minutes <= 40; minutes++ {
		limit := time.Duration(minutes)*time.Minute + time.Second
		h, took, _ := runTimed(t, endlessSpace, sequential, limit)
		outcome := h.Study.Outcome
		if refused := strings.Contains(outcome.Ended, "--time 9m"); took > limit || refused != (minutes < 8) || refused && len(h.Trials) > 1 || !refused && !outcome.Confirmation.IsConfirmed() {
			t.Errorf("%v: took %v and %d launches: %+v", limit, took, len(h.Trials), outcome)
		}
		if last := h.Trial(len(h.Trials)); last.Role != nil && last.Role.Side != record.SideAblation && h.Trial(last.Number-1).Role.Pair != last.Role.Pair {
			t.Errorf("%v: a pair began that could not end", limit)
		}
	}
}

func TestExpectedEndCountsEveryLaunchToCome(t *testing.T) {
	budget := sequential
	budget.Try = []string{"a=2,b=2,c=2"}
	for name, run := range map[string]func() (*history, time.Duration, []time.Duration){
		"a budget, with ablation": func() (*history, time.Duration, []time.Duration) { return runTimed(t, threeParams, budget, 0) },
		"a short deadline": func() (*history, time.Duration, []time.Duration) {
			return runTimed(t, endlessSpace, sequential, 12*time.Minute)
		},
		"a long deadline": func() (*history, time.Duration, []time.Duration) {
			return runTimed(t, endlessSpace, sequential, time.Hour)
		},
	} {
		_, took, expected := run()
		for i, end := range expected {
			if i >= 2 && math.Abs(float64(end-took)) > 0.25*float64(took) {
				t.Errorf("%s: took %v; expected %v", name, took, expected)
				break
			}
		}
	}
}

func TestSlowdownThatBreaksThePromiseIsAnnounced(t *testing.T) {
	for later, warnings := range map[time.Duration]int{time.Minute: 0, 3 * time.Minute: 1} {
		synctest.Test(t, func(t *testing.T) {
			options, said := sequential, &strings.Builder{}
			options.Deadline = time.Now().Add(9 * time.Minute)
			server := &fakeServer{read: func(a, _, _ float64, launch int) objectives.Metrics {
				time.Sleep(map[bool]time.Duration{true: time.Minute, false: later}[launch == 1])
				return objectives.Metrics{"time": 1 / a}
			}}
			p, pool := plantest.New(t, "params: {a: [1, 2]}", options, plantest.Host("here", server.run))
			err := newStudy(p, pool, newState(p), discard{}, hclog.New(&hclog.LoggerOptions{Output: said})).Run(t.Context(), Hooks{Observer: discard{}})
			if err != nil || strings.Count(said.String(), "to finish them, run the same command with --time") != warnings {
				t.Errorf("%v:\n%s", err, said)
			}
		})
	}
}

func TestQualityChecksLeaveTheTimeForAConfirmedAnswer(t *testing.T) {
	// Each trial beats the one before, so that in some study the last of the search is the first lossy one.
	const space = "params: {a: {values: [1, 2, 3, 4, 5, 6, 7, 8], lossy: [%d]}}\nquality: eval"
	for minutes := 10; minutes <= 18; minutes++ {
		for lossy := 2; lossy <= 6; lossy++ {
			synctest.Test(t, func(t *testing.T) {
				options := sequential
				options.Sampler, options.Deadline = "grid", time.Now().Add(time.Duration(minutes)*time.Minute+time.Second)
				h, err := simulate(t, fmt.Sprintf(space, lossy), options, plantest.Host("here", func(spec trial.Spec) (result trial.Result, _ error) {
					time.Sleep(time.Minute)
					a, _ := spec.Params["a"].Float()
					if result.Metrics = (objectives.Metrics{"time": 100 / a / a}); spec.Quality != nil {
						time.Sleep(3 * time.Minute)
						result.FollowUpSeconds = 180
						if scores := (objectives.Metrics{"score": 1}); spec.Quality.Reference == nil {
							result.QualityReference = &record.QualityReference{Scores: scores, Seconds: 180}
						} else {
							result.Quality = quality.CompareScores(scores, scores, false)
						}
					}
					return result, nil
				}))
				outcome := h.Study.Outcome
				refused := len(h.Trials) == 1 && strings.Contains(outcome.Ended, "--time 13m")
				if c := outcome.Confirmation; err != nil || refused != (minutes < 14) || !refused && (!c.IsConfirmed() || c.Gains[0].Pairs < 3) {
					t.Errorf("%d minutes, a=%d lossy: %v after %d launches: %+v", minutes, lossy, err, len(h.Trials), outcome)
				}
			})
		}
	}
}

func TestSearchWithoutPairsLeavesTheTimeToMeasureCapacity(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		options := plan.Options{Sampler: "random", Deadline: time.Now().Add(30 * time.Minute), Demand: capacity.Demand{TargetRate: 10}}
		var curveTime time.Duration
		p, pool := plantest.New(t, endlessSpace, options, plantest.Host("here", func(spec trial.Spec) (result trial.Result, _ error) {
			if time.Sleep(time.Minute); spec.Curve != nil {
				curveTime = spec.Curve.Time
			}
			result.Metrics, result.Requests = objectives.Metrics{"time": 1, "request-rate": 10}, &record.Requests{Sent: 200, OK: 200}
			return result, nil
		}))
		p.Space.Measure, p.Baseline.Space.Measure = "", "" // only the built-in load test has a curve
		err := newStudy(p, pool, newState(p), discard{}, hclog.NewNullLogger()).Run(t.Context(), Hooks{Observer: discard{}})
		if err != nil || curveTime < 2*time.Minute {
			t.Errorf("the curve got %v: %v", curveTime, err)
		}
	})
}
