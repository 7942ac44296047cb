package trial

import (
	"context"
	"fmt"
	"time"

	"autotune/internal/loadgen"
	"autotune/internal/record"
	"autotune/internal/workload"
)

// TimeLimit is what a study's deadline means for its baseline, which fixes the load test for all.
type TimeLimit struct {
	Left time.Duration `json:"left"` // from the trial's start, as the worker's clock may differ
	// Launches is the fewest that give a confirmed answer, this one included.
	Launches int `json:"launches"`
	// LongestStart bounds the later starts, as this one may have included downloads.
	LongestStart time.Duration `json:"longest_start"`
}

// launchOverMeasurement allows for the warm-up, the output check and the stop, which are slow where requests are.
const launchOverMeasurement = 1.35

// calibrate fixes what the workload leaves open, so that the study fits its deadline. Where it cannot, the result
// says what time would do.
func (r *runner) calibrate(ctx context.Context, target loadgen.Target, load workload.Spec, options loadgen.Options) (record.Calibration, error) {
	began, goal, limit := time.Now(), *r.spec.Calibrate, r.spec.TimeLimit
	defer func() { r.reading.CalibrationSeconds = time.Since(began).Seconds() }()
	r.report(Progress{Stage: loadgen.StageCalibrate})
	if limit == nil {
		return loadgen.Calibrate(ctx, target, load, goal, options)
	}
	launches, started := float64(limit.Launches), r.reading.StartSeconds
	laterStarts := (launches - 1) * min(started, limit.LongestStart.Seconds())
	levels := 1.0
	if r.spec.MaxRate {
		levels = loadgen.LevelsPerSearch
	}
	measurements := launches * levels * launchOverMeasurement
	goal.Limit = func() time.Duration {
		seconds := (limit.Left.Seconds() - started - time.Since(began).Seconds() - laterStarts) / measurements
		return time.Duration(seconds * float64(time.Second))
	}
	calibration, err := loadgen.Calibrate(ctx, target, load, goal, options)
	if err == nil && calibration.Seconds > goal.Limit().Seconds() {
		calibration.NeededSeconds = min(started, limit.LongestStart.Seconds()) + time.Since(began).Seconds() + laterStarts + measurements*calibration.Seconds
		calibration.Notes = append(calibration.Notes, fmt.Sprintf("the server took %.0f s to start, and the shortest load test would take about %.0f s; a confirmed answer needs %d launches",
			started, levels*calibration.Seconds, limit.Launches))
	}
	return calibration, err
}
