package scaffold

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"autotune/internal/engine"
	"autotune/spaces"
)

// modelMount is where KServe puts the model that it downloads.
const modelMount = "/mnt/models"

var kserveTemplate = regexp.MustCompile(`\{\{ *\.([\w.]+) *\}\}`)

// kserveContainers returns the containers that KServe would run for its services, or nil if the documents have none.
func (r *reader) kserveContainers(documents []*yaml.Node) (containers []podContainer, err error) {
	for _, service := range documents {
		var c podContainer
		var uri string
		switch kind, model := textAt(service, "kind"), nodeAt(service, "spec", "predictor", "model"); {
		case nodeAt(service, "spec", "predictor", "workerSpec") != nil:
			err = r.errorf(service.Line, "this InferenceService has a workerSpec, from which KServe makes its parallelism flags; give the command that its head pod runs")
		case kind == "InferenceService" && model != nil:
			c, err = r.onRuntime(model, documents)
			uri = textAt(model, "storageUri")
		case kind == "LLMInferenceService":
			c, err = r.onPreset(service)
			uri = textAt(service, "spec", "model", "uri")
		default:
			continue
		}
		if err != nil {
			return nil, err
		}
		repository, fromHub := strings.CutPrefix(uri, "hf://")
		fromHub = fromHub && !strings.Contains(repository, ":")
		fill := func(word string) string {
			if before, isModel := strings.CutSuffix(word, modelMount); isModel && fromHub {
				return before + repository
			}
			return kserveTemplate.ReplaceAllStringFunc(word, func(template string) string { // of the service's metadata
				path := strings.Split(kserveTemplate.FindStringSubmatch(template)[1], ".")
				path[0] = strings.ToLower(path[0])
				return cmp.Or(textAt(service, append([]string{"metadata"}, path...)...), template)
			})
		}
		for _, words := range [][]string{c.Command, c.Args} {
			for i := range words {
				words[i] = fill(words[i])
			}
		}
		for i := range c.Env {
			c.Env[i].Value = fill(c.Env[i].Value)
		}
		containers = append(containers, c)
	}
	return containers, nil
}

func (r *reader) decodeContainer(node *yaml.Node) (podContainer, error) {
	c := podContainer{line: node.Line}
	if err := node.Decode(&c); err != nil {
		return c, r.yamlError(err)
	}
	return c, nil
}

// namedContainer is the one of that name in a list, or else the first, or an empty one.
func namedContainer(list *yaml.Node, name string) *yaml.Node {
	if list == nil || len(list.Content) == 0 {
		return mapping()
	}
	return list.Content[max(slices.IndexFunc(list.Content, func(c *yaml.Node) bool { return textAt(c, "name") == name }), 0)]
}

// onRuntime merges a predictor into its runtime's container: args and variables are added, and the rest replaces.
func (r *reader) onRuntime(model *yaml.Node, documents []*yaml.Node) (podContainer, error) {
	name := textAt(model, "runtime")
	runtimes := slices.DeleteFunc(slices.Clone(documents), func(document *yaml.Node) bool {
		return !strings.HasSuffix(textAt(document, "kind"), "ServingRuntime") || name != "" && textAt(document, "metadata", "name") != name
	})
	if server := kserveEngine(); server != nil && textAt(model, "modelFormat", "name") == "huggingface" && (name == "" || name == "kserve-huggingfaceserver") {
		return r.onHuggingFaceRuntime(model, server)
	} else if len(runtimes) != 1 {
		return podContainer{}, r.errorf(model.Line, "KServe adds this InferenceService's args to those of its ServingRuntime, which is not in the input; "+
			"add --- and what this prints: kubectl get servingruntime %s -o yaml (or clusterservingruntime)", cmp.Or(name, "NAME"))
	}
	base, err := r.decodeContainer(namedContainer(nodeAt(runtimes[0], "spec", "containers"), "kserve-container"))
	if err != nil {
		return base, err
	}
	c, err := r.decodeContainer(model)
	c.Image, c.Args, c.Env, c.EnvFrom = cmp.Or(c.Image, base.Image), slices.Concat(base.Args, c.Args), slices.Concat(base.Env, c.Env), slices.Concat(base.EnvFrom, c.EnvFrom)
	if c.Command == nil {
		c.Command = base.Command
	}
	if err == nil && c.Command == nil && !c.serves() {
		err = r.errorf(model.Line, "the ServingRuntime of this InferenceService has no command, and its image is not an engine's own; "+
			"give the engine's command with the predictor's args")
	}
	return c, err
}

// kserveEngine is the engine that KServe's own runtimes run, or nil.
func kserveEngine() *engine.Engine {
	for _, e := range engine.All() {
		if e.Image.KServeArgs != "" {
			return e
		}
	}
	return nil
}

func kserveCommand(server *engine.Engine, model, name string) []string {
	return append(spaces.Command{Args: server.CLI.Command}.Fill(engine.ModelPlaceholder, model).Args, "--served-model-name", name)
}

// onHuggingFaceRuntime runs the engine without the front end of KServe's own runtime, which passes other flags on to it.
func (r *reader) onHuggingFaceRuntime(model *yaml.Node, server *engine.Engine) (podContainer, error) {
	c, err := r.decodeContainer(model)
	in, given := server.Defaults(nil), spaces.Command{Args: slices.Concat(server.CLI.Command, c.Args)}
	own := in.Read(given)
	if err != nil {
		return c, err
	} else if own.Text("backend") == "huggingface" {
		return c, r.errorf(model.Line, "this InferenceService runs Transformers (--backend huggingface), which has no flags to tune")
	}
	c.Command = kserveCommand(server, cmp.Or(own.Text("model-id", "model-dir"), modelMount), cmp.Or(own.Text("model-name"), "{{.Name}}"))
	for _, flag := range []string{"model-id", "model-dir", "model-name", "backend", "task", "http-port", "grpc-port", "enable-grpc", "enable-docs-url", "enable-latency-logging"} {
		given = given.WithoutFlag(in, flag)
	}
	c.Args = given.Args[len(server.CLI.Command):]
	r.notef("KServe's Hugging Face runtime wraps %s: the space runs that itself, with the predictor's args", server.Title)
	return c, nil
}

// onPreset stands in for the command that KServe's preset gives an LLMInferenceService that has none of its own.
func (r *reader) onPreset(service *yaml.Node) (podContainer, error) {
	c, err := r.decodeContainer(namedContainer(nodeAt(service, "spec", "template", "containers"), "main"))
	if c.line = service.Line; err != nil || c.Command != nil {
		return c, err
	}
	if nodeAt(service, "spec", "worker") != nil || nodeAt(service, "spec", "prefill") != nil || nodeAt(service, "spec", "parallelism") != nil {
		return c, r.errorf(service.Line, "this LLMInferenceService has workers, prefill or parallelism, whose flags come from the cluster's presets; give the command that its pod runs")
	}
	server := kserveEngine()
	if server == nil {
		return c, r.errorf(service.Line, "this LLMInferenceService has no command; add the one that its pod runs")
	}
	name := cmp.Or(textAt(service, "spec", "model", "name"), textAt(service, "metadata", "name"))
	c.Command = kserveCommand(server, modelMount, name)
	for _, variable := range c.Env {
		if variable.Name == server.Image.KServeArgs {
			words, err := splitWords(variable.Value, false)
			if err != nil || variable.ValueFrom != nil {
				return c, r.errorf(c.line, "%s cannot be read as flags; write them under args", variable.Name)
			}
			c.Command = append(c.Command, words...)
		}
	}
	c.Env = slices.DeleteFunc(c.Env, func(variable podVariable) bool { return variable.Name == server.Image.KServeArgs })
	r.notef("the LLMInferenceService has no command, so it is taken to run %s, as KServe's own preset does", server.Title)
	return c, nil
}
