package scaffold

import (
	"encoding/json"
	"errors"
	"io"
	"regexp"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"
)

var (
	unitLine      = regexp.MustCompile(`(?m)^[ \t]*(\[(Unit|Service)\][ \t]*$|ExecStart[ \t]*=)`)
	dockerfile    = regexp.MustCompile(`^(\s*(#.*|ARG .*)?\n)*\s*FROM \S`)
	yamlStart     = regexp.MustCompile(`^(\s*(#.*|---.*|%YAML.*)?\n)*\s*(- +)?["']?[\w.-]+["']?:(\s|$)`)
	flowStart     = regexp.MustCompile(`^(\s*(#.*|---.*)?\n)*\s*[{\[]`)
	manifestKey   = regexp.MustCompile(`(?m)(^[ \t]*(- +)?|[{,]\s*)"?(apiVersion|containers|args|command|image)"?:(\s|\[|")`)
	kubernetesKey = regexp.MustCompile(`\b(apiVersion|kind|containers|image)"?:`)
	helmTemplate  = regexp.MustCompile(`\{\{-? *(\.Values|\.Release|include )`)
	// windowsWord is a program or a path as Windows writes it. A POSIX shell would drop its backslashes.
	windowsWord = regexp.MustCompile(`(^|[\s=])(\.{1,2}|[A-Za-z]:)\\\w|^\s*(& )?\S+\.exe(\s|$)`)
)

const renderHelm = "render the chart first: helm template NAME CHART -f values.yaml | autotune init -"

// scriptOf tells what kind of input a text is, and returns the shell script that starts its server.
func (r *reader) scriptOf(text string) (string, error) {
	switch {
	case unitLine.MatchString(text) && !yamlStart.MatchString(text):
		return r.scriptOfUnit(text)
	case dockerfile.MatchString(text):
		return "", r.errorf(0, `this is a Dockerfile, which is not read; build the image, and give its "docker run" command`)
	case helmTemplate.MatchString(text):
		return "", r.errorf(1+strings.Count(text[:helmTemplate.FindStringIndex(text)[0]], "\n"), "this is a Helm template, not YAML yet; %s", renderHelm)
	case yamlStart.MatchString(text), flowStart.MatchString(text) && (manifestKey.MatchString(text) || json.Valid([]byte(text))):
		return r.scriptOfYAML(text)
	}
	script := stripPrompts(text)
	for i, line := range strings.Split(script, "\n") {
		if unquoted, _, _ := strings.Cut(line, "'"); windowsWord.MatchString(unquoted) {
			return "", r.errorf(i+1, "this is a Windows command, and autotune does not run on Windows; write it as it runs on Linux or in WSL")
		}
	}
	return script, nil
}

func (r *reader) scriptOfYAML(text string) (string, error) {
	var documents []*yaml.Node
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return "", r.yamlError(err)
		}
		if root := document.Content[0]; textAt(root, "kind") == "List" && field(root, "items") != nil { // as kubectl prints several
			documents = append(documents, field(root, "items").Content...)
		} else if root.Kind != yaml.ScalarNode {
			documents = append(documents, root)
		}
	}
	if len(documents) == 0 {
		return "", r.errorf(0, "this YAML is empty")
	}
	first := documents[0]
	switch {
	case field(first, "services") != nil && field(first, "services").Kind == yaml.MappingNode, field(first, "include") != nil:
		return r.scriptOfCompose(first)
	case field(first, "params") != nil && (field(first, "command") != nil || field(first, "engine") != nil):
		return "", r.errorf(0, "this is already a space; run it with: autotune --space FILE")
	}
	containers, err := r.kserveContainers(documents)
	if err == nil && containers == nil {
		containers, err = r.containersIn(documents)
	}
	if err != nil && !kubernetesKey.MatchString(text) { // another tool's command or args
		return "", r.errorf(first.Line, "%s", describeOtherYAML(documents))
	} else if err != nil {
		return "", err
	} else if len(containers) > 0 {
		if what, remedy := kindOfYAML(first); what != "" {
			r.notef("this YAML looks like %s, of which only command and args are read; for all of its flags, %s", what, remedy)
		}
		return r.scriptOfContainers(containers)
	}
	if server := r.readerOfConfig(first); server != nil && len(documents) == 1 {
		return r.scriptOfConfig(server, first, text)
	}
	return "", r.errorf(first.Line, "%s", describeOtherYAML(documents))
}

// otherYAML recognizes, by a key at the top, the files that people deploy a server with and that are not read.
var otherYAML = []struct{ keys, what, remedy string }{
	{"servingEngineSpec replicaCount extraArgs nameOverride fullnameOverride modelArtifacts", "a Helm chart's values", renderHelm},
	{"bases patches patchesStrategicMerge configMapGenerator", "a Kustomize file", "render it first: kubectl kustomize DIR | autotune init -"},
	{"applications", "a Ray Serve config", "write its engine_kwargs as the flags of the engine's own command, and give that"},
	{"model_list", "a LiteLLM proxy's config", "give the command of a server behind the proxy"},
	{"run", "a SkyPilot task", "give the script under run:"},
}

func kindOfYAML(document *yaml.Node) (what, remedy string) {
	for _, other := range otherYAML {
		if slices.ContainsFunc(strings.Fields(other.keys), func(key string) bool { return field(document, key) != nil }) {
			return other.what, other.remedy
		}
	}
	return "", ""
}

func describeOtherYAML(documents []*yaml.Node) string {
	var kinds, keys []string
	for _, document := range documents {
		if kind := textAt(document, "kind"); kind != "" && kind != "Kustomization" && !slices.Contains(kinds, kind) {
			kinds = append(kinds, kind)
		}
	}
	if kinds != nil {
		return "this Kubernetes YAML (" + strings.Join(kinds, ", ") + ") has no container with a command or args; give the Deployment or Pod that runs the server: " +
			"kubectl get deployment NAME -o yaml | autotune init -"
	}
	if what, remedy := kindOfYAML(documents[0]); what != "" {
		return "this YAML looks like " + what + ", which is not read; " + remedy
	}
	const maxKeys = 5
	for i := 0; documents[0].Kind == yaml.MappingNode && i < min(len(documents[0].Content), 2*maxKeys); i += 2 {
		keys = append(keys, documents[0].Content[i].Value)
	}
	what := "this YAML"
	if keys != nil {
		what += ", with the keys " + strings.Join(keys, ", ") + ","
	}
	return what + " is not a Compose file, a Kubernetes workload or an engine's config file; give the server's launch command, --engine if it is such a config file or, " +
		"if these are Helm values, " + renderHelm
}

// nodeAt follows keys down from a node. It returns nil where one is missing.
func nodeAt(node *yaml.Node, keys ...string) *yaml.Node {
	for _, key := range keys {
		if node = field(node, key); node == nil {
			return nil
		}
	}
	return node
}

func textAt(node *yaml.Node, keys ...string) string {
	if node = nodeAt(node, keys...); node == nil {
		return ""
	}
	return node.Value
}
