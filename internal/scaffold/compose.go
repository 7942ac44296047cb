package scaffold

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"autotune/internal/container"
	"autotune/internal/engine"
	"autotune/spaces"
)

// composeFile writes the services of a Compose file as "docker run" commands.
type composeFile struct {
	*reader
	root      *yaml.Node
	dir       string // where the file is taken to be
	variables spaces.Command
	err       error // the first
}

func (r *reader) scriptOfCompose(root *yaml.Node) (string, error) {
	if err := root.Decode(new(any)); err != nil { // which also refuses aliases that expand without bound
		return "", r.yamlError(err)
	}
	f := &composeFile{reader: r, root: root}
	f.dir, _ = spaces.Command{Env: r.environ}.Getenv("PWD")
	file, read := readVariables(spaces.Command{}, filepath.Join(f.dir, ".env"))
	if f.variables.Env = slices.Concat(r.environ, file.Env); read {
		r.notef("variables that are not set are taken from .env in this folder, as Compose does")
	}
	services := f.entries(field(root, "services"))
	names := slices.Sorted(maps.Keys(services))
	serving := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !f.serves(f.entries(services[name])) })
	if len(serving) == 0 && len(names) == 1 {
		serving = names
	}
	const pick = "docker compose config --no-interpolate SERVICE | autotune init -"
	switch {
	case len(serving) == 0:
		return "", r.errorf(root.Line, "no service of this Compose file (%s) runs a known engine; give only the server's: %s", strings.Join(names, ", "), pick)
	case len(serving) > 1:
		return "", r.errorf(services[serving[1]].Line, "the services %s could each be the server; give one: %s", strings.Join(serving, " and "), pick)
	}
	f.err = nil // another service's
	service := f.entries(services[serving[0]])
	if extends := service["extends"]; extends != nil {
		return "", r.errorf(extends.Line, "extends is not followed; let Compose resolve it: %s", pick)
	} else if service["image"] == nil {
		return "", r.errorf(services[serving[0]].Line, "the service %s has no image; build it, and add image: with its name", serving[0])
	}
	args := f.dockerRun(service)
	r.pinnedLine = services[serving[0]].Line
	return r.shellWithStandIns(spaces.Command{Args: args}), f.err
}

func (f *composeFile) serves(service map[string]*yaml.Node) bool {
	words := strings.Fields(strings.Join(slices.Concat(f.words(service["entrypoint"]), f.words(service["command"])), " "))
	return engine.Launches(words) || service["entrypoint"] == nil && engine.ImageProgram(f.text(service["image"])) != nil
}

func (f *composeFile) dockerRun(service map[string]*yaml.Node) []string {
	args := []string{"docker", "run"}
	add := func(option string, values ...string) {
		for _, value := range values {
			args = append(args, "--"+option, value)
		}
	}
	optionFor := func(options map[string]string, key string) string {
		for option, itsKey := range options {
			if itsKey == key {
				return option
			}
		}
		return ""
	}
	entrypoint := f.words(service["entrypoint"])
	var leftOut []string
	for _, key := range slices.Sorted(maps.Keys(service)) {
		switch node := service[key]; {
		case node == nil, key == "image", key == "command", strings.HasPrefix(key, "x-"):
		case key == "entrypoint":
			add("entrypoint", cmp.Or(entrypoint[:min(1, len(entrypoint))]...))
		case key == "environment":
			add("env", f.pairs(node)...)
		case key == "labels":
			add("label", f.pairs(node)...)
		case key == "env_file":
			add("env-file", f.each(node, func(long map[string]*yaml.Node) string { return f.text(long["path"]) })...)
		case key == "ports":
			add("publish", f.each(node, f.port)...)
		case key == "volumes":
			for _, mount := range f.each(node, f.mount) {
				if target, inMemory := strings.CutPrefix(mount, "tmpfs:"); inMemory {
					add("tmpfs", target)
				} else {
					add("volume", f.withSource(mount))
				}
			}
		case key == "devices":
			add("device", f.each(node, func(long map[string]*yaml.Node) string { return f.joined(long, "source", "target", "permissions") })...)
		case key == "network_mode":
			add("network", f.text(node))
		case key == "ulimits":
			limits := f.entries(node)
			for _, name := range slices.Sorted(maps.Keys(limits)) {
				add("ulimit", name+"="+cmp.Or(f.each(limits[name], func(long map[string]*yaml.Node) string { return f.joined(long, "soft", "hard") })...))
			}
		case key == "gpus":
			add("gpus", f.each(node, f.gpus)...)
		case key == "deploy":
			resources := f.entries(f.entries(node)["resources"])
			for _, request := range f.each(f.entries(resources["reservations"])["devices"], f.gpus) {
				if strings.Contains(request, "/") {
					add("device", strings.Split(request, ",")...)
				} else {
					add("gpus", request)
				}
			}
			for _, limit := range []string{"cpus", "memory"} {
				add(limit, f.each(f.entries(resources["limits"])[limit], nil)...)
			}
		case optionFor(container.ComposeValues, key) != "" && key != "pull_policy":
			add(optionFor(container.ComposeValues, key), f.text(node))
		case optionFor(container.ComposeLists, key) != "" && node.Kind != yaml.MappingNode:
			add(optionFor(container.ComposeLists, key), f.each(node, nil)...)
		case optionFor(container.ComposeSwitches, key) != "":
			if slices.Contains([]string{"true", "yes", "on"}, strings.ToLower(f.text(node))) {
				args = append(args, "--"+optionFor(container.ComposeSwitches, key))
			}
		default:
			leftOut = append(leftOut, key)
		}
	}
	if leftOut != nil {
		f.notef("left out of the service: %s", strings.Join(leftOut, ", "))
	}
	return slices.Concat(args, []string{f.text(service["image"])}, entrypoint[min(1, len(entrypoint)):], f.words(service["command"]))
}

func (f *composeFile) port(long map[string]*yaml.Node) string {
	return f.joined(long, "host_ip", "published", "target")
}

func (f *composeFile) mount(long map[string]*yaml.Node) string {
	if f.text(long["type"]) == "tmpfs" {
		return strings.TrimSuffix("tmpfs:"+f.text(long["target"])+":size="+f.text(f.entries(long["tmpfs"])["size"]), ":size=")
	} else if f.text(long["read_only"]) == "true" {
		return f.joined(long, "source", "target") + ":ro"
	}
	return f.joined(long, "source", "target")
}

// withSource names a mount's folder or volume as Docker knows it.
func (f *composeFile) withSource(mount string) string {
	source, rest, hasSource := strings.Cut(mount, ":")
	volume, isVolume := f.entries(field(f.root, "volumes"))[source]
	switch declared := f.entries(volume); {
	case !hasSource:
		return mount
	case strings.HasPrefix(source, "~"):
		source = f.interpolate("${HOME}") + source[1:]
	case strings.HasPrefix(source, ".") && f.dir != "":
		f.notef("the Compose file is taken to be in %s, for its relative paths", f.dir)
		source = filepath.Join(f.dir, source)
	case declared["name"] != nil:
		source = f.text(declared["name"])
	case isVolume && declared["external"] == nil:
		project, _ := f.variables.Getenv("COMPOSE_PROJECT_NAME")
		source = cmp.Or(project, f.text(field(f.root, "name")), notInProjectName.ReplaceAllString(strings.ToLower(filepath.Base(f.dir)), "")) + "_" + source
		f.notef("the volume is taken to be %s, as Compose names it in this folder", source)
	}
	return source + ":" + rest
}

var notInProjectName = regexp.MustCompile(`^[^a-z0-9]+|[^a-z0-9_-]`)

// gpus writes a request for devices as the value of --gpus or, for the Container Device Interface, as their names.
func (f *composeFile) gpus(request map[string]*yaml.Node) string {
	ids, count := strings.Join(f.each(request["device_ids"], nil), ","), f.text(request["count"])
	switch {
	case f.text(request["driver"]) == "cdi":
		return ids
	case ids != "":
		return `"device=` + ids + `"`
	case count == "" || count == "-1":
		return "all"
	}
	return count
}

// entries reads a mapping, with its aliases and merges resolved. A null is nil.
func (f *composeFile) entries(node *yaml.Node) map[string]*yaml.Node {
	var decoded map[string]yaml.Node
	if node == nil {
		return nil
	} else if node.Decode(&decoded) != nil {
		f.fail(node, "a mapping of keys to values is expected here")
	}
	entries := map[string]*yaml.Node{}
	for key, value := range decoded {
		if entries[key] = cmp.Or(value.Alias, &value); entries[key].Tag == "!!null" {
			entries[key] = nil
		}
	}
	return entries
}

func (f *composeFile) fail(node *yaml.Node, format string, args ...any) {
	if f.err == nil {
		f.err = f.errorf(node.Line, "not a valid Compose file: %s", fmt.Sprintf(format, args...))
	}
}

// each reads one value or a list of them. One in the long syntax, a mapping, is given to short.
func (f *composeFile) each(node *yaml.Node, short func(map[string]*yaml.Node) string) (values []string) {
	if node == nil {
		return nil
	}
	items := []*yaml.Node{node}
	if node.Kind == yaml.SequenceNode {
		items = node.Content
	}
	for _, item := range items {
		if item = cmp.Or(item.Alias, item); item.Kind == yaml.MappingNode && short != nil {
			values = append(values, short(f.entries(item)))
		} else {
			values = append(values, f.text(item))
		}
	}
	return values
}

func (f *composeFile) joined(long map[string]*yaml.Node, keys ...string) string {
	var parts []string
	for _, key := range keys {
		if long[key] != nil {
			parts = append(parts, f.text(long[key]))
		}
	}
	return strings.Join(parts, ":")
}

// pairs reads a mapping or a list as NAME=VALUE, or as NAME for a value that is passed on.
func (f *composeFile) pairs(node *yaml.Node) (pairs []string) {
	if node == nil || node.Kind != yaml.MappingNode {
		return f.each(node, nil)
	}
	entries := f.entries(node)
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		if entries[name] != nil {
			name += "=" + f.text(entries[name])
		}
		pairs = append(pairs, name)
	}
	return pairs
}

// words reads a command, which is a list, or a string that Compose splits without a shell.
func (f *composeFile) words(node *yaml.Node) []string {
	if node == nil || node.Kind != yaml.ScalarNode {
		return f.each(node, nil)
	}
	words, err := splitWords(f.text(node), false)
	if err != nil {
		f.fail(node, "%v", err)
	}
	return words
}

func (f *composeFile) text(node *yaml.Node) string {
	if node == nil {
		return ""
	} else if node.Kind != yaml.ScalarNode {
		f.fail(node, "one value is expected here; put it in quotes")
	}
	return f.interpolate(node.Value)
}

// composeReference is $$, $NAME or ${NAME}, perhaps with an operator and a text that holds further references.
var composeReference = regexp.MustCompile(`\$(?:\$|([A-Za-z_]\w*)|\{(\w+)(?:(:?[-+?])((?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})*))?\})`)

// interpolate leaves a secret, and a variable with no value and no default, to the study's environment.
func (f *composeFile) interpolate(text string) string {
	return composeReference.ReplaceAllStringFunc(text, func(reference string) string {
		parts := composeReference.FindStringSubmatch(reference)
		name, operator, other := parts[1]+parts[2], parts[3], parts[4]
		value, isSet := f.variables.Getenv(name)
		switch isSet = isSet && (value != "" || !strings.HasPrefix(operator, ":")); {
		case name == "":
			return "$"
		case strings.HasSuffix(operator, "+") && !isSet:
			return ""
		case strings.HasSuffix(operator, "+"), strings.HasSuffix(operator, "-") && !isSet:
			return f.interpolate(other)
		case !isSet || value != "" && spaces.IsSecretName(name):
			return standInFor(name)
		}
		return value
	})
}
