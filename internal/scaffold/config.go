package scaffold

import (
	"regexp"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"autotune/internal/container"
	"autotune/internal/engine"
	"autotune/spaces"
)

var (
	flagKey = regexp.MustCompile(`^[a-z][a-z0-9_-]*(\.[\w.]+)?$`)
	// objectFlag matches the flags that take JSON.
	objectFlag = regexp.MustCompile(`config$|args$|overrides$|scaling$|parameters$|-per-`)
	// exportedRun is the comment in which export gives what a config file cannot hold.
	exportedRun = regexp.MustCompile(`^# Written by autotune export.*\n(?:#.*\n)*?# Run: (.*)`)
)

// readerOfConfig returns the engine that knows the most of a mapping's keys as its flags, or nil if they are no flags.
// Many programs' files have a model or a parallel size, so half of the keys must be known or dashed, unless the user names the engine.
func (r *reader) readerOfConfig(config *yaml.Node) (best *engine.Engine) {
	most := 0
	named, _ := engine.Named(r.engineName)
	for _, e := range engine.All() {
		if e.CLI.ConfigFlag == "" || named != nil && e != named || config.Kind != yaml.MappingNode {
			continue
		}
		known, foreign := 0, 0
		for pair := range slices.Chunk(config.Content, 2) {
			key := engine.Dashed(pair[0].Value)
			if !flagKey.MatchString(key) || pair[1].Kind == yaml.MappingNode && !objectFlag.MatchString(key) {
				return nil
			}
			switch {
			case key == "host" || key == "port":
			case slices.Contains(e.KnownFlags(), e.Defaults(nil).Flag(key).ID):
				known++
			case !strings.Contains(pair[0].Value, "-"):
				foreign++
			}
		}
		if known > most && (known >= foreign || named != nil) {
			best, most = e, known
		}
	}
	return best
}

// scriptOfConfig returns a command for a config file, whose flags are put in once it is read.
func (r *reader) scriptOfConfig(server *engine.Engine, config *yaml.Node, text string) (script string, err error) {
	if r.config, err = server.Defaults(nil).ArgsOfConfig(config); err != nil {
		return "", r.yamlError(err)
	}
	r.pinnedLine = config.Line
	r.notef("read as a config file of %s: its keys are the command's flags", server.Title)
	if run := exportedRun.FindStringSubmatch(text); run != nil {
		return run[1], nil
	}
	return spaces.Command{Args: server.CLI.Command}.Shell(nil), nil
}

// inline writes a config file's flags into the command, in place of the flag that names the file.
func (r *reader) inline(space *spaces.Space, in *engine.Installed, args []string) error {
	command := space.Command
	if path, isSet := command.Flag(in, in.CLI.ConfigFlag); isSet && r.config != nil {
		if run, ok := container.Parse(command.Args); ok { // nothing reads the file's mount any more
			command.Args = run.WithoutMount(path.String()).Argv()
		}
	}
	command = command.WithoutFlag(in, in.CLI.ConfigFlag)
	start := in.FlagsStart(command.Args)
	head, own := command.Args[:start:start], command.Args[start:]
	given := spaces.Command{Args: slices.Concat(head, args)}
	for _, a := range command.Arguments(in) {
		if a.Name != "" && a.Key == "" && !slices.Contains(a.Values, engine.ModelPlaceholder) {
			given = given.WithoutFlag(in, a.Name)
		}
	}
	// The model goes where the engine's usual command has it.
	model, hasModel := given.Flag(in, in.CLI.ModelFlags[0])
	switch at, found := in.PositionalAt(command); {
	case found && at == start:
		head, own = append(head, own[0]), own[1:]
		given = given.WithoutFlag(in, in.CLI.ModelFlags[0])
	case hasModel && command.Holds(engine.ModelPlaceholder):
		given = given.WithoutFlag(in, in.CLI.ModelFlags[0])
	case hasModel && in.TakesModelFirst(head):
		head = append(head, model.String())
		given = given.WithoutFlag(in, in.CLI.ModelFlags[0])
	}
	command.Args = slices.Concat(head, given.Args[start:], own)
	if hasModel {
		command = command.Fill(engine.ModelPlaceholder, model.String())
	}
	// Reading it again finds the file's secrets. Those that were found before stay references.
	for name := range space.Secrets {
		command = command.Fill("${"+name+"}", standInFor(name))
	}
	inlined, err := r.readScript(r.shellWithStandIns(command))
	if err != nil {
		return err
	}
	writeReferences(inlined)
	space.Command, space.Secrets = inlined.Command, inlined.Secrets
	return nil
}

// inlineOverrulingConfig does without the command's config file if that sets a flag which the space would turn off.
func (r *reader) inlineOverrulingConfig(space *spaces.Space, installed *engine.Installed, options Options) error {
	args := installed.ConfigArgs(space.Command)
	if args == nil {
		if path := installed.Read(space.Command).Text(installed.CLI.ConfigFlag); path != "" {
			r.notef("the config file %s cannot be read from here, so the space does not allow for its flags", path)
		}
		return nil
	}
	text, err := writeSpace(space, installed, options)
	if err != nil {
		return err
	}
	var written struct{ Params map[string]yaml.Node }
	if err := yaml.Unmarshal(text, &written); err != nil {
		return err
	}
	var overruled []string
	for name, node := range written.Params {
		p := &spaces.Param{Name: name}
		for i := 0; valuesOf(&node) != nil && i < len(valuesOf(&node).Content); i++ {
			p.Values = append(p.Values, valueOf(valuesOf(&node).Content[i]))
		}
		if installed.Overrules(space.Command, p) {
			overruled = append(overruled, name)
		}
	}
	if overruled == nil {
		return nil
	}
	slices.Sort(overruled)
	r.notef("wrote the config file's keys as flags, as a trial could not turn off %s in the file", strings.Join(overruled, " or "))
	r.pinnedLine = space.CommandLine
	return r.inline(space, installed, args)
}
