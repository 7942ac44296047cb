package plan_test

import (
	"cmp"
	"fmt"
	"testing"

	"autotune/internal/plan"
	"autotune/internal/plan/plantest"
	"autotune/search"
	"autotune/spaces"
)

func TestRedefineNamesWhatMakesTrialsIncomparable(t *testing.T) {
	const space = "params: {a: [1, 2]}"
	before, _ := plantest.New(t, space, plan.Options{Seed: new(uint64(7)), Sampler: "grid"})
	for want, options := range map[string]plan.Options{
		"[]":                                   {Trials: 9, Confirm: 2, Sampler: "random"},
		"[seed: was 7, is now 8]":              {Seed: new(uint64(8))},
		"[SLOs: was not set, is now cost < 5]": {SLOs: []string{"cost<5"}},
	} {
		after, _ := plantest.New(t, space, options)
		definition, changes := after.Redefine(before.Definition(nil))
		if fmt.Sprint(changes) != want || definition.Sampler != cmp.Or(options.Sampler, "grid") {
			t.Errorf("%+v: %v, with the sampler %s", options, changes, definition.Sampler)
		}
	}
}

func TestDomainMapsEveryKindOfParameterBothWays(t *testing.T) {
	p, _ := plantest.New(t, "params: {a: [8, 2], b: [x, y], c: {min: 1, max: 9}, d: {values: [1, 2], when: b == 'x'}}", plan.Options{})
	domain := p.Domain(func(c spaces.Config) bool { return c["a"].String() != "2" })
	point, allowed := domain.Resolve(search.Point{8, 1, 5, 2})
	config := domain.Config(point)
	if !allowed || config.String() != "a=8 b=y c=5" || fmt.Sprint(domain.Point(config)) != "[8 1 5 NaN]" {
		t.Errorf("%v is %s, and allowed: %v", point, config, allowed)
	}
	if _, allowed := domain.Resolve(search.Point{2, 0, 5, 2}); allowed {
		t.Error("the filter was ignored")
	}
}

func TestGuessedBaselineMeetsTheConstraints(t *testing.T) {
	p, _ := plantest.New(t, "params: {a: [1, 2], b: [1, 2]}\nconstraints: [a + b == 4]", plan.Options{})
	if got := p.Baseline.Config.String(); got != "a=2 b=2" {
		t.Errorf("the baseline is %s", got)
	}
}
