// Package study is the loop: check the space, measure the baseline, search, and keep the store up to date.
//
// Every decision is made from the stored trials, and every intent is stored before it is acted on. So a run that is
// killed at any point goes on, when it is repeated, as if it had not been.
package study

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"autotune/internal/workload"
	"autotune/objectives"
	"autotune/search"
	"autotune/spaces"
)

const (
	defaultBudget = 40
	defaultSeed   = 1
)

// Options are a study's flags. Where they and the space file both speak, they win.
type Options struct {
	Space, Model, Dir string
	Objective         string
	SLOs              []string // in addition to the file's; one on the same metric and side replaces the file's
	NoGuardRails      bool
	Workload          workload.Spec
	Sampler           string
	Seed              *uint64
	Lossless          bool
	Trials            int
	Deadline          time.Time
}

// InputError is a fault in what the user asked for.
type InputError struct{ Err error }

func (e *InputError) Error() string { return e.Err.Error() }
func (e *InputError) Unwrap() error { return e.Err }

func inputErrorf(format string, args ...any) error { return &InputError{fmt.Errorf(format, args...)} }

// goal is what the study is for.
type goal struct {
	objective  objectives.Objective
	slos       []objectives.SLO
	guardRails bool
}

func readGoal(space *spaces.Space, options Options) (g goal, err error) {
	ownMetrics := space.Measure != ""
	g.guardRails = space.GuardRails && !options.NoGuardRails
	switch {
	case options.Objective != "":
		if g.objective, err = objectives.Parse(options.Objective, ownMetrics); err != nil {
			return g, inputErrorf("--objective: %w", withSuggestion(err))
		}
	case space.Objective.Value != "":
		if g.objective, err = objectives.Parse(space.Objective.Value, ownMetrics); err != nil {
			return g, space.Errorf(space.Objective.Line, "objective: %w", withSuggestion(err))
		}
	default:
		return g, inputErrorf("name what to improve, as in --objective p99-ttft or --objective throughput")
	}
	for _, setting := range space.SLOs {
		slo, err := objectives.ParseSLO(setting.Value, ownMetrics)
		if err != nil {
			return g, space.Errorf(setting.Line, "%w", withSuggestion(err))
		}
		g.slos = append(g.slos, slo)
	}
	var flagged []objectives.SLO
	for _, text := range options.SLOs {
		slo, err := objectives.ParseSLO(text, ownMetrics)
		if err != nil {
			return g, inputErrorf("--slo: %w", withSuggestion(err))
		}
		g.slos = slices.DeleteFunc(g.slos, func(s objectives.SLO) bool { return s.Metric == slo.Metric && s.Op[0] == slo.Op[0] })
		flagged = append(flagged, slo)
	}
	g.slos = append(g.slos, flagged...)
	return g, nil
}

// limits are the SLOs and, once there is a baseline to set them by, the guard rails.
func (g goal) limits(baseline objectives.Metrics) []objectives.SLO {
	if !g.guardRails {
		return g.slos
	}
	return slices.Concat(g.slos, objectives.GuardRails(g.objective, g.slos, baseline))
}

// metrics lists what every trial must measure.
func (g goal) metrics() []string {
	names := []string{g.objective.Metric}
	for _, slo := range g.slos {
		names = append(names, slo.Metric)
	}
	return names
}

func withSuggestion(err error) error {
	var unknown *objectives.UnknownMetricError
	if !errors.As(err, &unknown) {
		return err
	}
	if hint := spaces.DidYouMean(unknown.Name, unknown.Known); hint != "" {
		return fmt.Errorf("%w%s", err, hint)
	}
	return fmt.Errorf("%w; the metrics are %s", err, strings.Join(unknown.Known, ", "))
}

func readWorkload(space *spaces.Space, flags workload.Spec) (workload.Spec, error) {
	var spec workload.Spec
	var keys []string
	for _, key := range workload.Keys() {
		keys = append(keys, key.Name)
	}
	for _, setting := range space.Workload {
		if !slices.Contains(keys, setting.Key) {
			return spec, space.Errorf(setting.Line, "unknown key %q in workload%s", setting.Key, spaces.DidYouMean(setting.Key, keys))
		}
		err := spec.Set(setting.Key, setting.Value)
		if err != nil {
			return spec, space.Errorf(setting.Line, "workload: %w", err)
		}
	}
	if err := spec.Validate(); err != nil {
		return spec, space.Errorf(space.Workload[0].Line, "workload: %w", err)
	}
	spec = spec.Override(flags)
	if err := spec.Validate(); err != nil {
		return spec, &InputError{err}
	}
	return spec, nil
}

func checkSampler(name string) error {
	if known := search.Samplers(); name != "" && !slices.Contains(known, name) {
		return inputErrorf("--sampler: %q is none of %s%s", name, strings.Join(known, ", "), spaces.DidYouMean(name, known))
	}
	return nil
}
