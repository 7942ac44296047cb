package deploy

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"autotune/internal/container"
	"autotune/internal/termtext"
	"autotune/launcher"
)

const envProgram = "/usr/bin/env"

var plainInUnit = regexp.MustCompile(`^[\w./:,@+=-]+$`)

// unitWord quotes a word for a unit file, whose escapes are C's, as Go's are.
func unitWord(word string) string {
	if plainInUnit.MatchString(word) {
		return word
	}
	return strconv.Quote(doublePercents(word))
}

func doublePercents(text string) string { return strings.ReplaceAll(text, "%", "%%") }

func (d *draft) unit() (string, error) {
	args, after := slices.Clone(d.Argv), "network-online.target"
	run, inContainer := container.Parse(args)
	if inContainer {
		supervised, removed := run.Supervised()
		if args = supervised.Argv(); len(removed) > 0 {
			d.notef("left out %s: systemd keeps the container running", strings.Join(removed, ", "))
		}
		if slices.Contains(args, "--rm") && !slices.Contains(d.Argv, "--rm") {
			d.notef("added --rm, so that each start creates a new container")
		}
		after += " docker.service"
	}
	service := []string{"Type=exec"}
	if d.User != "" {
		service = append(service, "User="+doublePercents(d.User))
	}
	relative := func(arg string) bool { return strings.HasPrefix(arg, ".") || strings.HasPrefix(arg, "--env-file") }
	if len(d.relativePaths()) > 0 || inContainer && slices.ContainsFunc(args, relative) {
		service = append(service, "WorkingDirectory="+doublePercents(termtext.Printable(d.Dir)))
		d.notef("relative paths are resolved from %s", d.Dir)
	}
	if len(d.Secrets) > 0 {
		file := "/etc/" + d.name() + ".env"
		service = append(service, "EnvironmentFile="+file)
		d.notef("write %s=... in %s, readable only by root", strings.Join(d.Secrets, "=... and "), file)
	}
	// Environment= expands nothing and yields to the file, so env sets what has to do with a secret.
	var late []string
	for _, assignment := range d.command.Env {
		switch name, value, _ := strings.Cut(assignment, "="); {
		case d.holdsSecret(value) && value == "${"+name+"}":
		case d.holdsSecret(value) || slices.Contains(d.Secrets, name):
			late = append(late, assignment)
		default:
			service = append(service, "Environment="+unitWord(assignment))
		}
	}
	// systemd has rules of its own for a program's name, and env has none.
	if args[0] = d.locate(args[0]); late != nil || !filepath.IsAbs(args[0]) || !plainInUnit.MatchString(args[0]) {
		args = slices.Concat([]string{envProgram}, late, args)
	}
	lines := byFlag(args, func(arg string) string {
		return unitWord(d.escapeWord(arg, doubleDollars, func(name string) string { return "${" + name + "}" }))
	})
	service = append(service, "ExecStart="+strings.Join(lines, continuation), "Restart=on-failure", "RestartSec=5")
	d.usage = []string{fmt.Sprintf("Copy it to /etc/systemd/system/%s.service, then: systemctl enable --now %[1]s", d.name())}
	const layout = "\n[Unit]\nDescription=%s, as tuned by autotune\nWants=network-online.target\nAfter=%s\n\n[Service]\n%s\n\n[Install]\nWantedBy=multi-user.target\n"
	return fmt.Sprintf(layout, d.name(), after, strings.Join(service, "\n")), nil
}

// locate finds the program now, as a service does not have its user's PATH.
func (d *draft) locate(program string) string {
	if filepath.IsAbs(program) {
		return program
	}
	if strings.Contains(program, "/") {
		return filepath.Join(d.Dir, program)
	}
	found, err := launcher.LookPath(program, d.command.Env)
	if err != nil {
		d.notef("%s is not on PATH here, so it is looked for on the service's; write its full path in ExecStart if it is elsewhere", program)
		return program
	}
	return found
}
