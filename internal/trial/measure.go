package trial

import (
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"autotune/internal/loadgen"
	"autotune/internal/record"
	"autotune/launcher"
	"autotune/objectives"
)

// scriptRun is a run of one of the user's own commands: the load test or the evaluation.
type scriptRun struct {
	process  *launcher.Process
	log      *logFile
	stdout   lineWriter
	lastLine string
}

// startScript returns the run even with an error, once it has a log to close.
func (r *runner) startScript(script, logName string, env ...string) (*scriptRun, error) {
	params, err := json.Marshal(r.spec.Params)
	if err != nil {
		return nil, err
	}
	s := &scriptRun{}
	if s.log, err = r.createLog(logName); err != nil {
		return nil, err
	}
	s.stdout = lineWriter{take: func(line string) {
		if strings.TrimSpace(line) != "" {
			s.lastLine = line
		}
		s.log.takeLine(line)
	}}
	env = slices.Concat(r.env, env, []string{"AUTOTUNE_PARAMS=" + string(params), "AUTOTUNE_URL=" + r.url, "AUTOTUNE_API_KEY=" + r.spec.APIKey})
	s.process, err = r.supervisor.Start(launcher.Spec{Args: []string{"/bin/sh", "-c", script}, Env: env, Stdout: &s.stdout, Stderr: s.log})
	return s, err
}

// close is called once its processes are gone. s may be nil.
func (s *scriptRun) close() error {
	if s == nil {
		return nil
	}
	s.stdout.flush()
	return s.log.close()
}

func (r *runner) runMeasureCommand(ctx context.Context) (err error) {
	if err := ctx.Err(); err != nil {
		return err
	}
	r.report(Progress{Stage: loadgen.StageMeasure})
	r.beginMeasurement(ctx)
	if r.measure, err = r.startScript(r.spec.Measure, "measure.log"); err != nil {
		return fmt.Errorf("starting the measure command: %w", err)
	}
	process := r.measure.process
	limited, cancel := context.WithTimeout(ctx, r.spec.Timeouts.Measure)
	defer cancel()
	select {
	case <-process.Exited():
	case <-limited.Done():
		if ctx.Err() == nil {
			r.fail(record.Hung, fmt.Sprintf("the measure command was still running after %v", r.spec.Timeouts.Measure))
		}
		return ctx.Err()
	}
	r.measured = true
	if code := process.ExitCode(); code != 0 {
		r.fail(record.Crashed, "the measure command ended with "+process.Ending())
		const notExecutable, notFound = 126, 127
		if code == notExecutable || code == notFound {
			r.reading.Symptom = record.NotInstalled
		}
		return nil
	}
	var target loadgen.Target
	load := r.spec.Workload.Revealed(r.spec.Secrets)
	if r.server != nil {
		target = r.target(ctx)
		if err := r.checkOutput(ctx, target, load); err != nil {
			return err
		}
	}
	r.followUp(ctx, target, load, loadgen.Options{})
	return nil
}

// notANumber is what Python writes for a reading that JSON cannot hold.
var notANumber = regexp.MustCompile(`:\s*(NaN|-?Infinity)\b`)

// parseMetrics reads a command's last line of output. What is not a number is no metric.
func parseMetrics(lastLine string) (objectives.Metrics, error) {
	line := notANumber.ReplaceAllString(strings.TrimPrefix(lastLine, "\ufeff"), ": null")
	var object map[string]any
	if err := json.Unmarshal([]byte(line), &object); err != nil || object == nil {
		return nil, fmt.Errorf("the measure command's last line must be a JSON object of metrics, and is: %s", lastLine)
	}
	metrics := objectives.Metrics{}
	for name, value := range object {
		if number, ok := value.(float64); ok {
			metrics[name] = number
		}
	}
	return metrics, nil
}
