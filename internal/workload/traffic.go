package workload

import (
	"cmp"
	"math"
	"time"

	"gonum.org/v1/gonum/stat/distuv"
)

// Workload is a Spec with its file read. Copies share what was read, and may differ in load and size.
type Workload struct {
	Spec
	// Notes say what of the file was left out, or cannot be sent as asked.
	Notes []string

	entries []entry
}

// Traffic yields the sessions of one run in order. It is not safe for concurrent use.
type Traffic struct {
	// Total is the number of requests, or 0 for a closed loop that runs for a duration and has no end of its own.
	Total int

	session            func(i int) Session
	arrival            func() time.Duration // nil where the sessions have their own times, or need none
	models             []string
	maxTurns           int
	sessions, requests int
}

// Traffic returns the requests of one stream.
func (w Workload) Traffic(st Stream) (*Traffic, error) {
	t := &Traffic{Total: w.Requests, models: w.Models, maxTurns: math.MaxInt}
	if t.Total == 0 && w.Rate > 0 {
		t.Total = max(1, int(math.Round(w.Rate*w.Duration.Seconds())))
	}
	if w.Concurrency > 0 && t.Total > 0 && (w.File == "" || t.Total < len(w.entries)) { // or the first few users would take all of a short run
		t.maxTurns = (t.Total + w.Concurrency - 1) / w.Concurrency
	}
	if w.File != "" {
		r, err := w.replay()
		if err != nil {
			return nil, err
		}
		if t.Total == 0 && w.Timed() {
			t.Total = len(r.entries)
		}
		t.session = r.sessions(st, t.Total)
	} else {
		classes, err := w.classes()
		if err != nil {
			return nil, err
		}
		t.session = func(i int) Session { return pick(classes, st, i).session(st, i) }
	}
	if w.Rate > 0 && !w.Timed() {
		sessions := 0
		for requests := 0; requests < t.Total; sessions++ {
			requests += t.session(sessions).Turns
		}
		t.arrival = w.arrivals(st, sessions, float64(t.Total)/w.Rate)
	}
	return t, nil
}

// pick draws the class of a session. Shares are of requests, so a class of long sessions starts fewer.
func pick(classes []class, st Stream, i int) *class {
	if len(classes) == 1 {
		return &classes[0]
	}
	total := 0.0
	for _, c := range classes {
		total += c.share / float64(c.turns())
	}
	left := total * st.stratified(forClass, i)
	for n, c := range classes {
		if left -= c.share / float64(c.turns()); left < 0 {
			return &classes[n]
		}
	}
	return &classes[len(classes)-1]
}

// Next returns the next session, or false when Total requests have been handed out.
func (t *Traffic) Next() (Session, bool) {
	if t.Total > 0 && t.requests >= t.Total {
		return Session{}, false
	}
	session := t.session(t.sessions)
	if t.Total > 0 {
		session.Turns = min(session.Turns, t.maxTurns, t.Total-t.requests)
	}
	if t.arrival != nil {
		session.At = t.arrival()
	}
	if len(t.models) > 0 {
		turn, model := session.Turn, t.models[t.sessions%len(t.models)]
		session.Turn = func(n int) Request {
			r := turn(n)
			r.Model = model
			return r
		}
	}
	t.sessions++
	t.requests += session.Turns
	return session, true
}

const defaultBurstiness = 2

// arrivals returns a function that gives n start times in turn, the first at 0. The n gaps are scaled to fill
// exactly the given seconds: left alone, 100 Poisson arrivals miss their rate by 10%, which near saturation
// changes latency far more than any flag does.
func (s Spec) arrivals(st Stream, n int, seconds float64) func() time.Duration {
	total, gap := 0.0, s.gaps(st)
	for range n {
		total += gap()
	}
	elapsed, gap := 0.0, s.gaps(st)
	return func() time.Duration {
		at := elapsed / total * seconds
		elapsed += gap()
		return time.Duration(at*float64(time.Second) + 0.5)
	}
}

func (s Spec) gaps(st Stream) func() float64 {
	r := st.random(forArrivals, 0)
	switch s.Arrival {
	case Constant:
		return func() float64 { return 1 }
	case Gamma:
		variation := cmp.Or(s.Burstiness, defaultBurstiness)
		return distuv.Gamma{Alpha: 1 / (variation * variation), Beta: 1, Src: r}.Rand
	}
	return r.ExpFloat64
}
