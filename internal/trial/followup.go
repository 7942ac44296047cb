package trial

import (
	"context"
	"errors"
	"fmt"
	"time"

	"autotune/internal/loadgen"
	"autotune/internal/record"
	"autotune/internal/workload"
)

// CurveSpec asks for a curve of latency against load. Aim is stored with it.
type CurveSpec struct {
	loadgen.Sweep
	Aim string `json:"aim,omitempty"`
}

// followUp checks the quality and measures the curve. Both ask of the server what its load test did not, so the
// reading stands even if the server does not survive them.
func (r *runner) followUp(ctx context.Context, target loadgen.Target, load workload.Spec, options loadgen.Options) {
	if r.spec.Quality == nil && r.spec.Curve == nil || r.reading.Failure != nil {
		return
	}
	r.endMeasurement(ctx)
	if r.serverLog != nil {
		r.serverLog.ignoreLoad()
		r.serverLog.ignoreShutdown()
	}
	began := time.Now()
	defer func() { r.reading.FollowUpSeconds = time.Since(began).Seconds() }()
	if r.spec.Quality != nil {
		r.followUpStep = "the quality check"
		r.checkQuality(ctx, target, load)
		r.measured = ctx.Err() == nil // a reading that was not checked must not be kept
	}
	if spec := r.spec.Curve; spec != nil && ctx.Err() == nil {
		r.followUpStep = "the higher load of its curve"
		options.OnMeasure = nil
		points, err := loadgen.Curve(ctx, target, load, r.evidence.load, spec.Sweep, options)
		if err != nil {
			r.reading.Warnings = append(r.reading.Warnings, fmt.Sprintf("the curve of latency against load is incomplete: %v", err))
		}
		if errors.Is(context.Cause(ctx), context.Canceled) { // a resumed study may then measure it again
			spec.Aim = ""
		}
		if len(points) > 0 {
			r.reading.LoadCurve = &record.LoadCurve{Points: points, Aim: spec.Aim}
		}
	}
}

func (r *runner) curveHasErrors() bool {
	curve := r.reading.LoadCurve
	return r.spec.Curve != nil && curve != nil && curve.Points[len(curve.Points)-1].Metrics["error-rate"] > 0
}
