package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"autotune/internal/feasibility"
	"autotune/internal/record"
)

// Describe says what is left of a study, as labelled lines. A state with no folder is that of a mere check.
func (p *Plan) Describe(state *record.Snapshot, checker *feasibility.Checker) (lines [][2]string) {
	if p.Second != nil {
		return p.describeComparison(state)
	}
	add := func(label string, texts ...string) {
		for _, text := range texts {
			if text != "" {
				lines, label = append(lines, [2]string{label, text}), ""
			}
		}
	}
	study, baseline := state.Study, p.Baseline.Config
	if done := len(state.Ended()); done > 0 {
		add("Study", fmt.Sprintf("%s (resuming after trial %d)", state.Dir, done))
	} else {
		add("Study", state.Dir)
	}
	add("Engine", study.Engine)
	if assumed := p.Options.AssumedGPUBytes; assumed > 0 {
		add("GPUs", strings.TrimSuffix("as many as needed, of "+humanize.IBytes(assumed)+" each: "+p.Options.AssumedGPUName, ": "))
	} else if !p.workers.uncontacted {
		add("GPUs", cmp.Or(p.gpuIdentity(), "none"), p.Machine.Notice)
	}
	add("Workers", p.workers.description...)
	if measured := state.Baseline(); measured != nil && p.Engine == nil { // a change to the space may have moved the guess
		add("Baseline", measured.Params.String())
	} else {
		add("Baseline", p.Baseline.String())
	}
	add("Memory", checker.Describe(baseline)...)
	tuned, skipped := checker.Narrow(baseline)
	add("Adapted", slices.Concat(p.changes, skipped)...)
	var params []string
	for _, param := range tuned {
		params = append(params, param.Name+": "+param.String())
	}
	add("Tuning", params...)
	if !p.Options.noObjective {
		add("Objective", p.describeObjectives())
	}
	add("Limits", p.describeLimits(study.Outcome)...)
	add("Workload", p.describeWorkload(state), p.describeScaling())
	add("Search", fmt.Sprintf("%s, seed %d", study.Sampler, study.Seed))
	if p.Prior != nil {
		add("", fmt.Sprintf("warm-started from %d trials of %s", len(p.Prior), p.Options.WarmStart))
	}
	var tries []string
	for _, changes := range p.Tries {
		tries = append(tries, changes.String())
	}
	add("Try", tries...)
	if study.Confirm > 0 {
		add("Confirm", "the winner against the baseline, in "+p.describePairs())
	}
	add("Ends", p.describeEnd(state))
	if len(state.Ended()) == 0 {
		add("Duration", p.describeDuration(study))
	}
	add("Warnings", slices.Concat(p.warnings, checker.Warnings(baseline), p.unjudgedParams(tuned))...)
	return lines
}

func (p *Plan) describeComparison(state *record.Snapshot) [][2]string {
	return [][2]string{
		{"Logs", state.Dir}, {"First", p.Baseline.String()}, {"Second", p.Second.String()}, {"Objective", p.Goal.String()},
		{"Workload", p.describeWorkload(state)}, {"Launches", "one to calibrate the load, then " + p.describePairs()},
		{"Notes", strings.Join(p.changes, "; ")}, {"Warnings", strings.Join(p.warnings, "; ")},
	}
}

func (p *Plan) describePairs() string {
	if p.Options.Sequential {
		return fmt.Sprintf("%d to %d pairs of fresh launches, until the answer is clear", MinPairs, MaxPairs)
	}
	return fmt.Sprintf("%d pairs of fresh launches", p.Options.Confirm)
}

func (p *Plan) describeObjectives() string {
	var aims []string
	for _, objective := range p.Goal.Objectives {
		aims = append(aims, map[bool]string{true: "highest ", false: "lowest "}[objective.Maximize]+objective.Metric)
	}
	return strings.Join(aims, " against ")
}

func (p *Plan) describeLimits(outcome record.Outcome) (lines []string) {
	for _, limit := range outcome.Limits {
		lines = append(lines, limit.String())
	}
	if !p.Goal.guardRails || outcome.Baseline != 0 || len(lines) > 0 || p.Space.Measure != "" {
		return lines
	}
	lines = append(lines, "guard rails (--no-guard-rails removes them): at most 1% more failed requests than the baseline")
	if p.Goal.First().IsLatency() && len(p.Goal.Objectives) == 1 && !p.Options.noObjective {
		lines = append(lines, "at most 10% less throughput and 50% more time per token than the baseline")
	}
	return lines
}

func (p *Plan) describeWorkload(state *record.Snapshot) string {
	if p.Space.Measure != "" {
		return "your measure command"
	}
	if baseline := state.Baseline(); baseline != nil && baseline.Calibration != nil {
		return baseline.Calibration.Spec.String()
	}
	return p.Workload.String()
}

func (p *Plan) describeEnd(state *record.Snapshot) string {
	study := state.Study
	var ends []string
	if study.Budget > 0 {
		ends = append(ends, fmt.Sprintf("after trial %d", study.Budget))
	}
	if p.EndsWhenConverged() {
		ends = append(ends, "when the search has converged")
	}
	if !study.Deadline.IsZero() {
		ends = append(ends, "by "+study.Deadline.Format("Mon 15:04"))
	}
	description := strings.Join(ends, ", or ")
	if end := state.ExpectedEnd(time.Now()); !end.IsZero() && !end.Equal(study.Deadline) {
		description += "; expected about " + end.Format("Mon 15:04")
	}
	return description
}
