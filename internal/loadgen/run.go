// Package loadgen sends a workload to an OpenAI-compatible server and times the answers.
//
// It assumes that the server may fail silently: a stream that stops, an answer that is cut short and an error inside
// a 200 are all failures. Waiting counts from the moment a request was due, not from when it was sent. A figure that
// the answers do not support is left out, and a client-side limit is never blamed on the server.
package loadgen

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"autotune/internal/workload"
)

// Options are the settings of a run that are no part of the workload.
type Options struct {
	Seed uint64
	// Stall ends a run as hung when requests are in flight and none has produced a token for this long. 0 is off.
	Stall time.Duration
	// Limits holds the most milliseconds of ttft, tpot, itl (the longest gap) or latency that one request may take.
	// With any, the metrics include goodput.
	Limits map[string]float64
	// Cutoff, if set, may stop the measurement of Run early.
	Cutoff *Cutoff
	// LoadedBy is the time until which a server may say that it is still loading. Such requests are sent again.
	LoadedBy time.Time
	// Compilations, if set, counts the kernels that the server has compiled so far. A measurement during which it
	// grows is repeated.
	Compilations func() int
	// OnMeasure is called when the warm-up is over and before the clock starts, and again before each repeat.
	OnMeasure func()
	// OnProgress is called at most ten times a second, on the caller's goroutine.
	OnProgress func(Progress)
}

// Progress says how far a stage has come. Total is 0 where only a duration ends it.
type Progress struct {
	Stage       string
	Done, Total int
}

// The stages that Progress names.
const (
	StageCalibrate  = "calibrate"
	StageWarmUp     = "warm-up"
	StageMeasure    = "measure"
	StageLoadSearch = "load search"
	StageCurve      = "load curve"
)

const (
	warmUpOutputTokens = 32 // enough to run the decode path; more would only take time
)

// driver holds what the phases of one call share.
type driver struct {
	target  Target
	options Options
	client  *client

	waits atomic.Int64 // for a server that was still loading
	notes []string     // of what was repeated, and why
}

// open checks the arguments of a call and reads the workload's file.
func open(target Target, spec workload.Spec, options Options) (*driver, workload.Workload, error) {
	w, err := workload.Open(spec)
	if err != nil {
		return nil, w, err
	}
	for name := range options.Limits {
		if _, known := (&stats{}).timings()[name]; !known {
			return nil, w, fmt.Errorf("a request has no %q to limit, only ttft, tpot, itl and latency", name)
		}
	}
	if target.cpuTime == nil {
		target.cpuTime = processCPUTime
	}
	c, err := newClient(target)
	return &driver{target: target, options: options, client: c}, w, err
}

// Run warms the server up, then measures it. The same Spec and Seed give the same requests at the same instants.
//
// A server's failures are in the Result. The error is the context's, with the partial Result; or wraps ErrClientLimit;
// or is about the arguments. The Result is never nil.
func Run(ctx context.Context, target Target, spec workload.Spec, options Options) (*Result, error) {
	d, w, err := open(target, spec, options)
	if err != nil {
		return newResult(&phase{spec: w}), err
	}
	defer d.client.close()

	w, notes, err := d.adaptAndWarmUp(ctx, w)
	measured := &phase{driver: d, stage: StageMeasure, spec: w, cutoff: options.Cutoff}
	if err == nil {
		err = measured.run(ctx, workload.Stream{Seed: options.Seed, Purpose: workload.Measure})
	}
	result, err := finishPhase(measured, err)
	result.Warnings = slices.Concat(notes, d.notes, result.Warnings)
	return result, err
}

func (d *driver) adaptAndWarmUp(ctx context.Context, w workload.Workload) (workload.Workload, []string, error) {
	w.Spec = w.WithDefaults()
	w, notes, err := d.adapt(ctx, w)
	if err == nil {
		err = d.warmUp(ctx, w)
	}
	if err == nil && d.options.OnMeasure != nil {
		d.options.OnMeasure()
	}
	return w, notes, err
}

// warmUp returns only what should end the run. A warm-up that fails is left for the measurement to report.
func (d *driver) warmUp(ctx context.Context, spec workload.Workload) error {
	if *spec.Warmup == 0 {
		return nil
	}
	// Kernels are compiled for each size of batch, so an open loop's warm-up is a burst of what two seconds bring.
	users := min(cmp.Or(spec.Concurrency, max(int(2*spec.Rate), 8)), *spec.Warmup)
	p := &phase{driver: d, stage: StageWarmUp, spec: closedLoop(spec, users, *spec.Warmup), maxOutput: warmUpOutputTokens}
	err := p.run(ctx, workload.Stream{Seed: d.options.Seed, Purpose: workload.WarmUp})
	if errors.Is(err, errGaveUp) {
		return nil
	}
	return err
}

func closedLoop(spec workload.Workload, users, requests int) workload.Workload {
	spec.Spec = spec.WithDefaults()
	spec.Rate, spec.Concurrency, spec.Requests, spec.Duration = 0, users, requests, 0
	return spec
}

// finishPhase turns a phase, and the reason it ended, into its Result. Giving up on the server is a finding, not an error:
// the requests that were still to come count as failed, so that a server that dies late cannot pass for healthy.
func finishPhase(p *phase, reason error) (*Result, error) {
	if errors.Is(reason, errStoppedEarly) {
		result := newResult(p)
		result.Bounds = p.earlyStop.bounds
		return result, nil
	}
	hung := errors.Is(reason, errHung)
	if !hung && !errors.Is(reason, errGaveUp) {
		return newResult(p), reason
	}
	total := p.spec.Requests
	if p.traffic != nil {
		total = p.traffic.Total
	}
	if unsent := total - p.stats.ok - p.stats.failed; unsent > 0 {
		p.stats.fail(&failure{causeAbandoned, reason.Error()}, unsent)
	}
	result := newResult(p)
	result.Hung = hung
	result.Warnings = append(result.Warnings, "stopped early: "+reason.Error())
	return result, nil
}
