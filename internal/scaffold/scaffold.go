// Package scaffold writes a space for a launch command that a user already has.
//
// It reads the command as people paste it, and never runs any of it but the engine's own help. The space's baseline is
// that command, less what only a shell needs.
package scaffold

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"autotune/internal/container"
	"autotune/internal/engine"
	"autotune/probe"
	"autotune/spaces"
)

// MaxInputBytes bounds what is read. The command within it has the limit of a space's command.
const MaxInputBytes = 1 << 20

// Options are what the user says besides the command, and the machine that is asked about it.
type Options struct {
	Engine, Objective string
	Models, SLOs      []string
	Load              Load

	Machine engine.Machine // with no Programs, no installed engine is asked
	GPUs    []probe.GPU
	// Inspect allows running the command's wrapper, script or container to read the engine's help.
	Inspect bool
}

// Result is a space file, and what its user should know.
type Result struct {
	Text  []byte
	Notes []string
}

// Write makes a space from a pasted command or a deployment's file; name is for messages.
// A [spaces.Error] is a fault in the input.
func Write(ctx context.Context, name string, input []byte, options Options) (Result, error) {
	r := &reader{name: name, environ: slices.Clone(options.Machine.Environ), engineName: options.Engine, mayRunAnything: options.Inspect}
	space, err := r.read(input)
	if err != nil {
		return Result{}, err
	}
	space.Engine.Value = options.Engine
	server, space, err := engine.ForSpace(space)
	if err != nil {
		return Result{}, err
	}
	installed, err := r.inspect(ctx, server, space, options.Machine)
	if err != nil {
		return Result{}, err
	}
	if err := r.inlineOverrulingConfig(space, installed, options); err != nil {
		return Result{}, err
	}
	if err := placeModel(space, installed, cmp.Or(options.Models...)); err != nil {
		return Result{}, err
	}
	text, err := writeSpace(space, installed, options)
	if err != nil {
		return Result{}, err
	}
	r.notes = append(r.notes, installed.Warnings(space)...)
	if names := variablesOf(space); len(names) > 0 {
		r.notef("the space has no value for %s: export before a study", strings.Join(names, ", "))
	}
	return Result{Text: text, Notes: r.notes}, checkRoundTrip(text, space, installed)
}

// inspect asks the installed engine, and does without one that cannot be run here.
func (r *reader) inspect(ctx context.Context, server *engine.Engine, space *spaces.Space, machine engine.Machine) (*engine.Installed, error) {
	if machine.Programs == nil {
		return server.Defaults(machine.Environ), nil
	}
	if !r.mayRunAnything && server.CLI.Help != nil && !server.RunsDirectly(space.Command) {
		r.notef("the engine is behind %s, which is not run, so flags are checked only when a study starts; --inspect runs it to read the engine's help", space.Command.Args[0])
		return server.Defaults(machine.Environ), nil
	}
	machine.NoPull = true
	adapted, err := server.Adapt(ctx, space, machine) // its space is not used: the command is written as it was pasted
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	} else if adapted.Installed == nil {
		r.notef("%s cannot be run here, so flags are checked only when a study starts", space.Command.Args[0])
		machine.Log.Debug("no engine", "error", err)
		return server.Defaults(machine.Environ), nil
	}
	return adapted.Installed, nil
}

// placeModel puts {model} where the command names its model, so that a study's --model can name another.
func placeModel(space *spaces.Space, installed *engine.Installed, wanted string) error {
	own, args := installed.Read(space.Command).Model(), space.Command.Args
	isPlain := !strings.ContainsAny(own, "$~") // a space's model is expanded again
	if own != "" && (isPlain || wanted != "") && !space.Command.Holds(engine.ModelPlaceholder) {
		for i := installed.FlagsStart(args); i < len(args); i++ {
			before, found := strings.CutSuffix(args[i], own)
			if !found || before != "" && !strings.HasSuffix(before, "=") {
				continue
			}
			placed := spaces.Command{Args: slices.Clone(args), Env: space.Command.Env}
			// Another flag, such as the served name, may have the same value.
			if placed.Args[i] = before + engine.ModelPlaceholder; installed.Read(placed).Model() == engine.ModelPlaceholder {
				space.Command, space.Model = placed, own
				break
			}
		}
	}
	if wanted == "" {
		return nil
	}
	if space.Model = space.Secrets.Hide(wanted); !space.Command.Holds(engine.ModelPlaceholder) && installed.RequestModel(space) == "" {
		return space.Errorf(space.CommandLine, "--model cannot be applied, as the command has no model; write {model} where it belongs")
	}
	return nil
}

// variablesOf lists the variables that the command leaves to the environment of a study.
func variablesOf(space *spaces.Space) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(space.Secrets)), func(name string) bool { return !space.Command.Holds("${" + name + "}") })
}

// checkRoundTrip makes sure that no space is handed over whose baseline is another command.
func checkRoundTrip(text []byte, space *spaces.Space, installed *engine.Installed) error {
	var environ []string
	standIns := spaces.Secrets{}
	for name := range space.Secrets {
		standIns[name] = "value-of-" + name
		environ = append(environ, name+"="+standIns[name])
	}
	written, err := spaces.Parse("the space for it", text, environ)
	if err != nil {
		return space.Errorf(space.CommandLine, "%w", err)
	}
	baseline, _ := written.Baseline(installed)
	got, want := baseline.Reveal(written.Secrets), space.Command.Reveal(standIns)
	if !slices.Equal(got.Args, want.Args) || !slices.Equal(got.Env, want.Env) {
		return space.Errorf(space.CommandLine, "a space file cannot hold this command as it is; put it in a script that passes its arguments on")
	}
	return nil
}

// reader turns an input into a space with nothing to tune.
type reader struct {
	name    string
	environ []string
	notes   []string

	engineName     string // as the user gave it
	mayRunAnything bool
	// config is the flags of a config file that is itself the input.
	config []string
	// pinnedLine, if set, is blamed for every fault: the text being read was made from what stands there.
	pinnedLine int
}

func (r *reader) notef(format string, args ...any) {
	if note := fmt.Sprintf(format, args...); !slices.Contains(r.notes, note) {
		r.notes = append(r.notes, note)
	}
}

func (r *reader) line(line int) int { return cmp.Or(r.pinnedLine, line) }

func (r *reader) errorf(line int, format string, args ...any) error {
	return &spaces.Error{File: r.name, Line: r.line(line), Err: fmt.Errorf(format, args...)}
}

func (r *reader) read(input []byte) (*spaces.Space, error) {
	text, err := r.decode(input)
	if err != nil {
		return nil, err
	}
	if text, err = r.scriptOf(text); err != nil {
		return nil, err
	}
	space, err := r.readScript(text)
	if err == nil {
		space, err = r.unwrapShell(space)
	}
	if err != nil {
		return nil, err
	}
	r.dropUnread(space)
	writeReferences(space)
	if r.config != nil {
		server, _, err := engine.ForSpace(space)
		if err != nil {
			return nil, err
		}
		return space, r.inline(space, server.Defaults(nil), r.config)
	}
	return space, nil
}

// dropUnread leaves out variables that a container never saw: in a space they would reach it.
func (r *reader) dropUnread(space *spaces.Space) {
	run, ok := container.Parse(space.Command.Args)
	if !ok {
		return
	}
	inside := spaces.Command{Env: run.Environ(nil)}
	space.Command.Env = slices.DeleteFunc(space.Command.Env, func(assignment string) bool {
		name, _, _ := strings.Cut(assignment, "=")
		if _, passed := inside.Getenv(name); !passed && !run.Reads(name) {
			r.notef("left out the variable %s, which the command does not pass to its container", name)
		}
		return !run.Reads(name)
	})
}
