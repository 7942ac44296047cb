package trial

import (
	"context"
	"errors"
	"strings"

	"autotune/internal/record"
	"autotune/internal/termtext"
)

// Result is how a trial ended. With Interrupted, Error or Discarded, the configuration is not to blame.
type Result struct {
	record.Reading
	Interrupted bool   `json:"interrupted,omitempty"`
	Error       string `json:"error,omitempty"` // a fault of this machine or of the tuner
	// Frozen says that the trial's process did not run for a while. Discarded says that only a warning is left of its reading.
	Frozen    bool `json:"frozen,omitempty"`
	Discarded bool `json:"discarded,omitempty"`
}

// result is called once every process is gone and the logs are complete.
func (r *runner) result(ctx context.Context, err error) Result {
	logErr := errors.Join(r.serverLog.close(), r.measure.close())
	if r.evaluation != nil {
		logErr = errors.Join(logErr, r.evaluation.close())
		r.readEvaluation()
	}
	if ctx.Err() != nil && (!r.measured || r.hasErrors()) {
		// Whoever stopped us may have signalled the server too, so a failure now proves nothing.
		return Result{Interrupted: true}
	}
	if err != nil {
		return Result{Error: r.mask.Replace(err.Error())}
	}
	if r.measure != nil && r.reading.Failure == nil {
		if r.reading.Metrics, err = parseMetrics(r.measure.lastLine); err != nil {
			r.fail(record.BadOutput, err.Error())
		}
	}
	r.addRootCause()
	failure := r.reading.Failure
	if failure != nil {
		r.reading.Metrics, r.reading.Bounds, r.reading.Calibration = nil, nil, nil
		failure.Message = shorten(r.mask.Replace(failure.Message))
	}
	r.compareSettings()
	r.diagnose()
	if failure != nil && logErr != nil && r.reading.Symptom != record.DiskFull {
		return Result{Error: logErr.Error()}
	}
	if logErr != nil {
		r.reading.Warnings = append(r.reading.Warnings, logErr.Error())
	}
	for i, warning := range r.reading.Warnings {
		r.reading.Warnings[i] = r.mask.Replace(warning)
	}
	return Result{Reading: r.reading}
}

// addRootCause adds the root cause from the logs to a failure, and lets it decide the code.
func (r *runner) addRootCause() {
	cause, isError := r.serverLog.cause()
	if r.measure != nil && !isError {
		cause, isError = r.measure.log.cause()
	}
	if r.reading.Failure == nil && r.hasErrors() && cause.Symptom.IsMemory() {
		r.fail(record.OutOfMemory, "requests failed")
	}
	failure := r.reading.Failure
	if failure == nil || failure.Code == record.BadOutput {
		return
	}
	switch {
	case r.daemonized && !isError:
		failure.Message += ", and left processes running; run it in the foreground"
		r.reading.Symptom = record.Daemonized
	case isError:
		failure.Message += ": " + strings.TrimSpace(cause.Line)
	case cause.Line != "" && failure.Code != record.RequestErrors:
		failure.Message += "; its last line: " + strings.TrimSpace(cause.Line)
	}
	if cause.Symptom != "" {
		r.reading.Symptom, r.reading.FittingContext = cause.Symptom, cause.FittingContext
	}
	switch symptom := r.reading.Symptom; {
	case symptom.IsMemory():
		failure.Code = record.OutOfMemory
	case (symptom == record.FlagRefused || symptom == record.FlagConflict) && r.reading.StartSeconds == 0:
		failure.Code = record.BadFlag
	case symptom == record.StillLoading:
		failure.Code = record.StartTimeout
	}
}

func shorten(message string) string {
	const maxRunes = 700
	return termtext.Truncate(termtext.Printable(message), maxRunes)
}
