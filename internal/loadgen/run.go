// Package loadgen sends a workload to an OpenAI-compatible server and times the answers.
//
// It assumes that the server may lie by omission: a stream that stops, an answer that is cut short and an error inside
// a 200 are all failures. Waiting counts from the moment a request was due, not from when it was sent. A figure that
// the answers do not support is left out, and a limit of this machine is never charged to the server.
package loadgen

import (
	"cmp"
	"context"
	"errors"
	"time"

	"autotune/internal/workload"
)

// Options are the settings of a run that are no part of the workload.
type Options struct {
	Seed uint64
	// Stall ends a run as hung when requests are in flight and none has produced a token for this long. 0 is off.
	Stall time.Duration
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
	StageCalibrate = "calibrate"
	StageWarmUp    = "warm-up"
	StageMeasure   = "measure"
)

const (
	warmUpOutputTokens = 32 // enough to run the decode path; more would only take time
	warmUpConcurrency  = 8  // of an open loop's warm-up
)

// driver holds what the phases of one call share.
type driver struct {
	target  Target
	options Options
	client  *client
}

func newDriver(target Target, spec workload.Spec, options Options) (*driver, error) {
	if err := spec.Validate(); err != nil {
		return nil, err
	}
	c, err := newClient(target)
	return &driver{target: target, options: options, client: c}, err
}

// Run warms the server up, then measures it. The same Spec and Seed give the same requests at the same instants.
//
// A server's failures are in the Result. The error is the context's, with the partial Result; or wraps ErrClientLimit;
// or is about the arguments. The Result is never nil.
func Run(ctx context.Context, target Target, spec workload.Spec, options Options) (*Result, error) {
	d, err := newDriver(target, spec, options)
	if err != nil {
		return newResult(&phase{spec: spec}), err
	}
	defer d.client.close()

	spec, notes, err := d.fit(ctx, spec.WithDefaults())
	if err == nil {
		err = d.warmUp(ctx, spec)
	}
	measured := &phase{driver: d, stage: StageMeasure, spec: spec}
	if err == nil {
		err = measured.run(ctx, workload.Stream{Seed: options.Seed, Purpose: workload.Measure})
	}
	result, err := conclude(measured, err)
	result.Warnings = append(notes, result.Warnings...)
	return result, err
}

// warmUp returns only what should end the run. A warm-up that fails is left for the measurement to report.
func (d *driver) warmUp(ctx context.Context, spec workload.Spec) error {
	if *spec.Warmup == 0 {
		return nil
	}
	users := min(cmp.Or(spec.Concurrency, warmUpConcurrency), *spec.Warmup)
	p := &phase{driver: d, stage: StageWarmUp, spec: closedLoop(spec, users, *spec.Warmup), maxOutput: warmUpOutputTokens}
	err := p.run(ctx, workload.Stream{Seed: d.options.Seed, Purpose: workload.WarmUp})
	if errors.Is(err, errGaveUp) {
		return nil
	}
	return err
}

func closedLoop(spec workload.Spec, users, requests int) workload.Spec {
	spec.Rate, spec.Concurrency, spec.Requests, spec.Duration = 0, users, requests, 0
	return spec
}

// conclude turns a phase, and why it ended, into its Result. Giving up on the server is a finding, not an error:
// the requests that were still to come count as failed, so that a server that dies late cannot pass for healthy.
func conclude(p *phase, reason error) (*Result, error) {
	hung := errors.Is(reason, errHung)
	if !hung && !errors.Is(reason, errGaveUp) {
		return newResult(p), reason
	}
	total := p.spec.Requests
	if p.traffic != nil {
		total = p.traffic.Total
	}
	if unsent := total - p.tally.ok - p.tally.failed; unsent > 0 {
		p.tally.fail(&failure{causeAbandoned, reason.Error()}, unsent)
	}
	result := newResult(p)
	result.Hung = hung
	result.Warnings = append(result.Warnings, "stopped early: "+reason.Error())
	return result, nil
}
