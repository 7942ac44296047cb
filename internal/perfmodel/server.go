// Package perfmodel predicts an inference server's metrics: it simulates the scheduler, and times each step by a
// roofline whose coefficients are calibrated on measurements.
//
// It is pure, and knows no engine by name. The same arguments give the same answer.
package perfmodel

import "autotune/internal/memory"

// Server is one configuration on its GPUs.
type Server struct {
	GPU  GPU
	Work memory.Work
	Scheduler

	// Each replica, and each stage of a pipeline, has a batch of its own in flight. A degree of 0 is 1.
	Tensor, Pipeline, Replicas int
	// CacheBytes is a replica's KV cache on one of its GPUs, with CacheDoubt as its standard deviation. 0 is no limit.
	CacheBytes, CacheDoubt float64
}

// Scheduler is an engine's rules for filling a step.
type Scheduler struct {
	StepTokens int // the token budget
	Sequences  int // running at once
	// LongPrefill, if positive, caps one prompt's tokens in a step, unless it is alone.
	LongPrefill int
	// Unchunked keeps each prompt in one step.
	Unchunked bool
	// PrefillFirst gives prompts steps of their own while decodes wait, with DecodeRounds steps of decodes between them.
	PrefillFirst bool
	DecodeRounds int
	// Reserve is the share of the running requests' remaining output for which cache is kept when another is admitted.
	// It falls while nothing is preempted.
	Reserve       float64
	PrefixCaching bool

	// MicroBatch, if positive, is the most tokens of one pass over the weights.
	MicroBatch int
	// GraphTokens is the largest step that runs as a CUDA graph. Under PrefillFirst, only decodes do.
	GraphTokens int
	// Overlap schedules each step while the one before it runs.
	Overlap bool
	// OwnKernels says that the engine's kernels are not those that the priors describe.
	OwnKernels bool
}

// Load is the requests of one load test.
type Load struct {
	Requests []Request // each session's in turn
	// Users, if positive, closes the loop: each starts a session when its last has ended, until Seconds if that is set.
	Users   int
	Seconds float64
	// Limits are the milliseconds, by timing, within which a request counts as goodput.
	Limits map[string]float64
	Cut    int // the requests that were shortened to the context
	// Partial says that the load test has more requests than these.
	Partial bool
}

// Request is one request, in tokens and seconds.
type Request struct {
	// At is when its session starts in an open loop or, if it Follows the request before it, the pause after that.
	At             float64
	Follows        bool
	Prompt, Output int
	Prefix         []Segment // the start of its prompt, as far as other requests have it too
}

// Segment is a stretch of prompt that several requests share. IDs count from 0.
type Segment struct{ ID, Tokens int }

// Rate is an open loop's requests a second, or 0 if all of its sessions start at once.
func (l Load) Rate() float64 {
	sessions, last := 0.0, 0.0
	for _, r := range l.Requests {
		if !r.Follows {
			sessions, last = sessions+1, r.At
		}
	}
	if last <= 0 {
		return 0
	}
	return float64(len(l.Requests)) * (sessions - 1) / sessions / last
}

// AtRate returns the load as an open loop of so many requests a second. It needs the times of one.
func (l Load) AtRate(rate float64) Load {
	stretch := l.Rate() / rate
	scaled := Load{Requests: make([]Request, len(l.Requests)), Limits: l.Limits}
	for i, r := range l.Requests {
		if !r.Follows {
			r.At *= stretch
		}
		scaled.Requests[i] = r
	}
	return scaled
}

// GPUs counts those that the server takes.
func (s Server) GPUs() int { return max(s.Tensor, 1) * max(s.Pipeline, 1) * max(s.Replicas, 1) }
