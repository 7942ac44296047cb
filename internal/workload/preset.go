package workload

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"

	"gonum.org/v1/gonum/stat/distuv"
)

// class is one kind of generated traffic.
type class struct {
	name           string
	prompt, output lengths // of a session, prompt is the length that its last turn reaches
	language       *language
	shared         float64 // the part of the shortest prompt that is a system prompt, the same in every request
	cached         float64 // in place of shared: the part of each prompt that is the start of one common text
	agent          bool    // sessions of several turns, with tool calls and pauses
	images         bool    // an image beside the text; prompt counts the text alone

	share      float64 // of a mixture's requests
	correction Correction
}

var presets = map[string]class{
	"chat":         {prompt: lengths{300, 0.7, 64, 1536, nil}, output: lengths{110, 0.5, 24, 320, nil}, language: english},
	"rag":          {prompt: lengths{3000, 0.5, 1200, 8000, nil}, output: lengths{150, 0.5, 32, 400, nil}, language: english, shared: 0.25},
	"long-context": {prompt: lengths{24000, 0.5, 8000, 60000, nil}, output: lengths{200, 0.5, 48, 512, nil}, language: english},
	"batch":        {prompt: lengths{600, 0.6, 128, 2048, nil}, output: lengths{250, 0.5, 64, 768, nil}, language: english},
	"agent":        {prompt: lengths{18000, 0.3, 12000, 28000, nil}, output: lengths{150, 0.7, 32, 600, nil}, language: code, shared: 0.25, agent: true},
	"vision":       {prompt: lengths{60, 0.5, 24, 192, nil}, output: lengths{110, 0.5, 24, 320, nil}, language: english, images: true},
}

// What an image is taken to cost until the server has counted one.
const assumedImageTokens = 1024

// Presets lists the names of the built-in workloads.
func Presets() []string { return slices.Sorted(maps.Keys(presets)) }

func (c class) String() string {
	name, prompts := c.name, "prompts of "+c.prompt.String()+" tokens"
	if c.share < 1 {
		name = fmt.Sprintf("%.3g%% %s", 100*c.share, name)
	}
	if c.agent {
		prompts = fmt.Sprintf("sessions of %d turns that grow to %s tokens", c.turns(), c.prompt)
	}
	if c.images {
		prompts += " and an image"
	}
	return fmt.Sprintf("%s (%s, answers of %s)", name, prompts, c.output)
}

// classes returns the Spec's presets, with the user's lengths and, once adapted, the server's limits applied.
// A workload from a file has none.
func (s Spec) classes() ([]class, error) {
	if s.File != "" {
		return nil, nil
	}
	if s.Recording != nil {
		return []class{s.recordedClass()}, nil
	}
	mix, err := weights(cmp.Or(s.Preset, defaultPreset))
	if err != nil {
		return nil, fmt.Errorf("preset: %w", err)
	}
	names, total := slices.Sorted(maps.Keys(mix)), 0.0
	for _, name := range names {
		total += mix[name]
	}
	var classes []class
	for _, name := range names {
		c := s.applySettings(name, presets[name])
		c.share = mix[name] / total
		if s.Adaptation != nil {
			c = c.scaledToContext(s.Adaptation.ContextTokens)
		}
		classes = append(classes, c)
	}
	return classes, nil
}

// applySettings applies what the user named, and what is known of the server's count.
func (s Spec) applySettings(name string, c class) class {
	c.name = name
	c.language = cmp.Or(languages[s.Language], c.language)
	if s.PromptTokens > 0 {
		c.prompt = exactly(s.PromptTokens)
	}
	if s.OutputTokens > 0 {
		c.output = exactly(s.OutputTokens)
	}
	if s.Adaptation != nil {
		c.correction = s.Adaptation.Corrections[name]
	}
	return c
}

// scaledToContext shrinks the class until its longest prompt and longest answer fit a context together. 0 is no limit.
func (c class) scaledToContext(context int) class {
	usableTokens := c.usableTokens(context)
	if context == 0 || c.prompt.high+c.output.high <= usableTokens {
		return c
	}
	answerShare := usableTokens / 4
	if c.output.low == c.output.high { // a fixed length is given up last
		answerShare = usableTokens / 2
	}
	c.output = c.output.scaledDown(max(answerShare, usableTokens-c.prompt.high, 1))
	c.prompt = c.prompt.scaledDown(max(usableTokens-c.output.high, 1))
	return c
}

// usableTokens is how much of a context requests may target. The rest absorbs the error of a generated length, which has
// a part in proportion (the ratio is an estimate) and a part that grows as the square root (words differ).
func (c class) usableTokens(context int) int {
	n := float64(context)
	margin, image := 2+c.language.spread*(0.01*n+0.25*math.Sqrt(n)), c.correction.Overhead
	if !c.correction.known() {
		margin, image = 48+n*(1-0.9/c.language.worstRatio), min(assumedImageTokens, n/4)
	}
	margin = min(margin, 0.7*n)
	if c.images {
		margin += image
	}
	return max(context-int(margin), 2)
}

// pieces is how much text makes a first prompt of this many tokens.
func (c class) pieces(tokens int) int {
	if c.images {
		tokens += int(c.correction.Overhead)
	}
	return c.correction.pieces(tokens)
}

// lengths is a log-normal distribution of token counts, clipped to a range.
type lengths struct {
	median, sigma float64
	low, high     int
	recorded      *Lengths // if not nil, the distribution is this one
}

func exactly(n int) lengths { return lengths{median: float64(n), low: n, high: n} }

// quantile is the length below which the share u of all lengths lies.
func (l lengths) quantile(u float64) int {
	if l.recorded != nil {
		return min(l.recorded.quantile(u), l.high)
	}
	z := distuv.UnitNormal.Quantile(min(max(u, 1e-9), 1-1e-9))
	return min(max(int(math.Round(l.median*math.Exp(l.sigma*z))), l.low), l.high)
}

// scaledDown scales the whole distribution down so that its longest is high. Clipping alone would pile requests up at the limit.
func (l lengths) scaledDown(high int) lengths {
	if high >= l.high {
		return l
	}
	if l.recorded != nil { // but real lengths stay as they are wherever they fit
		return lengths{low: min(l.low, high), high: high, recorded: l.recorded}
	}
	factor := float64(high) / float64(l.high)
	return lengths{median: l.median * factor, sigma: l.sigma, low: max(1, int(float64(l.low)*factor)), high: high}
}

func (l lengths) String() string {
	if l.low == l.high {
		return fmt.Sprint(l.low)
	}
	return fmt.Sprintf("%d-%d", l.low, l.high)
}
