package trial

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"autotune/internal/engine"
	"autotune/internal/loadgen"
	"autotune/internal/record"
	"autotune/internal/workload"
	"autotune/objectives"
)

func (r *runner) target(ctx context.Context) loadgen.Target {
	target := loadgen.Target{URL: r.url, Model: r.spec.Secrets.Expand(r.spec.Model), APIKey: r.spec.APIKey}
	target.Headers, target.Secrets = r.spec.Workload.Headers, r.spec.Secrets
	if discovered, err := loadgen.Discover(ctx, target); err == nil {
		return discovered
	}
	target.Model = cmp.Or(r.spec.Secrets.Expand(r.spec.FallbackModel), "default")
	return target
}

// runLoad sends the built-in workload.
func (r *runner) runLoad(ctx context.Context) error {
	target := r.target(ctx)
	options := loadgen.Options{
		Seed: r.spec.Seed, Stall: r.spec.Stall, Limits: objectives.RequestLimits(r.spec.SLOs),
		LoadedBy: r.startDeadline(), Compilations: r.serverLog.countCompilations,
		OnMeasure: func() { r.beginMeasurement(ctx) }, OnProgress: func(p loadgen.Progress) { r.report(Progress{Stage: p.Stage, Done: p.Done, Total: p.Total}) },
	}
	load := r.spec.Workload.Revealed(r.spec.Secrets)
	if r.spec.Calibrate != nil {
		calibration, err := r.calibrate(ctx, target, load, options)
		if err != nil && !load.HasLoad() && !failsAtAnyLoad(engine.NewLogParser().Symptom(err.Error())) {
			r.reading.Warnings = append(r.reading.Warnings, "this happened while the load was raised to find the server's saturation; set --rate or --concurrency to skip that")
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
		calibration.Spec.ExtraBody = r.spec.Workload.ExtraBody // it is stored
		if calibration.NeededSeconds > 0 {
			r.report(Progress{Stage: loadgen.StageCalibrate, Notes: calibration.Notes[len(calibration.Notes)-1:]})
			return nil
		}
		r.report(Progress{Stage: loadgen.StageCalibrate, Notes: append(calibration.Notes, "load for every trial: "+calibration.Spec.String())})
	}

	result, err := r.send(ctx, target, load, options)
	r.evidence.load = result
	r.reading.Requests = &record.Requests{Sent: result.Sent, OK: result.OK, Failed: result.Failed}
	r.reading.Errors, r.reading.Client, r.reading.Levels = result.Errors, result.Client, result.Levels
	if err != nil {
		return err
	}
	r.measured = true
	switch {
	case result.Hung:
		r.failHung()
	case result.OK == 0 || result.Failed > result.OK || engine.NewLogParser().Symptom(result.FirstError).IsMemory():
		r.failRequests(fmt.Sprintf("%d of %d requests failed: %s", result.Failed, result.Sent, result.FirstError), result.FirstError)
	case result.Bounds != nil:
		r.reading.Bounds = result.Bounds
	default:
		r.reading.Metrics, r.reading.Warnings = result.Metrics, result.Warnings
		r.reading.Intervals, r.reading.Curves, r.reading.Classes = result.Intervals, result.Curves, result.Classes
		r.reading.OutputTokens, r.reading.AskedTokens, r.reading.SessionSeconds = result.OutputTokens, result.AskedTokens, result.Session.Seconds()
		if r.spec.MaxRate {
			r.reading.LoadCurve = &record.LoadCurve{Points: result.LoadCurve}
		}
		if err = r.checkOutput(ctx, target, load); err == nil && r.reading.Failure == nil && r.spec.Stress > 0 {
			err = r.stress(ctx, target, load)
		}
		if err != nil {
			return err
		}
		r.followUp(ctx, target, load, options)
	}
	return nil
}

func failsAtAnyLoad(symptom record.Symptom) bool {
	return symptom == record.NoChatTemplate || symptom == record.Redirected || symptom == record.StillLoading
}

func (r *runner) send(ctx context.Context, target loadgen.Target, load workload.Spec, options loadgen.Options) (*loadgen.Result, error) {
	if len(r.spec.Cutoffs) > 0 {
		options.Cutoff = &loadgen.Cutoff{OutputTokens: r.spec.UsualTokens, ShouldStop: func(bounds map[string]float64) bool {
			return slices.ContainsFunc(r.spec.Cutoffs, func(cutoff objectives.SLO) bool {
				_, bounded := bounds[cutoff.Reads()]
				return bounded && !cutoff.Met(bounds)
			})
		}}
	}
	if !r.spec.MaxRate {
		return loadgen.Run(ctx, target, load, options)
	}
	return loadgen.MaxRate(ctx, target, load, func(metrics map[string]float64) bool { return objectives.Sustained(r.spec.SLOs, metrics) }, options)
}

func (r *runner) addGPUMetrics() {
	metrics, gpus := r.reading.Metrics, r.reading.GPUs
	if metrics == nil || len(gpus) == 0 {
		return
	}
	for _, name := range []string{"throughput", "max-rate"} {
		if value, measured := metrics[name]; measured {
			metrics[name+"-per-gpu"] = value / float64(len(gpus))
		}
	}
	joules := 0.0
	for _, gpu := range gpus {
		if gpu.EnergyJoules == nil {
			return
		}
		joules += *gpu.EnergyJoules
	}
	// A load search spends its energy on many levels, and reports the tokens of one.
	if joules > 0 && !r.spec.MaxRate {
		metrics["tokens-per-joule"] = float64(r.reading.OutputTokens) / joules
	}
}

func (r *runner) failHung() {
	r.fail(record.Hung, fmt.Sprintf("the server stopped sending tokens (the stall timeout is %v)", r.spec.Stall))
}

func (r *runner) failRequests(message, response string) {
	r.fail(record.RequestErrors, message)
	r.reading.Symptom = engine.NewLogParser().Symptom(response)
}
