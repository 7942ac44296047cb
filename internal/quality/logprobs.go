package quality

import (
	"cmp"
	"errors"
	"hash/crc32"
	"math"
	"regexp"
	"slices"

	"github.com/tidwall/gjson"

	"autotune/internal/record"
	"autotune/internal/workload"
)

// topTokens is the most that OpenAI's completions API allows.
const topTokens = 5

// ErrNoProbabilities is the error for an answer that has none.
var ErrNoProbabilities = errors.New("its answers hold no logprobs")

// Fields are what a request to that API must hold to get token probabilities.
func Fields(api string) map[string]any {
	if api == workload.APICompletions {
		return map[string]any{"logprobs": topTokens}
	}
	return map[string]any{"logprobs": true, "top_logprobs": topTokens}
}

type candidate struct {
	token   uint32
	logprob float64
}

// Parse reads the positions of a whole answer, in the shape of the chat API or of the completions API.
func Parse(body []byte) (positions []record.Position, _ error) {
	logprobs := gjson.GetBytes(body, "choices.0.logprobs")
	for _, entry := range logprobs.Get("content").Array() {
		var top []candidate
		for _, other := range entry.Get("top_logprobs").Array() {
			top = appendCandidate(top, tokenOf(other), other.Get("logprob"))
		}
		positions = append(positions, position(tokenOf(entry), top))
	}
	if tops := logprobs.Get("top_logprobs").Array(); positions == nil {
		for i, token := range logprobs.Get("tokens").Array() {
			var top []candidate
			if i < len(tops) {
				for text, logprob := range tops[i].ForEach {
					top = appendCandidate(top, digestOfToken(text.Str), logprob)
				}
			}
			positions = append(positions, position(digestOfToken(token.Str), top))
		}
	}
	if !slices.ContainsFunc(positions, func(p record.Position) bool { return len(p.Top) > 0 }) {
		return nil, ErrNoProbabilities
	}
	return positions, nil
}

// appendCandidate leaves out a null, which is how JSON holds minus infinity, and adds up tokens that read alike.
func appendCandidate(top []candidate, token uint32, logprob gjson.Result) []candidate {
	const impossible = -100
	if logprob.Type != gjson.Number || !(logprob.Num > impossible) {
		return top
	}
	if i := slices.IndexFunc(top, func(c candidate) bool { return c.token == token }); i >= 0 {
		top[i].logprob = math.Log(math.Exp(top[i].logprob) + math.Exp(logprob.Num))
		return top
	}
	return append(top, candidate{token, logprob.Num})
}

func position(token uint32, top []candidate) record.Position {
	const precision = 1e5
	p := record.Position{Token: token}
	slices.SortStableFunc(top, func(a, b candidate) int { return cmp.Compare(b.logprob, a.logprob) })
	for _, c := range top[:min(len(top), topTokens)] {
		p.Top, p.Logprobs = append(p.Top, c.token), append(p.Logprobs, math.Round(min(c.logprob, 0)*precision)/precision)
	}
	return p
}

// tokenOf prefers the bytes, as a token may be a part of a character.
func tokenOf(entry gjson.Result) uint32 {
	var bytes []byte
	for _, b := range entry.Get("bytes").Array() {
		bytes = append(bytes, byte(b.Int()))
	}
	return digestOfToken(cmp.Or(string(bytes), entry.Get("token").Str))
}

// One engine spells out a special token where another gives no text.
var specialToken = regexp.MustCompile(`^(<[|｜].+[|｜]>|</s>|<eos>|<end_of_turn>)$`)

func digestOfToken(text string) uint32 {
	return crc32.ChecksumIEEE([]byte(specialToken.ReplaceAllString(text, "")))
}
