package queue

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"
	"golang.org/x/sys/unix"

	"autotune/internal/device"
	"autotune/internal/plan"
	"autotune/probe"
)

// pollInterval is how often a waiting study's GPUs and deadline are looked at.
const pollInterval = 500 * time.Millisecond

// Run starts studies as they can run, until ctx ends. It then stops them, to be resumed by the next daemon.
func (q *Queue) Run(ctx context.Context) error {
	defer q.goroutines.Wait()
	if err := q.takeOver(ctx); err != nil && ctx.Err() == nil {
		return err
	}
	for ctx.Err() == nil {
		changed := q.Changed()
		var poll <-chan time.Time
		if q.schedule(ctx) {
			poll = time.After(pollInterval)
		}
		select {
		case <-changed:
		case <-poll:
		case <-ctx.Done():
		}
	}
	return nil
}

// takeOver waits until nothing of the last daemon's runs. Its controllers share its lock on controllersLock, so the
// lock is free only when the last of them has ended.
func (q *Queue) takeOver(ctx context.Context) error {
	_, err := backoff.Retry(ctx, func() (any, error) {
		err := unix.Flock(int(q.controllersLock.Fd()), unix.LOCK_EX|unix.LOCK_NB)
		if err != nil && !errors.Is(err, unix.EWOULDBLOCK) {
			err = backoff.Permanent(err)
		}
		return nil, err
	}, backoff.WithBackOff(backoff.NewConstantBackOff(20*time.Millisecond)), backoff.WithMaxElapsedTime(0))
	if err != nil {
		return fmt.Errorf("locking %s: %w", q.controllersLock.Name(), err)
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, e := range q.entries {
		if e.State == Queued {
			e.Reason = ""
		}
		if e.Live {
			q.holdResources(ctx, e, func(context.Context) exit { return exit{stopped: true} })
		}
	}
	return nil
}

// schedule acts on every study that has no controller, and reports whether time alone may bring more to do.
func (q *Queue) schedule(ctx context.Context) (poll bool) {
	var gpus []probe.GPU
	if resources, waiting := q.queuedResources(); waiting {
		gpus, _ = q.driver.read(resources) // outside the lock, as a failing driver can take seconds
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	now := time.Now()
	for _, e := range q.entries {
		if e.run == nil && !e.State.Final() && !e.Deadline.IsZero() && !now.Before(e.Deadline) {
			q.expire(e)
		}
		if e.run == nil && e.State.Final() && !e.hooksStarted {
			q.startHooks(ctx, e)
		}
		poll = poll || e.State == Queued || e.State == Paused && !e.Deadline.IsZero()
	}
	if gpus == nil {
		return poll
	}
	for _, d := range decide(q.entries, gpus, q.options.Tolerance, now) {
		if d.wait == "" {
			q.start(ctx, d.entry)
		} else if d.wait != d.Reason {
			d.Reason = d.wait
			q.broadcast()
		}
	}
	return poll
}

// queuedResources lists what the queued studies need, and reports whether there are any.
func (q *Queue) queuedResources() (resources []string, waiting bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, e := range q.entries {
		if e.State == Queued {
			resources, waiting = append(resources, e.Resources...), true
		}
	}
	return resources, waiting
}

func (q *Queue) expire(e *entry) {
	next := e.storedStudy
	next.State, next.Reason = Expired, "its deadline passed while it was "+string(e.State)
	if e.Reason != "" {
		next.Reason += ", " + e.Reason
	}
	q.commitOrLog(e, next)
}

// decision is a queued study, and why it must wait, if it must.
type decision struct {
	*entry
	wait string
}

// decide picks the queued studies that start. One that waits keeps later ones off all its resources, so a study that
// needs many GPUs is not starved by a stream of small ones.
func decide(entries []*entry, gpus []probe.GPU, tolerance uint64, now time.Time) []decision {
	unavailable := device.Busy(gpus, tolerance)
	reserve := func(e *entry, format string, replace bool) {
		for _, resource := range e.Resources {
			if replace || unavailable[resource] == "" {
				unavailable[resource] = fmt.Sprintf(format, e.ID, describeResource(resource, gpus))
			}
		}
	}
	for _, e := range entries {
		if e.run != nil {
			reserve(e, "study %s is using %s", true)
		}
	}
	var decisions []decision
	for _, e := range entries {
		if e.State != Queued || e.run != nil {
			continue
		}
		d := decision{entry: e}
		if now.Before(e.retryAt) {
			d.wait = e.Reason
		} else if missing := missingGPU(e.Resources, gpus); missing != "" && now.Before(e.waitForGPUsUntil) {
			d.wait = "waiting: NVML does not show " + missing
		} else if i := slices.IndexFunc(e.Resources, func(resource string) bool { return unavailable[resource] != "" }); i >= 0 {
			d.wait = "waiting: " + unavailable[e.Resources[i]]
		}
		reserve(e, "study %s is ahead in the queue for %s", false)
		decisions = append(decisions, d)
	}
	return decisions
}

func describeResource(resource string, gpus []probe.GPU) string {
	if i := slices.IndexFunc(gpus, func(gpu probe.GPU) bool { return gpu.UUID == resource }); i >= 0 {
		return fmt.Sprintf("GPU %d", gpus[i].Index)
	}
	if resource == plan.HostResource {
		return "this machine"
	}
	return resource
}
