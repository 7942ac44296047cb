package study

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"autotune/internal/engine"
	"autotune/probe"
)

// Plan says what the study will do, as labelled lines.
func (s *Study) Plan() [][2]string {
	var plan [][2]string
	add := func(label string, lines ...string) {
		for _, line := range lines {
			if line != "" {
				plan, label = append(plan, [2]string{label, line}), ""
			}
		}
	}
	study, own := s.state.Study, s.ownCommand(0)
	where := s.state.Dir
	if done := len(s.state.Ended()); done > 0 {
		where += fmt.Sprintf(" (resuming after trial %d)", done)
	}
	if !s.unnamed.checking {
		add("Study", where)
	}
	add("Engine", study.Engine)
	if supposed := s.sizing.supposedSize; supposed > 0 {
		add("GPUs", "as many as needed, of "+size(float64(supposed))+" each")
	} else if !s.unvisited {
		add("GPUs", cmp.Or(s.gpuIdentity(), "none"), s.machine.Notice)
	}
	add("Workers", s.pool.Describe(s.baselineWant())...)
	add("Baseline", cmp.Or(own.shell(), own.config.String()))
	fit := s.fit()
	add("Memory", fit.describe(own.config)...)
	tuned, skipped := fit.narrowed(s.space.Params, own.config)
	changes, warnings := sortNotes(s.notes)
	add("Adapted", append(changes, skipped...)...)
	var params []string
	for _, p := range tuned {
		params = append(params, p.Name+": "+p.String())
	}
	add("Tuning", params...)
	var aims []string
	for _, objective := range s.goal.objectives {
		aims = append(aims, map[bool]string{true: "highest ", false: "lowest "}[objective.Maximize]+objective.Metric)
	}
	if !s.unnamed.objective {
		add("Objective", strings.Join(aims, " against "))
	}
	add("Limits", s.describeLimits()...)
	add("Workload", s.describeWorkload())
	add("Search", fmt.Sprintf("%s, seed %d", study.Sampler, study.Seed))
	if s.prior != nil {
		add("", fmt.Sprintf("warmed by %d trials of %s", len(s.prior), s.options.WarmStart))
	}
	if study.Confirm > 0 {
		add("Confirm", fmt.Sprintf("the winner against the baseline, in %d pairs of fresh launches", study.Confirm))
	}
	add("Ends", s.describeEnd())
	add("Duration", s.describeDuration(fit))
	add("Warnings", slices.Concat(warnings, fit.doubts(own.config))...)
	return plan
}

func sortNotes(notes []string) (changes, warnings []string) {
	for _, note := range notes {
		if warning, isOne := strings.CutPrefix(note, engine.WarningPrefix); isOne {
			warnings = append(warnings, warning)
		} else {
			changes = append(changes, note)
		}
	}
	return changes, warnings
}

func describeGPUs(gpus []probe.GPU) string {
	var descriptions []string
	for _, gpu := range gpus {
		descriptions = append(descriptions, fmt.Sprintf("%s (%s)", gpu.Name, gpu.UUID))
	}
	return strings.Join(descriptions, ", ")
}

func (s *Study) describeLimits() []string {
	var lines []string
	for _, limit := range s.state.Study.Outcome.Limits {
		lines = append(lines, limit.String())
	}
	if !s.goal.guardRails || s.state.Study.Outcome.Baseline != 0 || len(lines) > 0 || s.space.Measure != "" {
		return lines
	}
	lines = append(lines, "guard rails (--no-guard-rails lifts them): under 1% failed requests")
	if s.goal.first().IsLatency() && len(s.goal.objectives) == 1 && !s.unnamed.objective {
		lines = append(lines, "at most 10% less throughput and 50% more time per token than the baseline")
	}
	return lines
}

func (s *Study) describeWorkload() string {
	if s.space.Measure != "" {
		return "your measure command"
	}
	if baseline := s.state.Trial(s.state.Study.Outcome.Baseline); baseline != nil && baseline.Calibration != nil {
		return baseline.Calibration.Spec.String()
	}
	return s.workload.String()
}

func (s *Study) describeEnd() string {
	study := s.state.Study
	var ends []string
	if study.Budget > 0 {
		ends = append(ends, fmt.Sprintf("after trial %d", study.Budget))
	}
	if s.endsWhenConverged() {
		ends = append(ends, "when the search has converged")
	}
	if !study.Deadline.IsZero() {
		ends = append(ends, "by "+study.Deadline.Format("Mon 15:04"))
	}
	description := strings.Join(ends, ", or ")
	if end := s.state.ExpectedEnd(time.Now()); !end.IsZero() && !end.Equal(study.Deadline) {
		description += "; expected about " + end.Format("Mon 15:04")
	}
	return description
}
