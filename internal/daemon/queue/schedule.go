package queue

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"autotune/internal/study"
	"autotune/probe"
)

// pollInterval is how often a waiting study's GPUs and deadline are looked at.
const pollInterval = 500 * time.Millisecond

// Run starts studies as they can run, until ctx ends. It then stops them, to be resumed by the next daemon.
func (q *Queue) Run(ctx context.Context) error {
	defer q.workers.Wait()
	if err := q.succeed(ctx); err != nil || ctx.Err() != nil {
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

// succeed waits until nothing of the last daemon's runs. Its controllers share its lock on the lineage file, so the
// lock is free only when the last of them has ended.
func (q *Queue) succeed(ctx context.Context) error {
	for {
		err := unix.Flock(int(q.lineage.Fd()), unix.LOCK_EX|unix.LOCK_NB)
		if err == nil {
			break
		} else if !errors.Is(err, unix.EWOULDBLOCK) {
			return fmt.Errorf("locking %s: %w", q.lineage.Name(), err)
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(20 * time.Millisecond):
		}
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, e := range q.entries {
		if e.State == Queued {
			e.Reason = ""
		}
		if e.Live {
			q.occupy(ctx, e, func(context.Context) ending { return ending{stopped: true} })
		}
	}
	return nil
}

// schedule acts on every study that has no controller, and reports whether time alone may bring more to do.
func (q *Queue) schedule(ctx context.Context) (poll bool) {
	var gpus []probe.GPU
	if claims, waiting := q.wanted(); waiting {
		gpus, _ = q.driver.read(claims) // outside the lock, as a sick driver can take seconds
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	now := time.Now()
	for _, e := range q.entries {
		if e.run == nil && !e.State.Final() && !e.Deadline.IsZero() && !now.Before(e.Deadline) {
			q.expire(e)
		}
		if e.run == nil && e.State.Final() && !e.announced {
			q.announce(ctx, e)
		}
		poll = poll || e.State == Queued || e.State == Paused && !e.Deadline.IsZero()
	}
	if gpus == nil {
		return poll
	}
	for _, turn := range turns(q.entries, gpus, q.options.Tolerance, now) {
		if turn.wait == "" {
			q.start(ctx, turn.entry)
		} else if turn.wait != turn.Reason {
			turn.Reason = turn.wait
			q.broadcast()
		}
	}
	return poll
}

// wanted lists what the queued studies claim, and reports whether there are any.
func (q *Queue) wanted() (claims []string, waiting bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, e := range q.entries {
		if e.State == Queued {
			claims, waiting = append(claims, e.Claims...), true
		}
	}
	return claims, waiting
}

func (q *Queue) expire(e *entry) {
	next := e.storedStudy
	next.State, next.Reason = Expired, "its deadline passed while it was "+string(e.State)
	if e.Reason != "" {
		next.Reason += ", " + e.Reason
	}
	q.note(e, next)
}

// turn is a queued study, and why it must wait, if it must.
type turn struct {
	*entry
	wait string
}

// turns decides which queued studies start. One that waits keeps later ones off all that it claims, so a study that
// needs many GPUs is not starved by a stream of small ones.
func turns(entries []*entry, gpus []probe.GPU, tolerance uint64, now time.Time) []turn {
	obstacles := strangers(gpus, tolerance)
	take := func(e *entry, format string, overrule bool) {
		for _, claim := range e.Claims {
			if overrule || obstacles[claim] == "" {
				obstacles[claim] = fmt.Sprintf(format, e.ID, describeClaim(claim, gpus))
			}
		}
	}
	for _, e := range entries {
		if e.run != nil {
			take(e, "study %s has %s", true)
		}
	}
	var turns []turn
	for _, e := range entries {
		if e.State != Queued || e.run != nil {
			continue
		}
		t := turn{entry: e}
		if now.Before(e.retryAt) {
			t.wait = e.Reason
		} else if missing := missingGPU(e.Claims, gpus); missing != "" && now.Before(e.awaitsGPUs) {
			t.wait = "waiting: NVML does not show " + missing
		} else if i := slices.IndexFunc(e.Claims, func(claim string) bool { return obstacles[claim] != "" }); i >= 0 {
			t.wait = "waiting: " + obstacles[e.Claims[i]]
		}
		take(e, "study %s is ahead for %s", false)
		turns = append(turns, t)
	}
	return turns
}

func describeClaim(claim string, gpus []probe.GPU) string {
	if i := slices.IndexFunc(gpus, func(gpu probe.GPU) bool { return gpu.UUID == claim }); i >= 0 {
		return fmt.Sprintf("GPU %d", gpus[i].Index)
	}
	if claim == study.HostClaim {
		return "this machine"
	}
	return claim
}
