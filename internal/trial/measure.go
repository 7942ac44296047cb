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

// measureRun is the user's own load test.
type measureRun struct {
	log      *logFile
	stdout   lineWriter
	lastLine string
}

func (r *runner) runMeasureCommand(ctx context.Context) error {
	log, err := r.createLog("measure.log")
	if err != nil {
		return err
	}
	m := &measureRun{log: log}
	m.stdout = lineWriter{take: func(line string) {
		if strings.TrimSpace(line) != "" {
			m.lastLine = line
		}
		log.takeLine(line)
	}}
	r.measure = m
	params, err := json.Marshal(r.spec.Params)
	if err != nil {
		return err
	}
	env := append(slices.Clone(r.env), "AUTOTUNE_PARAMS="+string(params), "AUTOTUNE_URL="+r.url, "AUTOTUNE_API_KEY="+r.spec.APIKey)
	if err := ctx.Err(); err != nil {
		return err
	}
	r.report(Progress{Stage: loadgen.StageMeasure})
	r.beginMeasurement(ctx)
	process, err := r.supervisor.Start(launcher.Spec{Args: []string{"/bin/sh", "-c", r.spec.Measure}, Env: env, Stdout: &m.stdout, Stderr: log})
	if err != nil {
		return fmt.Errorf("starting the measure command: %w", err)
	}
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
	} else if r.server != nil {
		return r.checkOutput(ctx, r.target(ctx), r.spec.Workload.Revealed(r.spec.Secrets))
	}
	return nil
}

// notANumber is what Python writes for a reading that JSON cannot hold.
var notANumber = regexp.MustCompile(`:\s*(NaN|-?Infinity)\b`)

// metrics reads the last line of output, once all of it has arrived. What is not a number is no metric.
func (m *measureRun) metrics() (objectives.Metrics, error) {
	line := notANumber.ReplaceAllString(strings.TrimPrefix(m.lastLine, "\ufeff"), ": null")
	var object map[string]any
	if err := json.Unmarshal([]byte(line), &object); err != nil || object == nil {
		return nil, fmt.Errorf("the measure command's last line must be a JSON object of metrics, and is: %s", m.lastLine)
	}
	metrics := objectives.Metrics{}
	for name, value := range object {
		if number, ok := value.(float64); ok {
			metrics[name] = number
		}
	}
	return metrics, nil
}
