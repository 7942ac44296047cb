package study

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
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

// Comparison is confirmation alone: two commands, and no search.
type Comparison struct {
	*Study
	first, second candidate
}

// PrepareComparison checks two commands. Options.Dir is left empty: every comparison is made afresh.
func PrepareComparison(ctx context.Context, commands [2]string, options Options, log hclog.Logger) (*Comparison, error) {
	var sides [2]*spaces.Space
	for i, name := range []string{"the first command", "the second command"} {
		var err error
		if sides[i], err = spaces.FromCommand(name, commands[i], os.Environ()); err != nil {
			return nil, err
		}
	}
	// The command line is stored, and a secret within one of its words is known only to that word's space.
	options.Args = slices.Clone(options.Args)
	for n, word := range options.Args {
		if i := slices.Index(commands[:], word); i >= 0 && len(sides[i].Secrets) > 0 {
			options.Args[n] = sides[i].Command.Shell(sides[i].Secrets)
		}
	}
	return prepareSides(ctx, sides, options, log)
}

// PrepareRecheck compares a study's baseline and winner again, under the load and limits that it had.
func PrepareRecheck(ctx context.Context, dir string, options Options, log hclog.Logger) (*Comparison, error) {
	old, err := store.Read(dir)
	if err != nil {
		return nil, err
	}
	baseline, winner := old.Result()
	outcome := old.Study.Outcome
	if outcome.Confirmation == nil && !outcome.Feasible || outcome.Confirmation != nil && outcome.Confirmation.Verdict == record.Infeasible {
		return nil, inputErrorf("the study in %s has no winner: nothing met its limits", dir)
	}
	if baseline.Command == winner.Command && baseline.Params.String() == winner.Params.String() {
		return nil, inputErrorf("the study in %s has no winner but its baseline", dir)
	}
	options.stored = old
	var sides [2]*spaces.Space
	for i, side := range []record.Configuration{baseline, winner} {
		if sides[i], err = sideOf(old, side); err != nil {
			return nil, err
		}
	}
	c, err := prepareSides(ctx, sides, options, log)
	if err == nil {
		c.first.config, c.second.config = baseline.Params, winner.Params
	}
	return c, err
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
		rebuilt, err := commandOf(old, side)
		if err == nil {
			rebuilt.Measure = space.Measure
			maps.Copy(rebuilt.Secrets, space.Secrets)
		}
		return rebuilt, err
	}
	return commandOf(old, side)
}

func commandOf(old *record.Snapshot, side record.Configuration) (*spaces.Space, error) {
	command := side.Command
	for _, t := range old.Trials {
		if t.Command == side.Command {
			command = cmp.Or(t.Template, command)
		}
	}
	space, err := spaces.FromCommand("the study's command", command, os.Environ())
	if err == nil {
		space.Engine.Value, _, _ = strings.Cut(old.Study.Engine, " ")
		space.Model, space.Timeouts = old.Study.Model, cmp.Or(old.Study.Timeouts, space.Timeouts)
	}
	return space, err
}

func prepareSides(ctx context.Context, sides [2]*spaces.Space, options Options, log hclog.Logger) (*Comparison, error) {
	options.Space, options.Trials = sides[0].File, 1
	second := &Study{options: options, log: log, space: sides[1]}
	server, err := second.readSpace()
	if err != nil {
		return nil, err
	}
	options.Dir = filepath.Join(DefaultRoot, fmt.Sprintf("%s%s-%d", ComparisonPrefix, time.Now().Format("20060102-150405"), os.Getpid()))
	s, err := prepare(ctx, sides[0], options, log, func(host worker.Host) error { return second.inspect(ctx, server, host) })
	if err != nil {
		return nil, err
	}
	s.notes, s.state.Study.Compared = append(s.notes, second.notes...), true
	s.state.Study.Variables = slices.Compact(slices.Sorted(slices.Values(append(s.state.Study.Variables, variablesOf(second.space)...))))
	c := &Comparison{Study: s, first: s.ownCommand(0), second: second.ownCommand(0)}
	if err := s.pool.CheckGPUCount(c.second.want()); err != nil {
		s.Close()
		return nil, errors.Join(fmt.Errorf("%s: %w", sides[1].File, err), os.RemoveAll(options.Dir))
	}
	return c, nil
}

// Plan says what the comparison will do, as labelled lines.
func (c *Comparison) Plan() [][2]string {
	describe := func(side candidate) string { return cmp.Or(side.shell(), side.config.String()) }
	return [][2]string{
		{"Logs", c.state.Dir}, {"First", describe(c.first)}, {"Second", describe(c.second)}, {"Objective", c.goal.String()},
		{"Workload", c.describeWorkload()}, {"Launches", fmt.Sprintf("one to fix the load, then %d pairs", c.options.Confirm)},
		{"Notes", strings.Join(c.notes, "; ")},
	}
}

// Run launches the first command to fix the load, and then the pairs.
func (c *Comparison) Run(ctx context.Context, observer Observer) error {
	return c.run(ctx, observer, func(ctx context.Context) (err error) {
		outcome := &c.state.Study.Outcome
		if _, err = c.launch(ctx, c.first); err == nil && outcome.Baseline != 0 {
			var pairs contest
			pairs, err = c.runPairs(ctx, c.first, c.second)
			outcome.Confirmation = c.weigh(pairs, c.first, c.second)
			outcome.Confirmation.Verdict = comparedVerdict(outcome.Confirmation)
		}
		if errors.Is(err, errOutOfTime) || err == nil {
			outcome.Ended, err = "the comparison is over", nil
		}
		return err
	})
}

func comparedVerdict(proof *record.Confirmation) record.Verdict {
	better, worse := direction(proof)
	switch fit, firstFit := len(proof.Unmet) == 0, len(proof.BaselineUnmet) == 0; {
	case proof.FinalistFailed:
		return record.Regressed
	case fit && !firstFit:
		return record.Improved
	case !fit && firstFit, worse && !better:
		return record.Regressed
	case better && !worse:
		return record.Improved
	}
	return record.NoDifference
}
