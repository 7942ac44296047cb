package loadgen

import (
	"cmp"
	"math"
	"runtime"
	"syscall"
	"time"

	"autotune/internal/record"
)

const (
	minSendDelayMS    = 20  // ms: timers on a busy machine are late by less
	maxSendDelayShare = 0.2 // of the p99 wait for a first token
	maxCPUShare       = 0.9
	minCPUWindow      = time.Second // a shorter run's share says little
)

// clientMonitor measures the load generator itself, for [record.Client].
type clientMonitor struct {
	sendDelay    distribution
	peakInFlight int
	cpu          time.Duration
}

func (w *clientMonitor) sent(late time.Duration, inFlight int) {
	w.sendDelay.add(milliseconds(late))
	w.peakInFlight = max(w.peakInFlight, inFlight)
}

func (w *clientMonitor) report(r *Result) record.Client {
	if w.sendDelay.count == 0 || r.Elapsed == 0 {
		return record.Client{}
	}
	c := record.Client{
		LateP99:         w.sendDelay.ranked().percentile(99),
		CPUShare:        min(w.cpu.Seconds()/r.Elapsed.Seconds()/float64(runtime.GOMAXPROCS(0)), 1),
		PeakInFlight:    w.peakInFlight,
		DescriptorLimit: descriptorLimit(),
	}
	wait := cmp.Or(r.Metrics["p99-ttft"], r.Metrics["p99-latency"])
	late := c.LateP99 > max(minSendDelayMS, maxSendDelayShare*wait)
	c.Limited = r.OK > 0 && (late || (c.CPUShare > maxCPUShare && r.Elapsed >= minCPUWindow))
	return c
}

func processCPUTime() time.Duration {
	var used syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &used) // a failure leaves it at 0
	return time.Duration(used.Utime.Nano() + used.Stime.Nano())
}

// descriptorLimit is the soft limit, which Go has already raised as far as it may; 0 if unknown.
func descriptorLimit() int {
	var limit syscall.Rlimit
	_ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) // a failure leaves it at 0
	return int(min(limit.Cur, math.MaxInt32))
}
