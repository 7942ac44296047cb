package engine

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"autotune/internal/container"
	"autotune/spaces"
)

var registered []*Engine

// Register fills in an engine's defaults and makes it known. Its package calls this from init.
func Register(described Engine) {
	registered = append(registered, withDefaults(described))
	slices.SortFunc(registered, func(a, b *Engine) int { return cmp.Or(b.Priority-a.Priority, strings.Compare(a.Name, b.Name)) })
}

func withDefaults(e Engine) *Engine {
	e.Title, e.Server.StartupTime = cmp.Or(e.Title, e.Name), cmp.Or(e.Server.StartupTime, 30*time.Second)
	if e.CLI.VersionArgs == nil {
		e.CLI.VersionArgs = func(program []string) []string { return append(slices.Clone(program), "--version") }
	}
	if e.CLI.HelpFlags == nil {
		e.CLI.HelpFlags = []string{"--help"}
	}
	if e.CLI.UnknownFlag == nil {
		e.CLI.UnknownFlag = PairedSwitch
	}
	if e.Server.ReadyPaths == nil {
		e.Server.ReadyPaths = []string{"/health"}
	}
	e.knownFlags = e.listKnownFlags()
	return &e
}

// All returns the registered engines.
func All() []*Engine { return slices.Clone(registered) }

// Named returns the engine of that name, in any letter case and with any punctuation.
func Named(name string) (*Engine, error) {
	folded := strings.NewReplacer(".", "", "-", "", "_", "").Replace(strings.ToLower(name))
	var names []string
	for _, e := range append(All(), generic) {
		if e.Name == folded {
			return e, nil
		}
		names = append(names, e.Name)
	}
	return nil, fmt.Errorf("unknown engine %q%s", name, cmp.Or(spaces.DidYouMean(name, names), "; the engines are "+strings.Join(names, ", ")))
}

// ForSpace returns a space's engine, and a copy of the space that has the engine's usual command if it had none.
// The engine is nil for a space that launches no server.
func ForSpace(space *spaces.Space) (*Engine, *spaces.Space, error) {
	space = space.Clone()
	if space.Engine.Value == "" && space.Command.Args == nil {
		return nil, space, nil
	}
	e := detect(space.Command.Args)
	if space.Engine.Value != "" {
		var err error
		if e, err = Named(space.Engine.Value); err != nil {
			return nil, nil, space.Errorf(space.Engine.Line, "%w", err)
		}
	}
	if space.Command.Args == nil {
		space.Command.Args = slices.Clone(e.CLI.Command)
	}
	if err := e.checkLaunchable(space.Command); err != nil {
		return nil, nil, space.Errorf(cmp.Or(space.CommandLine, space.Engine.Line), "%w", err)
	}
	// A parameter env.NAME looks for its variable outside the container.
	space.Command = container.LiftEnv(space.Command, func(name string) bool { return space.Param("env."+name) != nil })
	return e, space, nil
}

// Recorded returns the engine that a stored command runs. described lists the study's engines with their versions.
func Recorded(described string, command spaces.Command) *Installed {
	in := &Installed{Engine: detect(command.Args)}
	for label := range strings.SplitSeq(described, ", ") {
		name, version, _ := strings.Cut(label, " ")
		if named, err := Named(name); err == nil && (in.Engine == named || !in.IsKnown() && label == described) {
			return &Installed{Engine: named, Version: version}
		}
	}
	return in
}

// Launches reports whether a command runs a known engine, or a container.
func Launches(args []string) bool {
	_, inContainer := container.Parse(args)
	return inContainer || detect(args).IsKnown()
}

// ImageProgram returns the command that stands for an image's entry point, or nil if that is no known server.
func ImageProgram(image string) []string {
	for _, e := range registered {
		if e.Image.Serves(image) {
			return slices.Clone(e.Image.Program)
		}
	}
	return nil
}

// Serves reports whether an image's entry point is the engine.
func (i Image) Serves(image string) bool { return i.Serving != nil && i.Serving.MatchString(image) }

func detect(args []string) *Engine {
	for _, e := range registered {
		if _, found := e.locate(args); found {
			return e
		}
	}
	return generic
}

// locate finds the engine's own arguments in a command that runs it, in a container or not.
func (e *Engine) locate(args []string) (flagsStart int, found bool) {
	run, ok := container.Parse(args)
	if !ok {
		return e.CLI.Find(args)
	}
	inner := run.Inner()
	start, found := e.CLI.Find(inner)
	return len(args) - len(inner) + start, found || e.Image.Serves(run.Image) && run.Value("entrypoint") == ""
}

func (e *Engine) checkLaunchable(command spaces.Command) error {
	run, inContainer := container.Parse(command.Args)
	_, hasPort := command.Flag(e.Defaults(nil), "port")
	switch network := run.Value("network"); {
	case container.IsUnowned(command.Args):
		return errors.New(`a server in that container would outlive its trial; give the "docker run" command, or run autotune inside the container`)
	case inContainer && run.Image == "":
		return errors.New("the command has no image")
	case network == "none" || strings.HasPrefix(network, "container:"):
		return errors.New("with --network " + network + " no port can be published for a trial; use the default network, or --network host")
	case swallowsFlags(run.Inner()):
		return errors.New("flags cannot be set inside the script of a container's shell; run the server itself (autotune init rewrites such a command)")
	case !e.IsKnown() && !hasPort && !command.Holds(PortPlaceholder) && (run.PublishedPort() == "" || run.SharesNetwork()):
		var titles []string
		for _, known := range registered {
			titles = append(titles, known.Title)
		}
		return fmt.Errorf("the command needs --port, or {port} where the server takes its port, as each trial gets a fresh one; for %s behind a script, set the engine", english.WordSeries(titles, "or"))
	}
	return nil
}
