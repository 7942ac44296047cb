package trial

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"autotune/internal/engine"
	"autotune/internal/loadgen"
)

// runLoad sends the built-in workload.
func (r *runner) runLoad(ctx context.Context) error {
	target := loadgen.Target{URL: r.url, Model: r.spec.Secrets.Expand(r.spec.Model), APIKey: r.spec.APIKey}
	if discovered, err := loadgen.Discover(ctx, target); err == nil {
		target = discovered
	} else {
		target.Model = cmp.Or(r.spec.Secrets.Expand(r.spec.FallbackModel), "default")
	}
	marked := false
	options := loadgen.Options{Seed: r.spec.Seed, Stall: r.spec.Stall, OnProgress: func(p loadgen.Progress) {
		if p.Stage == loadgen.StageMeasure && !marked {
			marked = true
			r.watch.Mark()
		}
		r.report(Progress(p))
	}}

	load := r.spec.Workload
	if r.spec.Calibrate != nil {
		calibration, err := loadgen.Calibrate(ctx, target, load, *r.spec.Calibrate, options)
		if err != nil && !load.HasLoad() {
			r.reading.Warnings = append(r.reading.Warnings, "this happened while the load was raised to find the server's saturation; name --rate or --concurrency to skip that")
		}
		switch {
		case ctx.Err() != nil || errors.Is(err, loadgen.ErrClientLimit):
			return err
		case calibration.Hung:
			r.failHung()
			return nil
		case err != nil:
			r.failRequests(err.Error(), err.Error())
			return nil
		}
		load, r.reading.Calibration = calibration.Spec, &calibration
	}

	result, err := loadgen.Run(ctx, target, load, options)
	r.reading.Requests = &Requests{Sent: result.Sent, OK: result.OK, Failed: result.Failed}
	r.reading.Errors = result.Errors
	if err != nil {
		return err
	}
	r.measured = true
	switch {
	case result.Hung:
		r.failHung()
	case result.OK == 0 || result.Failed > result.OK || engine.Recognise(result.FirstError).Symptom.IsMemory():
		r.failRequests(fmt.Sprintf("%d of %d requests failed: %s", result.Failed, result.Sent, result.FirstError), result.FirstError)
	default:
		r.reading.Metrics, r.reading.Warnings = result.Metrics, result.Warnings
		if throughput, ok := result.Metrics["throughput"]; ok && len(r.spec.GPUs) > 0 {
			r.reading.Metrics["throughput-per-gpu"] = throughput / float64(len(r.spec.GPUs))
		}
	}
	return nil
}

func (r *runner) failHung() {
	r.fail(Hung, fmt.Sprintf("the server stopped sending tokens (the limit for silence is %v)", r.spec.Stall))
}

func (r *runner) failRequests(message, serversWords string) {
	r.fail(RequestErrors, message)
	r.reading.Symptom = engine.Recognise(serversWords).Symptom
}
