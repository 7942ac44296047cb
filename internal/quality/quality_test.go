package quality

import (
	"cmp"
	"errors"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"autotune/internal/record"
	"autotune/internal/workload"
	"autotune/objectives"
)

func TestBothAPIsAndAllEnginesReadAlike(t *testing.T) {
	var want []record.Position
	for _, logprobs := range []string{
		`{"content":[{"token":" a","logprob":-0.1,"top_logprobs":[{"token":" a","logprob":-0.1},{"token":"<|im_end|>","logprob":-3}]}]}`,
		`{"content":[{"token":"Ġa","bytes":[32,97],"top_logprobs":[{"token":"","bytes":[],"logprob":-3},{"bytes":[32,97],"logprob":-0.1},{"token":"x","logprob":null}]}]}`,
		`{"tokens":[" a"],"token_logprobs":[-0.1],"top_logprobs":[{"</s>":-3," a":-0.1,"x":-9999}]}`,
	} {
		got, err := Parse([]byte(`{"choices":[{"logprobs":` + logprobs + `}]}`))
		if want == nil {
			want = got
		}
		if err != nil || !reflect.DeepEqual(got, want) || got[0].Token != got[0].Top[0] || !slices.Equal(got[0].Logprobs, []float64{-0.1, -3}) {
			t.Errorf("%s: %+v, %v", logprobs, got, err)
		}
	}
}

func TestAnswerWithoutProbabilitiesIsAnError(t *testing.T) {
	for _, body := range []string{"", "data: [DONE]", `{"choices":[{"logprobs":null}]}`, `{"choices":[{"logprobs":{"content":[{"token":"a","top_logprobs":[]}]}}]}`, `{"choices":[{"logprobs":{"tokens":["a"]}}]}`} {
		if _, err := Parse([]byte(body)); !errors.Is(err, ErrNoProbabilities) {
			t.Errorf("%q: %v", body, err)
		}
	}
}

// softmax is a model's distribution at one position, and what a server shows of it.
func softmax(logits []float64) (all []float64, shown record.Position) {
	var sum float64
	for _, logit := range logits {
		sum += math.Exp(logit)
	}
	var top []candidate
	for token, logit := range logits {
		all, top = append(all, math.Exp(logit)/sum), append(top, candidate{uint32(token), logit - math.Log(sum)})
	}
	return all, position(slices.MaxFunc(top, func(a, b candidate) int { return cmp.Compare(a.logprob, b.logprob) }).token, top)
}

// Past the first difference the texts differ, and so the second model's positions are unrelated to the first's.
func TestMatchEstimatesWhatScoringTheSameTextWouldGive(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, damage := range []float64{0, 0.1, 0.5, 2} {
		var reference, answers []record.Answer
		var agreed, kl, positions float64
		for prompt := range uint32(150) {
			first, second, parted := record.Answer{Prompt: prompt}, record.Answer{Prompt: prompt}, false
			for range answerTokens {
				var logits, damaged []float64
				for range 16 {
					logits = append(logits, 4*random.NormFloat64())
					damaged = append(damaged, logits[len(logits)-1]+damage*random.NormFloat64())
				}
				p, a := softmax(logits)
				q, b := softmax(damaged)
				if positions++; a.Token == b.Token {
					agreed++
				}
				for i := range p {
					kl += p[i] * math.Log(p[i]/q[i])
				}
				if parted {
					slices.Reverse(damaged)
					_, b = softmax(damaged)
				}
				first.Positions, second.Positions, parted = append(first.Positions, a), append(second.Positions, b), parted || a.Token != b.Token
			}
			reference, answers = append(reference, first), append(answers, second)
		}
		if m, kl := Match(reference, answers), kl/positions; math.Abs(m.Agreement-agreed/positions) > 0.03 || m.Divergence > 1.1*kl || m.Divergence < 0.75*kl {
			t.Errorf("damage %v: %+v, where the truth is %.3f and %.4f", damage, *m, agreed/positions, kl)
		}
	}
}

func TestLoss(t *testing.T) {
	answers := func(logits ...[]float64) (all []record.Answer) {
		for i, one := range logits {
			_, p := softmax(one)
			all = append(all, record.Answer{Prompt: uint32(i), Positions: []record.Position{p}})
		}
		return all
	}
	sure, near, flipped := []float64{9, 0}, []float64{0.01, 0}, []float64{0, 0.01}
	for name, c := range map[string]struct {
		reference, given []record.Answer
		noise            *record.Match
		want             float64
	}{
		"the same":                        {answers(sure, near), answers(sure, near), nil, 0},
		"half of the tokens flip":         {answers(sure, near), answers(sure, flipped), nil, 0.5},
		"as many as in the baseline":      {answers(sure, near), answers(sure, flipped), &record.Match{Agreement: 0.5, Divergence: 0.01}, 0},
		"a tie breaks the other way":      {answers([]float64{0, 0}), answers(flipped), nil, 0},
		"the same token, but far flatter": {answers(sure), answers(near), nil, 0.5},
	} {
		if q := Compare(&record.QualityReference{Answers: c.reference, Noise: c.noise}, c.given); math.Abs(*q.Loss-c.want) > 0.01 {
			t.Errorf("%s: a loss of %v", name, *q.Loss)
		}
	}
}

func TestOwnPromptsComeFirstAndAreToppedUp(t *testing.T) {
	for distinct, want := range map[int]int{0: MaxPrompts, 3: MinPrompts, 30: 30} {
		var own []workload.Request
		for i := range 2 * distinct {
			own = append(own, workload.Request{Messages: []workload.Message{{Role: "user", Text: strings.Repeat("a", i/2)}}, OutputTokens: 999})
		}
		prompts := Prompts(own, 0)
		if len(prompts) != want {
			t.Errorf("%d of the user's make %d prompts", distinct, len(prompts))
		}
		for i, p := range prompts {
			if p.Own != (i < distinct) || p.OutputTokens != answerTokens {
				t.Errorf("prompt %d is %+v", i, p)
			}
		}
	}
}

func TestScores(t *testing.T) {
	type m = objectives.Metrics
	for name, c := range map[string]struct {
		before, after m
		named         string
		lower         bool
		want          float64
	}{
		"the worst counts":        {m{"a": 0.5, "b": 0.8}, m{"a": 0.6, "b": 0.6}, "", false, 0.25},
		"exactly the limit":       {m{"a": 0.5}, m{"a": 0.49}, "", false, DefaultMaxScoreLoss},
		"a standard error is not": {m{"acc,none": 0.5, "acc_stderr,none": 0.2}, m{"acc,none": 0.5, "acc_stderr,none": 0.1}, "", false, 0},
		"score stands alone":      {m{"score": 1, "seconds": 9}, m{"score": 1, "seconds": 1}, "", false, 0},
		"lower is better":         {m{"ppl": 10, "n": 5}, m{"ppl": 11, "n": 50}, "ppl", true, 0.1},
		"from zero":               {m{"errors": 0}, m{"errors": 3}, "errors", true, 1},
		"negative":                {m{"loglik": -2}, m{"loglik": -3}, "", false, 0.5},
	} {
		before, _ := Scores(c.before, c.named)
		after, _ := Scores(c.after, c.named)
		if got := *CompareScores(before, after, c.lower).Loss; got != c.want {
			t.Errorf("%s: a loss of %v", name, got)
		}
	}
	if _, err := Scores(m{"acc": 1}, "ac"); err == nil || CompareScores(m{"a": 1}, nil, false).Failed == "" || CompareScores(nil, nil, false).Unchecked == "" {
		t.Error("a missing score passed in silence")
	}
	if q := CompareScores(m{"a": 0}, m{"a": 0}, false); q.Unchecked == "" || q.Loss != nil {
		t.Errorf("an evaluation that nothing passes gave %+v", q)
	}
}
