package trial

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"autotune/internal/quality"
	"autotune/internal/record"
	"autotune/objectives"
)

// evaluation is a run of the user's own quality command.
type evaluation struct {
	*scriptRun
	seconds float64
	err     error
}

func (r *runner) evaluate(ctx context.Context, model string) {
	check, began, e := r.spec.Quality, time.Now(), &evaluation{}
	r.evaluation = e
	defer func() { e.seconds = time.Since(began).Seconds() }()
	if e.scriptRun, e.err = r.startScript(check.Script, "quality.log", "AUTOTUNE_MODEL="+model); e.err != nil {
		e.err = fmt.Errorf("could not start: %w", e.err)
		return
	}
	select {
	case <-e.process.Exited():
	case <-ctx.Done():
		e.err = errors.New("was cut off, as the server exited")
	case <-time.After(check.Time):
		e.err, r.spec.Curve = fmt.Errorf("was still running after %v", check.Time.Round(time.Second)), nil // a curve would share the server with it
	}
}

// readEvaluation is called once all of its output has arrived.
func (r *runner) readEvaluation() {
	check := r.spec.Quality
	scores, err := r.evaluation.scores(check.Score.Metric)
	var problem record.QualityProblem
	if err != nil {
		problem.Failed = "the quality command " + shorten(r.mask.Replace(err.Error()))
	}
	switch {
	case check.Reference == nil && err != nil:
		r.reading.QualityReference = &record.QualityReference{QualityProblem: record.QualityProblem{Failed: "on the baseline, " + problem.Failed}}
	case check.Reference == nil:
		r.reading.QualityReference = &record.QualityReference{Scores: scores, Seconds: r.evaluation.seconds}
	case err != nil:
		r.reading.Quality = &record.Quality{QualityProblem: problem}
	default:
		r.reading.Quality = quality.CompareScores(check.Reference.Scores, scores, !check.Score.Maximize)
	}
}

// scores are on the last line, as a number or a JSON object. A command that prints none judges by its exit status.
func (e *evaluation) scores(named string) (objectives.Metrics, error) {
	if e.err != nil {
		return nil, e.err
	}
	line := strings.TrimSpace(strings.TrimPrefix(e.lastLine, "\ufeff"))
	if e.process.ExitCode() != 0 {
		cause, _ := e.log.cause()
		return nil, errors.New(strings.TrimSuffix("ended with "+e.process.Ending()+": "+strings.TrimSpace(cmp.Or(cause.Line, line)), ": "))
	}
	printed, _ := parseMetrics(line)
	if score, err := strconv.ParseFloat(line, 64); err == nil && !math.IsNaN(score) && !math.IsInf(score, 0) {
		printed = objectives.Metrics{cmp.Or(named, "score"): score}
	}
	return quality.Scores(printed, named)
}
