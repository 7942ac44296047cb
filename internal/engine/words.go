package engine

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"autotune/spaces"
)

// AfterWords finds consecutive words in a command, the first being a program in any folder.
func AfterWords(args []string, words ...string) (int, bool) {
	for i := 0; i+len(words) <= len(args); i++ {
		if filepath.Base(args[i]) == words[0] && slices.Equal(args[i+1:i+len(words)], words[1:]) {
			return i + len(words), true
		}
	}
	return 0, false
}

// AfterModule finds "-m MODULE" for a module whose name has this prefix.
func AfterModule(args []string, prefix string) (int, bool) {
	i := slices.Index(args, "-m")
	if i < 1 || i+1 == len(args) || !strings.HasPrefix(args[i+1], prefix) {
		return 0, false
	}
	return i + 2, true
}

// IsPython reports whether a word names a Python interpreter.
func IsPython(word string) bool { return strings.HasPrefix(filepath.Base(word), "python") }

// PythonVersionArgs is [CLI.VersionArgs] for a Python package. The interpreter of "python -m MODULE" is asked without
// importing the package; the package's own program gets the argument in place of "serve".
func PythonVersionArgs(distribution, argument string) func(program []string) []string {
	return func(program []string) []string {
		if i := slices.Index(program, "-m"); i > 0 {
			return slices.Concat(program[:i], []string{"-c", fmt.Sprintf("import importlib.metadata as m; print(m.version(%q))", distribution)})
		}
		if i := slices.Index(program, "serve"); i > 0 {
			program = program[:i]
		}
		return append(slices.Clone(program), argument)
	}
}

var releaseVersion = regexp.MustCompile(`^\d+\.\d+\.\d+(\.post\d+)?(\+|$)`)

// ReleaseImage tags an image with a Python package's version if that is a release, and else with "latest".
func ReleaseImage(repository, version string) (image string, sameVersion bool) {
	if release := releaseVersion.FindString(version); release != "" {
		return repository + ":v" + strings.TrimSuffix(release, "+"), true
	}
	return repository + ":latest", false
}

// BareSwitch is a flag that is on when present, and off when left out.
func BareSwitch(name string) spaces.Flag {
	name = Dashed(name)
	return spaces.Flag{ID: name, Spelling: "--" + name, On: []string{"--" + name}}
}

// PairedSwitch is a flag with the forms --X and --no-X.
func PairedSwitch(name string) spaces.Flag { return pairedAsWritten(Dashed(name)) }

func pairedAsWritten(name string) spaces.Flag {
	id, negated := strings.CutPrefix(name, "no-")
	return spaces.Flag{ID: id, Spelling: "--" + id, On: []string{"--" + id}, Off: []string{"--no-" + id}, Negated: negated}
}

// Dashed writes a flag's underscores as dashes.
func Dashed(name string) string { return strings.ReplaceAll(name, "_", "-") }

// WithKey is FLAG.KEY, or the flag alone if there is no key.
func WithKey(name, key string) string {
	if key == "" {
		return name
	}
	return name + "." + key
}

var shellOptions = regexp.MustCompile(`^-[a-z]*c[a-z]*$`)

// ShellScriptAt finds the script of "sh -c SCRIPT".
func ShellScriptAt(args []string) (int, bool) {
	for i := 2; i < len(args); i++ {
		if slices.Contains([]string{"sh", "bash", "zsh", "dash"}, filepath.Base(args[i-2])) && shellOptions.MatchString(args[i-1]) {
			return i, true
		}
	}
	return 0, false
}

// swallowsFlags reports whether a command is "sh -c" with a script that does not pass its arguments on.
func swallowsFlags(args []string) bool {
	script, found := ShellScriptAt(args)
	return found && (script+1 >= len(args) || !strings.Contains(args[script], "$@"))
}
