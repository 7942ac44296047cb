package engine

import (
	"bytes"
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

	"autotune/launcher"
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
	maxAnswerBytes = 4 << 20
	// The status with which a container client reports a failure of its own, or of its daemon.
	clientFailed = 125
)

// Machine is where an engine is installed.
type Machine struct {
	Environ    []string
	Host       probe.Host
	Supervisor *launcher.Supervisor
	CacheDir   string // empty for no cache
	NoPull     bool   // an image that is not here is not fetched
	Log        hclog.Logger
}

// Inspect finds the program of a space's command, reads its version and help, and fits the space to them.
// The notes say what was changed. A [spaces.Error] is a fault in the space.
func (e *Engine) Inspect(ctx context.Context, space *spaces.Space, machine Machine) (*Installed, []string, error) {
	installed := &Installed{Engine: e, environ: machine.Environ}
	command := passEnv(space.Command).Reveal(space.Secrets)
	q := questioner{machine: machine, env: slices.Concat(machine.Environ, command.Env), timeout: scriptTimeout}
	if err := findProgram(space, q.env); err != nil {
		return nil, nil, err
	}
	command.Args[0] = space.Secrets.Expand(space.Command.Args[0])
	q.program = command.Args[:installed.FlagsStart(command.Args)]
	if e.helpStyle != nil {
		installed.interview(ctx, &q)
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
	err := a.run()
	return installed, a.notes, err
}

func findProgram(space *spaces.Space, env []string) error {
	args := space.Command.Args
	_, err := launcher.LookPath(args[0], env)
	if err != nil && space.Adapt && args[0] == "python" {
		if _, err = launcher.LookPath("python3", env); err == nil {
			args[0] = "python3"
		}
	}
	if err != nil {
		return space.Errorf(space.CommandLine, "cannot run %q: install it, or activate its environment (%w)", args[0], err)
	}
	return nil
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
	program []string // up to the engine's own arguments
	env     []string
	timeout time.Duration

	clientFault string // why no container could be started
}

func (q *questioner) cachePath(version string) string {
	if version == "" || q.machine.CacheDir == "" {
		return ""
	}
	path, _ := launcher.LookPath(q.program[0], q.env)
	key := sha256.Sum256([]byte(strings.Join(append([]string{path, version}, q.program...), "\x00")))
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
		err = errors.Join(err, owned.Remove())
	}
	return answer, err
}

func (q *questioner) run(ctx context.Context, args []string) (said string, status int, err error) {
	ctx, cancel := context.WithTimeout(ctx, q.timeout)
	defer cancel()
	var answer cappedBuffer
	env := slices.Concat(q.env, plainOutput)
	process, err := q.machine.Supervisor.Start(launcher.Spec{Args: args, Env: env, Stdout: &answer})
	if err != nil {
		return "", 0, err
	}
	select {
	case <-process.Exited():
	case <-ctx.Done():
	}
	if err := q.machine.Supervisor.Stop(0); err != nil {
		return "", 0, err
	}
	if process.ExitCode() != 0 {
		err = fmt.Errorf("it ended with %s", process.Ending())
	}
	return answer.text.String(), process.ExitCode(), err
}

type cappedBuffer struct{ text bytes.Buffer }

func (b *cappedBuffer) Write(p []byte) (int, error) {
	b.text.Write(p[:min(len(p), maxAnswerBytes-b.text.Len())])
	return len(p), nil
}
