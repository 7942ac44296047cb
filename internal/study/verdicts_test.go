package study

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/stat/distuv"

	"autotune/internal/record"
	"autotune/internal/report"
	"autotune/objectives"
)

// These are the figures in docs/confirmation.md. Each comes from whole studies of six configurations.
const studies, noise = 400, 0.08

// verdictCounts runs the seeded studies. truth gives a configuration's metrics before noise; an error-rate there is
// the chance that each of its 100 requests fails.
func verdictCounts(t *testing.T, space string, truth func(a float64) objectives.Metrics, each ...func(*history)) map[record.Verdict]int {
	counts, launches := map[record.Verdict]int{}, 0
	for seed := range uint64(studies) {
		random := rand.New(rand.NewPCG(seed, 99))
		h := runStudy(t, twoParams+space, seed, &fakeServer{read: func(a, _, _ float64, _ int) objectives.Metrics {
			metrics := truth(a)
			for _, name := range slices.Sorted(maps.Keys(metrics)) {
				if name == "error-rate" {
					metrics[name] = distuv.Binomial{N: 100, P: metrics[name], Src: random}.Rand() / 100
				} else {
					metrics[name] *= math.Exp(noise * random.NormFloat64())
				}
			}
			return metrics
		}})
		counts[report.BestOf(h.Snapshot).Verdict]++
		launches += len(h.Trials) - len(h.Ended())
		for _, look := range each {
			look(h)
		}
	}
	t.Logf("%v, with %.1f launches after the search", counts, float64(launches)/studies)
	return counts
}

func TestIdenticalConfigurationsAreSeldomCalledImproved(t *testing.T) {
	t.Parallel()
	spaces := []string{"", "slo: time < 100"}
	for _, limit := range []int{90, 97, 100, 103, 110} {
		spaces = append(spaces, fmt.Sprint("slo: cost < ", limit))
	}
	for _, space := range spaces {
		t.Run(space, func(t *testing.T) {
			t.Parallel()
			counts := verdictCounts(t, space, func(float64) objectives.Metrics { return objectives.Metrics{"time": 100, "cost": 100} })
			if counts[record.Improved] > studies*5/100 {
				t.Fail()
			}
		})
	}
}

func TestRandomRequestFailuresAreNeitherAGainNorInfeasible(t *testing.T) {
	t.Parallel()
	counts := verdictCounts(t, "", func(float64) objectives.Metrics { return objectives.Metrics{"time": 100, "error-rate": 0.01} })
	if counts[record.Improved] > studies*5/100 || counts[record.Improved]+counts[record.KeepBaseline] != studies {
		t.Fail()
	}
}

// The replacement is no faster, and in the harder case only just within the SLO.
func TestBaselinePastItsSLOIsReplaced(t *testing.T) {
	t.Parallel()
	for _, cost := range []float64{80, 95} {
		counts := verdictCounts(t, "slo: cost < 100", func(a float64) objectives.Metrics {
			return objectives.Metrics{"time": 100, "cost": map[bool]float64{true: cost, false: 130}[a == 3]}
		})
		if counts[record.Improved] < studies*95/100 {
			t.Errorf("with a replacement at %v", cost)
		}
	}
}

func fasterBy(gain float64) func(float64) objectives.Metrics {
	return func(a float64) objectives.Metrics {
		return objectives.Metrics{"time": map[bool]float64{true: 100 / gain, false: 100}[a == 3]}
	}
}

func TestTrueGainIsFoundAndCovered(t *testing.T) {
	t.Parallel()
	found, covered := 0, 0
	verdictCounts(t, "", fasterBy(1.3), func(h *history) {
		result := h.Study.Outcome.Confirmation
		a, _ := result.Finalist.Params["a"].Float()
		if result.Verdict == record.Improved && a == 3 {
			found++
		}
		if real := 100 / fasterBy(1.3)(a)["time"]; len(result.Gains) > 0 && result.Gains[0].Low <= real && real <= result.Gains[0].High {
			covered++
		}
	})
	if t.Logf("found in %d and covered in %d", found, covered); min(found, covered) < studies*90/100 {
		t.Fail()
	}
}

func TestLargeGainTakesFewLaunchesAndASmallOneMore(t *testing.T) {
	t.Parallel()
	launchesFor := func(gain float64) (mean float64) {
		verdictCounts(t, "", fasterBy(gain), func(h *history) {
			first := h.Trial(len(h.Ended()) + 1) // of the finalist's own pairs, before its command is shortened
			for _, launched := range h.Trials {
				if launched.Role != nil && launched.Role.Finalist == first.Role.Finalist && launched.Role.Side != record.SideAblation {
					mean += 1.0 / studies
				}
			}
		})
		t.Logf("a gain of %v took %.2f launches", gain, mean)
		return mean
	}
	if large, small := launchesFor(2), launchesFor(1.1); large > 7 || small < 10 {
		t.Fail()
	}
}
