package worker

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/hashicorp/go-hclog"
)

const (
	// MaxOutage is how long a study waits when none of its hosts can be reached.
	MaxOutage = 30 * time.Minute
	// After so many failures to reach a host, a trial that is pinned to it no longer waits.
	failuresUntilGone = 3
	maxLoggedFailures = 8
	minRetryDelay     = 100 * time.Millisecond
)

// ErrReallocate is the error of a connection that failed for a reason which the backend now avoids.
// The trial asks for another worker at once.
var ErrReallocate = errors.New("the trial needs another worker")

// Reachable wraps the error of a connection that failed although the host had answered, so any earlier outage is over.
type Reachable struct{ Err error }

func (r Reachable) Error() string { return r.Err.Error() }
func (r Reachable) Unwrap() error { return r.Err }

// NewBackOff gives the delays between attempts to connect: doubling from a second to about a minute.
func NewBackOff() backoff.BackOff {
	return &backoff.ExponentialBackOff{InitialInterval: time.Second, Multiplier: 2, MaxInterval: 64 * time.Second}
}

// Health is what the recent connections to a host showed. The pool updates it, and backends read it.
type Health struct {
	Name string // for the log

	failures  int
	downSince time.Time
	retryAt   time.Time
	delays    backoff.BackOff
}

// Ready reports whether the host may be tried now.
func (h *Health) Ready() bool { return !time.Now().Before(h.retryAt) }

func (h *Health) reset() { *h = Health{Name: h.Name} }

func (h *Health) fail() {
	if h.failures++; h.failures == 1 {
		h.downSince, h.delays = time.Now(), NewBackOff()
	}
	h.retryAt = time.Now().Add(h.delays.NextBackOff())
}

func (h *Health) mayRecover() bool { return h.failures == 0 || time.Since(h.downSince) < MaxOutage }

// Connected notes that an allocation's process has started.
func (p *Pool) Connected(a *Allocation) {
	a.Health.reset()
	delete(p.failing, a.Health)
}

// ConnectFailed frees an allocation whose process did not start. The trial may ask for another, unless an error is
// returned: [ErrGone], or why no worker will become available.
func (p *Pool) ConnectFailed(a *Allocation, cause error, log hclog.Logger) error {
	p.Release(a)
	h := a.Health
	switch {
	case errors.As(cause, new(*backoff.PermanentError)), errors.As(cause, new(Refusal)), errors.Is(cause, ErrGone):
		return cause
	case errors.Is(cause, ErrReallocate):
		return nil
	case !h.Ready(): // another trial has reported this outage
		return nil
	case errors.As(cause, new(Reachable)):
		h.reset()
	}
	h.fail()
	p.failing[h] = true
	if len(p.held) == 0 && !slices.ContainsFunc(p.backend.Capacity(a.Request).Candidates, (*Health).mayRecover) {
		return fmt.Errorf("no worker could be reached for %v; run the same command again to resume: %w", MaxOutage, cause)
	}
	if h.failures <= maxLoggedFailures {
		log.Warn("a trial could not be started, and will be retried", "on", h.Name, "why", cause)
	}
	return nil
}

// NextRetry fires when a failing host may be tried again. With none, it never does.
func (p *Pool) NextRetry() <-chan time.Time {
	var delays []time.Duration
	for h := range p.failing {
		delays = append(delays, time.Until(h.retryAt))
	}
	if delays == nil {
		return nil
	}
	return time.After(max(slices.Min(delays), minRetryDelay)) // also for a delay that ended an instant ago
}
