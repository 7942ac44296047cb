// Package quality measures how far a server's answers are from the baseline's: by token probabilities, or by the
// scores of the user's own evaluation. It sends nothing.
//
// Not every engine can score a given text, but all can give the probabilities along their own greedy answer. So two
// answers are compared up to and including the first token at which they part: until then, both servers read the same text.
package quality

import (
	"math"
	"slices"

	"autotune/internal/record"
)

// The default limits on [record.Quality.Loss].
const (
	DefaultMaxLoss      = 0.10
	DefaultMaxScoreLoss = 0.02
)

// leastProbability keeps a rounding error in a tail from counting as a large divergence.
const leastProbability = 1e-4

// Match compares the answers to the prompts that both have. It is nil where there are none.
func Match(reference, answers []record.Answer) *record.Match {
	var m record.Match
	agreed, weighed := 0, 0
	for _, want := range reference {
		i := slices.IndexFunc(answers, func(a record.Answer) bool { return a.Prompt == want.Prompt })
		if i < 0 {
			continue
		}
		if m.Prompts++; want.Own {
			m.OwnPrompts++
		}
		for n := range min(len(want.Positions), len(answers[i].Positions)) {
			p, q := want.Positions[n], answers[i].Positions[n]
			if m.Positions++; agree(p, q) {
				agreed++
			}
			if len(p.Top) > 0 && len(q.Top) > 0 {
				m.Divergence, weighed = m.Divergence+divergence(p, q), weighed+1
			}
			if p.Token != q.Token {
				break
			}
		}
	}
	if m.Positions == 0 {
		return nil
	}
	m.Agreement, m.Divergence = float64(agreed)/float64(m.Positions), m.Divergence/float64(max(weighed, 1))
	return &m
}

// agree goes by the probabilities, as a penalty can make a server choose another token than its likeliest.
// Tokens that a draft model proposed may come without any.
func agree(p, q record.Position) bool {
	if len(p.Top) == 0 || len(q.Top) == 0 {
		return p.Token == q.Token
	}
	i := slices.Index(p.Top, q.Top[0])
	return i >= 0 && p.Logprobs[i] == p.Logprobs[0] // 16-bit logits often tie
}

// divergence is KL(p || q) over p's likeliest tokens, with all others as one. That is a lower bound on the whole.
func divergence(p, q record.Position) (sum float64) {
	term := func(a, b float64) float64 {
		a, b = max(a, leastProbability), max(b, leastProbability)
		return a * math.Log(a/b)
	}
	unlisted := 1.0
	for _, logprob := range q.Logprobs {
		unlisted -= math.Exp(logprob)
	}
	restP, restQ := 1.0, 1.0
	for i, token := range p.Top {
		a := math.Exp(p.Logprobs[i])
		b := max(min(math.Exp(q.Logprobs[len(q.Top)-1]), unlisted), 0) // the most that q gives a token that it does not list
		if n := slices.Index(q.Top, token); n >= 0 {
			b = math.Exp(q.Logprobs[n])
		} else if a > b {
			unlisted -= b
		} else {
			continue
		}
		sum, restP, restQ = sum+term(a, b), restP-a, restQ-b
	}
	return max(sum+term(restP, restQ), 0)
}

// Compare judges a server's answers. Its loss is the larger of two: the share of the baseline's agreement with itself
// that is gone, and the share by which the baseline's tokens have become less likely, which is 1 - exp(-KL).
func Compare(reference *record.QualityReference, answers []record.Answer) *record.Quality {
	m, noise := Match(reference.Answers, answers), record.Match{Agreement: 1}
	if m == nil {
		return nil
	}
	if reference.Noise != nil {
		noise = *reference.Noise
	}
	loss := max(1-math.Exp(noise.Divergence-m.Divergence), 0)
	if noise.Agreement > 0 {
		loss = max(loss, 1-m.Agreement/noise.Agreement)
	}
	return &record.Quality{Match: m, Noise: reference.Noise, Loss: &loss}
}
