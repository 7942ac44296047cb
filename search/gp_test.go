package search

import (
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

var line = Domain{Dimensions: []Dimension{{Max: 1}}}

func noisy(launch func(Point) Observation, noise float64, seed int) func(Point) Observation {
	rng := rand.New(rand.NewPCG(uint64(seed), 99))
	return func(p Point) Observation {
		o := launch(p)
		for k := range o.Values {
			o.Values[k] *= math.Exp(noise * rng.NormFloat64())
		}
		return o
	}
}

func recommended(t *testing.T, domain Domain, history []Observation, options Options) Point {
	t.Helper()
	best, feasible := Recommend(domain, history, options)
	if !feasible {
		t.Fatal("nothing to recommend")
	}
	return history[best].Point
}

func TestGPBeatsTPE(t *testing.T) {
	if gp, tpe := bowlRegret(t, "gp", 20, 4), bowlRegret(t, "tpe", 20, 20); gp > tpe/2 {
		t.Errorf("regret %.3f, against %.3f for tpe", gp, tpe)
	}
}

func TestGPFindsAnOptimumOnABoundary(t *testing.T) {
	plane := Domain{Dimensions: []Dimension{{Max: 1}, {Max: 1}}}
	gain := func(p Point) float64 { return math.Exp(p[0] - 2*square(p[1]-0.5)) }
	for name, launch := range map[string]func(Point) Observation{
		"limit": func(p Point) Observation { return limited(gain(p), p[0]-0.6, p...) },
		"unmeasured limit": func(p Point) Observation {
			if p[0] > 0.6 {
				return limited(gain(p), math.Inf(1), p...)
			}
			return limited(gain(p), -1, p...)
		},
		"crash": func(p Point) Observation {
			if p[0] > 0.6 {
				return Observation{Point: p, State: Failed}
			}
			return measured(gain(p), p...)
		},
		"cliff": func(p Point) Observation {
			if p[0] > 0.6 {
				return measured(gain(p)/100, p...)
			}
			return measured(gain(p), p...)
		},
		"stopped at a cliff": func(p Point) Observation {
			if p[0] > 0.6 {
				return Observation{Point: p, State: Stopped, Values: []float64{0.5}}
			}
			return measured(gain(p), p...)
		},
	} {
		options := Options{Maximize: []bool{true}}
		history := run(t, plane, options, []Observation{launch(Point{0.1, 0.1})}, 22, launch)
		if p := recommended(t, plane, history, options); p[0] > 0.6 || gain(p) < 0.9*gain(Point{0.6, 0.5}) {
			t.Errorf("%s: recommended %v, want about [0.6 0.5]", name, p)
		}
	}
}

func TestGPTunesAConditionalParameter(t *testing.T) {
	domain := conditional(Dimension{Min: 1, Max: 4096, Step: 1, Log: true})
	launch := func(p Point) Observation {
		if p[0] == 0 {
			return measured(0, p...)
		}
		return measured(math.Abs(math.Log2(p[1]/64))-3, p...) // not positive, so there is no logarithm
	}
	history := run(t, domain, Options{}, []Observation{launch(Point{0, nan, 1, 1})}, 20, launch)
	if p := recommended(t, domain, history, Options{}); !(p[1] > 40 && p[1] < 100) {
		t.Errorf("recommended %v, want a size near 64", p)
	}
}

func TestGPDoesNotRecommendANoisyOutlier(t *testing.T) {
	launch := noisy(func(p Point) Observation { return measured(1+square(p[0]-0.2), p...) }, 0.08, 1)
	var history []Observation
	for i := range 40 {
		history = append(history, launch(Point{float64(i/2) / 19}))
	}
	history = append(history, measured(0.88, 0.62))
	if p := recommended(t, line, history, Options{Sampler: "random"}); p[0] != 0.62 {
		t.Fatalf("the outlier is not the best one: %v is", p)
	}
	if p := recommended(t, line, history, Options{}); p[0] > 0.45 {
		t.Errorf("recommended %v, want about 0.2", p)
	}
}

func TestGPTrustsNoiselessMeasurements(t *testing.T) {
	var history []Observation
	for i := range 15 {
		history = append(history, limited(100-2*float64(i), math.Log(float64(1+i)/10), float64(i)/14))
	}
	if best, _ := Recommend(line, history, Options{}); best != 9 {
		t.Errorf("recommended %d, want 9, which is exactly on the limit", best)
	}
}

func TestGPMeasuresTiedPointsAgain(t *testing.T) {
	domain := Domain{Dimensions: []Dimension{{Choices: 3}, {Min: 1, Max: 30, Step: 1}}}
	launch := noisy(func(p Point) Observation { return measured(math.Exp(p[1]/2), p...) }, 0.1, 1)
	history := run(t, domain, Options{}, nil, 20, launch)
	count := 0
	for _, o := range history {
		if o.Point[1] == 1 {
			count++
		}
	}
	if count < 6 || count > 3*maxMeasurements {
		t.Errorf("%d measurements of the three tied points", count)
	}
}

func TestGPKeepsAwayFromAPendingPoint(t *testing.T) {
	history := []Observation{measured(2, 0), measured(1.2, 0.1), measured(1.2, 0.9), measured(2, 1), measured(1.6, 0.5)}
	crowded := func(batch []Observation) bool {
		xs := []float64{batch[0].Point[0], batch[1].Point[0], batch[2].Point[0]}
		slices.Sort(xs)
		return min(xs[1]-xs[0], xs[2]-xs[1]) < 0.02
	}
	propose := func(seed, n int) []Observation {
		return run(t, line, Options{Seed: uint64(seed)}, slices.Clone(history), len(history)+n, func(p Point) Observation {
			return Observation{Point: p, State: Pending}
		})[len(history):]
	}
	// The control is three proposals that know nothing of each other.
	const seeds = 200
	aware, unaware := 0, 0
	for seed := range seeds {
		batch := propose(seed, 3)
		if crowded(batch) {
			aware++
		}
		if crowded(slices.Concat(batch[:1], propose(seed+seeds, 1), propose(seed+2*seeds, 1))) {
			unaware++
		}
	}
	if aware > seeds/5 || 2*aware > unaware {
		t.Errorf("two of three points are close in %d of %d batches, against %d for the control", aware, seeds, unaware)
	}
}

func TestGPPrefersQuickLaunchesWhenTimeCounts(t *testing.T) {
	domain := Domain{Dimensions: []Dimension{{Choices: 2}, {Max: 1}, {Max: 1}}}
	seconds := func(weigh bool) (total float64) {
		for seed := range 2 {
			run(t, domain, Options{Seed: uint64(seed), WeighTime: weigh}, nil, 16, func(p Point) Observation {
				o := measured(2+math.Sin(6*p[1])*math.Cos(5*p[2]), p...)
				o.Seconds = 60 + 1140*p[0]
				total += o.Seconds
				return o
			})
		}
		return total
	}
	if with, without := seconds(true), seconds(false); with > 0.7*without {
		t.Errorf("%v s when time counts, %v s when not", with, without)
	}
}

func TestAWarmStartHelpsAndAMisleadingOneIsOvercome(t *testing.T) {
	baseline := Point{0.7, 4, -0.5, 0}
	regret := func(earlier func(Point) Observation, trials int) (mean float64) {
		for seed := range 3 {
			options := Options{Seed: uint64(seed)}
			if earlier != nil {
				options.Prior = run(t, bowlDomain, Options{Sampler: "tpe", Seed: uint64(seed)}, []Observation{earlier(baseline)}, 60, earlier)
			}
			history := run(t, bowlDomain, options, []Observation{bowl(baseline)}, trials, bowl)
			mean += (bowl(recommended(t, bowlDomain, history, options)).Values[0] - 1) / 3
		}
		return mean
	}
	raisedTo := func(power float64) func(Point) Observation {
		return func(p Point) Observation {
			o := bowl(p)
			if o.State == Measured {
				o.Values[0] = 7 * math.Pow(o.Values[0], power)
			}
			return o
		}
	}
	if warm, cold := regret(raisedTo(1.2), 5), regret(nil, 5); warm > cold/3 {
		t.Errorf("regret %.3f after a like study, %.3f from cold", warm, cold)
	}
	if misled := regret(raisedTo(-1), 30); misled > 0.15 {
		t.Errorf("regret %.3f after a study with the opposite result", misled)
	}
}

func TestGPRefusesThreeObjectives(t *testing.T) {
	if _, err := Propose(line, nil, Options{Maximize: make([]bool, 3)}); !errors.Is(err, errTooManyObjectives) {
		t.Errorf("got %v", err)
	}
}

func TestAnyHistoryGivesAValidAnswer(t *testing.T) {
	number := rapid.SampledFrom([]float64{1, 1, 2, 0.5, 0, -3, 1e-300, 1e300, nan, math.Inf(1), math.Inf(-1)})
	rapid.Check(t, func(t *rapid.T) {
		domain := Domain{Dimensions: rapid.SliceOfN(rapid.Custom(anyDimension), 0, 3).Draw(t, "dimensions")}
		options := Options{
			Sampler:   rapid.SampledFrom(append(Samplers(), "gp", "gp")).Draw(t, "sampler"),
			Maximize:  rapid.SliceOfN(rapid.Bool(), 1, 2).Draw(t, "maximize"),
			WeighTime: rapid.Bool().Draw(t, "time"),
		}
		observation := rapid.Custom(func(t *rapid.T) Observation {
			return Observation{
				Point:   rapid.SliceOfN(number, len(domain.Dimensions), len(domain.Dimensions)).Draw(t, "point"),
				State:   rapid.SampledFrom([]State{Measured, Measured, Measured, Failed, Pending, Stopped}).Draw(t, "state"),
				Values:  rapid.SliceOfN(number, len(options.Maximize), len(options.Maximize)).Draw(t, "values"),
				Excess:  rapid.SliceOfN(number, 0, 1).Draw(t, "excess"),
				Seconds: number.Draw(t, "seconds"),
			}
		})
		history := rapid.SliceOfN(observation, 4, 14).Draw(t, "history")
		options.Prior = rapid.SliceOfN(observation, 0, 3).Draw(t, "prior")
		excluded := func(p Point, states ...State) bool {
			return slices.ContainsFunc(history, func(o Observation) bool { return slices.Contains(states, o.State) && o.Point.key() == p.key() })
		}

		p, err := Propose(domain, history, options)
		if _, over := Converged(domain, history, options); err != nil && (!errors.Is(err, ErrExhausted) || !over) {
			t.Fatalf("%v, converged: %v", err, over)
		}
		for i, x := range p {
			if a, _ := newAxis(domain.Dimensions[i]); a.snap(x) != x || excluded(p, Failed, Pending, Stopped) {
				t.Fatalf("proposed %v", p)
			}
		}
		if best, _ := Recommend(domain, history, options); best >= 0 && (history[best].State != Measured || excluded(history[best].Point, Failed)) {
			t.Fatalf("recommended %v", history[best])
		}
	})
}
