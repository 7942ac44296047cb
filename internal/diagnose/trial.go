package diagnose

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"autotune/internal/engine"
	"autotune/internal/loadgen"
	"autotune/internal/record"
	"autotune/internal/serverlog"
	"autotune/probe"
)

const (
	stallOverMedian = 10
	minStallMS      = 250
	minGaps         = 100

	poorHitRate = 0.2

	busyUtilization = 60 // percent
	// With this many requests in flight on average, the server is rarely without one.
	busyClosedLoop, busyOpenLoop = 0.75, 2

	minOtherProcessBytes = 1 << 30 // a desktop takes less
	minStolenShare       = 0.1
)

// Trial is what one launch showed. Whatever it lacks is left at its zero value.
type Trial struct {
	Engine *engine.Engine
	Log    *Log

	FailureCode    record.Code
	FailureMessage string
	Cause          serverlog.Cause

	Load           *loadgen.Result
	ClosedLoop     bool
	ReusesPrefixes bool // most of each prompt has been sent before

	// From the engine's own metrics.
	Samples                                      []Sample
	Preemptions                                  float64
	PrefixHitRate, DraftAcceptance, AcceptLength *float64

	GPUs []probe.Usage
	// StolenCPU is the share of the host's CPU time that a hypervisor gave to others.
	StolenCPU float64
}

// Sample is the engine's state at one moment.
type Sample struct{ Running, Waiting, KVUsage float64 }

// Findings lists a failure first. The trial knows how it ended better than its log does, so only slowness is taken from that.
func (t Trial) Findings() []record.Finding {
	t.Log, t.Load = cmp.Or(t.Log, &Log{}), cmp.Or(t.Load, &loadgen.Result{})
	found := findings{engine: t.Engine}
	// A generic server has no remedies, but may wrap an engine that has.
	if logged, err := engine.Named(t.Log.engine); err == nil && !t.Engine.IsKnown() {
		found.engine = logged
	}
	if t.FailureCode != "" {
		t.Cause.Line = t.FailureMessage
		found.add(t.FailureCode, adviceFor(t.FailureCode, t.Cause), "%s", t.FailureMessage)
	}
	for _, rule := range []func(*findings){t.requests, t.stalls, t.cache, t.speculation, t.graphs, t.Log.reportSlowness, t.utilization, t.machine} {
		rule(&found)
	}
	return found.list
}

func (t Trial) requests(found *findings) {
	load := t.Load
	if t.FailureCode == "" && load.Failed > 0 && float64(load.Failed) >= minFailedShare*float64(load.Sent) {
		var causes []string
		for _, cause := range slices.Sorted(maps.Keys(load.Errors)) {
			causes = append(causes, fmt.Sprint(load.Errors[cause], " ", cause))
		}
		found.add(record.RequestErrors, onFailure[record.RequestErrors], "%d of %d requests failed (%s), the first: %s", load.Failed, load.Sent, strings.Join(causes, ", "), quote(load.FirstError))
	}
	if 2*load.NotStreamed > load.OK {
		found.add(record.NoStreaming, onNoStreaming, "%d of %d answers were not streamed", load.NotStreamed, load.OK)
	}
}

// stalls looks for pauses in answers that are as long as another request's prefill could be.
func (t Trial) stalls(found *findings) {
	load := t.Load
	median, tail := load.Metrics["p50-itl"], load.Metrics["p99-itl"]
	if tail >= max(stallOverMedian*median, minStallMS) && load.Metrics["p99-ttft"] >= tail/2 &&
		load.Intervals["p99-itl"].Samples >= minGaps && load.Client.PeakInFlight > 1 && !load.Client.Limited {
		found.add(record.PrefillStarvesDecode, onStarvation, "p99-itl is %.0f ms against a median of %.1f ms, with up to %d requests in flight and prompts of %d tokens on average",
			tail, median, load.Client.PeakInFlight, load.PromptTokens/max(load.OK, 1))
	}
}

func (t Trial) cache(found *findings) {
	queued, peak, peakQueuedUsage := 0, 0.0, 0.0
	for _, s := range t.Samples {
		if peak = max(peak, s.KVUsage); s.KVUsage >= nearlyFullCache && s.Waiting > 0 {
			queued, peakQueuedUsage = queued+1, max(peakQueuedUsage, s.KVUsage)
		}
	}
	if t.Preemptions > 0 {
		found.add(record.KVPressure, onKVPressure, "the engine counted %s for lack of KV cache", plural(int(t.Preemptions), "preemption"))
	}
	if queued >= minReports || peakQueuedUsage >= fullCache {
		found.add(record.KVPressure, onKVPressure, "requests waited with the KV cache up to %.0f%% full, in %d of %d samples", 100*peakQueuedUsage, queued, len(t.Samples))
	}
	if t.ReusesPrefixes && t.PrefixHitRate != nil && *t.PrefixHitRate < poorHitRate && peak >= evictingCache {
		found.add(record.PrefixCacheThrash, onThrash, "each turn repeats its conversation, yet %.0f%% of the prompt tokens were found in the cache, and KV usage reached %.0f%%", 100**t.PrefixHitRate, 100*peak)
	}
}

func (t Trial) speculation(found *findings) {
	switch {
	case t.AcceptLength != nil:
		if *t.AcceptLength < usefulAcceptLength {
			found.add(record.SpeculationIneffective, onSpeculation, "a speculative step gave %.2f tokens on average, where 1 is no gain", *t.AcceptLength)
		}
	case t.DraftAcceptance != nil && *t.DraftAcceptance < usefulAcceptance:
		found.add(record.SpeculationIneffective, onSpeculation, "%.0f%% of the drafted tokens were accepted", 100**t.DraftAcceptance)
	}
}

func (t Trial) graphs(found *findings) {
	graphs, load := t.Log.Graphs, t.Load
	if graphs.Length > 0 && load.LongestTokens > graphs.Length {
		found.add(record.GraphsMissed, onLongSeqs, "graphs cover sequences of %d tokens, and the workload's reach %d (%d on average)",
			graphs.Length, load.LongestTokens, (load.PromptTokens+load.OutputTokens)/max(load.OK, 1))
	}
	busy, beyond, peak := 0, 0, 0.0
	for _, s := range t.Samples {
		if peak = max(peak, s.Running); s.Running > 0 {
			busy++
		}
		if s.Running > float64(graphs.Batch) {
			beyond++
		}
	}
	if graphs.Batch > 0 && beyond > 0 && float64(beyond) >= minEagerShare*float64(busy) {
		found.add(record.GraphsMissed, onLargeBatch, "graphs cover %d requests, and %d of %d samples show more running, up to %.0f", graphs.Batch, beyond, busy, peak)
	}
}

// utilization goes by the busiest GPU, as a server may have been given more than it uses.
func (t Trial) utilization(found *findings) {
	inFlight := t.Load.Metrics["request-rate"] * t.Load.Metrics["mean-latency"] / 1000 // Little's law
	if t.Load.Sent == 0 {                                                              // the user's own load test
		for _, s := range t.Samples {
			inFlight += s.Running / float64(len(t.Samples))
		}
	}
	if t.Load.Client.Limited || inFlight < busyClosedLoop || !t.ClosedLoop && inFlight < busyOpenLoop {
		return
	}
	var readings []string
	for _, gpu := range t.GPUs {
		if gpu.MeanUtilization == nil || *gpu.MeanUtilization >= busyUtilization {
			return
		}
		readings = append(readings, fmt.Sprintf("%.0f%% on %s", *gpu.MeanUtilization, gpu.UUID))
	}
	if readings != nil {
		found.add(record.GPUUnderused, onIdleGPU, "mean utilization was %s, with %.1f requests in flight on average", strings.Join(readings, " and "), inFlight)
	}
}

func (t Trial) machine(found *findings) {
	for _, gpu := range t.GPUs {
		if held := gpu.OthersPeakMemoryBytes; held != nil && *held >= minOtherProcessBytes {
			found.add(record.NoisyHost, onNoise, "other processes used %s on %s", humanize.IBytes(*held), gpu.UUID)
		}
		if IsThrottled(gpu) {
			found.add(record.Throttled, onThrottling, "%s was throttled (%s)", gpu.UUID, strings.Join(gpu.Throttling, ", "))
		}
	}
	if t.StolenCPU >= minStolenShare {
		found.add(record.NoisyHost, onNoise, "the hypervisor gave %.0f%% of this machine's CPU time to other guests", 100*t.StolenCPU)
	}
	if client := t.Load.Client; client.Limited {
		found.add(record.NoisyHost, onSlowClient, "the load generator sent late (p99 %.0f ms) and used %.0f%% of its CPU time", client.LateP99, 100*client.CPUShare)
	}
}

// PowerCap is the throttle reason of any large GPU that is busy. It is no fault.
const PowerCap = "power-cap"

// IsThrottled reports whether more than its power cap slowed a GPU.
func IsThrottled(gpu probe.Usage) bool {
	return slices.ContainsFunc(gpu.Throttling, func(reason string) bool { return reason != PowerCap })
}

// AllFindings includes a failure that was decided after the trial had ended, by comparing it with others.
func AllFindings(r record.Reading) []record.Finding {
	if r.Failure == nil || slices.ContainsFunc(r.Findings, func(f record.Finding) bool { return f.Code == r.Failure.Code }) {
		return append([]record.Finding{}, r.Findings...)
	}
	return append(Trial{FailureCode: r.Failure.Code, FailureMessage: r.Failure.Message}.Findings(), r.Findings...)
}
