// Package engine knows the inference servers: how their flags are spelled, when they are ready, and how they fail.
// No other package knows an engine's name. What differs between versions is read from the installed engine's help.
package engine

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"autotune/spaces"
)

// Engine is what holds for every version of one server.
type Engine struct {
	Name string

	defaultCommand []string
	defaultPort    int
	// program finds the engine's own arguments in a command that runs it.
	program     func(args []string) (flagsStart int, found bool)
	helpFlags   []string // tried in order until one lists flags
	versionArgs func(program []string) []string
	helpStyle   helpStyle
	aliases     map[string]string // for when the help cannot be read
	renamed     map[string]string // old name to new, where the values carry over
	splitOff    map[string]string // a renamed switch to the other switch that took over part of its work
	replaced    []succession      // where the values do not carry over
	obsolete    []string          // switches that a version without them does not need
	removed     map[string]string // other flags that are gone, to what the user should do
	dashesOnly  bool              // _ does not stand for - in a flag
	// unknownFlag describes a flag that no help has described.
	unknownFlag func(name string) spaces.Flag
	// adapt fits a space that asks for it to this platform.
	adapt func(a *adaptation)

	listenFlags []string // would keep a trial's server off its plain loopback port
	readyPaths  []string // the first that exists decides
	// One of these turns /metrics on, where it is off by default.
	metricsSwitch, metricsVariable string

	// For trials side by side.
	placementFlags []string                  // name a device or a second port
	cacheVariables []string                  // name the folders that it compiles into
	readsUUIDs     func(version string) bool // in CUDA_VISIBLE_DEVICES; nil where that is left to CUDA

	keyVariable  string
	gpuFactors   []string // flags whose product is the number of GPUs used; none means all that are visible
	contextFlag  string
	memoryShare  string   // the flag that sets the share of GPU memory
	memoryHungry []string // flags that take less memory when lowered
	memorySaving []string // and when raised
	sizing       *sizingRules
}

var engines = []*Engine{&vllm, &sglang, &llamacpp, &openai}

// Named returns the engine of that name, in any letter case and with any punctuation, as in "llama.cpp".
func Named(name string) (*Engine, error) {
	folded := strings.NewReplacer(".", "", "-", "", "_", "").Replace(strings.ToLower(name))
	var names []string
	for _, e := range engines {
		if e.Name == folded {
			return e, nil
		}
		names = append(names, e.Name)
	}
	return nil, fmt.Errorf("unknown engine %q%s", name, cmp.Or(spaces.DidYouMean(name, names), "; the engines are "+strings.Join(names, ", ")))
}

// Of returns a space's engine, and gives the space that engine's usual command if it has none.
// It returns nil for a space that launches no server.
func Of(space *spaces.Space) (*Engine, error) {
	if space.Engine.Value == "" && space.Command.Args == nil {
		return nil, nil
	}
	e := recognise(space.Command.Args)
	if space.Engine.Value != "" {
		var err error
		if e, err = Named(space.Engine.Value); err != nil {
			return nil, space.Errorf(space.Engine.Line, "%w", err)
		}
	}
	if space.Command.Args == nil {
		space.Command.Args = slices.Clone(e.defaultCommand)
	}
	if err := e.checkCommand(space.Command); err != nil {
		return nil, space.Errorf(cmp.Or(space.CommandLine, space.Engine.Line), "%w", err)
	}
	liftTunedEnv(space)
	return e, nil
}

// Launches reports whether a command runs a known engine, or a container.
func Launches(args []string) bool {
	_, inContainer := ContainerOf(args)
	return inContainer || recognise(args) != &openai
}

func recognise(args []string) *Engine {
	for _, e := range engines {
		if _, found := e.locate(args); found {
			return e
		}
	}
	return &openai
}

func (e *Engine) checkCommand(command spaces.Command) error {
	container, inContainer := ContainerOf(command.Args)
	_, hasPort := command.Flag(&Installed{Engine: e}, "port")
	switch {
	case entersContainer(command.Args):
		return errors.New(`a server in that container would outlive its trial; give the "docker run" command, or run autotune inside the container`)
	case inContainer && container.check() != nil:
		return container.check()
	case e == &openai && !hasPort && !command.Holds(PortPlaceholder) && (container.publishedPort() == "" || container.sharesNetwork()):
		return errors.New("the command needs --port, or {port} where the server takes its port, as each trial gets a fresh one; for vLLM, SGLang or llama.cpp behind a script, name the engine")
	}
	return nil
}

// afterWords finds consecutive words in a command, the first being a program in any folder.
func afterWords(args []string, words ...string) (int, bool) {
	for i := 0; i+len(words) <= len(args); i++ {
		if filepath.Base(args[i]) == words[0] && slices.Equal(args[i+1:i+len(words)], words[1:]) {
			return i + len(words), true
		}
	}
	return 0, false
}

// afterModule finds "-m MODULE" for a module whose name has this prefix.
func afterModule(args []string, prefix string) (int, bool) {
	i := slices.Index(args, "-m")
	if i < 1 || i+1 == len(args) || !strings.HasPrefix(args[i+1], prefix) {
		return 0, false
	}
	return i + 2, true
}

// pythonVersionArgs asks the interpreter of "python -m MODULE" for a package's version, without importing it.
func pythonVersionArgs(program []string, distribution string) ([]string, bool) {
	i := slices.Index(program, "-m")
	if i < 1 {
		return nil, false
	}
	script := fmt.Sprintf("import importlib.metadata as m; print(m.version(%q))", distribution)
	return slices.Concat(program[:i], []string{"-c", script}), true
}

func withoutSubcommand(program []string) []string {
	if i := slices.Index(program, "serve"); i > 0 {
		return slices.Clone(program[:i])
	}
	return slices.Clone(program)
}

// bareSwitch is a flag that is on when present, and off when left out.
func bareSwitch(name string) spaces.Flag {
	return spaces.Flag{ID: name, Spelling: "--" + name, On: []string{"--" + name}}
}

// pairedSwitch is a flag with the forms --X and --no-X.
func pairedSwitch(name string) spaces.Flag {
	id, negated := strings.CutPrefix(name, "no-")
	flag := bareSwitch(id)
	flag.Off, flag.Negated = []string{"--no-" + id}, negated
	return flag
}

func dashed(name string) string { return strings.ReplaceAll(name, "_", "-") }
