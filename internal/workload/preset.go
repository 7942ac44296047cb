package workload

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"

	"gonum.org/v1/gonum/stat/distuv"
)

// lengths is a log-normal distribution of token counts, clipped to a range.
type lengths struct {
	median, sigma float64
	low, high     int
}

func exactly(n int) lengths { return lengths{median: float64(n), low: n, high: n} }

// quantile is the length below which the share u of all lengths lies.
func (l lengths) quantile(u float64) int {
	z := distuv.UnitNormal.Quantile(min(max(u, 1e-9), 1-1e-9))
	return min(max(int(math.Round(l.median*math.Exp(l.sigma*z))), l.low), l.high)
}

// shrunk scales the whole distribution down so that its longest is high. Clipping alone would pile requests up at the limit.
func (l lengths) shrunk(high int) lengths {
	if high >= l.high {
		return l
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

// class is one kind of generated traffic.
type class struct {
	name           string
	prompt, output lengths
	language       *language
	correction     Correction
}

var presets = map[string]class{
	"chat": {prompt: lengths{300, 0.7, 64, 1536}, output: lengths{110, 0.5, 24, 320}, language: english},
}

// Presets lists the names of the built-in workloads.
func Presets() []string { return slices.Sorted(maps.Keys(presets)) }

func (c class) String() string {
	return fmt.Sprintf("%s (prompts of %s tokens, answers of %s)", c.name, c.prompt, c.output)
}

// classes returns the Spec's traffic, with the user's lengths and, once fitted, the server's limits applied.
func (s Spec) classes() ([]class, error) {
	name := cmp.Or(s.Preset, defaultPreset)
	c, known := presets[name]
	if !known {
		return nil, fmt.Errorf("unknown preset %q", name)
	}
	c.name = name
	if s.PromptTokens > 0 {
		c.prompt = exactly(s.PromptTokens)
	}
	if s.OutputTokens > 0 {
		c.output = exactly(s.OutputTokens)
	}
	if s.Fitted != nil {
		c.correction = s.Fitted.Corrections[name]
		c = c.within(s.Fitted.ContextTokens)
	}
	return []class{c}, nil
}

// within shrinks the class until its longest prompt and longest answer fit a context together. 0 is no limit.
func (c class) within(context int) class {
	room := c.room(context)
	if context == 0 || c.prompt.high+c.output.high <= room {
		return c
	}
	answerShare := room / 4
	if c.output.low == c.output.high { // a fixed length is given up last
		answerShare = room / 2
	}
	c.output = c.output.shrunk(max(answerShare, room-c.prompt.high, 1))
	c.prompt = c.prompt.shrunk(max(room-c.output.high, 1))
	return c
}

// room is the part of a context that may be aimed at. The rest absorbs the error of a generated length, which has
// a part in proportion (the ratio is an estimate) and a part that grows as the square root (words differ).
func (c class) room(context int) int {
	n := float64(context)
	margin := 2 + c.language.spread*(0.01*n+0.25*math.Sqrt(n))
	if !c.correction.known() {
		margin = 48 + c.language.spread*0.1*n
	}
	return context - int(min(margin, n/2))
}
