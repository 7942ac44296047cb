package predict

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"autotune/internal/perfmodel"
	"autotune/internal/plan"
	"autotune/internal/record"
	"autotune/internal/textfile"
	"autotune/objectives"
	"autotune/spaces"
)

const (
	maxRuns      = 50
	maxRunsBytes = 1 << 20
)

// fileRuns reads the JSON lines of --runs.
func (p *Predictor) fileRuns(evidence Evidence) (runs []perfmodel.Run, source string, err error) {
	path := evidence.RunsFile
	if path == "" {
		return nil, "", nil
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, "", fmt.Errorf("--runs: %w", err)
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxRunsBytes+1))
	text, badLine := textfile.Decode(data)
	lines := strings.Split(text, "\n")
	switch blank := func(line string) bool { return strings.TrimSpace(line) == "" }; {
	case err != nil:
		return nil, "", fmt.Errorf("--runs: %w", err)
	case len(data) > maxRunsBytes || len(slices.DeleteFunc(slices.Clone(lines), blank)) > maxRuns:
		return nil, "", fmt.Errorf("%s: more than the limit of %d runs in 1 MiB; keep those that differ most", path, maxRuns)
	case badLine > 0:
		return nil, "", fmt.Errorf("%s:%d: not UTF-8 text; save the file as UTF-8", path, badLine)
	case blank(text):
		return nil, "", fmt.Errorf("%s: the file has no runs", path)
	}
	for i, line := range lines {
		if strings.TrimSpace(line) == "" {
			continue
		}
		run, err := p.readRun(path, line)
		if inner, ok := errors.AsType[*spaces.Error](err); ok {
			err = inner.Err
		}
		if err != nil {
			return nil, "", fmt.Errorf("%s:%d: %w", path, i+1, err)
		}
		runs = append(runs, run)
	}
	return runs, english.Plural(len(runs), "run", "") + " of " + path, nil
}

func (p *Predictor) readRun(path, line string) (perfmodel.Run, error) {
	var run struct {
		Command  json.RawMessage    `json:"command"`
		Workload json.RawMessage    `json:"workload"`
		Metrics  objectives.Metrics `json:"metrics,omitempty"`
	}
	decoder := json.NewDecoder(strings.NewReader(line))
	decoder.DisallowUnknownFields()
	const shape = `each line must be one object, as in {"command": "...", "workload": {"rate": 4}, "metrics": {"mean-tpot": 12}}`
	if err := decoder.Decode(&run); err != nil {
		return perfmodel.Run{}, fmt.Errorf("%w; %s", err, shape)
	}
	if decoder.More() || run.Command == nil || run.Workload == nil || len(run.Metrics) == 0 {
		return perfmodel.Run{}, errors.New(shape)
	}
	metrics := objectives.Metrics{}
	for _, name := range slices.Sorted(maps.Keys(run.Metrics)) {
		known, err := objectives.Parse(name, false)
		if err != nil {
			return perfmodel.Run{}, fmt.Errorf("%w%s", err, spaces.DidYouMean(name, objectives.Names()))
		}
		if metrics[known.Metric] = run.Metrics[name]; run.Metrics[name] <= 0 && perfmodel.Predicts(known.Metric) {
			return perfmodel.Run{}, fmt.Errorf("%s must be positive; leave out what was not measured", name)
		}
	}
	if !perfmodel.LearnsFrom(metrics) {
		return perfmodel.Run{}, errors.New("no metric is a latency, throughput or request-rate, so there is nothing to calibrate on")
	}
	run.Metrics = nil
	text, _ := json.Marshal(run) // it was just decoded
	space, err := spaces.Parse(path, text, os.Environ())
	if !errors.Is(err, spaces.ErrNoParams) {
		return perfmodel.Run{}, err
	}
	draft, err := p.measured(space, "")
	if err != nil {
		return perfmodel.Run{}, err
	}
	return runOf(draft, draft.Workload, metrics)
}

// measured plans a command that evidence comes from.
func (p *Predictor) measured(space *spaces.Space, gpu string) (*plan.Plan, error) {
	draft, err := p.plan.Beside(space, gpu)
	if err == nil {
		p.evidenceFlags = append(p.evidenceFlags, unmodelledFlags(draft)...)
	}
	return draft, err
}

// GPUOf names the GPU that a study's baseline ran on, or is "".
func GPUOf(study *record.Snapshot) string {
	if baseline := study.Baseline(); baseline != nil && baseline.Where != nil && len(baseline.Where.GPUs) > 0 {
		return baseline.Where.GPUs[0].Name
	}
	return ""
}

// studyRuns are those that the study's own search would be calibrated on.
func (p *Predictor) studyRuns(evidence Evidence) (runs []perfmodel.Run, source string, err error) {
	old := evidence.Study
	if old == nil {
		return nil, "", nil
	}
	source, baseline := "the study in "+old.Dir, old.Baseline()
	if baseline == nil || baseline.Command == "" {
		return nil, "", fmt.Errorf("%s has measured no server", source)
	}
	if GPUOf(old) == "" && p.plan.Options.AssumedGPUName != "" {
		return nil, "", fmt.Errorf("%s ran on no GPU, and says nothing of %s", source, p.plan.Options.AssumedGPUName)
	}
	spec := p.plan.Workload // a measure command's is not stored
	if baseline.Calibration != nil {
		spec = baseline.Calibration.Spec
	} else if !spec.HasLoad() && !spec.Timed() {
		return nil, "", fmt.Errorf("%s used a measure command: describe what that sends in the space's workload, with its rate or concurrency", source)
	}
	sender := &Predictor{plan: p.plan, most: guideRequests}
	if err := sender.send(spec, old.Study.Seed); err != nil {
		return nil, "", fmt.Errorf("the workload of %s: %w", source, err)
	}
	trials := slices.DeleteFunc(old.Ended(), func(t *record.Trial) bool { return t.Number <= baseline.Number })
	for _, t := range instructive(p.plan.Baseline, old.Study, slices.Insert(trials, 0, baseline)) {
		s, err := p.storedServer(old, t)
		if err != nil {
			return nil, "", fmt.Errorf("trial %d of %s: %w", t.Number, source, err)
		}
		runs = append(runs, sender.runsOf(t, s, old.Study.Seed)...)
	}
	return runs, source, nil
}

func (p *Predictor) storedServer(old *record.Snapshot, t *record.Trial) (server, error) {
	space, err := plan.SpaceOf(old, t)
	if err != nil {
		return server{}, err
	}
	draft, err := p.measured(space, GPUOf(old))
	if err != nil {
		return server{}, err
	}
	draft.Sizing.Baseline = &record.Trial{Reading: t.Reading} // for the size of the cache that it reported
	return serverOf(draft.Sizing, draft.Baseline)
}
