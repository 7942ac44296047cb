package trial

import (
	"context"
	"fmt"
	"time"
)

const (
	// minFreeze is far longer than a busy machine keeps a waking process waiting, and shorter than the default timeouts.
	minFreeze  = 5 * time.Second
	freezeTick = 100 * time.Millisecond
)

// runUnlessFrozen discards a trial during which this process did not run: it was stopped by a signal, or its machine
// was paused or asleep. The pause would count as the server's latency, or run out a timeout. A server that hangs by
// itself does not stop this process, and so is still to blame.
func runUnlessFrozen(ctx context.Context, spec Spec, queue *sendQueue) Result {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stopWatch := watchForFreeze(func() {
		if !spec.KeepIfFrozen {
			cancel()
		}
	})
	result := run(ctx, spec, queue)
	frozen := stopWatch()
	if frozen == 0 {
		return result
	}
	warning := fmt.Sprintf("the trial was frozen for %v (suspended, or its machine was paused or overloaded)", frozen.Round(time.Second))
	if spec.KeepIfFrozen {
		warning += "; as this keeps happening, its result is kept, and may be too poor"
	} else {
		result, warning = Result{Discarded: true}, warning+", so it will run again"
	}
	result.Frozen, result.Warnings = true, append(result.Warnings, warning)
	return result
}

// watchForFreeze calls onFreeze after each freeze. stop returns their total, including one that has only just ended.
func watchForFreeze(onFreeze func()) (stop func() time.Duration) {
	done, total, last := make(chan struct{}), make(chan time.Duration), time.Now()
	go func() {
		var frozen time.Duration
		for stopped := false; !stopped; {
			select {
			case <-done:
				stopped = true
			case <-time.After(freezeTick):
			}
			// The monotonic clock stands still while a machine sleeps. Round(0) gives the wall clock, which does not.
			now := time.Now()
			if gap := max(now.Sub(last), now.Round(0).Sub(last.Round(0))); gap >= minFreeze {
				frozen += gap
				onFreeze()
			}
			last = now
		}
		total <- frozen
	}()
	return func() time.Duration {
		close(done)
		return <-total
	}
}
