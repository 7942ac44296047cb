package plan

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"

	"autotune/internal/record"
	"autotune/internal/store"
	"autotune/internal/worker"
	"autotune/spaces"
)

// ComparisonPrefix begins the name of the folder that holds a comparison's launches and logs.
const ComparisonPrefix = "compared-"

// NewComparison plans the confirmation of two commands. Options.Dir is left empty: every comparison is made afresh.
func NewComparison(ctx context.Context, commands [2]string, options Options, log hclog.Logger) (*Plan, *worker.Pool, error) {
	var sides [2]*spaces.Space
	for i, name := range []string{"the first command", "the second command"} {
		var err error
		if sides[i], err = spaces.FromCommand(name, commands[i], os.Environ()); err != nil {
			return nil, nil, err
		}
	}
	// The command line is stored, and a secret within one of its words is known only to that word's space.
	options.Args = slices.Clone(options.Args)
	for n, word := range options.Args {
		if i := slices.Index(commands[:], word); i >= 0 && len(sides[i].Secrets) > 0 {
			options.Args[n] = sides[i].Command.Shell(sides[i].Secrets)
		}
	}
	return planner{options: options, log: log}.compare(ctx, sides)
}

// NewRecheck plans to compare a study's baseline and winner again, under the load and limits that it had.
func NewRecheck(ctx context.Context, dir string, options Options, log hclog.Logger) (*Plan, *worker.Pool, error) {
	old, err := store.Read(dir)
	if err != nil {
		return nil, nil, err
	}
	baseline, winner := old.Result()
	outcome := old.Study.Outcome
	if outcome.Confirmation == nil && !outcome.Feasible || outcome.Confirmation != nil && outcome.Confirmation.Verdict == record.Infeasible {
		return nil, nil, InputErrorf("the study in %s has no winner: no trial met its limits", dir)
	}
	if baseline.Command == winner.Command && baseline.Params.String() == winner.Params.String() {
		return nil, nil, InputErrorf("the study in %s has no winner: no trial beat its baseline", dir)
	}
	options.stored = old
	var sides [2]*spaces.Space
	for i, side := range []record.Configuration{baseline, winner} {
		if sides[i], err = sideOf(old, side); err != nil {
			return nil, nil, err
		}
	}
	if err := addQualityCommand(sides[0], old.Study); err != nil && !options.NoQualityCheck {
		return nil, nil, err
	}
	p, pool, err := planner{options: options, log: log}.compare(ctx, sides)
	if err == nil {
		p.Baseline.Config, p.Second.Config = baseline.Params, winner.Params
	}
	return p, pool, err
}

// sideOf rebuilds a stored configuration's command. A measure command is not stored, so it is read from the space.
func sideOf(old *record.Snapshot, side record.Configuration) (*spaces.Space, error) {
	study := old.Study
	if study.Identity[measureKey] != "" {
		space, err := spaces.Load(study.SpacePath, os.Environ())
		if err != nil {
			return nil, fmt.Errorf("the study's measure command is in its space file: %w", err)
		}
		if side.Command == "" {
			space.Command, space.Params = space.Render(nil, side.Params), nil
			return space, nil
		}
		rebuilt, err := commandIn(os.Environ(), old, side)
		if err == nil {
			rebuilt.Measure = space.Measure
			maps.Copy(rebuilt.Secrets, space.Secrets)
		}
		return rebuilt, err
	}
	return commandIn(os.Environ(), old, side)
}

func commandIn(environ []string, old *record.Snapshot, side record.Configuration) (*spaces.Space, error) {
	command := side.Command
	for _, t := range old.Trials {
		if t.Command == side.Command {
			command = cmp.Or(t.Template, command)
		}
	}
	space, err := spaces.FromCommand("the study's command", command, environ)
	if err == nil {
		if space.Engine.Value, _, _ = strings.Cut(old.Study.Engine, " "); strings.Contains(old.Study.Engine, ", ") {
			space.Engine.Value = "" // of several, the command shows which
		}
		space.Model, space.Timeouts = old.Study.Model, cmp.Or(old.Study.Timeouts, space.Timeouts)
		// Another checkpoint or engine would refuse requests for the baseline's model.
		if first := old.Baseline(); first != nil && !space.Command.Holds(space.Model) && (strings.Contains(first.Command, space.Model) || !side.Params["engine"].Equal(first.Params["engine"])) {
			space.Model = ""
		}
	}
	return space, err
}

func (b planner) compare(ctx context.Context, sides [2]*spaces.Space) (*Plan, *worker.Pool, error) {
	b.options.Space, b.options.Trials = sides[0].File, 1
	if o := &b.options; o.NoOutputCheck && !o.NoQualityCheck { // the answers are expected to differ, as two models' do
		o.MaxQualityLoss = cmp.Or(o.MaxQualityLoss, "100%")
	}
	b.options.Dir = filepath.Join(DefaultRoot, fmt.Sprintf("%s%s-%d", ComparisonPrefix, time.Now().Format("20060102-150405"), os.Getpid()))
	second, err := b.read(sides[1])
	if err != nil {
		return nil, nil, err
	}
	p, err := b.read(sides[0])
	if err != nil {
		return nil, nil, err
	}
	pool, err := b.survey(ctx, p, second)
	if err != nil {
		return nil, nil, err
	}
	if err := p.checkGPUMetrics(); err != nil {
		return nil, nil, err
	}
	if err := pool.CheckGPUCount(second.Baseline.Request()); err != nil {
		return nil, nil, fmt.Errorf("%s: %w", sides[1].File, err)
	}
	p.Second, p.changes, p.warnings = &second.Baseline, append(p.changes, second.changes...), append(p.warnings, second.warnings...)
	return p, pool, nil
}

// Earlier is the study whose winner a comparison checks again, or nil.
func (p *Plan) Earlier() *record.Snapshot { return p.Options.stored }

// SameLoadAsEarlier reports whether the flags leave that study's load as it was.
func (p *Plan) SameLoadAsEarlier() bool { return reflect.ValueOf(p.Options.Workload).IsZero() }
