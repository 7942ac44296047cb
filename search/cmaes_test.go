package search

import (
	"math"
	"slices"
	"testing"
)

func TestCMAESBeatsRandom(t *testing.T) {
	if cmaes, random := bowlRegret(t, "cmaes", 80, 20), bowlRegret(t, "random", 80, 20); cmaes > random/2 {
		t.Errorf("regret %.3f, against %.3f for random", cmaes, random)
	}
}

// lateMean is the mean first coordinate of the last 20 of 80 trials, over several seeds.
func lateMean(t *testing.T, domain Domain, options Options, launch func(Point) Observation) (mean float64) {
	const seeds = 5
	options.Sampler = "cmaes"
	for options.Seed = range uint64(seeds) {
		for _, o := range run(t, domain, options, nil, 80, launch)[60:] {
			mean += o.Point[0] / 20 / seeds
		}
	}
	return mean
}

func TestCMAESLearnsFromEveryOutcome(t *testing.T) {
	// Each objective rises with x, and is maximised. Only what happens past 0.3 holds the search back.
	for name, past := range map[string]func(Point) Observation{
		"limit":   func(p Point) Observation { return limited(p[0], p[0]-0.3, p...) },
		"crash":   func(p Point) Observation { return Observation{Point: p, State: Failed} },
		"stopped": func(p Point) Observation { return Observation{Point: p, State: Stopped} },
	} {
		mean := lateMean(t, line, Options{Maximize: []bool{true}}, func(p Point) Observation {
			if p[0] > 0.3 {
				return past(p)
			}
			return measured(p[0], p...)
		})
		if math.Abs(mean-0.3) > 0.06 {
			t.Errorf("%s: late trials lie around %.2f, want 0.3", name, mean)
		}
	}
}

func TestCMAESLearnsAChoiceAndItsConditionalParameter(t *testing.T) {
	domain := conditional(Dimension{Min: 1, Max: 4096, Step: 1, Log: true})
	mean := lateMean(t, domain, Options{}, func(p Point) Observation {
		if p[0] == 0 {
			return measured(10, p...)
		}
		return measured(math.Abs(math.Log2(p[1]/64)), p...)
	})
	if mean < 0.95 {
		t.Errorf("the better choice is in %.0f%% of late trials", 100*mean)
	}
}

func TestCMAESLearnsWhileTrialsAreRunning(t *testing.T) {
	const workers = 4
	distance := func(p Point) float64 { return math.Hypot(p[0]-0.8, p[1]-0.2) }
	var history []Observation
	for finished := range 120 {
		history = run(t, unitCube(2), Options{Sampler: "cmaes"}, history, finished+workers, func(p Point) Observation {
			return Observation{Point: p, State: Pending}
		})
		history[finished] = measured(distance(history[finished].Point), history[finished].Point...)
	}
	for _, o := range history[120:] {
		if distance(o.Point) > 0.1 {
			t.Errorf("proposed %v, want about [0.8 0.2]", o.Point)
		}
	}
}

func TestCMAESRestartsAfterPointsFarFromItsDistribution(t *testing.T) {
	options := Options{Sampler: "cmaes"}
	converged := run(t, unitCube(2), options, nil, 250, func(p Point) Observation {
		return measured(10+math.Hypot(p[0]-0.1, p[1]-0.1), p...)
	})
	for name, history := range map[string][]Observation{
		"far and better": slices.Concat(converged, slices.Repeat([]Observation{measured(1, 0.9, 0.9)}, 12)),
		"on the mean":    slices.Repeat([]Observation{measured(1, 0.9, 0.9)}, 13),
	} {
		start := len(history)
		for _, o := range run(t, unitCube(2), options, history, start+5, sumOfActive)[start:] {
			if !insideUnitInterval(o.Point[0]) || !insideUnitInterval(o.Point[1]) {
				t.Errorf("%s: proposed %v", name, o.Point)
			}
		}
	}
}
