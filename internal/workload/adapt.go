package workload

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
)

// Adaptation is what a workload has learned about the server that it was first sent to.
type Adaptation struct {
	// ContextTokens is the context that the lengths were scaled to; 0 if the server showed no limit.
	ContextTokens int `json:"context_tokens,omitempty"`
	// Corrections holds, for each class of traffic, how the server counts its prompts.
	Corrections map[string]Correction `json:"corrections,omitempty"`
	// Refused lists the optional fields of a request that the server does not take.
	Refused []string `json:"refused,omitempty"`
}

// Correction predicts a server's count of a generated prompt: Overhead + Ratio x pieces of text + PerTurn x tool calls.
// The zero value, for a server that reports no usage, takes a piece for a token.
type Correction struct {
	Overhead float64 `json:"overhead"`
	Ratio    float64 `json:"ratio"`
	PerTurn  float64 `json:"per_turn,omitempty"`
}

func (c Correction) known() bool { return c.Ratio > 0 }

// pieces is how much text makes a prompt of this many tokens.
func (c Correction) pieces(tokens int) int {
	if !c.known() {
		return max(tokens-1, 1) // minus the unique prefix
	}
	return max(int(math.Round((float64(tokens)-c.Overhead)/c.Ratio)), 1)
}

// A Counter sends a request as the Spec encodes it, and returns the server's count of its prompt, or 0 if it gave none.
type Counter func(Spec, Request) (promptTokens int, err error)

// ErrTooLong is a Counter's error for a prompt that the server refused for its length.
var ErrTooLong = errors.New("the prompt exceeds the server's context")

const (
	shortProbe      = 8    // pieces: nearly all of this probe is overhead
	shortestContext = 64   // below this, refusals are not about length
	minLongProbe    = 512  // tokens: enough English for the ratio to be right within about half a percent
	maxLongProbe    = 2048 // tokens: more only costs time
)

// optionalFields are those that a strict server may refuse, each with the word by which its refusal names it.
var optionalFields = [][2]string{
	{"ignore_eos", "ignore_eos"}, {"skip_special_tokens", "skip_special_tokens"},
	{runningUsage, runningUsage}, {runningUsage, "stream_options"}, {"stream_options", "stream_options"},
	{"tools", "tool"}, {"stream", "stream"},
}

// Adapt learns how the server counts prompts, and scales the lengths to its context (0 if it states none).
// It costs two one-token requests for each class, and a few more for sessions, refused fields, or an unstated context
// that proves too small. With a nil count it sends nothing. The notes say what it changed.
// On an error the Workload holds what was learned so far.
func (w Workload) Adapt(contextTokens int, seed uint64, count Counter) (adapted Workload, notes []string, err error) {
	w.Adaptation = nil
	asked, err := w.classes()
	if err != nil {
		return w, nil, err
	}
	probed := asked
	if w.File != "" {
		probed = []class{w.fileClass()}
	}
	w.Adaptation = &Adaptation{ContextTokens: contextTokens, Corrections: map[string]Correction{}}
	if count == nil { // only a probe can show that the server takes it
		w.Adaptation.Refused = []string{runningUsage}
	}
	p := prober{spec: w.Spec, count: count, stream: Stream{Seed: seed, Purpose: Probe}}
	if count != nil && slices.ContainsFunc(w.entries, func(e entry) bool { return e.options["tools"] != nil }) {
		withTools := probed[0]
		withTools.agent = true
		_, err = p.negotiate(withTools, shortProbe, 0)
	}
	for _, c := range probed {
		if count != nil && err == nil {
			err = p.calibrate(c)
		}
	}
	// Few servers know runningUsage, and a TPOT that needed it has a warning of its own.
	if refused := slices.DeleteFunc(slices.Clone(w.Adaptation.Refused), func(name string) bool { return name == runningUsage }); len(refused) > 0 {
		notes = append(notes, "the server refuses "+strings.Join(refused, " and ")+", so requests go without")
	}
	for _, c := range asked {
		notes = append(notes, w.Adaptation.notes(c)...)
	}
	if w.File != "" {
		r, replayErr := w.replay()
		if replayErr != nil {
			return w, notes, replayErr
		}
		notes = append(notes, r.notes...)
	}
	return w, notes, err
}

func (f *Adaptation) notes(c class) (notes []string) {
	c.correction = f.Corrections[c.name]
	scaled := c.scaledToContext(f.ContextTokens)
	if scaled.prompt != c.prompt || scaled.output != c.output {
		notes = append(notes, fmt.Sprintf("scaled to the context of %d tokens: %s", f.ContextTokens, scaled))
	}
	if shortest := int(math.Round(c.correction.Overhead + c.correction.Ratio)); !c.images && shortest > scaled.prompt.quantile(0.5)+1 {
		notes = append(notes, fmt.Sprintf("no %s prompt can be shorter than %d tokens: the server's template takes most of them", c.name, shortest))
	}
	return notes
}

type prober struct {
	spec   Spec
	count  Counter
	stream Stream
}

// probe sends a prompt of this many pieces, and an empty result for each tool call.
func (p *prober) probe(c class, pieces, calls int) (int, error) {
	l := layout{task: pieces}
	if c.shared > 0 || c.cached > 0 {
		l = layout{system: 1, task: pieces - 1}
	}
	if calls > 0 {
		l.result = shortProbe
	}
	p.stream.Round++
	r := c.conversation(p.stream, 0, l, calls)
	r.OutputTokens = 1
	if len(p.spec.Models) > 0 {
		r.Model = p.spec.Models[0]
	}
	return p.count(p.spec, r)
}

// negotiate probes, dropping each optional field that the server names in a refusal. If that does not help, none is dropped.
func (p *prober) negotiate(c class, pieces, calls int) (int, error) {
	adapted, before := p.spec.Adaptation, p.spec.Adaptation.Refused
	tokens, firstErr := p.probe(c, pieces, calls)
	for err := firstErr; err != nil; tokens, err = p.probe(c, pieces, calls) {
		i := slices.IndexFunc(optionalFields, func(field [2]string) bool {
			return !slices.Contains(adapted.Refused, field[0]) && strings.Contains(strings.ToLower(err.Error()), field[1])
		})
		field := runningUsage // the least known one, if the server names none
		if i >= 0 {
			field = optionalFields[i][0]
		}
		if _, refused := errors.AsType[Refusal](err); !refused || slices.Contains(adapted.Refused, field) {
			adapted.Refused = before
			return 0, firstErr
		}
		adapted.Refused = append(slices.Clip(adapted.Refused), field)
	}
	return tokens, nil
}

// Refusal wraps a Counter's error where the server answered with an error status, whose message may name the unsupported field.
type Refusal struct{ Err error }

func (r Refusal) Error() string { return r.Err.Error() }
func (r Refusal) Unwrap() error { return r.Err }

// calibrate fits a line through the counts of a short prompt and a long one.
func (p *prober) calibrate(c class) error {
	const calls = 2
	adapted, withCalls := p.spec.Adaptation, 0
	if c.agent { // first, as tools that are refused change every count
		var err error
		if withCalls, err = p.negotiate(c, shortProbe, calls); err != nil {
			return err
		}
	}
	short, err := p.negotiate(c, shortProbe, 0)
	if err != nil || (short == 0 && adapted.ContextTokens > 0) {
		return err
	}
	ratio, err := p.ratio(c, short)
	// Ignore a count that barely depends on the text: some gateways report a constant.
	if err == nil && short > 0 && ratio > 0.1 {
		adapted.Corrections[c.name] = Correction{
			Overhead: float64(short) - ratio*shortProbe,
			Ratio:    ratio,
			PerTurn:  max(float64(withCalls-short)/calls-ratio*shortProbe, 0),
		}
	}
	return err
}

// ratio sends the long probe. Where the context is unknown, it doubles as the test that the workload fits.
func (p *prober) ratio(c class, short int) (float64, error) {
	adapted, perPiece := p.spec.Adaptation, c.language.worstRatio
	tokens := min(max(c.prompt.quantile(0.5), int(minLongProbe*c.language.spread*c.language.spread)), int(maxLongProbe*c.language.spread))
	if adapted.ContextTokens > 0 {
		tokens = min(tokens, adapted.ContextTokens*3/4)
	} else {
		tokens = max(tokens, c.prompt.high+c.output.high)
	}
	for ; tokens >= shortestContext/2; tokens /= 2 {
		pieces := max(int(float64(tokens-short)/perPiece), 4*shortProbe)
		long, err := p.probe(c, pieces, 0)
		if !errors.Is(err, ErrTooLong) {
			return float64(long-short) / float64(pieces-shortProbe), err
		}
		if adapted.ContextTokens == 0 || adapted.ContextTokens > tokens/2 {
			adapted.ContextTokens = tokens / 2
		}
	}
	return 0, ErrTooLong
}
