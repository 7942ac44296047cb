package workload

import (
	"fmt"
	"math"
	"math/rand/v2"
	"time"
)

// Purpose keeps the prompts of a launch's stages apart, so that none finds another's prefix in the server's cache.
type Purpose int

// The purposes. Each is also the first digit of its prompts.
const (
	Measure Purpose = iota + 1
	WarmUp
	Probe
	Search
)

// Stream names one sequence of requests. Different streams share no prefix.
type Stream struct {
	Seed    uint64
	Purpose Purpose
	Round   int // tells apart the load levels of a search
}

// The independent uses of a stream's randomness.
const (
	forText = iota
	forPromptLength
	forOutputLength
	forArrivals
)

// random returns the generator of one use for one item, so that any request can be made without those before it.
func (st Stream) random(use, item int) *rand.Rand {
	key := scramble(scramble(st.Seed) ^ uint64(st.Purpose)<<56 ^ uint64(use)<<48 ^ uint64(st.Round))
	return rand.New(rand.NewPCG(key, scramble(key^uint64(item))))
}

// scramble is SplitMix64's output function: neighbouring inputs give unrelated outputs.
func scramble(x uint64) uint64 {
	x += 0x9e3779b97f4a7c15
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

// stratified is a uniform draw for the item, such that every 16 items in a row cover the range evenly.
// Short runs with different seeds then hold nearly the same amount of work.
func (st Stream) stratified(use, item int) float64 {
	const strata = 16
	r := st.random(use, item/strata)
	offset := r.Float64()
	return (float64(r.Perm(strata)[item%strata]) + offset) / strata
}

// opening starts a prompt with a number of its own. Tokenizers split digits by position, so its count never varies.
func (st Stream) opening(r *rand.Rand) string {
	return fmt.Sprintf("%d%08d", st.Purpose, r.IntN(100_000_000))
}

// Session is what one user sends: a request, or several, each after the answer to the one before.
type Session struct {
	Class string
	At    time.Duration // when it starts in an open loop
	Turns int
	Turn  func(n int) Request // makes the text only when it is needed
}

// Traffic yields the sessions of one run in order. It is not safe for concurrent use.
type Traffic struct {
	// Total is the number of requests, or 0 for a closed loop that runs for a duration and has no end of its own.
	Total int

	session            func(i int) Session
	arrival            func() time.Duration // nil in a closed loop
	sessions, requests int
}

// Traffic returns the requests of one stream.
func (s Spec) Traffic(st Stream) (*Traffic, error) {
	classes, err := s.classes()
	if err != nil {
		return nil, err
	}
	t := &Traffic{Total: s.Requests, session: func(i int) Session { return classes[0].session(st, i) }}
	if s.Rate > 0 {
		if t.Total == 0 {
			t.Total = max(1, int(math.Round(s.Rate*s.Duration.Seconds())))
		}
		t.arrival = arrivals(s.Arrival, st, t.Total, float64(t.Total)/s.Rate)
	}
	return t, nil
}

// Next returns the next session, or false when Total requests have been handed out.
func (t *Traffic) Next() (Session, bool) {
	if t.Total > 0 && t.requests >= t.Total {
		return Session{}, false
	}
	session := t.session(t.sessions)
	if t.Total > 0 {
		session.Turns = min(session.Turns, t.Total-t.requests)
	}
	if t.arrival != nil {
		session.At = t.arrival()
	}
	t.sessions++
	t.requests += session.Turns
	return session, true
}

func (c class) session(st Stream, i int) Session {
	return Session{Class: c.name, Turns: 1, Turn: func(int) Request {
		prompt := c.prompt.quantile(st.stratified(forPromptLength, i))
		return c.request(st, i, c.correction.pieces(prompt), c.output.quantile(st.stratified(forOutputLength, i)))
	}}
}

func (c class) request(st Stream, i, pieces, outputTokens int) Request {
	r := st.random(forText, i)
	text := st.opening(r) + c.language.prompt(r, pieces)
	return Request{Messages: []Message{{Role: "user", Text: text}}, OutputTokens: outputTokens}
}
