package workload

import (
	"hash/fnv"
	"time"
)

// Size is a request in tokens, for a simulation.
type Size struct {
	// At is when its session starts in an open loop or, if it Follows the request before it, the pause after that.
	At             time.Duration
	Follows        bool
	Prompt, Output int
	// Blocks names each stretch of the prompt by all the text up to its end. It is nil where no prompts begin alike.
	Blocks []uint64
}

// blockBytes is the text of one of a Size's blocks: some 64 tokens.
const blockBytes = 256

// mostBlocks bounds the text that Sizes makes, to a second or two of work.
const mostBlocks = 1 << 20

// Sizes lists the first requests of a stream: about so many at most, and fewer of very long ones. It reports whether more follow.
func (w Workload) Sizes(st Stream, most int) (sizes []Size, more bool, err error) {
	traffic, err := w.Traffic(st)
	if err != nil {
		return nil, false, err
	}
	shares, blocks := w.MaySharePrefixes(), 0
	session, more := traffic.Next()
	for ; more && len(sizes) < most && blocks < mostBlocks; session, more = traffic.Next() {
		for n := range session.Turns {
			size := Size{At: session.At, Follows: n > 0}
			if session.Lengths != nil {
				size.Prompt, size.Output = session.Lengths(n)
			}
			if shares || size.Prompt == 0 || size.Follows {
				size.read(session.Turn(n))
			}
			sizes, blocks = append(sizes, size), blocks+len(size.Blocks)
		}
	}
	return sizes, more, nil
}

func (s *Size) read(r Request) {
	const templateTokens = 20
	text := r.flattened()
	if s.Output = r.OutputTokens; s.Prompt == 0 {
		s.Prompt = templateTokens + estimateTokens(text)
		for _, m := range r.Messages {
			s.Prompt += assumedImageTokens * len(m.Images)
		}
	}
	if s.Follows {
		s.At = r.Think
	}
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(r.Model)) // each adapter has a cache of its own
	for at := 0; at < len(text); at += blockBytes {
		_, _ = hash.Write([]byte(text[at:min(at+blockBytes, len(text))]))
		s.Blocks = append(s.Blocks, hash.Sum64())
	}
}

func (e entry) lengths() (prompt, output int) {
	if e.messages != nil || e.extends {
		return 0, e.outputTokens
	}
	return e.promptTokens, e.outputTokens
}
