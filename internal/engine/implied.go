package engine

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"autotune/internal/container"
	"autotune/spaces"
)

// maxFlagFileBytes bounds a file that a flag names.
const maxFlagFileBytes = 1 << 20

// readFlagFile returns nothing for a file that cannot be read: the server will say what is wrong with it.
func readFlagFile(path string) []byte {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || info.Size() > maxFlagFileBytes {
		return nil
	}
	content, _ := os.ReadFile(path)
	return content
}

// Implied returns the flags that a command gives through variables and its config file. Its own flags override them.
func (in *Installed) Implied(command spaces.Command) []string {
	var args []string
	if len(in.CLI.Variables) > 0 {
		environ := spaces.Command{Env: container.ServerEnviron(command, in.environ)}
		for _, name := range slices.Sorted(maps.Keys(in.CLI.Variables)) {
			if value, _ := environ.Getenv(name); value != "" {
				args = append(args, "--"+in.CLI.Variables[name]+"="+value)
			}
		}
	}
	return append(args, in.ConfigArgs(command)...)
}

// ConfigArgs returns the flags in a command's config file, or nil if it has none that can be read here.
func (in *Installed) ConfigArgs(command spaces.Command) []string {
	if in.CLI.ConfigFlag == "" {
		return nil
	}
	path, isSet := command.Flag(in, in.CLI.ConfigFlag)
	var document yaml.Node
	if !isSet || yaml.Unmarshal(readFlagFile(container.HostPath(command, path.String())), &document) != nil || len(document.Content) == 0 {
		return nil
	}
	args, _ := in.ArgsOfConfig(document.Content[0])
	return args
}

// yamlSwitches are the booleans of YAML 1.1, which Python reads.
var yamlSwitches = map[string]bool{"true": true, "yes": true, "on": true, "false": false, "no": false, "off": false}

// ArgsOfConfig writes a config file's entries as flags, as the engines do before they parse them.
func (in *Installed) ArgsOfConfig(config *yaml.Node) (args []string, err error) {
	var entries map[string]yaml.Node
	if config.Kind != yaml.MappingNode {
		return nil, errors.New("it is not a mapping of flags to their values")
	} else if err := errors.Join(config.Decode(new(any)), config.Decode(&entries)); err != nil {
		return nil, err
	}
	inFileOrder := func(a, b string) int {
		return entries[a].Line<<16 + entries[a].Column - entries[b].Line<<16 - entries[b].Column
	}
	for _, key := range slices.SortedFunc(maps.Keys(entries), inFileOrder) {
		node := entries[key]
		if node.Alias != nil {
			node = *node.Alias
		}
		name, inner, _ := strings.Cut(strings.TrimLeft(key, "-"), ".")
		flag, values := "--"+WithKey(Dashed(name), inner), []*yaml.Node{&node}
		if node.Kind == yaml.SequenceNode {
			values = node.Content
		}
		switch on, isSwitch := yamlSwitches[strings.ToLower(node.Value)]; {
		case node.Tag == "!!null" || len(values) == 0:
		case isSwitch && node.Style == 0 && on:
			args = append(args, flag)
		case isSwitch && node.Style == 0:
			// Without a help, only these are sure to have an off form. The others are off by default.
			if in.help != nil || strings.HasPrefix(name, "enable") || slices.Contains(in.CLI.Switches, Dashed(name)) {
				args = append(args, in.Flag(name).Off...)
			}
		default:
			args = append(args, flag)
			for _, value := range values {
				word, err := wordOf(value)
				if err != nil {
					return nil, fmt.Errorf("line %d: %s: %w", value.Line, key, err)
				}
				args = append(args, word)
			}
		}
	}
	return args, nil
}

func wordOf(node *yaml.Node) (string, error) {
	var value any
	if node.Kind == yaml.ScalarNode {
		return node.Value, nil
	} else if err := node.Decode(&value); err != nil {
		return "", err
	}
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return strings.TrimSpace(text.String()), err
}

// SecretsInFiles finds the credentials in the files that a command names: its config file, its file of API keys, and its
// container's files of variables. The server may print them.
func (in *Installed) SecretsInFiles(command spaces.Command) spaces.Secrets {
	words := in.ConfigArgs(command)
	linesOf := func(path string) []string {
		return strings.FieldsFunc(string(readFlagFile(path)), func(r rune) bool { return r == '\n' || r == '\r' })
	}
	for _, c := range in.candidates() {
		if path := in.Read(command).Text(c.Server.KeyFileFlag); path != "" {
			words = slices.Concat(words, []string{"--api-key"}, linesOf(container.HostPath(command, path)))
		}
	}
	run, _ := container.Parse(command.Args)
	for _, path := range run.Values("env-file") {
		for _, line := range linesOf(path) {
			words = append(words, "--env", line)
		}
	}
	found := spaces.Secrets{}
	if parsed, err := spaces.FromCommand("", spaces.Command{Args: append([]string{"server"}, words...)}.Shell(nil), nil); err == nil {
		for name, value := range parsed.Secrets {
			found["FILE_"+name] = value
		}
	}
	return found
}

// Overrules reports whether a parameter has a value that means leaving its flag out, which does nothing where a variable
// or the config file gives that flag.
func (in *Installed) Overrules(command spaces.Command, p *spaces.Param) bool {
	if p.Flag() != p.Name {
		return false
	}
	given, isImplied := in.withImplied(spaces.Command{Args: command.Args[:in.FlagsStart(command.Args)]}, in.Implied(command)).Flag(in, p.Name)
	on, _ := given.Bool()
	return isImplied && slices.ContainsFunc(p.Values, func(value spaces.Value) bool {
		wanted, isSwitch := value.Bool()
		return value.IsNull() || on && isSwitch && !wanted && in.Flag(p.Name).Off == nil
	})
}

// withImplied puts flags before the command's own, so that those override them.
func (in *Installed) withImplied(command spaces.Command, args []string) spaces.Command {
	start := in.FlagsStart(command.Args)
	return spaces.Command{Env: command.Env, Args: slices.Concat(command.Args[:start], args, command.Args[start:])}
}

// checkImplied keeps the secrets of the command's files, and warns of values that cannot take effect.
func (a *Adapter) checkImplied() {
	if found := a.SecretsInFiles(a.Space.Command); len(found) > 0 && a.Space.Secrets != nil {
		maps.Copy(a.Space.Secrets, found)
	}
	for _, p := range a.Space.Params {
		if a.Overrules(a.Space.Command, p) {
			a.warnf("%s cannot be turned off while the command's config file or environment sets it; move it to the command line", p.Name)
		}
	}
}

// KnownFlags lists the flags that autotune knows of an engine without its help.
func (e *Engine) KnownFlags() []string { return e.knownFlags }

func (e *Engine) listKnownFlags() []string {
	c, m := e.CLI, e.Memory
	flags := slices.Concat(
		[]string{"host", "port", "api-key", c.ConfigFlag, c.RevisionFlag, c.DownloadFlag, m.PrefixCacheFlag}, c.Common, c.ModelFlags, c.Switches,
		slices.Collect(maps.Keys(c.Renamed)), slices.Collect(maps.Values(c.Aliases)), m.SizingFlags, m.OpaqueFlags, m.Lower, m.Raise,
		e.WatchedFlags, e.Placement.Flags, e.Init.ToolFlags, e.Init.VisionFlags,
	)
	slices.Sort(flags)
	return slices.DeleteFunc(slices.Compact(flags), func(flag string) bool { return flag == "" })
}

// unabbreviated is the one known flag that begins with name, or else name. It stands in for a help that cannot be read.
func (in *Installed) unabbreviated(name string) string {
	const shortest = 5 // a shorter name is more likely a short flag of its own
	if in.help != nil || in.CLI.Help == nil || !in.CLI.Help.Abbreviations || len(name) < shortest {
		return name
	}
	var found []string
	at, exact := slices.BinarySearch(in.knownFlags, Dashed(name))
	for ; !exact && at < len(in.knownFlags) && strings.HasPrefix(in.knownFlags[at], Dashed(name)); at++ {
		found = append(found, in.knownFlags[at])
	}
	if len(found) != 1 {
		return name
	}
	return found[0]
}

// RunsDirectly reports whether a command starts the engine itself: no wrapper, script or container comes first.
func (e *Engine) RunsDirectly(command spaces.Command) bool {
	args := command.Args
	start, found := e.CLI.Find(args)
	_, preloads := command.Getenv("LD_PRELOAD")
	if _, inContainer := container.Parse(args); !found || inContainer || preloads {
		return false
	}
	if module := slices.Index(args[:start], "-m"); module > 0 {
		return IsPython(args[0]) && !slices.ContainsFunc(args[1:module], func(arg string) bool { return !slices.Contains([]string{"-u", "-O", "-OO", "-B"}, arg) })
	}
	_, behindAnother := e.CLI.Find(args[1:start])
	return !behindAnother
}

// TakesModelFirst reports whether a program, given up to the engine's own arguments, takes its model as the first of them.
func (e *Engine) TakesModelFirst(program []string) bool {
	at := slices.Index(e.CLI.Command, ModelPlaceholder)
	return e.CLI.PositionalModel && at > 0 && program[len(program)-1] == e.CLI.Command[at-1]
}
