// Package study is the loop: check the space, measure the baseline, search, confirm, and keep the store up to date.
//
// Every decision is made from the stored trials, and every intent is stored before it is acted on. So a run that is
// killed at any point goes on, when it is repeated, as if it had not been.
package study

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"autotune/internal/record"
	"autotune/internal/worker"
	"autotune/internal/workload"
	"autotune/probe"
	"autotune/search"
	"autotune/spaces"
)

const (
	// DefaultPairs is how many pairs of launches confirm a gain.
	DefaultPairs  = 5
	defaultBudget = 40
	defaultSeed   = 1
)

// Options are a study's flags. Where they and the space file both speak, they win.
type Options struct {
	Space, Model, Dir      string
	Objective              string
	SLOs                   []string // in addition to the file's; one on the same metric and side replaces the file's
	NoGuardRails           bool
	Workload               workload.Spec
	Sampler                string
	Seed                   *uint64
	Lossless               bool
	Trials                 int
	Confirm                int // pairs
	KeepFlags, NoEarlyStop bool
	NoOutputCheck          bool
	WarmStart              string
	Deadline               time.Time
	Workers                worker.Options

	Release string   // autotune's
	Args    []string // its command line

	SpaceText []byte // if not nil, it stands for the content of the file Space
	// Strangers, if not nil, is asked after each trial how others use its GPUs. "" means that none do.
	Strangers func(used []probe.Usage) string

	stayHere bool             // other machines are not reached
	stored   *record.Snapshot // an earlier study, whose goal and load stand where the flags name none
}

// InputError is a fault in what the user asked for.
type InputError struct{ Err error }

func (e *InputError) Error() string { return e.Err.Error() }
func (e *InputError) Unwrap() error { return e.Err }

func inputErrorf(format string, args ...any) error { return &InputError{fmt.Errorf(format, args...)} }

func readWorkload(space *spaces.Space, options Options) (workload.Spec, error) {
	var spec workload.Spec
	var keys []string
	for _, key := range workload.Keys() {
		keys = append(keys, key.Name)
	}
	for _, setting := range space.Workload {
		if !slices.Contains(keys, setting.Key) {
			return spec, space.Errorf(setting.Line, "unknown key %q in workload%s", setting.Key, spaces.DidYouMean(setting.Key, keys))
		}
		set := func(value string) error { return spec.Set(setting.Key, value) }
		if setting.Key == "preset" { // "workload: NAME" may name a file too
			set = spec.Choose
		}
		if (setting.Key == "preset" && !slices.Contains(workload.Presets(), setting.Value)) || setting.Key == "file" {
			setting.Value = besideSpace(space, setting.Value)
		}
		if err := set(setting.Value); err != nil {
			return spec, space.Errorf(setting.Line, "workload: %w", err)
		}
	}
	if err := spec.Validate(); err != nil {
		return spec, space.Errorf(space.Workload[0].Line, "workload: %w", err)
	}
	if old := options.stored; old != nil {
		if calibration := old.Trial(old.Study.Outcome.Baseline).Calibration; calibration != nil {
			spec = calibration.Spec
			spec.Fitted = nil // the engine may count differently now
		}
	}
	spec, err := spec.Override(options.Workload).Resolve("")
	if err != nil {
		return spec, &InputError{err}
	}
	return hideSecrets(spec, space)
}

// besideSpace finds a file that a space names in the space's own folder, if it is there.
func besideSpace(space *spaces.Space, name string) string {
	beside := filepath.Join(filepath.Dir(space.File), name)
	if _, err := os.Stat(beside); err != nil || filepath.IsAbs(name) {
		return name
	}
	return beside
}

func checkSampler(name string) error {
	if known := search.Samplers(); name != "" && !slices.Contains(known, name) {
		return inputErrorf("--sampler: %q is none of %s%s", name, strings.Join(known, ", "), spaces.DidYouMean(name, known))
	}
	return nil
}
