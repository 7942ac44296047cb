package workload

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"time"
)

const (
	recordedClassName = "recorded"
	// Fewer hits than this come from the chat template alone.
	leastHitRate = 0.02
)

// Recording is a server's traffic in a few numbers, as "autotune record" writes it. Rates are those of one replica.
// What its source could not tell is zero.
type Recording struct {
	Source   string        `json:"source,omitempty"`
	Duration time.Duration `json:"duration,omitempty"`
	Replicas int           `json:"replicas,omitempty"`
	Requests int           `json:"requests,omitempty"`

	Rate       float64       `json:"rate,omitempty"`
	PeakRate   float64       `json:"peak_rate,omitempty"`
	PeakWindow time.Duration `json:"peak_window,omitempty"`
	Burstiness float64       `json:"burstiness,omitempty"`

	Prompt        Lengths  `json:"prompt_tokens,omitempty"`
	Output        Lengths  `json:"output_tokens,omitempty"`
	PrefixHitRate *float64 `json:"prefix_hit_rate,omitempty"`

	// Tokens a second stand in for the rate and the lengths, where the source counts no requests.
	PromptTokenRate float64 `json:"prompt_token_rate,omitempty"`
	OutputTokenRate float64 `json:"output_token_rate,omitempty"`

	// Notes say what the source could not tell.
	Notes []string `json:"notes,omitempty"`
}

// Lengths is a distribution of token counts, from the shortest up.
type Lengths []Range

// Range is a share of the requests, whose lengths are spread evenly from Low to High.
type Range struct {
	Low   int     `json:"low"`
	High  int     `json:"high"`
	Share float64 `json:"share"`
}

func (l Lengths) total() (total float64) {
	for _, r := range l {
		total += r.Share
	}
	return total
}

// Mean is the mean length, or 0 if there are none.
func (l Lengths) Mean() (mean float64) {
	for _, r := range l {
		mean += r.Share * float64(r.Low+r.High) / 2
	}
	return mean / cmp.Or(l.total(), 1)
}

func (l Lengths) quantile(u float64) int {
	left := u * l.total()
	for _, r := range l {
		if left < r.Share {
			return r.Low + int(left/r.Share*float64(r.High-r.Low+1))
		}
		left -= r.Share
	}
	return l[len(l)-1].High
}

func (l Lengths) distribution() lengths {
	d := lengths{low: l[0].Low, recorded: &l}
	for _, r := range l {
		d.low, d.high = min(d.low, r.Low), max(d.high, r.High)
	}
	return d
}

// mean is right to about a percent.
func (l lengths) mean() (mean float64) {
	const points = 200
	for i := range points {
		mean += float64(l.quantile((float64(i)+0.5)/points)) / points
	}
	return mean
}

// recordedClass takes the default preset's lengths where the recording has none, with prompts scaled so that both
// rates of tokens are the recorded ones.
func (s Spec) recordedClass() class {
	r, c := s.Recording, presets[defaultPreset]
	c.share = 1
	if r.Output != nil {
		c.output = r.Output.distribution()
	}
	if r.Prompt != nil {
		c.prompt = r.Prompt.distribution()
	} else if r.PromptTokenRate > 0 && r.OutputTokenRate > 0 {
		factor := r.PromptTokenRate / r.OutputTokenRate * s.applySettings("", c).output.mean() / c.prompt.mean()
		scale := func(n int) int { return int(min(max(float64(n)*factor, 1), maxTokens)) }
		c.prompt = lengths{median: c.prompt.median * factor, sigma: c.prompt.sigma, low: scale(c.prompt.low), high: scale(c.prompt.high)}
	}
	if r.PrefixHitRate != nil && *r.PrefixHitRate >= leastHitRate {
		c.cached = *r.PrefixHitRate
	}
	if c = s.applySettings(recordedClassName, c); s.Adaptation != nil {
		c = c.scaledToContext(s.Adaptation.ContextTokens)
	}
	return c
}

// recordedRate is 0 if there is none.
func (s Spec) recordedRate() float64 {
	switch r := s.Recording; {
	case r == nil:
		return 0
	case r.Rate > 0 || r.OutputTokenRate == 0:
		return r.Rate
	default:
		return min(max(Significant(r.OutputTokenRate/s.recordedClass().output.mean()), minRate), maxRate)
	}
}

// AtRecordedRate gives a Spec that sets no load the rate of its recording, and any open loop its burstiness.
func (s Spec) AtRecordedRate() Spec {
	if !s.HasLoad() {
		s.Rate = s.recordedRate()
	}
	if r := s.Recording; r != nil && s.Rate > 0 && s.Arrival == "" && r.Burstiness > 0 && r.Burstiness != 1 {
		s.Arrival, s.Burstiness = Gamma, r.Burstiness
	}
	return s
}

// recordingNotes say what is sent in place of what the recording lacks.
func (s Spec) recordingNotes() []string {
	if r := s.Recording; r != nil && (r.Prompt == nil && s.PromptTokens == 0 || r.Output == nil && s.OutputTokens == 0) {
		return []string{fmt.Sprintf("the recording lacks lengths, so they are assumed: %s; set prompt-tokens and output-tokens if you know them", s.recordedClass())}
	}
	return nil
}

// Significant rounds to the three digits that a recording keeps.
func Significant(x float64) float64 {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(x, 'g', 3, 64), 64)
	return rounded
}

// ScanSizes streams the time and the sizes of each request in the Spec's file. Where the file has text in place of a
// length, that is estimated; an answer of unknown length has 0 tokens.
func (s Spec) ScanSizes(visit func(at time.Duration, timed bool, prompt, output int)) (estimated bool, err error) {
	_, _, err = s.scan(func(e entry) error {
		if e.messages != nil {
			e.promptTokens, estimated = estimateTokens(Request{Messages: e.messages}.flattened()), true
		}
		visit(e.at, e.timed, e.promptTokens, e.outputTokens)
		return nil
	})
	return estimated, err
}

func roundedMean(l Lengths) int { return int(math.Round(l.Mean())) }
