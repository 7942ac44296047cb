package workload

import (
	"math"
	"strings"
	"testing"
)

func TestAgentSessionsShareAndGrow(t *testing.T) {
	sessions := sessionsOf(t, specOf(t, "preset=agent rate=1 requests=20"), Stream{Purpose: Measure})
	if len(sessions) != 3 || sessions[0].Turns != 8 || sessions[2].Turns != 4 {
		t.Fatalf("%+v", sessions)
	}
	before := sessions[0].Turn(0).flattened()
	if n := sharedPieces(before, sessions[1].Turn(0).flattened()); n < 2990 || n > 3030 {
		t.Errorf("two sessions share %d pieces, want the system prompt's 3000", n)
	}
	for n := 1; n < sessions[0].Turns; n++ {
		turn := sessions[0].Turn(n)
		text := turn.flattened()
		if !strings.HasPrefix(text, before) || len(text) < len(before)+1000 || turn.Think <= 0 {
			t.Errorf("turn %d does not extend the one before, after a pause", n)
		}
		before = text
	}
}

func TestAShortRunKeepsEveryUserBusy(t *testing.T) {
	if sessions := sessionsOf(t, specOf(t, "preset=agent concurrency=8 requests=16"), Stream{}); len(sessions) != 8 {
		t.Errorf("%d sessions for 8 users", len(sessions))
	}
}

func TestWeightsAreSharesOfRequests(t *testing.T) {
	requests := map[string]float64{}
	for _, session := range sessionsOf(t, specOf(t, "preset=chat=5,agent=3,rag=2 rate=1 requests=10000"), Stream{Seed: 3}) {
		requests[session.Class] += float64(session.Turns)
	}
	for class, want := range map[string]float64{"chat": 5000, "agent": 3000, "rag": 2000} {
		if math.Abs(requests[class]-want) > 0.1*want {
			t.Errorf("%g requests of %s, want about %g", requests[class], class, want)
		}
	}
}

func TestSpellingsOfAMixture(t *testing.T) {
	for _, text := range []string{"Chat=3, long_context", "long-context:1,chat:3.0", `{"chat": 3, "long-context": 1}`, `["chat=3", "long-context"]`} {
		var spec Spec
		if err := spec.Choose(text); err != nil || spec.Preset != "chat=3,long-context=1" {
			t.Errorf("%s gives %q, %v", text, spec.Preset, err)
		}
	}
	if err := new(Spec).Choose("chatt"); err == nil || !strings.Contains(err.Error(), "neither a file") || !strings.Contains(err.Error(), "vision") {
		t.Errorf("error %v", err)
	}
}
