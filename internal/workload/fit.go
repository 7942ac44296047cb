package workload

import (
	"errors"
	"fmt"
	"math"
)

// Fitted is what a workload has learned about the server that it was first sent to.
type Fitted struct {
	// ContextTokens is the context that the lengths were scaled to; 0 if the server showed no limit.
	ContextTokens int `json:"context_tokens,omitempty"`
	// Corrections holds, for each class of traffic, how the server counts its prompts.
	Corrections map[string]Correction `json:"corrections,omitempty"`
}

// Correction predicts a server's count of a generated prompt: Overhead + Ratio x pieces of text.
// The zero value, for a server that reports no usage, takes a piece for a token.
type Correction struct {
	Overhead float64 `json:"overhead"`
	Ratio    float64 `json:"ratio"`
}

func (c Correction) known() bool { return c.Ratio > 0 }

// pieces is how much text makes a prompt of this many tokens.
func (c Correction) pieces(tokens int) int {
	if !c.known() {
		return max(tokens-1, 1) // less the opening number
	}
	return max(int(math.Round((float64(tokens)-c.Overhead)/c.Ratio)), 1)
}

// A Counter sends a request and returns the server's count of its prompt, or 0 if it gave none.
type Counter func(Request) (promptTokens int, err error)

// ErrTooLong is a Counter's error for a prompt that the server refused for its length.
var ErrTooLong = errors.New("the prompt exceeds the server's context")

const (
	shortProbe      = 8    // pieces: nearly all of this probe is overhead
	shortestContext = 64   // below this, refusals are not about length
	minLongProbe    = 512  // tokens: enough text for the ratio to be right within about half a percent
	maxLongProbe    = 2048 // tokens: more only costs time
)

// Fit learns how the server counts prompts, and scales the lengths to its context (0 if it states none).
// It costs two one-token requests for each class, and a few more where an unstated context proves too small.
// With a nil count it sends nothing. The notes say what it changed. On an error the Spec holds what was learned so far.
func (s Spec) Fit(contextTokens int, seed uint64, count Counter) (fitted Spec, notes []string, err error) {
	s.Fitted = nil
	asked, err := s.classes()
	if err != nil {
		return s, nil, err
	}
	s.Fitted = &Fitted{ContextTokens: contextTokens, Corrections: map[string]Correction{}}
	p := prober{fitted: s.Fitted, count: count, stream: Stream{Seed: seed, Purpose: Probe}}
	for _, c := range asked {
		if count != nil && err == nil {
			err = p.learn(c)
		}
	}
	for _, c := range asked {
		c.correction = s.Fitted.Corrections[c.name]
		scaled := c.within(s.Fitted.ContextTokens)
		if scaled.prompt != c.prompt || scaled.output != c.output {
			notes = append(notes, fmt.Sprintf("scaled to the context of %d tokens: %s", s.Fitted.ContextTokens, scaled))
		}
		if shortest := int(math.Round(c.correction.Overhead + c.correction.Ratio)); shortest > scaled.prompt.quantile(0.5)+1 {
			notes = append(notes, fmt.Sprintf("no %s prompt can be shorter than %d tokens: the server's template takes most of them", c.name, shortest))
		}
	}
	return s, notes, err
}

type prober struct {
	fitted *Fitted
	count  Counter
	stream Stream
	sent   int
}

func (p *prober) probe(c class, pieces int) (int, error) {
	p.sent++
	return p.count(c.request(p.stream, p.sent, pieces, 1))
}

// learn fits a line through the counts of a short prompt and a long one.
func (p *prober) learn(c class) error {
	short, err := p.probe(c, shortProbe)
	if err != nil || (short == 0 && p.fitted.ContextTokens > 0) {
		return err
	}
	tokens := min(max(c.prompt.quantile(0.5), int(minLongProbe*c.language.spread)), maxLongProbe)
	if context := p.fitted.ContextTokens; context > 0 {
		tokens = min(tokens, context*3/4)
	} else {
		tokens = max(tokens, c.prompt.high+c.output.high) // doubles as the test that the workload fits
	}
	for ; tokens >= shortestContext/2; tokens /= 2 {
		pieces := max(int(float64(tokens-short)/c.language.worstRatio), 4*shortProbe)
		long, err := p.probe(c, pieces)
		if errors.Is(err, ErrTooLong) {
			if p.fitted.ContextTokens == 0 || p.fitted.ContextTokens > tokens/2 {
				p.fitted.ContextTokens = tokens / 2
			}
			continue
		}
		// A count that hardly follows the text is no count: some gateways report a constant.
		if ratio := float64(long-short) / float64(pieces-shortProbe); err == nil && short > 0 && ratio > 0.1 {
			p.fitted.Corrections[c.name] = Correction{Overhead: float64(short) - ratio*shortProbe, Ratio: ratio}
		}
		return err
	}
	return ErrTooLong
}
