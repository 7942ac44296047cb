package loadgen

import (
	"fmt"
	"maps"
	"time"

	"autotune/internal/capacity"
	"autotune/internal/record"
)

// Result is the outcome of a measurement. Sent = OK + Failed.
type Result struct {
	Sent, OK, Failed int
	// Errors counts the failed requests by cause. FirstError is the first one's message, as the server wrote it.
	Errors     map[string]int
	FirstError string
	// Metrics has times in milliseconds. A metric that could not be measured is absent.
	Metrics map[string]float64
	// Intervals has an entry for each percentile in Metrics.
	Intervals map[string]record.Interval
	// Curves has an entry for each of ttft, tpot, itl and latency that was measured.
	Curves map[string]record.Curve
	// Classes splits a mixture by preset.
	Classes map[string]record.Class
	// Client is how the load generator itself fared.
	Client record.Client
	// Bounds is set if a Cutoff stopped the run: the best that each metric could still have become.
	Bounds map[string]float64
	// Levels are the rates that MaxRate tried, in order.
	Levels []record.Level
	// LoadCurve has a point for each open loop that was measured.
	LoadCurve capacity.Curve
	Hung      bool
	Warnings  []string

	// Workload describes what was sent, defaults and scaling included.
	Workload string
	// Started and Elapsed bound the measurement, without the warm-up.
	Started time.Time
	Elapsed time.Duration
	// Session is how long a session of several turns lasted on average, or 0 if there was none.
	Session time.Duration
	// The tokens of the successful requests. OutputTokens is below AskedTokens where the model ended answers itself:
	// two results are comparable only if they have about the same share.
	PromptTokens int
	OutputTokens int
	AskedTokens  int
	// LongestTokens is the longest prompt plus its answer.
	LongestTokens int
	// NotStreamed counts the answers that came in one piece, and so have no TTFT, TPOT or ITL.
	NotStreamed int
}

func newResult(p *phase) *Result {
	t := &p.stats
	r := &Result{
		Sent: t.ok + t.failed, OK: t.ok, Failed: t.failed,
		Errors: map[string]int{}, FirstError: t.firstError,
		Workload: p.spec.String(),
		Started:  p.start, Elapsed: t.end, Session: t.sessions.length(),
		PromptTokens: t.promptTokens, OutputTokens: t.outputTokens, AskedTokens: t.askedTokens,
		NotStreamed: t.notStreamed, LongestTokens: t.longest,
	}
	r.Metrics, r.Intervals, r.Curves = t.summarize(t.end)
	r.LoadCurve = p.point(r)
	maps.Copy(r.Errors, t.errors)
	if len(p.classes) > 0 {
		r.Classes = map[string]record.Class{}
	}
	for name, c := range p.classes {
		metrics, intervals, _ := c.summarize(t.end)
		r.Classes[name] = record.Class{OK: c.ok, Failed: c.failed, Metrics: metrics, Intervals: intervals}
	}
	r.Client = p.monitor.report(r)
	warn := func(format string, args ...any) { r.Warnings = append(r.Warnings, fmt.Sprintf(format, args...)) }
	if r.Client.Limited {
		warn("the load generator could not keep up (p99 of sends %.0f ms late, %.0f%% of its CPU time used): the latencies include its own delays",
			r.Client.LateP99, 100*r.Client.CPUShare)
	}
	if r.Client.DescriptorLimit > 0 && r.Client.PeakInFlight > r.Client.DescriptorLimit*4/5 {
		warn("the load generator had %d requests in flight, near its limit of %d file descriptors: raise ulimit -n", r.Client.PeakInFlight, r.Client.DescriptorLimit)
	}
	if t.notStreamed > 0 {
		warn("no-streaming: %d of %d answers were not streamed, so they have a latency but no TTFT, TPOT or ITL", t.notStreamed, t.ok)
	}
	if t.hidden > 0 {
		warn("%d of %d answers have no TPOT, as the server held tokens back or sent them without text", t.hidden, t.ok)
	}
	if t.noUsage > 0 {
		warn("the server reported no token counts for %d of %d answers: their tokens are counted from chunks and words, and prompt lengths are estimates", t.noUsage, t.ok)
	}
	if t.endedEarly > 0 {
		warn("the model ended %d of %d answers itself, as this server or API cannot fix their length: they have %d of the %d requested tokens",
			t.endedEarly, t.ok, t.outputTokens, t.askedTokens)
	}
	if p.spec.Concurrency > 0 {
		if p.spec.Arrival != "" {
			warn("arrival %s has no effect in a closed loop: set a rate", p.spec.Arrival)
		}
	} else if early, late, grew := t.backlog(); grew && !r.Client.Limited {
		warn("the rate is above the server's saturation: it served %.3g requests/s, and the wait for a first token grew from %s to %s, so latencies depend on the run's length",
			r.Metrics["request-rate"], early.Round(time.Millisecond), late.Round(time.Millisecond))
	}
	return r
}
