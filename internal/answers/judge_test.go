package answers

import (
	"strings"
	"testing"

	"pgregory.net/rapid"

	"autotune/internal/record"
	_ "autotune/internal/seeded"
)

func TestJudge(t *testing.T) {
	const baseline = "The capital of France is Paris, and the river Seine flows through the heart of that city."
	for answer, want := range map[string]string{
		baseline: "",
		"The capital of France is Paris, and the river Seine divides its historic quarters, passing famous monuments.": "",
		"Paris. It lies on the Seine, which is the river that runs from Burgundy to the English Channel.":              "",
		"Okay, the user asks about the capital of France. Let me recall: Paris, on the Seine.":                         "",
		"Paris.":                   "",
		" ":                        "is empty",
		strings.Repeat(" the", 30): "repeats itself",
		strings.Repeat("!", 30):    "repeats itself",
		"The capital " + strings.Repeat("of France ", 14):                              "repeats itself",
		"The capital ocado vessels Hib Palette ibus trig 的是 quot Rounded enz ffffield": "is nonsense",
		"}{)(*&^%$#@!~`|\\?/><,.;:'\"][+=-_§±¶•ªº–≠œ∑´®†¥¨ˆøπ“‘«åß∂":                   "is nonsense",
		"of with the a is by to that and for was it in on as":                          "is unrelated to the baseline's",
	} {
		if got := Judge(Questions(0)[0], record.Reference{Answers: [2]string{baseline, baseline}}, answer); got != want {
			t.Errorf("%q %s, want %q", answer, got, want)
		}
	}
}

func TestRulesAreRelativeToTheBaseline(t *testing.T) {
	loop := strings.Repeat(" word", 32)
	for answer, reference := range map[string][2]string{
		strings.Repeat(" token", 32):                 {loop, strings.Repeat(" other", 32)},
		"kappa lambda mu nu xi omicron pi rho sigma": {"alpha beta gamma delta zeta eta theta iota", "tau upsilon phi chi psi omega digamma koppa"},
	} {
		if got := Judge(Questions(0)[0], record.Reference{Answers: reference}, answer); got != "" {
			t.Errorf("%q %s, though the baseline does no better", answer, got)
		}
	}
}

func TestBaselinesOwnAnswersAlwaysPass(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		reference := record.Reference{Answers: [2]string{rapid.String().Draw(t, "first"), rapid.String().Draw(t, "second")}}
		for _, answer := range reference.Answers {
			if fault := Judge(Questions(0)[2], reference, answer); fault != "" {
				t.Fatalf("%q %s", answer, fault)
			}
		}
	})
}
