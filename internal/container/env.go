package container

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"autotune/spaces"
)

// WithoutEnv removes the -e options for a variable.
func (r Run) WithoutEnv(name string) Run {
	return r.withoutWhere(func(option written) bool {
		given, _, _ := strings.Cut(option.Value, "=")
		return option.Name == "env" && given == name
	})
}

// WithEnv sets variables, each given as NAME=VALUE, or as a NAME to pass on from the client.
func (r Run) WithEnv(entries ...string) Run {
	for _, entry := range entries {
		name, _, _ := strings.Cut(entry, "=")
		r = r.WithoutEnv(name).With("-e", entry)
	}
	return r
}

// Environ is what the options set in the container. A name without a value takes it from the client's environment.
func (r Run) Environ(client []string) []string {
	var entries []string
	for _, file := range r.Values("env-file") {
		content, _ := os.ReadFile(file) // the client will say what is wrong with it
		for line := range strings.Lines(string(content)) {
			if line = strings.TrimSpace(line); line != "" && line[0] != '#' {
				entries = append(entries, line)
			}
		}
	}
	var inside spaces.Command
	for _, entry := range append(entries, r.Values("env")...) {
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
func (r Run) Reads(name string) bool {
	return isClientVariable(name) || slices.Contains(r.Values("env"), name)
}

func isClientVariable(name string) bool {
	return strings.HasPrefix(name, "DOCKER_") || strings.HasPrefix(name, "CONTAINER") || name == "PATH" || name == "HOME"
}

// PassEnv hands a command's variables on to its container, if it runs one.
func PassEnv(command spaces.Command) spaces.Command {
	r, ok := Parse(command.Args)
	if !ok {
		return command
	}
	var kept []string
	for _, assignment := range command.Env {
		switch name, value, _ := strings.Cut(assignment, "="); {
		case r.Reads(name):
			kept = append(kept, assignment)
		case strings.Contains(value, "${") && filepath.Base(r.Client[0]) != "sudo": // a secret stays off the process list
			r, kept = r.WithEnv(name), append(kept, assignment)
		default:
			r = r.WithEnv(assignment)
		}
	}
	return spaces.Command{Args: r.Argv(), Env: kept}
}

// LiftEnv moves each wanted "-e NAME=VALUE" to the command's own variables. [PassEnv] puts it back.
func LiftEnv(command spaces.Command, wanted func(name string) bool) spaces.Command {
	r, ok := Parse(command.Args)
	if !ok {
		return command
	}
	for _, entry := range r.Values("env") {
		if name, value, isSet := strings.Cut(entry, "="); isSet && wanted(name) {
			r, command = r.WithoutEnv(name), command.WithEnv(name, value)
		}
	}
	command.Args = r.Argv()
	return command
}

// ServerEnviron is the environment of a command's server, in a container or not. The first entry for a name counts.
func ServerEnviron(command spaces.Command, environ []string) []string {
	command = PassEnv(command)
	env := slices.Concat(command.Env, environ)
	if r, ok := Parse(command.Args); ok {
		return r.Environ(env)
	}
	return env
}
