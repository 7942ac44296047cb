package objectives

import (
	"math"
	"testing"

	"pgregory.net/rapid"

	_ "autotune/internal/seeded"
)

func near(a, b float64) bool { return math.Abs(a-b) < 1e-4 }

func TestCompareAgainstAWorkedExample(t *testing.T) {
	// The log ratios are 0.1, 0.2 and 0.3: a mean of 0.2 and a standard error of 0.1/√3, with t = 4.302653.
	candidate := []float64{100 / math.Exp(0.1), 200 / math.Exp(0.2), 50 / math.Exp(0.3)}
	got, margin := Objective{}.Compare([]float64{100, 200, 50}, candidate, 0.95), 4.302653*0.1/math.Sqrt(3)
	if !near(got.Estimate, math.Exp(0.2)) || !near(got.Low, math.Exp(0.2-margin)) || !near(got.High, math.Exp(0.2+margin)) || got.Better || got.Worse {
		t.Errorf("%+v", got)
	}
}

func TestCompareAtItsEdges(t *testing.T) {
	for want, got := range map[Comparison]Comparison{
		{Estimate: 2, Pairs: 1}:                  Objective{}.Compare([]float64{2}, []float64{1}, 0.95),
		{Estimate: 1, Low: 1, High: 1, Pairs: 2}: Objective{}.Compare([]float64{3, 3}, []float64{3, 3}, 0.95),
		{Better: true, Pairs: 3}:                 Objective{Maximize: true}.Compare([]float64{0, 0, 0}, []float64{5, 5.1, 4.9}, 0.95),
		{Worse: true, Pairs: 2}:                  Objective{}.Compare([]float64{-9, -9}, []float64{-5, -5}, 0.95),
		{}:                                       Objective{}.Compare(nil, nil, 0.95),
	} {
		if got != want {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
}

func TestSwappingTheSidesInvertsTheGain(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pairs := rapid.IntRange(2, 8).Draw(t, "pairs")
		readings := rapid.SliceOfN(rapid.Float64Range(1, 2), pairs, pairs)
		a, b := readings.Draw(t, "a"), readings.Draw(t, "b")
		there, back := Objective{}.Compare(a, b, 0.95), Objective{}.Compare(b, a, 0.95)
		if !near(there.Estimate*back.Estimate, 1) || !near(there.Low*back.High, 1) || there.Better != back.Worse || there.Low > there.Estimate {
			t.Fatalf("%+v against %+v", there, back)
		}
	})
}

func TestDriftIsDistinguishedFromAGain(t *testing.T) {
	sides := []bool{false, true, true, false, false, true, true, false}
	for _, perLaunch := range []float64{0, 0.02, -0.05} {
		var readings []float64
		for i, isCandidate := range sides {
			readings = append(readings, map[bool]float64{false: 100, true: 50}[isCandidate]*math.Pow(1+perLaunch, float64(i)))
		}
		if got, found := Drift(readings, sides); !near(got, perLaunch) || found != (perLaunch != 0) {
			t.Errorf("a drift of %v gave %v, %v", perLaunch, got, found)
		}
	}
}

func TestMean(t *testing.T) {
	got := Mean([]Metrics{{"time": 1, "error-rate": 0, "same": 0.1, "once": 1}, {"time": 4, "error-rate": 0.5, "same": 0.1}})
	if len(got) != 3 || !near(got["time"], 2) || got["error-rate"] != 0.25 || got["same"] != 0.1 {
		t.Errorf("%v", got)
	}
}
