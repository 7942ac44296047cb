package search

import (
	"strings"
	"testing"
)

func TestAStudyConvergesNearTheOptimumAndNotBefore(t *testing.T) {
	launch := noisy(bowl, 0.02, 1)
	var history []Observation
	for len(history) < 60 {
		history = run(t, bowlDomain, Options{}, history, len(history)+2, launch)
		if reason, ok := Converged(bowlDomain, history, Options{}); ok {
			value := bowl(recommended(t, bowlDomain, history, Options{})).Values[0]
			if value > 1.05 || !strings.Contains(reason, "last 10 launches") {
				t.Errorf("converged at %.3f after %d launches: %s", value, len(history), reason)
			}
			return
		}
	}
	t.Error("never converged")
}

func TestAnExhaustedSpaceHasConverged(t *testing.T) {
	domain := Domain{Dimensions: []Dimension{{Choices: 2}}}
	history := []Observation{measured(1, 0), {Point: Point{1}, State: Failed}}
	if _, ok := Converged(domain, history[:1], Options{}); ok {
		t.Error("converged with a point left")
	}
	if reason, ok := Converged(domain, history, Options{}); !ok || reason != ErrExhausted.Error() {
		t.Errorf("got %q, %v", reason, ok)
	}
}

func TestAFlatStudyConvergesOnlyWithinTheLimits(t *testing.T) {
	for excess, want := range map[float64]bool{-1: true, 1: false} {
		history := run(t, line, Options{Sampler: "random"}, nil, 25, func(p Point) Observation { return limited(5, excess, p...) })
		if _, ok := Converged(line, history, Options{}); ok != want {
			t.Errorf("excess %v: converged is %v", excess, ok)
		}
	}
}
