package loadgen

import (
	"sync/atomic"
	"time"
)

const (
	hungTimeouts   = 3                // requests that time out in a row, with no token from anyone
	giveUpFailures = 8                // failures in a row, with no token from anyone ...
	giveUpSilence  = 10 * time.Second // ... for this long, so that a short run is still sent in full
	giveUpFlood    = 2000             // failures in a row, however fast they come
)

// watchdog detects a server that has hung or fails every request. Only token is safe for concurrent use.
type watchdog struct {
	stall, timeout time.Duration
	lastToken      atomic.Int64

	inFlight           int
	busySince          time.Duration
	seenToken          time.Duration // lastToken when the two counts below were last cleared
	failures, timeouts int
}

// token notes progress. At high concurrency, tokens are reported late and out of order.
func (w *watchdog) token(at time.Duration) {
	if int64(at) > w.lastToken.Load() {
		w.lastToken.Store(int64(at))
	}
}

func (w *watchdog) started(now time.Duration) {
	if w.inFlight == 0 {
		w.busySince = now
	}
	w.inFlight++
}

// ended returns why the run should stop, or nil.
func (w *watchdog) ended(a *answer) error {
	w.inFlight--
	lastToken := time.Duration(w.lastToken.Load())
	if a.failure == nil || lastToken != w.seenToken {
		w.seenToken, w.failures, w.timeouts = lastToken, 0, 0
	}
	if a.failure == nil {
		return nil
	}
	w.failures++
	if a.failure.cause == causeTimeout {
		w.timeouts++
	}
	silence := a.end - lastToken
	giveUp := w.failures >= giveUpFlood || (w.failures >= giveUpFailures && silence >= giveUpSilence)
	switch {
	case w.timeouts >= hungTimeouts && silence >= w.timeout && (w.stall > 0 || giveUp):
		return errHung
	case giveUp:
		return errGaveUp
	}
	return nil
}

// stalled reports whether requests have been waiting for the whole no-progress time without a token.
func (w *watchdog) stalled(now time.Duration) bool {
	return w.stall > 0 && w.inFlight > 0 && now-max(w.busySince, time.Duration(w.lastToken.Load())) >= w.stall
}
