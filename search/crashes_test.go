package search

import (
	"math"
	"slices"
	"testing"
)

var (
	sizes = Dimension{Values: []float64{1, 2, 4, 8, 16}}
	wide  = Domain{Dimensions: append(slices.Repeat([]Dimension{sizes}, 6), Dimension{Choices: 2}, Dimension{Choices: 3})}
)

func crashing(crashes func(Point) bool, launch func(Point) Observation) func(Point) Observation {
	return func(p Point) Observation {
		if crashes(p) {
			return Observation{Point: p, State: Failed}
		}
		return launch(p)
	}
}

func startPredictor(t *testing.T, domain Domain, history []Observation, options Options) func(Point) float64 {
	t.Helper()
	p, err := newProblem(domain, history, options)
	if err != nil {
		t.Fatal(err)
	}
	rng := newRand(1, 0)
	m := p.explainCrashes(p.training(rng), rng)
	return func(x Point) float64 { return m.probStarts(x, p.features(x)) }
}

func TestTheCauseOfCrashesIsLearned(t *testing.T) {
	for name, crashes := range map[string]func(Point) bool{
		"product":     func(p Point) bool { return p[0]*p[1]*p[2] > 64 },
		"sum":         func(p Point) bool { return p[0]+p[1] > 12 },
		"too small":   func(p Point) bool { return p[3]*p[4] < 16 },
		"multiple":    func(p Point) bool { return math.Mod(p[0], p[5]) != 0 },
		"clash":       func(p Point) bool { return p[6] == 1 && p[7] != 0 },
		"two at once": func(p Point) bool { return p[2] == 4 || p[6] == 0 && p[0] > 2 },
	} {
		launches := run(t, wide, Options{Sampler: "random"}, nil, 240, crashing(crashes, sumOfActive))
		starts, wrong := startPredictor(t, wide, launches[:40], Options{}), 0
		for _, o := range launches[40:] {
			if starts(o.Point) < 0.5 != (o.State == Failed) {
				wrong++
			}
		}
		if wrong > 24 {
			t.Errorf("%s: wrong about %d of 200 other points", name, wrong)
		}
	}
}

func TestCrashesWithoutAPatternRuleOutLittle(t *testing.T) {
	rng := newRand(1, 1)
	launches := run(t, wide, Options{Sampler: "random"}, nil, 400, crashing(func(Point) bool { return rng.IntN(2) == 0 }, sumOfActive))
	starts, mean := startPredictor(t, wide, launches[:300], Options{}), 0.0
	for _, o := range launches[300:] {
		mean += starts(o.Point) / 100
	}
	if mean < 0.9 {
		t.Errorf("the mean probability that no rule applies is %.2f", mean)
	}
}

func TestThisStudysCrashesOutweighAnEarlierStudys(t *testing.T) {
	above := func(limit float64, trials int) []Observation {
		return run(t, line, Options{Sampler: "sobol"}, nil, trials, crashing(func(p Point) bool { return p[0] > limit }, sumOfActive))
	}
	for _, c := range []struct {
		name         string
		earlier, now []Observation
		starts       bool
	}{
		{"only the earlier study knows", above(0.5, 30), []Observation{measured(1, 0.1)}, false},
		{"less memory now", above(1, 30), above(0.5, 12), false},
		{"more memory now", above(0.5, 30), above(1, 12), true},
	} {
		if got := startPredictor(t, line, c.now, Options{Prior: c.earlier})(Point{0.77}); math.Abs(got-0.5) < 0.3 || got > 0.5 != c.starts {
			t.Errorf("%s: starts with probability %.2f", c.name, got)
		}
	}
}

func TestGPFindsSomethingThatStartsAfterTheBaselineCrashed(t *testing.T) {
	launch := crashing(func(p Point) bool { return p[0]*p[1] > 8 || p[2]*p[3] > 8 || p[4]*p[5] > 8 }, sumOfActive) // 94% crash
	const seeds = 10
	launches := 0
	for seed := range uint64(seeds) {
		history := []Observation{launch(Point{8, 8, 8, 8, 8, 8, 0, 0})}
		for history[len(history)-1].State == Failed {
			history = run(t, wide, Options{Seed: seed}, history, len(history)+1, launch)
			launches++
		}
	}
	if launches > 6*seeds {
		t.Errorf("%d launches in %d studies, where chance takes 16 in each", launches, seeds)
	}
}
