// Package container reads and changes "docker run" and "podman run" commands, and removes the containers that we start.
//
// It knows only the options that it needs, and keeps the others as the user wrote them.
package container

import (
	"cmp"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"autotune/spaces"
)

// Run is a "docker run" command, taken apart. Its methods return a changed copy.
type Run struct {
	Client []string // up to and with "run"
	Image  string
	Args   []string // after the image

	options []written
}

// Option is an option of "docker run", by its long name without dashes.
type Option struct{ Name, Value string }

// written keeps an option's words, so that what is not changed keeps the user's spelling.
type written struct {
	Option
	words []string
}

var (
	clients = []string{"docker", "podman"}
	// Every other option takes a value. A flag parser would need them all listed, and each release adds some.
	switches = []string{
		"detach", "interactive", "tty", "rm", "privileged", "init", "read-only", "publish-all", "no-healthcheck", "oom-kill-disable",
		"sig-proxy", "quiet", "disable-content-trust", "use-api-socket", "help", "replace", "env-host", "no-hosts", "http-proxy",
		"read-only-tmpfs", "rmi", "tls-verify",
	}
	longNames = map[string]string{
		"d": "detach", "i": "interactive", "t": "tty", "P": "publish-all", "q": "quiet", "a": "attach", "e": "env", "p": "publish",
		"v": "volume", "net": "network", "u": "user", "w": "workdir", "h": "hostname", "m": "memory", "l": "label",
	}
	unownedCommands = []string{"docker compose", "docker-compose", "docker exec", "docker start", "podman compose", "podman exec", "kubectl"}
)

// Parse reads a command that runs a container.
func Parse(args []string) (Run, bool) {
	client := slices.IndexFunc(args, func(arg string) bool { return slices.Contains(clients, filepath.Base(arg)) })
	if client < 0 || IsUnowned(args) {
		return Run{}, false
	}
	start := client + slices.Index(args[client:], "run") + 1
	if start == client {
		return Run{}, false
	}
	r, rest := Run{Client: args[:start:start]}, args[start:]
	for len(rest) > 0 && strings.HasPrefix(rest[0], "-") {
		option := readOption(rest)
		r.options, rest = append(r.options, option), rest[len(option.words):]
	}
	if len(rest) > 0 {
		r.Image, r.Args = rest[0], rest[1:]
	}
	return r, true
}

// IsUnowned reports whether a command starts its server in a container that we could not name and remove.
func IsUnowned(args []string) bool {
	for i, arg := range args {
		program := filepath.Base(arg)
		if !strings.Contains(program, " ") && slices.Contains(unownedCommands, program) || i+1 < len(args) && slices.Contains(unownedCommands, program+" "+args[i+1]) {
			return true
		}
	}
	return false
}

// readOption takes a cluster such as -itp for its last option; [written.clustered] has the others.
func readOption(args []string) written {
	name, value, joined := strings.Cut(strings.TrimPrefix(args[0], "--"), "=")
	if !strings.HasPrefix(args[0], "--") && len(args[0]) > 1 {
		letters := args[0][1:]
		for len(letters) > 1 && letters[1] != '=' && slices.Contains(switches, longNames[letters[:1]]) {
			letters = letters[1:]
		}
		name, value, joined = letters[:1], strings.TrimPrefix(letters[1:], "="), len(letters) > 1
	}
	name = cmp.Or(longNames[name], name)
	if joined || name == "" || len(args) == 1 || slices.Contains(switches, name) {
		return written{Option{name, value}, args[:1]}
	}
	return written{Option{name, args[1]}, args[:2]}
}

// clustered names the switches before the last option of a word such as -dit.
func (o written) clustered() (names []string) {
	for _, letter := range strings.Split(o.words[0], "")[1:] {
		name := longNames[letter]
		if name == o.Name || !slices.Contains(switches, name) {
			break
		}
		names = append(names, name)
	}
	return names
}

// Argv puts the command together again.
func (r Run) Argv() []string {
	args := slices.Clone(r.Client)
	for _, option := range r.options {
		args = append(args, option.words...)
	}
	if r.Image != "" {
		args = append(args, r.Image)
	}
	return append(args, r.Args...)
}

// Options lists every option in order. A switch has the value true or false.
func (r Run) Options() (options []Option) {
	for _, option := range r.options {
		for _, name := range option.clustered() {
			options = append(options, Option{name, "true"})
		}
		if slices.Contains(switches, option.Name) {
			on, err := strconv.ParseBool(option.Value)
			option.Value = strconv.FormatBool(on || err != nil)
		}
		options = append(options, option.Option)
	}
	return options
}

// Values returns the value of each use of an option.
func (r Run) Values(name string) (values []string) {
	for _, option := range r.options {
		if option.Name == name {
			values = append(values, option.Value)
		}
	}
	return values
}

// Value returns an option's last value, or "".
func (r Run) Value(name string) string {
	if values := r.Values(name); len(values) > 0 {
		return values[len(values)-1]
	}
	return ""
}

// With adds one option.
func (r Run) With(words ...string) Run {
	r.options = append(slices.Clone(r.options), readOption(words))
	return r
}

// Without removes options by name.
func (r Run) Without(names ...string) Run {
	return r.withoutWhere(func(option written) bool { return slices.Contains(names, option.Name) })
}

func (r Run) withoutWhere(unwanted func(written) bool) Run {
	r.options = slices.DeleteFunc(slices.Clone(r.options), unwanted)
	return r
}

// Inner is what runs in the container, less any entry point of the image's own.
func (r Run) Inner() []string {
	if entrypoint := r.Value("entrypoint"); entrypoint != "" {
		return append([]string{entrypoint}, r.Args...)
	}
	return r.Args
}

// WithInner runs another command in the container.
func (r Run) WithInner(inner spaces.Command) Run {
	r = r.WithEnv(inner.Env...)
	if r.Args = inner.Args; r.Value("entrypoint") != "" {
		r = r.Without("entrypoint").With("--entrypoint", inner.Args[0])
		r.Args = inner.Args[1:]
	}
	return r
}

// SharesNetwork reports whether the container uses the host's network.
func (r Run) SharesNetwork() bool { return r.Value("network") == "host" }

// PublishedPort is the container's side of its first -p, or "".
func (r Run) PublishedPort() string {
	for _, mapping := range r.Values("publish") {
		return strings.TrimSuffix(mapping[strings.LastIndex(mapping, ":")+1:], "/tcp")
	}
	return ""
}

// OnCores keeps a container to these CPU cores, unless its command names some. It inherits no affinity from its client.
func (r Run) OnCores(cores []int) Run {
	if len(cores) == 0 || r.Value("cpuset-cpus") != "" {
		return r
	}
	var list []string
	for _, core := range cores {
		list = append(list, strconv.Itoa(core))
	}
	return r.With("--cpuset-cpus", strings.Join(list, ","))
}

// Attached drops what would detach a container from its client, restart it, or clash with the user's own.
func (r Run) Attached() Run {
	r = r.Without("detach", "interactive", "tty", "quiet", "attach", "sig-proxy", "name", "restart", "rm", "rmi", "replace", "cidfile", "publish", "publish-all")
	for i, option := range r.options {
		if first := option.words[0]; len(first) > 2 && first[1] != '-' { // -dv keeps its v
			r.options[i].words = append([]string{"-" + strings.TrimLeft(first[1:], "ditPq")}, option.words[1:]...)
		}
	}
	return r
}

// Supervised suits a container to a service manager, which must see it run and restarts it itself.
// It names the options that it took out.
func (r Run) Supervised() (_ Run, removed []string) {
	unwanted := []string{"detach", "interactive", "tty", "restart"}
	options := r.options
	r.options = nil
	for _, option := range options {
		for _, name := range option.clustered() {
			if option.words = slices.Concat([]string{"-" + option.words[0][2:]}, option.words[1:]); slices.Contains(unwanted, name) {
				removed = append(removed, "--"+name)
			} else {
				r = r.With("--" + name)
			}
		}
		if slices.Contains(unwanted, option.Name) {
			removed = append(removed, "--"+option.Name)
		} else {
			r.options = append(r.options, option)
		}
	}
	if r.Values("rm") == nil {
		r = r.With("--rm") // or its name would be taken at the next start
	}
	return r, removed
}

// PullArgs are the commands that ask whether the image is here, and that fetch it.
func (r Run) PullArgs() (inspect, pull []string) {
	client := r.Client[:len(r.Client)-1]
	if client[len(client)-1] == "container" {
		client = client[:len(client)-1]
	}
	pull = append(slices.Clone(client), "pull")
	for _, option := range r.options {
		if slices.Contains([]string{"platform", "authfile", "tls-verify"}, option.Name) {
			pull = append(pull, option.words...)
		}
	}
	return slices.Concat(client, []string{"image", "inspect", r.Image}), append(pull, r.Image)
}
