package queue

import (
	"context"
	"time"
)

// Pause stops a study until it is resumed. It returns once the study's GPUs are free.
func (q *Queue) Pause(ctx context.Context, id string) (Study, error) {
	return q.transition(ctx, id, Paused, nil)
}

// Cancel ends a study permanently, and keeps its results. It returns once the study's GPUs are free.
func (q *Queue) Cancel(ctx context.Context, id string) (Study, error) {
	return q.transition(ctx, id, Cancelled, nil)
}

// transition calls onResume, under the lock, if the study does return to the queue.
func (q *Queue) transition(ctx context.Context, id string, to State, onResume func(*storedStudy) error) (Study, error) {
	stopping, err := q.setState(id, to, onResume)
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

func (q *Queue) setState(id string, to State, onResume func(*storedStudy) error) (stopping *run, err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	e, err := q.find(id)
	switch {
	case err != nil:
		return nil, err
	case e.State == to, e.State == Running && to == Queued: // repeating a request is no error
	case e.Resumable && to == Queued:
		err = q.requeue(e, onResume)
	case e.Resumable && to == Cancelled:
		next := e.storedStudy
		next.State, next.Reason, next.Resumable = to, "it had failed: "+e.Reason, false
		if err = q.commit(e, next); err == nil {
			q.pruneSecrets(e)
		}
	case e.State.Final():
		return nil, Errorf(Conflict, "study %s has ended: it is %s", id, e.State)
	default:
		next := e.storedStudy
		if next.State, next.Reason = to, ""; to == Queued {
			err = onResume(&next)
		}
		if err == nil {
			err = q.commit(e, next)
		}
	}
	if to == Queued || err != nil {
		return nil, err
	}
	return e.run, nil
}

// requeue queues a failed study as if it had only been paused. Its hooks run again at its next end.
func (q *Queue) requeue(e *entry, onResume func(*storedStudy) error) error {
	if !e.Deadline.IsZero() && !time.Now().Before(e.Deadline) {
		return Errorf(Conflict, "study %s has failed, and its deadline has passed", e.ID)
	}
	next := e.storedStudy
	next.State, next.Reason, next.Resumable, next.Ended, next.Crashes = Queued, "", false, time.Time{}, 0
	if next.Progress != nil && next.Progress.Reason != "" {
		next.ResumedAtTrials = next.Launches()
	}
	for _, hook := range []*string{&next.Webhook, &next.OnEnd} {
		if *hook != "" {
			*hook = pending
		}
	}
	if err := onResume(&next); err != nil {
		return err
	}
	err := q.commit(e, next)
	e.hooksStarted = e.hooksStarted && err != nil
	return err
}
