package queue

import (
	"context"
	"time"
)

// Pause stops a study until it is resumed. It returns once the study's GPUs are free.
func (q *Queue) Pause(ctx context.Context, id string) (Study, error) { return q.steer(ctx, id, Paused) }

// Resume puts a paused or resumable study back in its place in the queue.
func (q *Queue) Resume(ctx context.Context, id string) (Study, error) {
	return q.steer(ctx, id, Queued)
}

// Cancel ends a study for good, and keeps its results. It returns once the study's GPUs are free.
func (q *Queue) Cancel(ctx context.Context, id string) (Study, error) {
	return q.steer(ctx, id, Cancelled)
}

func (q *Queue) steer(ctx context.Context, id string, to State) (Study, error) {
	stopping, err := q.move(id, to)
	if err != nil {
		return Study{}, err
	}
	if stopping != nil {
		stopping.stop()
		select {
		case <-stopping.done:
		case <-ctx.Done():
		}
	}
	return q.Study(id)
}

func (q *Queue) move(id string, to State) (stopping *run, err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	e, err := q.find(id)
	switch {
	case err != nil:
		return nil, err
	case e.State == to, e.State == Running && to == Queued: // asking twice is no fault
	case e.Resumable && to == Queued:
		err = q.revive(e)
	case e.Resumable && to == Cancelled:
		next := e.storedStudy
		next.State, next.Reason, next.Resumable = to, "it had failed: "+e.Reason, false
		if err = q.commit(e, next); err == nil {
			q.shed(e)
		}
	case e.State.Final():
		return nil, refuse(TooLate, "study %s has ended: it is %s", id, e.State)
	default:
		next := e.storedStudy
		next.State, next.Reason = to, ""
		err = q.commit(e, next)
	}
	if to == Queued || err != nil {
		return nil, err
	}
	return e.run, nil
}

// revive queues a failed study as if it had only been paused. Its hooks will tell of its next end too.
func (q *Queue) revive(e *entry) error {
	if !e.Deadline.IsZero() && !time.Now().Before(e.Deadline) {
		return refuse(TooLate, "study %s has failed, and its deadline has passed", e.ID)
	}
	next := e.storedStudy
	next.State, next.Reason, next.Resumable, next.Ended, next.Crashes = Queued, "", false, time.Time{}, 0
	if next.Progress != nil && next.Progress.Reason != "" {
		next.Overruled = next.Launches()
	}
	for _, hook := range []*string{&next.Webhook, &next.OnEnd} {
		if *hook != "" {
			*hook = pending
		}
	}
	err := q.commit(e, next)
	e.announced = e.announced && err != nil
	return err
}
