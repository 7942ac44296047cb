package engine

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"

	"autotune/probe"
	"autotune/spaces"
)

const (
	// Python engines import torch before they print anything.
	questionTimeout = 3 * time.Minute
	// A script of the user's may ignore its arguments and start a server, which must not hold the study up.
	scriptTimeout = 30 * time.Second
	// Only a slow help is cached: a quick one is better read afresh.
	cacheHelpAfter = 3 * time.Second
	// The status with which a container client reports a failure of its own, or of its daemon.
	clientFailed = 125
)

// Machine is where an engine is installed.
type Machine struct {
	Environ  []string
	Host     probe.Host
	Programs Programs
	Name     string // of another machine than this
	CacheDir string // empty for no cache
	NoPull   bool   // an image that is not here is not fetched
	Log      hclog.Logger
}

// Inspect finds the program of a space's command, reads its version and help, and fits the space to them.
// The notes say what was changed. A [spaces.Error] is a fault in the space.
func (e *Engine) Inspect(ctx context.Context, space *spaces.Space, machine Machine) (*Installed, []string, error) {
	installed, q, err := e.find(ctx, space, machine)
	if err != nil {
		return nil, nil, err
	}
	if e.helpStyle != nil {
		installed.interview(ctx, q)
	}
	if err := context.Cause(ctx); err != nil {
		return nil, nil, err
	}
	if q.clientFault != "" {
		return nil, nil, space.Errorf(space.CommandLine, "cannot run the image: %s", space.Secrets.Masker(machine.Environ).Replace(q.clientFault))
	}
	a := adaptation{installed: installed, space: space, host: machine.Host}
	a.ask = func(flag string) (string, error) {
		if installed.help == nil || installed.lacks(strings.TrimLeft(flag, "-")) {
			return "", fmt.Errorf("%s has no %s", e.Name, flag)
		}
		return q.ask(ctx, append(slices.Clone(q.program), flag))
	}
	err = a.run()
	return installed, a.notes, err
}

// VersionOn returns the version that a further machine has, or "" if it would not say.
func (in *Installed) VersionOn(ctx context.Context, space *spaces.Space, machine Machine) (string, error) {
	_, q, err := in.find(ctx, space, machine)
	if err != nil || in.Version == "" {
		return "", err
	}
	q.timeout = questionTimeout
	return in.readVersion(ctx, q), context.Cause(ctx)
}

func (e *Engine) find(ctx context.Context, space *spaces.Space, machine Machine) (*Installed, *questioner, error) {
	installed := &Installed{Engine: e, environ: machine.Environ}
	command := passEnv(space.Command).Reveal(space.Secrets)
	q := &questioner{machine: machine, env: slices.Concat(machine.Environ, command.Env), timeout: scriptTimeout}
	args := space.Command.Args
	var err error
	q.path, err = machine.Programs.LookPath(ctx, args[0], q.env)
	if err != nil && space.Adapt && args[0] == "python" {
		if q.path, err = machine.Programs.LookPath(ctx, "python3", q.env); err == nil {
			args[0] = "python3"
		}
	}
	switch {
	case ctx.Err() != nil:
		return nil, nil, context.Cause(ctx)
	case err != nil && machine.Name != "":
		return nil, nil, space.Errorf(space.CommandLine, "cannot run %q on %s: install it there, or give its whole path (%w)", args[0], machine.Name, err)
	case err != nil:
		return nil, nil, space.Errorf(space.CommandLine, "cannot run %q: install it, or activate its environment (%w)", args[0], err)
	}
	command.Args[0] = space.Secrets.Expand(args[0])
	q.program = command.Args[:installed.FlagsStart(command.Args)]
	return installed, q, nil
}

func (in *Installed) interview(ctx context.Context, q *questioner) {
	q.machine.Log.Info("reading the engine's version and flags", "engine", in.Name)
	var help string
	if _, recognised := in.locate(q.program); recognised {
		q.timeout = questionTimeout
		in.Version = in.readVersion(ctx, q)
		help = in.readHelp(ctx, q)
	} else if help = in.readHelp(ctx, q); help != "" {
		in.Version = in.readVersion(ctx, q)
	}
	if help == "" {
		if ctx.Err() == nil && q.clientFault == "" {
			q.machine.Log.Warn("could not read the engine's help, so its flags are not checked", "engine", in.Name)
		}
		return
	}
	in.help = parseHelp(in.helpStyle, help)
}

var versionLine = regexp.MustCompile(`(?m)^(?:[\w.]*[ ]?version:? *|vllm )?(v?\d+(?:\.\d[\w.+-]*)?(?: \(\w+\))?)\s*$`)

func (in *Installed) readVersion(ctx context.Context, q *questioner) string {
	answer, err := q.ask(ctx, in.versionQuestion(q.program))
	if match := versionLine.FindStringSubmatch(answer); err == nil && match != nil {
		return match[1]
	}
	return ""
}

func (in *Installed) readHelp(ctx context.Context, q *questioner) string {
	cache := q.cachePath(in.Version)
	if cached, err := os.ReadFile(cache); err == nil {
		var help string
		if json.Unmarshal(cached, &help) == nil { // JSON, so that a file cut short is noticed
			return help
		}
	}
	for _, flag := range in.helpFlags {
		begun := time.Now()
		help, err := q.ask(ctx, append(slices.Clone(q.program), flag))
		if flags := parseHelp(in.helpStyle, help); err != nil || flags["port"].flag.ID == "" {
			q.machine.Log.Debug("no help", "flag", flag, "error", err)
			if time.Since(begun) >= q.timeout {
				break
			}
			continue
		}
		if encoded, _ := json.Marshal(help); cache != "" && time.Since(begun) > cacheHelpAfter && os.MkdirAll(filepath.Dir(cache), 0o700) == nil {
			_ = os.WriteFile(cache, encoded, 0o600) // only a later start is slower without it
		}
		return help
	}
	return ""
}

// questioner runs an engine's program for what it prints.
type questioner struct {
	machine Machine
	path    string   // of the program
	program []string // up to the engine's own arguments
	env     []string
	timeout time.Duration

	clientFault string // why no container could be started
}

func (q *questioner) cachePath(version string) string {
	if version == "" || q.machine.CacheDir == "" {
		return ""
	}
	key := sha256.Sum256([]byte(strings.Join(append([]string{q.path, version}, q.program...), "\x00")))
	return filepath.Join(q.machine.CacheDir, fmt.Sprintf("help-%x.json", key[:12]))
}

// plainOutput keeps an answer from being paged, coloured or wrapped.
var plainOutput = []string{"PAGER=cat", "NO_COLOR=1", "COLUMNS=200"}

func (q *questioner) ask(ctx context.Context, args []string) (string, error) {
	c, inContainer := ContainerOf(args)
	if !inContainer {
		answer, _, err := q.run(ctx, args)
		return answer, err
	}
	if q.clientFault != "" {
		return "", errors.New(q.clientFault)
	}
	// With --rm it goes by itself once it has answered, whatever becomes of us.
	if c = c.attached().with("--rm"); q.machine.NoPull {
		c = c.without("pull").with("--pull=never")
	}
	for _, assignment := range plainOutput {
		c = c.withEnv(assignment)
	}
	c, owned := c.Own(q.env)
	answer, status, err := q.run(ctx, c.Args())
	if status == clientFailed {
		var finder CauseFinder
		for line := range strings.Lines(answer) {
			if !strings.Contains(line, "--help'") { // the client's closing advice
				finder.Read(line)
			}
		}
		cause, _ := finder.Cause()
		q.clientFault = cmp.Or(strings.TrimSpace(cause.Line), err.Error())
	} else if err != nil {
		_, _, _ = q.machine.Programs.Output(context.WithoutCancel(ctx), owned.removal(), q.env, removalTimeout) // it has mostly gone by itself
	}
	return answer, err
}

func (q *questioner) run(ctx context.Context, args []string) (said string, status int, err error) {
	return q.machine.Programs.Output(ctx, args, slices.Concat(q.env, plainOutput), q.timeout)
}
