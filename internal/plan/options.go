package plan

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"autotune/internal/record"
	"autotune/internal/worker"
	"autotune/internal/workload"
	"autotune/search"
	"autotune/spaces"
)

const (
	// A sequential confirmation takes from MinPairs to MaxPairs pairs of launches, and plans for DefaultPairs.
	MinPairs, MaxPairs = 3, 10
	DefaultPairs       = 5
	defaultBudget      = 40
	defaultSeed        = 1
)

// Options are a study's flags. They override the space file.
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
	Confirm                int  // pairs
	Sequential             bool // Confirm is only what to plan for
	Try                    []string
	KeepFlags, NoEarlyStop bool
	NoOutputCheck          bool
	NoPrediction           bool
	WarmStart              string
	Deadline               time.Time
	Workers                worker.Options

	OpenBackend func(context.Context, worker.Options, worker.Setup) (worker.Backend, []worker.Host, error)

	Release string   // autotune's
	Args    []string // its command line

	// AssumedGPUBytes, if positive, is the memory of each GPU in place of this machine's.
	AssumedGPUBytes uint64
	AssumedGPUName  string
	SpaceText       []byte // if not nil, it stands for the content of the file Space

	noObjective bool             // a check may go without
	stored      *record.Snapshot // an earlier study, whose goal and load stand where the flags name none
	resumed     *record.Snapshot // the study that this one goes on with
}

// MostPairs is how many pairs one finalist may get.
func (o Options) MostPairs() int {
	if o.Sequential {
		return MaxPairs
	}
	return o.Confirm
}

// InputError is a fault in what the user asked for.
type InputError struct{ Err error }

func (e *InputError) Error() string { return e.Err.Error() }
func (e *InputError) Unwrap() error { return e.Err }

// InputErrorf makes an [InputError].
func InputErrorf(format string, args ...any) error { return &InputError{fmt.Errorf(format, args...)} }

func checkSampler(name string) error {
	if known := search.Samplers(); name != "" && !slices.Contains(known, name) {
		return InputErrorf("--sampler: %q is not one of %s%s", name, strings.Join(known, ", "), spaces.DidYouMean(name, known))
	}
	return nil
}

func (o Options) loadSpace(environ []string) (*spaces.Space, error) {
	if o.SpaceText != nil {
		return spaces.Parse(o.Space, o.SpaceText, environ)
	}
	return spaces.Load(o.Space, environ)
}
