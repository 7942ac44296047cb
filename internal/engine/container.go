package engine

import (
	"cmp"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"autotune/spaces"
)

// Container is a "docker run" command, taken apart. Its methods return a changed copy.
type Container struct {
	run     []string // up to and with "run"
	options []runOption
	image   string
	args    []string
}

// runOption keeps its words, so that what is not changed keeps the user's spelling.
type runOption struct {
	name, value string // the long name, without dashes
	words       []string
}

var (
	containerClients = []string{"docker", "podman"}
	// Every other option takes a value. A flag parser would need them all listed, and each release adds some.
	runSwitches = []string{
		"detach", "interactive", "tty", "rm", "privileged", "init", "read-only", "publish-all", "no-healthcheck", "oom-kill-disable",
		"sig-proxy", "quiet", "disable-content-trust", "use-api-socket", "help", "replace", "env-host", "no-hosts", "http-proxy",
		"read-only-tmpfs", "rmi", "tls-verify",
	}
	longRunOptions = map[string]string{
		"d": "detach", "i": "interactive", "t": "tty", "P": "publish-all", "q": "quiet", "a": "attach", "e": "env", "p": "publish",
		"v": "volume", "net": "network",
	}
)

// ContainerOf reads a command that runs a container.
func ContainerOf(args []string) (Container, bool) {
	client := slices.IndexFunc(args, func(arg string) bool { return slices.Contains(containerClients, filepath.Base(arg)) })
	if client < 0 || entersContainer(args) {
		return Container{}, false
	}
	start := client + slices.Index(args[client:], "run") + 1
	if start == client {
		return Container{}, false
	}
	c, rest := Container{run: args[:start:start]}, args[start:]
	for len(rest) > 0 && strings.HasPrefix(rest[0], "-") {
		option := readRunOption(rest)
		c.options, rest = append(c.options, option), rest[len(option.words):]
	}
	if len(rest) > 0 {
		c.image, c.args = rest[0], rest[1:]
	}
	return c, true
}

// entersContainer reports whether the command starts its server in a container that could not be ours.
func entersContainer(args []string) bool {
	for _, words := range [][]string{
		{"docker", "compose"}, {"docker-compose"}, {"docker", "exec"}, {"docker", "start"}, {"podman", "compose"}, {"podman", "exec"}, {"kubectl"},
	} {
		if _, found := afterWords(args, words...); found {
			return true
		}
	}
	return false
}

// readRunOption takes a cluster such as -itp for its last option: the switches before that never matter to a trial.
func readRunOption(args []string) runOption {
	name, value, joined := strings.Cut(strings.TrimPrefix(args[0], "--"), "=")
	if !strings.HasPrefix(args[0], "--") && len(args[0]) > 1 {
		letters := args[0][1:]
		for len(letters) > 1 && letters[1] != '=' && slices.Contains(runSwitches, longRunOptions[letters[:1]]) {
			letters = letters[1:]
		}
		name, value, joined = letters[:1], strings.TrimPrefix(letters[1:], "="), len(letters) > 1
	}
	name = cmp.Or(longRunOptions[name], name)
	if joined || name == "" || len(args) == 1 || slices.Contains(runSwitches, name) {
		return runOption{name, value, args[:1]}
	}
	return runOption{name, args[1], args[:2]}
}

// Args puts the command together again.
func (c Container) Args() []string {
	args := slices.Clone(c.run)
	for _, option := range c.options {
		args = append(args, option.words...)
	}
	if c.image != "" {
		args = append(args, c.image)
	}
	return append(args, c.args...)
}

func (c Container) values(name string) (values []string) {
	for _, option := range c.options {
		if option.name == name {
			values = append(values, option.value)
		}
	}
	return values
}

func (c Container) value(name string) string {
	if values := c.values(name); len(values) > 0 {
		return values[len(values)-1]
	}
	return ""
}

func (c Container) with(words ...string) Container {
	c.options = append(slices.Clone(c.options), readRunOption(words))
	return c
}

func (c Container) withoutWhere(unwanted func(runOption) bool) Container {
	c.options = slices.DeleteFunc(slices.Clone(c.options), unwanted)
	return c
}

func (c Container) without(names ...string) Container {
	return c.withoutWhere(func(option runOption) bool { return slices.Contains(names, option.name) })
}

// Inner is what runs in the container, less any entry point of the image's own.
func (c Container) Inner() []string {
	if entrypoint := c.value("entrypoint"); entrypoint != "" {
		return append([]string{entrypoint}, c.args...)
	}
	return c.args
}

// WithInner runs another command in the container.
func (c Container) WithInner(inner spaces.Command) Container {
	for _, assignment := range inner.Env {
		c = c.withEnv(assignment)
	}
	if c.args = inner.Args; c.value("entrypoint") != "" {
		c = c.without("entrypoint").with("--entrypoint", inner.Args[0])
		c.args = inner.Args[1:]
	}
	return c
}

func (c Container) withoutEnv(name string) Container {
	return c.withoutWhere(func(option runOption) bool {
		given, _, _ := strings.Cut(option.value, "=")
		return option.name == "env" && given == name
	})
}

func (c Container) withEnv(assignment string) Container {
	name, _, _ := strings.Cut(assignment, "=")
	return c.withoutEnv(name).with("-e", assignment)
}

// Environ is what the options set in the container. A name without a value takes it from the client's environment.
func (c Container) Environ(client []string) []string {
	var entries []string
	for _, file := range c.values("env-file") {
		content, _ := os.ReadFile(file) // the client will say what is wrong with it
		for line := range strings.Lines(string(content)) {
			if line = strings.TrimSpace(line); line != "" && line[0] != '#' {
				entries = append(entries, line)
			}
		}
	}
	var inside spaces.Command
	for _, entry := range append(entries, c.values("env")...) {
		name, value, isSet := strings.Cut(entry, "=")
		if !isSet {
			value, isSet = spaces.Command{Env: client}.Getenv(name)
		}
		if isSet {
			inside = inside.WithEnv(name, value)
		}
	}
	return inside.Env
}

// Reads reports whether the client, as the command stands, has a use for a variable of its own environment.
func (c Container) Reads(name string) bool {
	return isClientVariable(name) || slices.Contains(c.values("env"), name)
}

func isClientVariable(name string) bool {
	return strings.HasPrefix(name, "DOCKER_") || strings.HasPrefix(name, "CONTAINER") || name == "PATH" || name == "HOME"
}

// passEnv hands a command's variables on to its container, if it runs one.
func passEnv(command spaces.Command) spaces.Command {
	c, ok := ContainerOf(command.Args)
	if !ok {
		return command
	}
	var kept []string
	for _, assignment := range command.Env {
		switch name, value, _ := strings.Cut(assignment, "="); {
		case c.Reads(name):
			kept = append(kept, assignment)
		case strings.Contains(value, "${") && filepath.Base(c.run[0]) != "sudo": // a secret stays off the process list
			c, kept = c.withEnv(name), append(kept, assignment)
		default:
			c = c.withEnv(assignment)
		}
	}
	return spaces.Command{Args: c.Args(), Env: kept}
}

// liftTunedEnv moves "-e NAME=VALUE" to where a parameter env.NAME looks for it. passEnv puts it back.
func liftTunedEnv(space *spaces.Space) {
	c, ok := ContainerOf(space.Command.Args)
	if !ok {
		return
	}
	for _, entry := range c.values("env") {
		if name, value, isSet := strings.Cut(entry, "="); isSet && space.Param("env."+name) != nil {
			c, space.Command = c.withoutEnv(name), space.Command.WithEnv(name, value)
		}
	}
	space.Command.Args = c.Args()
}

// HostPath returns where a file that the command's server opens lies on this machine, or "" if it is in an image.
func HostPath(command spaces.Command, file string) string {
	c, ok := ContainerOf(command.Args)
	if !ok {
		return file
	}
	found, deepest := "", -1
	for inside, outside := range c.mounts() {
		if rest, under := strings.CutPrefix(path.Clean(file)+"/", inside+"/"); under && len(inside) > deepest {
			found, deepest = filepath.Join(outside, rest), len(inside)
		}
	}
	return found
}

func (c Container) mounts() map[string]string {
	mounts := map[string]string{}
	for _, volume := range c.values("volume") {
		if parts := strings.Split(volume, ":"); len(parts) > 1 && strings.ContainsAny(parts[0], "/.") {
			mounts[path.Clean(parts[1])] = parts[0]
		}
	}
	for _, mount := range c.values("mount") {
		fields := map[string]string{}
		for field := range strings.SplitSeq(mount, ",") {
			key, value, _ := strings.Cut(field, "=")
			fields[key] = value
		}
		if fields["type"] == "bind" {
			mounts[path.Clean(cmp.Or(fields["target"], fields["dst"], fields["destination"]))] = cmp.Or(fields["source"], fields["src"])
		}
	}
	return mounts
}
