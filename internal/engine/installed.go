package engine

import (
	"slices"
	"strings"

	"autotune/internal/container"
	"autotune/spaces"
)

// Installed is an engine as it is on this machine. It is the [spaces.Dialect] of that version.
type Installed struct {
	*Engine
	Version string // empty if it would not say

	help    map[string]helpEntry // nil if it could not be read
	environ []string
}

// Defaults returns the engine as far as it is known without running it.
func (e *Engine) Defaults(environ []string) *Installed {
	return &Installed{Engine: e, environ: environ}
}

// Label is the engine's name, with its version if that is known.
func (in *Installed) Label() string { return strings.TrimSpace(in.Name + " " + in.Version) }

// FlagsStart skips wrappers such as taskset, whose flags may be spelled like the engine's.
func (in *Installed) FlagsStart(args []string) int {
	if start, found := in.locate(args); found {
		return start
	}
	// A script of the user's may take the engine's subcommand, and pass it on.
	if at := slices.Index(in.CLI.Command, ModelPlaceholder); in.CLI.PositionalModel && at > 0 && !strings.HasPrefix(in.CLI.Command[at-1], "-") {
		if word := slices.Index(args, in.CLI.Command[at-1]); word > 0 && !slices.ContainsFunc(args[:word], func(arg string) bool { return strings.HasPrefix(arg, "--") }) {
			return word + 1
		}
	}
	if run, ok := container.Parse(args); ok { // the image's entry point stands for the program
		inner := append([]string{run.Value("entrypoint")}, run.Args...)
		return len(args) - len(inner) + scriptFlagsStart(inner)
	}
	return scriptFlagsStart(args)
}

func scriptFlagsStart(args []string) int {
	if script, found := ShellScriptAt(args); found && script+1 < len(args) {
		return script + 2 // the word after the script is its $0
	}
	if start, found := AfterModule(args, ""); found && slices.ContainsFunc(args[:start-2], IsPython) {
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
	if long, isAlias := in.CLI.Aliases[Dashed(name)]; isAlias {
		name = long
	}
	return in.CLI.UnknownFlag(in.unabbreviated(name))
}

func (in *Installed) describe(name string) (helpEntry, bool) {
	spellings := []string{name, Dashed(name), in.CLI.Aliases[Dashed(name)]}
	const longestShortFlag = 4 // -c and -C differ
	if len(name) > longestShortFlag {
		spellings = append(spellings, strings.ToLower(Dashed(name)))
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
	if in.help == nil || !in.CLI.Help.Abbreviations {
		return flag, false
	}
	for spelling, entry := range in.help {
		if !strings.HasPrefix(spelling, Dashed(name)) {
			continue
		}
		if found {
			return flag, false
		}
		flag, found = entry.flag, true
	}
	return flag, found
}

// Lacks reports whether the help was read and does not have the flag.
func (in *Installed) Lacks(name string) bool {
	_, described := in.describe(name)
	return in.help != nil && !described
}

// Lists reports whether the help was read and has the flag.
func (in *Installed) Lists(name string) bool { return in.help != nil && !in.Lacks(name) }
