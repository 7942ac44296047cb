package search

import (
	"errors"
	"math"
	"slices"
	"strings"
	"testing"
)

var nan = math.NaN()

func measured(value float64, point ...float64) Observation {
	return Observation{Point: point, Values: []float64{value}}
}

func limited(value, excess float64, point ...float64) Observation {
	return Observation{Point: point, Values: []float64{value}, Excess: []float64{excess}}
}

// run extends a history to the given length, or until the space is exhausted.
func run(t testing.TB, domain Domain, options Options, history []Observation, trials int, launch func(Point) Observation) []Observation {
	t.Helper()
	for len(history) < trials {
		p, err := Propose(domain, history, options)
		if errors.Is(err, ErrExhausted) {
			break
		}
		if err != nil {
			t.Fatal(err)
		}
		history = append(history, launch(p))
	}
	return history
}

func sumOfActive(p Point) Observation {
	total := 1.0
	for _, x := range p {
		if !math.IsNaN(x) {
			total += math.Abs(x)
		}
	}
	return measured(total, p...)
}

func distinct(history []Observation) int {
	keys := map[string]bool{}
	for _, o := range history {
		keys[o.Point.key()] = true
	}
	return len(keys)
}

func eachSampler(t *testing.T, test func(*testing.T, Options)) {
	for _, name := range Samplers() {
		t.Run(name, func(t *testing.T) { test(t, Options{Sampler: name, Seed: 1}) })
	}
}

// conditional has a switch, a size that counts only when it is on, and two numbers in order.
func conditional(size Dimension) Domain {
	return Domain{
		Dimensions: []Dimension{{Choices: 2}, size, {Min: 1, Max: 3, Step: 1}, {Values: []float64{1, 2, 4}}},
		Resolve: func(p Point) (Point, bool) {
			p = slices.Clone(p)
			if p[0] == 0 {
				p[1] = nan
			}
			return p, p[2] <= p[3]
		},
	}
}

func TestEveryLevelIsReached(t *testing.T) {
	cases := []struct {
		dimension Dimension
		want      []float64
	}{
		{Dimension{Choices: 3}, []float64{0, 1, 2}},
		{Dimension{Values: []float64{0, 256, 4096}}, []float64{0, 256, 4096}},
		{Dimension{Min: 1, Max: 4, Step: 1, Log: true}, []float64{1, 2, 3, 4}},
		{Dimension{Min: 0.7, Max: 0.95, Step: 0.05}, []float64{0.7, 0.75, 0.8, 0.85, 0.9, 0.95}},
		{Dimension{Min: -0.3, Max: 0.1, Step: 0.1}, []float64{-0.3, -0.2, -0.1, 0, 0.1}},
		{Dimension{Min: 16, Max: 50, Step: 16}, []float64{16, 32, 48}},
		{Dimension{Min: 2.5, Max: 2.5}, []float64{2.5}},
	}
	eachSampler(t, func(t *testing.T, options Options) {
		for _, c := range cases {
			var got []float64
			for _, o := range run(t, Domain{Dimensions: []Dimension{c.dimension}}, options, nil, 50, sumOfActive) {
				got = append(got, o.Point[0])
			}
			slices.Sort(got)
			if !slices.Equal(slices.Compact(got), c.want) {
				t.Errorf("%+v: got %v", c.dimension, got)
			}
		}
	})
}

func TestConditionsAndConstraintsHoldUntilExhaustion(t *testing.T) {
	domain := conditional(Dimension{Values: []float64{8, 16}})
	eachSampler(t, func(t *testing.T, options Options) {
		history := run(t, domain, options, nil, 100, sumOfActive)
		for _, o := range history {
			if p := o.Point; math.IsNaN(p[1]) != (p[0] == 0) || p[2] > p[3] {
				t.Errorf("proposed %v", p)
			}
		}
		if want := 3 * 6; distinct(history) != want || len(history) == 100 {
			t.Errorf("%d trials of %d points, want all %d and an end", len(history), distinct(history), want)
		}
	})
}

func TestTightConstraintsAreSearchedExactly(t *testing.T) {
	wide := Dimension{Min: 1, Max: 200, Step: 1}
	domain := Domain{
		Dimensions: []Dimension{wide, wide},
		Resolve:    func(p Point) (Point, bool) { return slices.Clone(p), p[0]*p[1] == 391 },
	}
	eachSampler(t, func(t *testing.T, options Options) {
		if history := run(t, domain, options, nil, 10, sumOfActive); distinct(history) != 2 {
			t.Errorf("got %v, want 17x23 and 23x17", history)
		}
	})
}

func TestNothingAllowedInAHugeSpaceIsNotExhaustion(t *testing.T) {
	domain := Domain{Dimensions: []Dimension{{Max: 1}}, Resolve: func(p Point) (Point, bool) { return p, false }}
	eachSampler(t, func(t *testing.T, options Options) {
		if _, err := Propose(domain, nil, options); !errors.Is(err, errNothingAllowed) {
			t.Errorf("got %v", err)
		}
	})
}

func TestCrashesAreLaunchedOnce(t *testing.T) {
	domain := Domain{Dimensions: []Dimension{{Choices: 2}, {Values: []float64{1, 2, 3}}}}
	eachSampler(t, func(t *testing.T, options Options) {
		crashes := 0
		history := run(t, domain, options, nil, 20, func(p Point) Observation {
			if p[1] == 3 {
				crashes++
				return Observation{Point: p, State: Failed}
			}
			return sumOfActive(p)
		})
		if crashes != 2 || len(history) != 6 {
			t.Errorf("%d crashes in %d trials, want 2 in 6", crashes, len(history))
		}
	})
}

func TestPendingPointsAreNotProposed(t *testing.T) {
	domain := conditional(Dimension{Values: []float64{8, 16}})
	eachSampler(t, func(t *testing.T, options Options) {
		history := run(t, domain, options, nil, 7, sumOfActive)
		before := distinct(history)
		history = run(t, domain, options, history, 100, func(p Point) Observation { return Observation{Point: p, State: Pending} })
		if pending := history[7:]; distinct(pending) != len(pending) || len(pending) < 18-before || distinct(history) != 18 {
			t.Errorf("%d pending trials of %d points", len(pending), distinct(pending))
		}
	})
}

func TestAnOffGridBaselineExcludesNoPoint(t *testing.T) {
	domain := Domain{Dimensions: []Dimension{{Choices: 2}, {Min: 2, Max: 8, Step: 2, Log: true}}}
	eachSampler(t, func(t *testing.T, options Options) {
		for _, baseline := range []Point{{nan, 4}, {0, nan}, {1, 5}, {1, 0}, {0, -1}, {0, 1e9}} {
			history := run(t, domain, options, []Observation{measured(0.5, baseline...)}, 30, sumOfActive)
			if distinct(history) != 9 {
				t.Errorf("baseline %v: %d points, want it and 8 more", baseline, distinct(history))
			}
		}
	})
}

func TestTheSeedAndHistoryDecideTheProposal(t *testing.T) {
	domain := conditional(Dimension{Min: 1, Max: 100, Log: true})
	same := func(a, b Observation) bool { return a.Point.key() == b.Point.key() }
	eachSampler(t, func(t *testing.T, options Options) {
		whole := run(t, domain, options, nil, 15, sumOfActive)
		if resumed := run(t, domain, options, slices.Clone(whole[:8]), 15, sumOfActive); !slices.EqualFunc(whole, resumed, same) {
			t.Error("a resumed study went another way")
		}
		options.Seed++
		if slices.EqualFunc(whole, run(t, domain, options, nil, 15, sumOfActive), same) {
			t.Error("the seed changes nothing")
		}
	})
}

func TestBadArgumentsAreNamed(t *testing.T) {
	one := Domain{Dimensions: []Dimension{{Choices: 2}}}
	with := func(d Dimension) Domain { d.Name = "size"; return Domain{Dimensions: []Dimension{d}} }
	for want, c := range map[string]struct {
		domain  Domain
		history []Observation
		sampler string
	}{
		`unknown sampler "best"`: {domain: one, sampler: "best"},
		`"size": values must`:    {domain: with(Dimension{Values: []float64{2, 1}})},
		"min at most max":        {domain: with(Dimension{Min: 2, Max: 1})},
		"positive min":           {domain: with(Dimension{Max: 1, Log: true})},
		"not negative":           {domain: with(Dimension{Max: 1, Step: -1})},
		"too small":              {domain: with(Dimension{Max: 1, Step: 1e-30})},
		"2 coordinates":          {domain: one, history: []Observation{measured(1, 0, 0)}},
		"0 values":               {domain: one, history: []Observation{{Point: Point{0}}}},
		"unknown state":          {domain: one, history: []Observation{{Point: Point{0}, State: 99}}},
	} {
		if _, err := Propose(c.domain, c.history, Options{Sampler: c.sampler}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestRecommend(t *testing.T) {
	domain := Domain{Dimensions: []Dimension{{Choices: 4}}}
	crash := Observation{Point: Point{1}, State: Failed}
	cases := []struct {
		name     string
		history  []Observation
		maximize bool
		want     int
		feasible bool
	}{
		{"nothing measured", []Observation{crash, {Point: Point{0}, State: Pending}}, false, -1, false},
		{"lowest", []Observation{measured(5, 0), measured(2, 1), measured(9, 2)}, false, 1, true},
		{"highest", []Observation{measured(5, 0), measured(2, 1), measured(9, 2)}, true, 2, true},
		{"a tie keeps the baseline", []Observation{measured(5, 0), measured(5, 1)}, false, 0, true},
		{"crashed once", []Observation{measured(5, 0), measured(2, 1), crash}, false, 0, true},
		{"repeats are averaged", []Observation{measured(5, 0), measured(4.9, 1), measured(9, 1)}, false, 0, true},
		{"missing value", []Observation{measured(nan, 0), measured(5, 1)}, true, 1, true},
		{"slower but within the limit", []Observation{limited(1, 0.5, 0), limited(9, -0.5, 1)}, false, 1, true},
		{"nearest miss", []Observation{limited(1, 2, 0), limited(9, 0.5, 1), limited(1, math.Inf(1), 2)}, false, 1, false},
	}
	eachSampler(t, func(t *testing.T, options Options) {
		for _, c := range cases {
			options.Maximize = []bool{c.maximize}
			if got, feasible := Recommend(domain, c.history, options); got != c.want || feasible != c.feasible {
				t.Errorf("%s: got %d, %v; want %d, %v", c.name, got, feasible, c.want, c.feasible)
			}
		}
	})
}
