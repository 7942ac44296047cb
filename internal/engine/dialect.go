package engine

import (
	"path/filepath"
	"slices"
	"strings"

	"autotune/spaces"
)

// Installed is an engine as it is on this machine. It is the [spaces.Dialect] of that version.
type Installed struct {
	*Engine
	Version string // empty if it would not say

	help    map[string]helpEntry // nil if it could not be read
	environ []string
}

// FlagsStart skips wrappers such as taskset, whose flags may be spelled like the engine's.
func (in *Installed) FlagsStart(args []string) int {
	if start, found := in.locate(args); found {
		return start
	}
	if c, ok := ContainerOf(args); ok { // the image's entry point stands for the program
		inner := append([]string{c.value("entrypoint")}, c.args...)
		return len(args) - len(inner) + scriptFlagsStart(inner)
	}
	return scriptFlagsStart(args)
}

func scriptFlagsStart(args []string) int {
	isPython := func(arg string) bool { return strings.HasPrefix(filepath.Base(arg), "python") }
	if start, found := afterModule(args, ""); found && slices.ContainsFunc(args[:start-2], isPython) {
		return start
	}
	if start := slices.IndexFunc(args, func(arg string) bool { return strings.HasPrefix(arg, "-") }); start > 0 {
		return start
	}
	return len(args)
}

// Flag describes a flag from the help, or else from what is usual for the engine.
func (in *Installed) Flag(name string) spaces.Flag {
	if entry, described := in.describe(name); described {
		return entry.flag
	}
	if flag, ok := in.abbreviated(name); ok {
		return flag
	}
	if long, isAlias := in.aliases[dashed(name)]; isAlias {
		name = long
	}
	return in.unknownFlag(name)
}

func (in *Installed) describe(name string) (helpEntry, bool) {
	spellings := []string{name, dashed(name), in.aliases[dashed(name)]}
	const longestShortFlag = 4 // -c and -C differ
	if len(name) > longestShortFlag {
		spellings = append(spellings, strings.ToLower(dashed(name)))
	}
	for _, spelling := range spellings {
		if entry, described := in.help[spelling]; described {
			return entry, true
		}
	}
	return helpEntry{}, false
}

// abbreviated finds the one flag that begins with name, as argparse does.
func (in *Installed) abbreviated(name string) (flag spaces.Flag, found bool) {
	if in.helpStyle != argparseHelp {
		return flag, false
	}
	for spelling, entry := range in.help {
		if !strings.HasPrefix(spelling, dashed(name)) {
			continue
		}
		if found {
			return flag, false
		}
		flag, found = entry.flag, true
	}
	return flag, found
}

// lacks reports whether the help was read and does not have the flag.
func (in *Installed) lacks(name string) bool {
	_, described := in.describe(name)
	return in.help != nil && !described
}

// getenv returns a variable as the command's server would see it.
func (in *Installed) getenv(command spaces.Command, name string) string {
	command = passEnv(command)
	env := slices.Concat(command.Env, in.environ)
	if c, ok := ContainerOf(command.Args); ok {
		env = c.Environ(env)
	}
	value, _ := spaces.Command{Env: env}.Getenv(name)
	return value
}
