package perfmodel

import "slices"

// A sequence is a request inside the server.
type sequence struct {
	*Request
	index                int
	sent, visible        float64 // when the client sent it, and when the scheduler has it
	first, last          float64 // its tokens' times
	computed, generated  int
	scheduled            int // its tokens in this step
	held                 float64
	shared, sharedTokens int // the segments of its prefix that it uses
}

// behind is how many tokens must be computed before the next is sampled: 1 for a decode.
func (q *sequence) behind() int { return q.Prompt + q.generated - q.computed }

// The reserve falls to a share of its first value over so many steps.
const (
	leastReserveShare = 0.14
	reserveDecaySteps = 600
)

// scheduler is one replica's queues.
type scheduler struct {
	Scheduler
	cache            cache
	waiting, running []*sequence
	budget           int
	// Steps since the last preemption, and since the last prompt under PrefillFirst.
	calmSteps, decodeSteps int
	preemptions            int
}

// schedule sets each running sequence's tokens for the next step. It reports whether the next steps would be the same
// decodes, until a request arrives or ends or the cache fills.
func (s *scheduler) schedule() (steady bool) {
	s.budget = s.StepTokens
	preemptions := s.preemptions
	paused := s.PrefillFirst && s.decodeSteps < s.DecodeRounds && slices.ContainsFunc(s.running, func(q *sequence) bool { return q.behind() == 1 })
	if s.PrefillFirst && !paused {
		s.advance(false, true)
		if s.admit(); s.budget < s.StepTokens {
			s.decodeSteps = 0
			return false
		}
	}
	if s.PrefillFirst {
		s.budget = len(s.running)
	}
	steady = s.advance(true, !s.PrefillFirst) && !paused && s.preemptions == preemptions
	if running := len(s.running); !s.PrefillFirst && s.preemptions == preemptions {
		s.admit()
		steady = steady && len(s.running) == running
	}
	return steady
}

// chunk is how many of its tokens a sequence gets in this step.
func (s *scheduler) chunk(tokens int) int {
	if s.LongPrefill > 0 && len(s.running)+len(s.waiting) > 1 {
		tokens = min(tokens, s.LongPrefill)
	}
	return min(tokens, s.budget)
}

// advance serves the running sequences, oldest first, and preempts the newest when the cache is full.
// It reports whether each got one decode.
func (s *scheduler) advance(decodes, prompts bool) (allDecode bool) {
	allDecode = true
	for i := 0; i < len(s.running); i++ {
		q := s.running[i]
		tokens := q.behind()
		if tokens == 1 && !decodes || tokens > 1 && !prompts || s.budget <= 0 {
			allDecode = false
			continue
		}
		if tokens > 1 {
			tokens, allDecode = s.chunk(tokens), false
		}
		for i < len(s.running) && len(s.running) > 1 && s.cache.growth(q, q.computed+tokens) > s.cache.free {
			s.preempt()
		}
		if i < len(s.running) {
			s.cache.grow(q, q.computed+tokens)
			q.scheduled, s.budget = tokens, s.budget-tokens
		}
	}
	return allDecode
}

func (s *scheduler) preempt() {
	q := s.running[len(s.running)-1]
	s.cache.release(q)
	s.running, s.waiting = s.running[:len(s.running)-1], slices.Insert(s.waiting, 0, q)
	s.preemptions, s.calmSteps = s.preemptions+1, 0
}

// admit starts waiting requests in order, while the budget, the sequence limit and the cache allow.
func (s *scheduler) admit() {
	if len(s.waiting) == 0 || len(s.running) >= s.Sequences {
		return
	}
	reserved := s.reservedBytes()
	for len(s.waiting) > 0 && len(s.running) < s.Sequences && s.budget > 0 {
		q := s.waiting[0]
		cached, inUse := s.cache.find(q)
		whole, answer := q.Prompt+q.generated, 0.0
		if s.Reserve > 0 {
			answer = s.cache.work.FullBytes * float64(q.Output-q.generated)
		}
		tokens := s.chunk(whole - cached)
		if s.Unchunked && s.budget == s.StepTokens {
			tokens = whole - cached
		}
		if len(s.running) > 0 && s.cache.bytes(whole)-inUse+answer+reserved > s.cache.free || s.Unchunked && tokens < whole-cached {
			return
		}
		s.cache.grow(q, cached+tokens)
		q.computed, q.scheduled, s.budget, reserved = cached, tokens, s.budget-tokens, reserved+answer
		s.waiting, s.running = s.waiting[1:], append(s.running, q)
	}
}

func (s *scheduler) reservedBytes() float64 {
	if s.Reserve == 0 {
		return 0
	}
	remaining := 0
	for _, q := range s.running {
		remaining += q.Output - q.generated
	}
	share := s.Reserve * (1 - (1-leastReserveShare)*min(float64(s.calmSteps)/reserveDecaySteps, 1))
	return share * float64(remaining) * s.cache.work.FullBytes
}
