package trial

import (
	"strings"

	"github.com/shirou/gopsutil/v3/cpu"

	"autotune/internal/diagnose"
	"autotune/internal/engine"
	"autotune/internal/loadgen"
	"autotune/internal/serverlog"
)

// evidence is what a diagnosis needs and a Reading does not keep.
type evidence struct {
	queried   *engine.Applied // what the server's routes reported of its settings
	load      *loadgen.Result
	cpuBefore []cpu.TimesStat
}

// beginEvidence marks the start of the measurement.
func (r *runner) beginEvidence() {
	r.evidence.cpuBefore, _ = cpu.Times(false) // without it, nothing is said of stolen time
	// The search for saturation overloads the server on purpose.
	if calibration := r.reading.Calibration; calibration != nil && calibration.Saturation > 0 {
		r.serverLog.resetLoad()
	}
}

// compareSettings warns of each value that the engine did not apply as given.
func (r *runner) compareSettings() {
	if r.serverLog == nil || r.reading.StartSeconds == 0 {
		return
	}
	r.reading.Effective = engine.Overrides(r.evidence.queried, r.serverLog.applied)
	for _, override := range r.reading.Effective {
		r.reading.Warnings = append(r.reading.Warnings, override.String())
	}
}

// diagnose runs once the log is closed and the failure explained.
func (r *runner) diagnose() {
	reading, load := &r.reading, r.spec.Workload
	if reading.Calibration != nil {
		load = reading.Calibration.Spec
	}
	seen := diagnose.Trial{
		Engine: r.engine, Load: r.evidence.load, GPUs: reading.GPUs, StolenCPU: stolenSince(r.evidence.cpuBefore),
		ClosedLoop: load.Concurrency > 0, ReusesPrefixes: strings.HasPrefix(load.Preset, "agent") && !load.Mixed(),
	}
	if r.serverLog != nil {
		seen.Log = &r.serverLog.diagnosis
	}
	if failure := reading.Failure; failure != nil {
		seen.FailureCode, seen.FailureMessage = failure.Code, failure.Message
		seen.Cause = serverlog.Cause{Symptom: reading.Symptom, FittingContext: reading.FittingContext}
	}
	if own := reading.Engine; own != nil {
		seen.Preemptions, seen.PrefixHitRate = orZero(own.Preemptions), own.PrefixHitRate
		seen.DraftAcceptance, seen.AcceptLength = own.DraftAcceptance, own.AcceptLength
		for _, s := range own.Timeline {
			seen.Samples = append(seen.Samples, diagnose.Sample{Running: orZero(s.Running), Waiting: orZero(s.Waiting), KVUsage: orZero(s.KVUsage)})
		}
	}
	if seen.Load != nil {
		seen.Load.FirstError = r.mask.Replace(seen.Load.FirstError)
	}
	reading.Findings = seen.Findings()
}

func orZero(value *float64) float64 {
	if value == nil {
		return 0
	}
	return *value
}

// stolenSince is the share of CPU time that a hypervisor withheld, or 0 if too little has passed to tell.
func stolenSince(before []cpu.TimesStat) float64 {
	const minSeconds = 5
	after, _ := cpu.Times(false)
	if len(before) == 0 || len(after) == 0 {
		return 0
	}
	total := func(t cpu.TimesStat) float64 {
		return t.User + t.Nice + t.System + t.Idle + t.Iowait + t.Irq + t.Softirq + t.Steal
	}
	passed := total(after[0]) - total(before[0])
	if passed < minSeconds {
		return 0
	}
	return (after[0].Steal - before[0].Steal) / passed
}
