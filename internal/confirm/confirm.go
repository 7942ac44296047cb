// Package confirm decides whether a finalist beats the baseline. The best of many noisy readings flatters it, so both
// are launched again, in pairs. It then drops the winner's flags that gain nothing.
//
// It keeps no state: a resumed study takes the same steps again, and its Launcher answers from the store.
package confirm

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/go-hclog"

	"autotune/internal/plan"
	"autotune/internal/record"
	"autotune/spaces"
)

const (
	// A finalist gives way to the next only if it fails or breaks a limit. Trying others after one that merely
	// gained too little would multiply the chance of a false win.
	maxFinalists = 3
	// With no baseline to fall back on, more are worth trying.
	maxFinalistsIfInfeasible = 10
)

// Launcher runs one launch, or the two of a pair, in turn on one worker. It stops after a finalist that fails.
// Its error is [plan.ErrOutOfTime] where they would not end before the deadline.
type Launcher interface {
	Launch(ctx context.Context, launches ...plan.Launch) ([]record.Trial, error)
}

// Confirmer compares commands with one baseline.
type Confirmer struct {
	Plan     *plan.Plan
	Launcher Launcher
	Baseline plan.Launch
	// Searched lists the trials before confirmation, the baseline's first.
	Searched []*record.Trial
	// Lossless is the search's best trial with no lossy setting that meets the limits, or nil.
	Lossless *record.Trial
	// LosslessSettled is a finalist for which an earlier run found nothing better than Lossless, or 0.
	LosslessSettled int
	// Damaging reports whether the quality checks so far keep some lossy settings from winning. It may be nil.
	Damaging func(lossy []string) bool
	// Model is nil where there is none with a good record.
	Model *Model
	Log   hclog.Logger
}

// Confirm tries the search trials that pick returns, given the configurations rejected so far, until one holds up.
// It returns nil if no finalist was launched.
func (c Confirmer) Confirm(ctx context.Context, pick func(rejected []spaces.Config) *record.Trial) (result *record.Confirmation, _ error) {
	var rejected, damaged []spaces.Config
	var notes []string
	for tested := 0; len(rejected) < maxFinalists || result.Verdict == record.Infeasible && len(rejected) < maxFinalistsIfInfeasible; {
		picked := pick(slices.Concat(rejected, damaged))
		if picked == nil {
			break
		}
		config, dropped := c.prune(picked.Params)
		finalist := c.finalist(config)
		c.Log.Info("confirming against the baseline", "trial", picked.Number)
		e, err := c.runPairs(ctx, finalist, finalistShare(tested))
		if err != nil {
			return nil, err
		}
		if e.damaged { // its speed was not judged, so it uses up neither a place nor any of the error budget
			damaged = append(damaged, picked.Params)
			continue
		}
		if len(e.pairs) == 0 && e.finalistFailed == nil {
			break // the deadline left no room
		}
		result = c.result(e, finalist)
		if result.Trial, result.Notes = picked.Number, slices.Concat(notes, result.Notes); !e.isRejected() {
			if result, err = c.refine(ctx, result, e, finalist); err == nil && result.Verdict == record.Improved {
				result.Ablations = append(result.Ablations, dropped...)
			}
			return result, err
		}
		if len(e.pairs) > 1 { // one that crashed sooner had no chance to win
			tested++
		}
		if dropped != nil { // the model may have been wrong to shorten it
			c.Model = nil
			continue
		}
		rejected = append(rejected, picked.Params)
		notes = append(notes, fmt.Sprintf("trial %d was rejected, as on fresh launches it failed %s", picked.Number, strings.Join(result.Unmet, " and ")))
		result.Notes = append(result.Notes, notes[len(notes)-1])
	}
	return result, nil
}

// refine shortens a winner's command, and finds a lossless alternative to it.
func (c Confirmer) refine(ctx context.Context, result *record.Confirmation, e evidence, finalist plan.Launch) (_ *record.Confirmation, err error) {
	if result.Verdict != record.Improved {
		return result, nil
	}
	if result, err = c.ablate(ctx, result, e.gains[0], finalist); err == nil && result.Lossy != nil && result.Trial != c.LosslessSettled {
		result.Lossless, err = c.measureLossless(ctx, result, finalist)
	}
	return result, err
}

// Compare says whether a second command is better than the baseline, worse or no different. With an error, it still
// returns what the pairs so far showed.
func (c Confirmer) Compare(ctx context.Context, second plan.Launch) (*record.Confirmation, error) {
	e, err := c.runPairs(ctx, second, 1)
	result := c.result(e, second)
	if earlier := c.Plan.Earlier(); earlier != nil {
		result.Recheck = c.recheck(e, earlier)
	}
	return result, err
}

// MeasureCurve launches a configuration once, for its curve alone. Another purpose makes another launch.
func (c Confirmer) MeasureCurve(ctx context.Context, config spaces.Config, purpose string) error {
	launch := c.Baseline
	if config.String() != launch.Config.String() {
		launch = c.finalist(config)
	}
	_, err := c.Launcher.Launch(ctx, withRole(launch, record.Role{Finalist: key(launch) + " " + purpose, Side: record.SideCurve, Pair: 1}))
	return err
}

// finalist leaves out of the command the flags that only repeat the engine's own defaults.
func (c Confirmer) finalist(config spaces.Config) plan.Launch {
	config = maps.Clone(config) // a trial of an earlier release may have parameters that its built-in space has lost
	maps.DeleteFunc(config, func(name string, _ spaces.Value) bool { return c.Plan.Space.Param(name) == nil })
	own, spelled := c.Plan.Baseline, maps.Clone(config)
	for _, p := range c.Plan.Space.Params {
		_, inCommand := p.In(own.Command, c.Plan.Dialect())
		if value, known := own.Config[p.Name]; known && !inCommand && value.Equal(config[p.Name]) {
			delete(spelled, p.Name)
		}
	}
	finalist := c.Plan.Launch(record.PhaseConfirm, spelled, c.Baseline.Context)
	finalist.Config, finalist.Stress = config, true
	return finalist
}
