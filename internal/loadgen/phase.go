package loadgen

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"autotune/internal/workload"
)

const (
	tickInterval = 100 * time.Millisecond
	lookAhead    = 32 // requests of an open loop that are ready before their time, so that a burst leaves at once
)

// phase sends one stream of requests: a warm-up, a load level or the measurement.
type phase struct {
	*driver
	stage     string
	spec      workload.Workload
	cutoff    *Cutoff
	maxOutput int // caps the answers' length; 0 for none

	start time.Time
	stop  context.CancelCauseFunc

	mu        sync.Mutex // guards what follows
	traffic   *workload.Traffic
	watchdog  watchdog
	stats     stats
	classes   map[string]*stats
	monitor   clientMonitor
	earlyStop earlyStop
}

// runOnce sends the stream and waits for every answer. It returns why it ended early, or nil.
func (p *phase) runOnce(ctx context.Context, stream workload.Stream) error {
	var err error
	if p.traffic, err = p.spec.Traffic(stream); err != nil {
		return err
	}
	if p.spec.Concurrency > 0 {
		return p.supervise(ctx, p.closedLoop)
	}
	queue := make(chan arrival, lookAhead)
	for len(queue) < lookAhead && p.enqueue(ctx, queue) {
	}
	return p.supervise(ctx, func(ctx context.Context) { p.openLoop(ctx, queue) })
}

// supervise starts the clock and runs send, while it reports progress and watches for a stall.
func (p *phase) supervise(parent context.Context, send func(context.Context)) error {
	ctx, stop := context.WithCancelCause(parent)
	defer stop(nil)
	p.start, p.stop = time.Now(), stop
	cpuBefore := p.target.cpuTime()
	defer func() { p.monitor.cpu = p.target.cpuTime() - cpuBefore }()
	p.watchdog.stall, p.watchdog.timeout = p.options.Stall, p.spec.Timeout

	done := make(chan struct{})
	go func() {
		defer close(done)
		send(ctx)
	}()
	tick := time.Tick(tickInterval)
	reported := -1
	for finished := false; !finished; {
		select {
		case <-tick:
		case <-done:
			finished = true
		}
		p.mu.Lock()
		ended, stalled := p.stats.ok+p.stats.failed, p.watchdog.stalled(p.now())
		stopEarly := !finished && p.shouldStopEarly(p.now())
		p.mu.Unlock()
		if stalled {
			stop(errHung)
		} else if stopEarly {
			stop(errStoppedEarly)
		}
		if ended != reported && p.options.OnProgress != nil && p.traffic != nil {
			p.options.OnProgress(Progress{Stage: p.stage, Done: ended, Total: p.traffic.Total})
			reported = ended
		}
	}
	if parent.Err() != nil {
		return parent.Err()
	}
	return context.Cause(ctx)
}

func (p *phase) now() time.Duration { return time.Since(p.start) }

func (p *phase) next() (workload.Session, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.traffic.Next()
}

// arrival is a session with its first request ready.
type arrival struct {
	workload.Session
	first prepared
}

func (p *phase) enqueue(ctx context.Context, queue chan<- arrival) bool {
	session, more := p.next()
	if !more {
		return false
	}
	select {
	case queue <- arrival{session, p.prepare(session.Turn(0))}:
		return true
	case <-ctx.Done():
		return false
	}
}

// openLoop starts each session at its own time, however many are still under way: a slow server cannot slow the arrivals.
func (p *phase) openLoop(ctx context.Context, queue chan arrival) {
	var sessions sync.WaitGroup
	defer sessions.Wait()
	sessions.Go(func() {
		defer close(queue)
		for p.enqueue(ctx, queue) {
		}
	})
	for next := range queue {
		if !p.sleepUntil(ctx, next.At) {
			return
		}
		sessions.Go(func() { p.runSession(ctx, next.Session, next.first, next.At) })
	}
}

// closedLoop keeps a fixed number of users busy.
func (p *phase) closedLoop(ctx context.Context) {
	var users sync.WaitGroup
	defer users.Wait()
	for range p.spec.Concurrency {
		users.Go(func() {
			for ctx.Err() == nil && !p.pastDeadline(p.now()) {
				session, more := p.next()
				if !more {
					return
				}
				first := p.prepare(session.Turn(0))
				p.runSession(ctx, session, first, p.now())
			}
		})
	}
}

func (p *phase) pastDeadline(at time.Duration) bool {
	return p.spec.Concurrency > 0 && p.spec.Duration > 0 && at >= p.spec.Duration
}

// runSession sends a session's turns, each after the answer to the one before.
func (p *phase) runSession(ctx context.Context, session workload.Session, request prepared, at time.Duration) {
	began := at
	defer func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.stats.sessions.add(session.Turns, began, p.now())
	}()
	p.send(ctx, session.Class, request, at)
	for turn := 1; turn < session.Turns; turn++ {
		request = p.prepare(session.Turn(turn))
		at = max(p.now()+request.think, began+request.notBefore)
		if p.pastDeadline(at) || !p.sleepUntil(ctx, at) {
			return
		}
		p.send(ctx, session.Class, request, at)
	}
}

// prepared is a request made ready before its time, so that writing it is not counted against the server.
type prepared struct {
	body             []byte
	asked            int
	think, notBefore time.Duration
	err              error
}

func (p *phase) prepare(r workload.Request) prepared {
	if p.maxOutput > 0 {
		r.OutputTokens, r.Think = min(r.OutputTokens, p.maxOutput), 0
	}
	body, err := p.spec.Body(r, p.target.Model)
	return prepared{body: body, asked: r.OutputTokens, think: r.Think, notBefore: r.NotBefore, err: err}
}

func (p *phase) sleepUntil(ctx context.Context, at time.Duration) bool {
	if wait := at - p.now(); wait > 0 {
		select {
		case <-time.After(wait):
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}

func (p *phase) send(ctx context.Context, class string, request prepared, scheduled time.Duration) *answer {
	if request.err != nil {
		p.stop(fmt.Errorf("encoding a request: %w", request.err))
	}
	a := &answer{asked: request.asked, scheduled: scheduled, clock: p.now, onToken: p.watchdog.token}
	a.gaps = make([]float32, 0, min(request.asked, 1024))
	p.mu.Lock()
	a.sent = p.now()
	p.watchdog.started(a.sent)
	if p.cutoff != nil {
		p.earlyStop.started(a)
	}
	p.monitor.sent(a.sent-scheduled, p.watchdog.inFlight)
	p.mu.Unlock()

	p.completeWhenLoaded(ctx, request.body, a)

	p.mu.Lock()
	defer p.mu.Unlock()
	reason := p.watchdog.ended(a)
	p.earlyStop.ended(a)
	if a.failure != nil && a.failure.cause == causeClientLimit {
		reason = fmt.Errorf("%w: with %d requests in flight it ran %s", ErrClientLimit, p.watchdog.inFlight, a.failure.message)
	}
	if a.failure.isPastEnd() && p.mayDropIgnoreEOS() {
		reason = errPastEnd
	}
	if reason != nil {
		p.stop(reason)
	}
	if cause := context.Cause(ctx); !errors.Is(cause, ErrClientLimit) && !errors.Is(cause, errStoppedEarly) { // what those end is not the server's failure
		p.record(class, a)
	}
	return a
}

func (p *phase) record(class string, a *answer) {
	p.stats.add(a, p.options.Limits)
	if !p.spec.Mixed() {
		return
	}
	if p.classes == nil {
		p.classes = map[string]*stats{}
	}
	if p.classes[class] == nil {
		p.classes[class] = &stats{}
	}
	p.classes[class].add(a, p.options.Limits)
}
