package engine

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/google/renameio/v2"
	"github.com/hashicorp/go-hclog"

	"autotune/internal/container"
	"autotune/internal/termtext"
	"autotune/probe"
	"autotune/spaces"
)

const (
	// Python engines import torch before they print anything.
	engineTimeout = 3 * time.Minute
	// A script of the user's may ignore its arguments and start a server, which must not hold the study up.
	scriptTimeout = 30 * time.Second
	// Only a slow help is cached: a quick one is better read afresh.
	cacheHelpAfter = 3 * time.Second
)

// Machine is where an engine is installed.
type Machine struct {
	Environ  []string
	Host     probe.Host
	GPUs     []probe.GPU
	Programs Programs
	Name     string // of another machine than this
	CacheDir string // empty for no cache
	NoPull   bool   // an image that is not here is not fetched
	Log      hclog.Logger
}

// Adapt finds the program of a space's command, reads its version and help, and adapts a copy of the space to them.
// The command is to run on the other machines too. A [spaces.Error] is a fault in the space; Installed is nil only
// if the engine could not be run.
func (e *Engine) Adapt(ctx context.Context, space *spaces.Space, machine Machine, others ...Machine) (Adapted, error) {
	space = withPython(ctx, space, append([]Machine{machine}, others...))
	in := e.Defaults(machine.Environ)
	p, err := in.findProgram(ctx, space, machine)
	if err != nil {
		return Adapted{}, err
	}
	p.pullImage(ctx)
	if e.CLI.Help != nil {
		in.introspect(ctx, p)
	}
	if err := context.Cause(ctx); err != nil {
		return Adapted{}, err
	}
	if p.clientError != "" {
		return Adapted{}, space.Errorf(space.CommandLine, "cannot run the image: %s", space.Secrets.Masker(machine.Environ).Replace(p.clientError))
	}
	return in.adapt(space, machine, func(flag string) (string, error) {
		if !in.Lists(strings.TrimLeft(flag, "-")) {
			return "", fmt.Errorf("%s has no %s", e.Name, flag)
		}
		return p.output(ctx, append(slices.Clone(p.args), flag))
	})
}

// AdaptIfInstalled is [Engine.Adapt], but an engine that is absent or prints no help is only a warning.
func (e *Engine) AdaptIfInstalled(ctx context.Context, space *spaces.Space, machine Machine) (Adapted, error) {
	const unchecked = ", so no flag's name or value is checked"
	adapted, err := e.Adapt(ctx, space, machine)
	if errors.As(err, new(notFoundError)) {
		adapted, err = e.AdaptToDefaults(space, machine)
		adapted.unchecked = []Note{{fmt.Sprintf("%q is not installed, or not on PATH%s", space.Command.Args[0], unchecked), true}}
	} else if err == nil && adapted.help == nil && e.CLI.Help != nil {
		adapted.unchecked = []Note{{e.Name + " is not installed, or printed no help" + unchecked, true}}
	}
	adapted.Notes = slices.Concat(adapted.unchecked, adapted.Notes)
	return adapted, err
}

// AdaptToDefaults adapts a copy of a space to the engine as far as it is known without running it.
func (e *Engine) AdaptToDefaults(space *spaces.Space, machine Machine) (Adapted, error) {
	return e.Defaults(machine.Environ).adapt(space, machine, func(string) (string, error) { return "", errors.New("not installed") })
}

// VersionOn returns the version that a further machine has, or "" if it would not say.
func (in *Installed) VersionOn(ctx context.Context, space *spaces.Space, machine Machine) (string, error) {
	p, err := in.findProgram(ctx, space, machine)
	if err != nil {
		return "", err
	}
	if p.pullImage(ctx); in.Version == "" {
		return "", context.Cause(ctx)
	}
	p.timeout = engineTimeout
	return in.readVersion(ctx, p), context.Cause(ctx)
}

// withPython returns a space that runs python3 if it may be adapted and some machine has only that.
func withPython(ctx context.Context, space *spaces.Space, machines []Machine) *spaces.Space {
	if !space.Adapt || space.Command.Args[0] != "python" {
		return space
	}
	for _, machine := range machines {
		has := func(program string) bool {
			_, err := machine.Programs.LookPath(ctx, program, slices.Concat(machine.Environ, space.Command.Reveal(space.Secrets).Env))
			return err == nil
		}
		if !has("python") && has("python3") {
			space = space.Clone()
			space.Command.Args[0] = "python3"
			break
		}
	}
	return space
}

type notFoundError struct{ error }

func (e notFoundError) Unwrap() error { return e.error }

func (in *Installed) findProgram(ctx context.Context, space *spaces.Space, machine Machine) (*program, error) {
	command, name := container.PassEnv(space.Command).Reveal(space.Secrets), space.Command.Args[0]
	p := &program{machine: machine, args: command.Args[:in.FlagsStart(command.Args)], env: slices.Concat(machine.Environ, command.Env), timeout: scriptTimeout}
	var err error
	switch p.path, err = machine.Programs.LookPath(ctx, name, p.env); {
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case err != nil && machine.Name != "":
		return nil, space.Errorf(space.CommandLine, "cannot run %q on %s: install it there, or give its full path (%w)", name, machine.Name, notFoundError{err})
	case err != nil:
		return nil, space.Errorf(space.CommandLine, "cannot run %q: install it, or activate its environment (%w)", name, notFoundError{err})
	}
	return p, nil
}

func (in *Installed) introspect(ctx context.Context, p *program) {
	p.machine.Log.Info("reading the engine's version and flags", "engine", in.Name)
	var help string
	if _, isEngine := in.locate(p.args); isEngine {
		p.timeout = engineTimeout
		in.Version = in.readVersion(ctx, p)
		help = in.readHelp(ctx, p)
	} else if help = in.readHelp(ctx, p); help != "" {
		in.Version = in.readVersion(ctx, p)
	}
	if help != "" {
		in.help = parseHelp(in.CLI.Help, help)
	} else if ctx.Err() == nil && p.clientError == "" {
		p.machine.Log.Warn("could not read the engine's help, so its flags are not checked", "engine", in.Name)
	}
}

func (in *Installed) readVersion(ctx context.Context, p *program) string {
	args := in.CLI.VersionArgs(p.args)
	if run, ok := container.Parse(p.args); ok {
		inner := run.Inner()
		if len(inner) == 0 && in.Image.Python {
			run, inner = run.With("--entrypoint", "python3"), []string{"python3", "-m", in.Name}
		}
		args = run.WithInner(spaces.Command{Args: in.CLI.VersionArgs(inner)}).Argv()
	}
	output, err := p.output(ctx, args)
	versionLine := regexp.MustCompile(`(?m)^(?:[\w.]*[ ]?version:? *|` + regexp.QuoteMeta(in.Name) + ` )?(v?\d+(?:\.\d[\w.+-]*)?(?: \(\w+\))?)\s*$`)
	if match := versionLine.FindStringSubmatch(output); err == nil && match != nil {
		return match[1]
	}
	return ""
}

func (in *Installed) readHelp(ctx context.Context, p *program) string {
	cache := p.cachePath(in.Version)
	if cached, _ := os.ReadFile(cache); len(cached) > 0 {
		return string(cached)
	}
	for _, flag := range in.CLI.HelpFlags {
		begun := time.Now()
		help, err := p.output(ctx, append(slices.Clone(p.args), flag))
		if flags := parseHelp(in.CLI.Help, help); err != nil || flags["port"].flag.ID == "" {
			p.machine.Log.Debug("no help", "flag", flag, "error", err)
			if time.Since(begun) >= p.timeout {
				break
			}
			continue
		}
		if cache != "" && time.Since(begun) > cacheHelpAfter && os.MkdirAll(filepath.Dir(cache), 0o700) == nil {
			_ = renameio.WriteFile(cache, []byte(help), 0o600) // only a later start is slower without it
		}
		return help
	}
	return ""
}

// program runs an engine for what it prints.
type program struct {
	machine Machine
	path    string
	args    []string // up to the engine's own arguments
	env     []string
	timeout time.Duration

	clientError string // why no container could be started
}

// pullImage fetches an image that is not here, for as long as that takes. If it fails, running the image says why.
func (p *program) pullImage(ctx context.Context) {
	run, inContainer := container.Parse(p.args)
	if !inContainer || p.machine.NoPull || run.Value("pull") == "never" {
		return
	}
	inspect, pull := run.PullArgs()
	if _, _, err := p.machine.Programs.Output(ctx, inspect, p.env, scriptTimeout); err != nil || run.Value("pull") == "always" {
		p.machine.Log.Info("pulling the container's image, which may take a long time")
		_, _, _ = p.machine.Programs.Output(ctx, pull, p.env, math.MaxInt64)
	}
}

func (p *program) cachePath(version string) string {
	if version == "" || p.machine.CacheDir == "" {
		return ""
	}
	key := sha256.Sum256([]byte(strings.Join(append([]string{p.path, version}, p.args...), "\x00")))
	return filepath.Join(p.machine.CacheDir, fmt.Sprintf("help-%x.txt", key[:12]))
}

// plainOutput keeps output from being paged, coloured or wrapped.
var plainOutput = []string{"PAGER=cat", "NO_COLOR=1", "COLUMNS=200"}

func (p *program) output(ctx context.Context, args []string) (string, error) {
	env := slices.Concat(p.env, plainOutput)
	run, inContainer := container.Parse(args)
	if !inContainer {
		output, _, err := p.machine.Programs.Output(ctx, args, env, p.timeout)
		return output, err
	}
	if p.clientError != "" {
		return "", errors.New(p.clientError)
	}
	// With --rm it goes by itself once it has answered, whatever becomes of us.
	if run = run.Attached().With("--rm"); p.machine.NoPull {
		run = run.Without("pull").With("--pull=never")
	}
	run, owned := run.WithEnv(plainOutput...).Own(p.env)
	output, status, err := p.machine.Programs.Output(ctx, run.Argv(), env, p.timeout)
	if status == container.ClientFailed {
		p.clientError = cmp.Or(termtext.Printable(container.ClientError(output)), err.Error())
	} else if err != nil {
		_, _, _ = p.machine.Programs.Output(context.WithoutCancel(ctx), owned.RemoveArgs(), p.env, container.RemoveTimeout) // it has mostly gone by itself
	}
	return output, err
}
