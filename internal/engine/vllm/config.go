package vllm

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"autotune/internal/container"
	"autotune/internal/engine"
	"autotune/spaces"
)

const configInContainer = "/etc/autotune/config.yaml"

// vLLM puts a file's values on its command line as words, where any other that begins with a dash is a flag.
var negativeInteger = regexp.MustCompile(`^-\d+$`)

// exactNumber is one that Python prints as it was written. Any other stays text, as 010 or 1e3 must.
var exactNumber = regexp.MustCompile(`^(0|-?[1-9]\d{0,17}|(0|[1-9]\d{0,8})\.\d{0,3}[1-9])$`)

// configValue is true for a switch. Its off form is a key of its own, as some versions pass over a false.
func configValue(words []string) any {
	switch {
	case len(words) == 0:
		return true
	case len(words) > 1:
		return words
	case exactNumber.MatchString(words[0]):
		return &yaml.Node{Kind: yaml.ScalarNode, Value: words[0]}
	}
	return words[0]
}

// writeConfig leaves on the command line what no file can hold.
func writeConfig(f engine.Flags, secrets spaces.Secrets, path string) (engine.ConfigFile, error) {
	if extension := filepath.Ext(path); extension != ".yaml" && extension != ".yml" {
		return engine.ConfigFile{}, fmt.Errorf("%s reads only a file that is named *.yaml or *.yml, not %s", name, path)
	}
	in, command := f.Installed, withModelFlag(f.Installed, f.Command)
	arguments := in.GreedyArguments(command)
	given := map[string]int{}
	for _, a := range arguments {
		given[engine.WithKey(a.Flag.ID, a.Key)]++
	}
	var file engine.ConfigFile
	var own string
	var leading, kept []string
	for _, a := range arguments {
		words := command.Args[a.Start:a.End]
		switch why := keptOutOfConfig(in, a, words, secrets, given); {
		case words[0] == "--config" && len(a.Values) == 1:
			own = a.Values[0]
		case why == "":
			file.Entries = append(file.Entries, engine.ConfigEntry{Key: engine.WithKey(cmp.Or(in.CLI.Aliases[a.Name], engine.Dashed(a.Name)), a.Key), Value: configValue(a.Values)})
		case a.Name == "" && a.Start == arguments[0].Start:
			leading = words
		default:
			kept = append(kept, words...)
			if spelling, _, _ := strings.Cut(words[0], "="); !slices.Contains(file.Notes, spelling+why) {
				file.Notes = append(file.Notes, spelling+why)
			}
		}
	}
	if own != "" {
		kept = append(kept, inherit(&file, in, container.HostPath(command, own), own, given)...)
	}
	file.Command = spaces.Command{Env: command.Env, Args: slices.Concat(command.Args[:in.FlagsStart(command.Args)], leading)}
	if run, ok := container.Parse(file.Command.Args); ok {
		if !filepath.IsAbs(path) {
			path = "./" + filepath.Clean(path) // or it would name a volume
		}
		file.Command.Args, path = run.With("-v", path+":"+configInContainer+":ro").Argv(), configInContainer
	}
	file.Command.Args = slices.Concat(file.Command.Args, []string{"--config", path}, kept)
	return file, nil
}

// withModelFlag writes the model as a flag, since a file has no place for a bare word.
func withModelFlag(in *engine.Installed, command spaces.Command) spaces.Command {
	at, found := in.PositionalAt(command)
	_, hasModel := command.Flag(in, "model")
	_, hasConfig := command.Flag(in, "config")
	start := in.FlagsStart(command.Args)
	// Where the model is named elsewhere, a later word is the end of some flag's list.
	if !found || hasModel || hasConfig && at != start {
		return command
	}
	command.Args = slices.Concat(command.Args[:start], []string{"--model", command.Args[at]}, command.Args[start:at], command.Args[at+1:])
	return command
}

func keptOutOfConfig(in *engine.Installed, a spaces.Argument, words []string, secrets spaces.Secrets, given map[string]int) (why string) {
	const stays = " stays on the command line: "
	holdsSecret := func(word string) bool { return secrets.Expand(word) != word }
	readsAsFlag := func(value string) bool { return strings.HasPrefix(value, "-") && !negativeInteger.MatchString(value) }
	switch {
	case a.Name == "" || a.Flag.ID == "config":
		return stays + "the config file has no key for it"
	case slices.ContainsFunc(words, holdsSecret):
		return stays + "it holds a secret"
	case !strings.HasPrefix(words[0], "--") && in.CLI.Aliases[a.Name] == "":
		return stays + "a file takes long names only"
	case given[engine.WithKey(a.Flag.ID, a.Key)] > 1:
		return stays + "it is given more than once"
	case a.Joined && readsAsFlag(a.Values[0]):
		return stays + "from a file, its value would be read as a flag"
	}
	return ""
}

// inherit takes in the command's own file, as vLLM reads only one. It returns the flags for that file's credentials.
func inherit(f *engine.ConfigFile, in *engine.Installed, path, name string, given map[string]int) (secretFlags []string) {
	var document yaml.Node
	content, err := os.ReadFile(path)
	if err == nil {
		err = yaml.Unmarshal(content, &document)
	}
	if err != nil || len(document.Content) == 0 || document.Content[0].Kind != yaml.MappingNode {
		f.Notes = append(f.Notes, fmt.Sprintf("the command also has --config %s, which cannot be read from here: copy in those of its keys that this file lacks", name))
		return nil
	}
	f.Notes = append(f.Notes, fmt.Sprintf("the keys of the command's own --config %s are included, as that file is now", name))
	for pair := range slices.Chunk(document.Content[0].Content, 2) {
		flag, key, _ := strings.Cut(pair[0].Value, ".")
		value, _ := yaml.Marshal(pair[1]) // it was just read
		switch {
		case given[engine.WithKey(in.Flag(flag).ID, key)] > 0:
		case spaces.IsSecretName(engine.Dashed(flag)):
			variable := strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
			f.Secrets, secretFlags = append(f.Secrets, variable), append(secretFlags, "--"+flag, "${"+variable+"}")
			f.Notes = append(f.Notes, fmt.Sprintf("%s of %s moves to the command line: it is a secret", flag, name))
		case spaces.Secrets{}.Hide(string(value)) != string(value):
			f.Notes = append(f.Notes, fmt.Sprintf("left out %s of %s, as it holds a secret: give it on the command line", flag, name))
		default:
			f.Entries = append(f.Entries, engine.ConfigEntry{Key: pair[0].Value, Value: pair[1]})
		}
	}
	return secretFlags
}
