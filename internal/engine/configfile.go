package engine

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"autotune/spaces"
)

// ConfigEngine names the engine whose --config file can be written.
const ConfigEngine = "vllm"

const configInContainer = "/etc/autotune/config.yaml"

// ConfigFile is a command's flags as the entries of a --config file.
type ConfigFile struct {
	// Inherited holds the keys and values, in turn, that the command's own --config file adds.
	Inherited []*yaml.Node
	Entries   []ConfigEntry
	Command   spaces.Command // launches with the file
	Secrets   []string       // the variables that stand for the credentials in the command's own file
	Notes     []string
}

// ConfigEntry is a flag and the words after it. A switch has none, and its off form is a key of its own, as some
// versions pass over a false.
type ConfigEntry struct {
	Key    string
	Values []string
}

// vLLM puts a file's values on its command line as words, where any other that begins with a dash is a flag.
var negativeInteger = regexp.MustCompile(`^-\d+$`)

// AsConfig moves a command's flags to the file at path. What no file can hold stays on the command line.
func (in *Installed) AsConfig(command spaces.Command, secrets spaces.Secrets, path string) (ConfigFile, error) {
	if in.Engine != &vllm {
		return ConfigFile{}, fmt.Errorf("only %s reads such a file, and this command runs %s", ConfigEngine, in.Name)
	}
	if extension := filepath.Ext(path); extension != ".yaml" && extension != ".yml" {
		return ConfigFile{}, fmt.Errorf("%s reads only a file that is named *.yaml or *.yml, not %s", ConfigEngine, path)
	}
	command = in.withModelFlag(command)
	arguments := in.greedyArguments(command)
	given := map[string]int{}
	for _, a := range arguments {
		given[withKey(a.Flag.ID, a.Key)]++
	}
	var file ConfigFile
	var own string
	var leading, kept []string
	for _, a := range arguments {
		words := command.Args[a.Start:a.End]
		switch why := in.keptOutOfConfig(a, words, secrets, given); {
		case words[0] == "--config" && len(a.Values) == 1:
			own = a.Values[0]
		case why == "":
			file.Entries = append(file.Entries, ConfigEntry{withKey(in.longName(a), a.Key), a.Values})
		case isPositional(a) && a.Start == arguments[0].Start:
			leading = words
		default:
			kept = append(kept, words...)
			if spelling, _, _ := strings.Cut(words[0], "="); !slices.Contains(file.Notes, spelling+why) {
				file.Notes = append(file.Notes, spelling+why)
			}
		}
	}
	if own != "" {
		kept = append(kept, file.inherit(in, HostPath(command, own), own, given)...)
	}
	file.Command = spaces.Command{Env: command.Env, Args: slices.Concat(command.Args[:in.FlagsStart(command.Args)], leading)}
	if c, ok := ContainerOf(file.Command.Args); ok {
		if !filepath.IsAbs(path) {
			path = "./" + filepath.Clean(path) // or it would name a volume
		}
		file.Command.Args, path = c.with("-v", path+":"+configInContainer+":ro").Args(), configInContainer
	}
	file.Command.Args = slices.Concat(file.Command.Args, []string{"--config", path}, kept)
	return file, nil
}

// withModelFlag writes the model as a flag, since a file has no place for a bare word.
func (in *Installed) withModelFlag(command spaces.Command) spaces.Command {
	at, found := in.positionalAt(command)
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

func (in *Installed) longName(a spaces.Argument) string {
	return cmp.Or(in.aliases[a.Name], dashed(a.Name))
}

func (in *Installed) keptOutOfConfig(a spaces.Argument, words []string, secrets spaces.Secrets, given map[string]int) (why string) {
	const stays = " stays on the command line: "
	holdsSecret := func(word string) bool { return secrets.Expand(word) != word }
	readsAsFlag := func(value string) bool { return strings.HasPrefix(value, "-") && !negativeInteger.MatchString(value) }
	switch {
	case isPositional(a) || a.Flag.ID == "config":
		return stays + "a file has no key for it"
	case slices.ContainsFunc(words, holdsSecret):
		return stays + "it holds a secret"
	case !strings.HasPrefix(words[0], "--") && in.aliases[a.Name] == "":
		return stays + "a file takes long names only"
	case given[withKey(a.Flag.ID, a.Key)] > 1:
		return stays + "it is given more than once"
	case a.Joined && readsAsFlag(a.Values[0]):
		return stays + "from a file, its value would be read as a flag"
	}
	return ""
}

// inherit takes in the command's own file, as vLLM reads only one. It returns the flags for that file's credentials.
func (f *ConfigFile) inherit(in *Installed, path, name string, given map[string]int) (secretFlags []string) {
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
		case given[withKey(in.Flag(flag).ID, key)] > 0:
		case spaces.IsSecretName(dashed(flag)):
			variable := strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
			f.Secrets, secretFlags = append(f.Secrets, variable), append(secretFlags, "--"+flag, "${"+variable+"}")
			f.Notes = append(f.Notes, fmt.Sprintf("%s of %s moves to the command line: it is a secret", flag, name))
		case spaces.Secrets{}.Hide(string(value)) != string(value):
			f.Notes = append(f.Notes, fmt.Sprintf("left out %s of %s, as it holds a secret: give it on the command line", flag, name))
		default:
			f.Inherited = append(f.Inherited, pair...)
		}
	}
	return secretFlags
}
