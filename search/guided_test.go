package search_test

import (
	"errors"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"autotune/search"
)

// A bowl has two dimensions that a guide knows, one that changes nothing, and one that the guide does not know.
type bowl struct {
	x, y, hiddenGain float64
}

var bowlDomain = search.Domain{Dimensions: []search.Dimension{{Name: "x", Max: 11, Step: 1}, {Name: "y", Max: 11, Step: 1}, {Name: "idle", Max: 3, Step: 1}, {Name: "hidden", Choices: 2}}}

// at returns a loss, and the excess over a limit of x + y <= 12.5.
func (b bowl) at(p search.Point) (loss, excess float64) {
	return 100 * math.Exp(0.03*(p[0]-b.x)*(p[0]-b.x)+0.03*(p[1]-b.y)*(p[1]-b.y)-b.hiddenGain*p[3]), 0.2 * (p[0] + p[1] - 12.5)
}

func (b bowl) guide() *search.Guide {
	return &search.Guide{Doubt: []float64{0, 0, 0, 0.12}, Predict: func(p search.Point) (search.Prediction, bool) {
		loss, excess := b.at(p)
		return search.Prediction{Values: []float64{1.05 * loss}, Excess: []float64{excess}, Traits: []float64{p[0] / 6, p[1] / 6}}, p[0] < 11
	}}
}

// study returns its launches and its recommendation's gap. It ends early where the search does.
func (b bowl) study(t *testing.T, guide *search.Guide, seed uint64, launches int, converge bool) (history []search.Observation, gap float64) {
	t.Helper()
	rng, options, point := rand.New(rand.NewPCG(seed, 9)), search.Options{Seed: seed, Guide: guide}, search.Point{1, 1, 0, 0}
	for {
		loss, excess := b.at(point)
		history = append(history, search.Observation{Point: point, Values: []float64{loss * math.Exp(0.04*rng.NormFloat64())}, Excess: []float64{excess + 0.04*rng.NormFloat64()}})
		if len(history) == launches {
			break
		}
		if converge {
			if reason, done := search.Converged(bowlDomain, history, options); done && strings.Contains(reason, "nothing is left in doubt") {
				break
			}
		}
		var err error
		if point, err = search.Propose(bowlDomain, history, options); errors.Is(err, search.ErrNothingInDoubt) && errors.Is(err, search.ErrExhausted) {
			break
		} else if err != nil {
			t.Fatal(err)
		}
	}
	best, _ := search.Recommend(bowlDomain, history, options)
	loss, excess := b.at(history[best].Point)
	optimum := math.Inf(1)
	for i := range 11 * 12 * 2 {
		if loss, excess := b.at(search.Point{float64(i % 11), float64(i / 11 % 12), 0, float64(i / 132)}); excess <= 0 {
			optimum = min(optimum, loss)
		}
	}
	if excess > 0 {
		return history, 1
	}
	return history, 1 - optimum/loss
}

func TestAGoodGuideNeedsAHandfulOfLaunches(t *testing.T) {
	for seed := range uint64(5) {
		truth := bowl{x: 8, y: 7}
		if _, gap := truth.study(t, truth.guide(), seed, 3, false); gap > 0.01 {
			t.Errorf("seed %d: the gap after 3 launches is %.0f%%", seed, 100*gap)
		}
		if history, gap := truth.study(t, truth.guide(), seed, 40, true); len(history) > 9 || gap > 0.01 {
			t.Errorf("seed %d: it ends after %d launches, with a gap of %.0f%%", seed, len(history), 100*gap)
		}
	}
}

func TestAGuidedSearchLaunchesNothingThatIsKnown(t *testing.T) {
	truth := bowl{x: 11, y: 1}
	history, _ := truth.study(t, truth.guide(), 1, 40, false)
	if len(history) == 40 {
		t.Error("it used the whole budget, with nothing in doubt")
	}
	for i, o := range history {
		sameButIdle := func(earlier search.Observation) bool {
			return earlier.Point[2] != o.Point[2] && slices.Equal(slices.Delete(slices.Clone(earlier.Point), 2, 3), slices.Delete(slices.Clone(o.Point), 2, 3))
		}
		if o.Point[0] == 11 || slices.ContainsFunc(history[:i], sameButIdle) {
			t.Errorf("launch %d, %v, cannot start or is the same as an earlier one", i, o.Point)
		}
	}
	if again, _ := truth.study(t, truth.guide(), 1, 40, false); !reflect.DeepEqual(history, again) {
		t.Error("the same seed and readings give another study")
	}
}

func TestAGuidedSearchLearnsWhatTheGuideDoesNotKnow(t *testing.T) {
	for seed := range uint64(5) {
		for _, gain := range []float64{0.3, -0.3} {
			if history, gap := (bowl{4, 6, gain}).study(t, bowl{x: 4, y: 6}.guide(), seed, 40, true); gap > 0.07 {
				t.Errorf("seed %d, a hidden gain of %g: the gap after %d launches is %.0f%%", seed, gain, len(history), 100*gap)
			}
		}
	}
}

func TestAWrongGuideDoesNotTrapTheSearch(t *testing.T) {
	const seeds = 4
	truth := bowl{x: 9, y: 2}
	for name, wrong := range map[string]bowl{"far off": {x: 2, y: 9}, "near the baseline": {x: 2, y: 1}, "a little off": {x: 7, y: 3}} {
		mean := 0.0
		for seed := range uint64(seeds) {
			_, gap := truth.study(t, wrong.guide(), seed, 20, true)
			mean += gap / seeds
		}
		if mean > 0.05 {
			t.Errorf("a guide that is %s leaves a gap of %.0f%% after 20 launches", name, 100*mean)
		}
	}
}

func TestAGuideRecommendsForTheWholeWorkload(t *testing.T) {
	truth := bowl{x: 4, y: 4}
	guide := truth.guide()
	guide.Average = func(p search.Point) search.Prediction {
		prediction, _ := bowl{x: 6, y: 4}.guide().Predict(p)
		return prediction
	}
	var history []search.Observation
	for _, point := range []search.Point{{1, 1, 0, 0}, {4, 4, 0, 0}, {6, 4, 0, 0}} {
		loss, excess := truth.at(point)
		history = append(history, search.Observation{Point: point, Values: []float64{loss}, Excess: []float64{excess}})
	}
	if best, _ := search.Recommend(bowlDomain, history, search.Options{Guide: guide}); best != 2 {
		t.Errorf("it recommends launch %d, which is best on the search's own requests alone", best)
	}
}

func TestGuidedLaunchesSideBySideDiffer(t *testing.T) {
	truth := bowl{x: 8, y: 3}
	history, _ := truth.study(t, nil, 1, 1, false)
	for range 6 {
		point, err := search.Propose(bowlDomain, history, search.Options{Guide: truth.guide()})
		if err != nil || slices.ContainsFunc(history, func(o search.Observation) bool {
			return o.Point[0] == point[0] && o.Point[1] == point[1] && o.Point[3] == point[3]
		}) {
			t.Fatalf("after %v it proposes %v, %v", history, point, err)
		}
		history = append(history, search.Observation{Point: point, State: search.Pending})
	}
}

func TestFailuresAreNoRecordOfAGuide(t *testing.T) {
	truth := bowl{x: 1, y: 1}
	history, _ := truth.study(t, nil, 1, 1, false)
	guide := &search.Guide{Doubt: make([]float64, 4), Predict: func(search.Point) (search.Prediction, bool) { return truth.guide().Predict(history[0].Point) }}
	for y := range 11 {
		history = append(history, search.Observation{Point: search.Point{9, float64(y), 0, 0}, State: search.Failed})
		if _, err := search.Propose(bowlDomain, history, search.Options{Guide: guide}); err != nil {
			t.Fatalf("after the baseline and %d failures: %v", y+1, err)
		}
	}
}

func TestALimitThatIsNotPredictedDoesNotDiscreditTheGuide(t *testing.T) {
	truth := bowl{x: 8, y: 3}
	history, _ := truth.study(t, truth.guide(), 1, 12, false)
	for i := range history {
		history[i].Excess = append(history[i].Excess, []float64{-1, -3, -0.2}[i%3])
	}
	guide := truth.guide()
	guide.Predict = func(p search.Point) (search.Prediction, bool) {
		prediction, starts := truth.guide().Predict(p)
		prediction.Excess = append(prediction.Excess, -1)
		return prediction, starts
	}
	if reason, _ := search.Converged(bowlDomain, history, search.Options{Guide: guide}); !strings.Contains(reason, "nothing is left in doubt") {
		t.Errorf("it has not settled: %q", reason)
	}
}
