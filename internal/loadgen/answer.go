package loadgen

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/tmaxmax/go-sse"
)

// The limit on an answer that comes whole, and on one event of a stream, which may hold as much.
const maxBodyBytes = 16 << 20

// An answer of this many tokens in one chunk was not streamed, whatever its framing.
const wholeAnswerTokens = 16

// answer records one request. Its times count from the start of the run.
type answer struct {
	asked           int // output tokens; 0 if the request set no length
	scheduled, sent time.Duration
	clock           func() time.Duration
	text            *strings.Builder // nil unless the text is wanted
	onFirstToken    func()
	onToken         func(at time.Duration)

	first, last, end time.Duration // first token, last token, end of the answer
	gaps             []float32     // between chunks, in milliseconds
	finished         time.Duration // when the finish reason came
	chunks, words    int
	bytes            int   // of text
	opening          chunk // the first with output
	reasoned         bool  // reasoning came as text
	multibyte        bool  // a character may have taken several tokens
	minTokens        int   // a lower bound from the text: a token for each chunk, or for each word in it
	usage            usage
	finish           string
	whole            bool // came as one JSON body
	failure          *failure
}

// tokens is the answer's length: by the server's count if it gave one.
func (a *answer) tokens() int {
	if a.usage.output > 0 {
		return a.usage.output
	}
	return a.minTokens
}

// streamed reports whether the time of the first chunk is the time of the first token.
func (a *answer) streamed() bool { return !a.whole && (a.chunks > 1 || a.tokens() < wholeAnswerTokens) }

// meetsLimits reports whether the answer kept every limit. One that came whole made its user wait for all of it.
func (a *answer) meetsLimits(limits map[string]float64) bool {
	for name, limit := range limits {
		var took float64
		switch name {
		case "ttft":
			took = milliseconds(a.first - a.scheduled)
		case "tpot":
			took, _ = a.tpot()
		case "itl":
			for _, gap := range a.gaps {
				took = max(took, float64(gap))
			}
		case "latency":
			took = milliseconds(a.end - a.scheduled)
		}
		if took > limit {
			return false
		}
	}
	return true
}

func (a *answer) readStream(body io.Reader) error {
	for event, err := range sse.Read(body, &sse.ReadConfig{MaxEventSize: maxBodyBytes}) {
		switch {
		case errors.Is(err, bufio.ErrTooLong):
			return &failure{causeBadResponse, fmt.Sprintf("an event is larger than the limit of %d MiB", maxBodyBytes>>20)}
		case err != nil && a.finish != "": // only the trailer was lost
			return a.validate()
		case err != nil:
			return err
		}
		data := strings.TrimSpace(event.Data)
		if data == "" || event.Type == "ping" {
			continue
		}
		if event.Type == "error" {
			return &failure{causeStreamError, errorMessage(data)}
		}
		c, err := parseChunk(data)
		if err != nil {
			return err
		}
		a.add(c)
		if c.done {
			return a.validate()
		}
	}
	if a.finish == "" {
		return &failure{causeStreamCut, "the stream ended with neither a finish reason nor an end marker"}
	}
	return a.validate()
}

func (a *answer) readWhole(body io.Reader) error {
	data, err := io.ReadAll(io.LimitReader(body, maxBodyBytes+1))
	if err != nil {
		return err
	}
	if len(data) > maxBodyBytes {
		return &failure{causeBadResponse, fmt.Sprintf("an answer is larger than the limit of %d MiB", maxBodyBytes>>20)}
	}
	c, err := parseChunk(string(data))
	if err != nil {
		return err
	}
	a.whole = true
	a.add(c)
	return a.validate()
}

func (a *answer) add(c chunk) {
	now := a.clock()
	a.end = now
	if c.finish != "" {
		a.finish, a.finished = strings.Clone(c.finish), cmp.Or(a.finished, now)
	}
	a.usage.prompt = max(a.usage.prompt, c.usage.prompt)
	a.usage.output = max(a.usage.output, c.usage.output)
	a.usage.reasoning = max(a.usage.reasoning, c.usage.reasoning)
	if !c.output {
		return
	}
	if a.chunks == 0 {
		a.first, a.opening = now, c
		a.onFirstToken()
	} else {
		a.gaps = append(a.gaps, float32(milliseconds(now-a.last)))
	}
	if a.text != nil {
		a.text.WriteString(c.text)
	}
	a.last = now
	a.chunks++
	a.words += c.words
	a.bytes += len(c.text)
	a.reasoned = a.reasoned || c.reasoning
	a.multibyte = a.multibyte || utf8.RuneCountInString(c.text) < len(c.text)
	a.minTokens += max(c.words, 1)
	a.onToken(now)
}

// validate checks an answer whose stream ended normally.
func (a *answer) validate() error {
	switch {
	case a.finish == "error" || a.finish == "abort":
		return &failure{causeStreamError, "the server ended the answer with the finish reason " + a.finish}
	case a.chunks == 0:
		return &failure{causeEmpty, "the answer had no tokens"}
	case a.truncated():
		return &failure{causeCutShort, fmt.Sprintf("the server cut an answer off at %d of %d tokens: its context is too small for the request", a.tokens(), a.asked)}
	}
	return nil
}

// truncated reports an answer that hit a length limit other than the one asked for. Engines do that, without an
// error, when a slot's context is full; such an answer is fast, but must not count as a success.
func (a *answer) truncated() bool {
	if a.finish != "length" && a.finish != "max_tokens" && a.finish != "model_context_window_exceeded" {
		return false
	}
	if a.usage.output > 0 {
		return a.usage.output < a.asked-max(1, a.asked/50)
	}
	// Without usage only a stream of single words can be counted, and only roughly.
	wordByWord := !a.whole && a.minTokens == a.chunks && 2*a.words > a.chunks
	return wordByWord && 3*a.chunks < 2*a.asked
}

func milliseconds(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }
