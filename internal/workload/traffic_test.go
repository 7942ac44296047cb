package workload

import (
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"gonum.org/v1/gonum/stat"
	"pgregory.net/rapid"
)

func mustOpen(t testing.TB, spec Spec) Workload {
	t.Helper()
	w, err := Open(spec)
	if err != nil {
		t.Fatal(err)
	}
	return w
}

func sessionsOf(t testing.TB, spec Spec, st Stream) []Session {
	t.Helper()
	traffic, err := mustOpen(t, spec).Traffic(st)
	if err != nil {
		t.Fatal(err)
	}
	var sessions []Session
	for session, more := traffic.Next(); more; session, more = traffic.Next() {
		sessions = append(sessions, session)
	}
	return sessions
}

func TestArrivalsHaveTheirRateAndBurstiness(t *testing.T) {
	for process, wantVariation := range map[string]float64{Constant: 0, Poisson: 1, Gamma: 2, "gamma burstiness=0.5": 0.5} {
		sessions := sessionsOf(t, specOf(t, "rate=50 requests=10000 arrival="+process), Stream{Seed: 1, Purpose: Measure})
		var gaps []float64
		for i := 1; i < len(sessions); i++ {
			gaps = append(gaps, (sessions[i].At - sessions[i-1].At).Seconds())
		}
		mean, deviation := stat.MeanStdDev(gaps, nil)
		if math.Abs(mean*50-1) > 0.002 || math.Abs(deviation/mean-wantVariation) > 0.1 || sessions[0].At != 0 {
			t.Errorf("%s: gaps of %g s, varying by %g", process, mean, deviation/mean)
		}
	}
}

func TestSeedsGiveNearlyTheSameWork(t *testing.T) {
	var totals []float64
	for seed := range uint64(20) {
		total := 0
		for _, session := range sessionsOf(t, specOf(t, "requests=64"), Stream{Seed: seed, Purpose: Measure}) {
			total += session.Turn(0).OutputTokens
		}
		totals = append(totals, float64(total))
	}
	// Independent draws would vary by 6%.
	if mean, deviation := stat.MeanStdDev(totals, nil); deviation/mean > 0.04 || deviation == 0 {
		t.Errorf("output tokens vary by %.1f%% between seeds", 100*deviation/mean)
	}
}

func TestStreamsShareNoPrefix(t *testing.T) {
	seen := map[string]bool{}
	for _, st := range []Stream{{1, Measure, 0}, {2, Measure, 0}, {1, WarmUp, 0}, {1, Search, 0}, {1, Search, 1}} {
		for _, session := range sessionsOf(t, specOf(t, "requests=200 prompt-tokens=20"), st) {
			uniquePrefix := session.Turn(0).flattened()[:9]
			if seen[uniquePrefix] {
				t.Fatalf("%q opens two prompts", uniquePrefix)
			}
			seen[uniquePrefix] = true
		}
	}
}

func TestTextHasItsPieces(t *testing.T) { // but for two line breaks that run together
	rapid.Check(t, func(t *rapid.T) {
		pieces := rapid.IntRange(1, 600).Draw(t, "pieces")
		text := languages[rapid.SampledFrom([]string{"english", "code"}).Draw(t, "language")].prompt(rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0)), pieces)
		if got := len(piecePattern.FindAllString(text, -1)); got > pieces || got < pieces-1 || strings.Contains(text, "<") {
			t.Fatalf("%d pieces in %q", got, text)
		}
	})
}

func TestAdaptIgnoresAConstantTokenCount(t *testing.T) {
	w, _, err := mustOpen(t, specOf(t, "prompt-tokens=100 requests=1")).Adapt(4096, 1, func(Spec, Request) (int, error) { return 10, nil })
	text := sessionsOf(t, w.Spec, Stream{Purpose: Measure})[0].Turn(0).flattened()
	if words := len(strings.Fields(text)); err != nil || words < 80 || words > 100 {
		t.Errorf("%d words, error %v", words, err)
	}
}

func TestScaledLengthsFitTheContext(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		spec := Spec{
			Preset:       rapid.SampledFrom(Presets()).Draw(t, "preset"),
			PromptTokens: rapid.IntRange(0, 50000).Draw(t, "prompt"),
			OutputTokens: rapid.IntRange(0, 50000).Draw(t, "output"),
		}
		context := rapid.IntRange(64, 200000).Draw(t, "context")
		w, _, _ := Workload{Spec: spec}.Adapt(context, 1, nil)
		classes, _ := w.classes()
		for _, c := range classes {
			if c.prompt.quantile(1)+c.output.quantile(1) >= context || c.prompt.quantile(0) < 1 || c.output.quantile(0) < 1 {
				t.Fatalf("%s in a context of %d", c, context)
			}
		}
	})
}
