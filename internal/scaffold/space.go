package scaffold

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"gopkg.in/yaml.v3"

	"autotune/internal/engine"
	"autotune/probe"
	"autotune/spaces"
)

const lineWidth = 110

// writeSpace writes the engine's shipped parameters, changed as the command calls for.
func writeSpace(space *spaces.Space, installed *engine.Installed, options Options) ([]byte, error) {
	command := space.Command.Fill(engine.ModelPlaceholder, space.Model)
	advice := installed.Advise(command)
	shipped, err := readShipped(advice.Shipped)
	if err != nil {
		return nil, err
	}
	t := tuning{installed: installed, command: command, params: cmp.Or(field(shipped, "params"), mapping()), constraints: sequence(0)}
	if constraints := field(shipped, "constraints"); constraints != nil {
		t.constraints = constraints
	}
	t.apply(advice)
	gpus := installed.Visible(command, options.Machine.Environ, options.GPUs)
	var leftOut []string
	if len(options.Models) < 2 { // what one checkpoint rules out, another may allow
		leftOut = t.prune(space.Secrets, gpus)
	}

	root := mapping()
	set(root, "engine", word(installed.Name)).HeadComment = heading(installed, gpus, space)
	if len(options.Models) > 1 {
		models := words(options.Models)
		for _, model := range models.Content {
			model.Value = space.Secrets.Hide(model.Value)
		}
		set(root, "model", models)
	} else if space.Model != "" {
		set(root, "model", word(space.Model))
	}
	adapt := scalar(true)
	adapt.LineComment = "adapt the parameters to the installed engine and this machine, and log each change"
	set(root, "adapt", adapt)
	if perGPU := field(shipped, "load-per-gpu"); perGPU != nil && slices.ContainsFunc(t.params.Content, func(key *yaml.Node) bool { return installed.SetsLayout(&spaces.Param{Name: key.Value}) }) {
		set(root, "load-per-gpu", perGPU)
	}
	set(root, "command", &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Style: yaml.LiteralStyle, Value: wrap(space)})
	set(root, "params", t.params).HeadComment = strings.Join(leftOut, "\n")
	if len(t.constraints.Content) > 0 {
		set(root, "constraints", t.constraints)
	}
	load, why := workloadFor(field(shipped, "workload"), advice, options.Load)
	set(root, "workload", load).HeadComment = why
	set(root, "objective", word(cmp.Or(options.Objective, advice.Objective)))
	if len(options.SLOs) > 0 {
		set(root, "slo", words(options.SLOs))
	}

	var text bytes.Buffer
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	err = encoder.Encode(root)
	return text.Bytes(), err
}

func readShipped(text []byte) (*yaml.Node, error) {
	if text == nil {
		return mapping(), nil
	}
	var document yaml.Node
	if err := yaml.Unmarshal(text, &document); err != nil {
		return nil, err
	}
	return document.Content[0], nil
}

func heading(installed *engine.Installed, gpus []probe.GPU, space *spaces.Space) string {
	about := installed.Label()
	if count := installed.GPUCount(space.Command, len(gpus)); count > 0 {
		about += fmt.Sprintf(" on %d x %s", count, cmp.Or(gpus[0].Name, "GPU"))
		if total := gpus[0].MemoryTotalBytes; total != nil {
			about += " (" + humanize.IBytes(*total) + ")"
		}
	}
	text := "Written by autotune init for " + about + ". The baseline is the command as written."
	if names := variablesOf(space); len(names) > 0 {
		text += "\nExport before a study: " + strings.Join(names, ", ")
	}
	return text
}

// wrap breaks a command's lines before flags only, so that each stays with its values.
func wrap(space *spaces.Space) string {
	var pieces []string
	for _, assignment := range space.Command.Env {
		pieces = append(pieces, spaces.Command{Env: []string{assignment}}.Shell(space.Secrets))
	}
	for i, arg := range space.Command.Args {
		quoted := spaces.Command{Args: []string{arg}}.Shell(space.Secrets)
		if arg == engine.ModelPlaceholder {
			quoted = arg
		}
		if i == 0 || flagLine.MatchString(arg) {
			pieces = append(pieces, quoted)
		} else {
			pieces[len(pieces)-1] += " " + quoted
		}
	}
	lines := pieces[:1:1]
	for _, piece := range pieces[1:] {
		if last := len(lines) - 1; len(lines[last])+len(piece) < lineWidth {
			lines[last] += " " + piece
		} else {
			lines = append(lines, piece)
		}
	}
	return strings.Join(lines, " \\\n  ") + "\n"
}

// A space is edited as a YAML tree, as that keeps the shipped comments.

func mapping() *yaml.Node { return &yaml.Node{Kind: yaml.MappingNode} }

func sequence(style yaml.Style) *yaml.Node { return &yaml.Node{Kind: yaml.SequenceNode, Style: style} }

func word(text string) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text}
}

func scalar(value any) *yaml.Node {
	var node yaml.Node
	_ = node.Encode(value) // only plain values are passed
	return &node
}

// keyIndex is the place of a key in a mapping's content, or -1.
func keyIndex(node *yaml.Node, key string) int {
	for i := 0; node.Kind == yaml.MappingNode && i < len(node.Content); i += 2 {
		if node.Content[i].Value == key {
			return i
		}
	}
	return -1
}

func field(node *yaml.Node, key string) *yaml.Node {
	if i := keyIndex(node, key); i >= 0 {
		return node.Content[i+1]
	}
	return nil
}

// set returns the key's node, which carries a comment above the entry.
func set(node *yaml.Node, key string, value *yaml.Node) *yaml.Node {
	if keyIndex(node, key) < 0 {
		node.Content = append(node.Content, word(key), nil)
	}
	i := keyIndex(node, key)
	node.Content[i+1] = value
	return node.Content[i]
}

func unset(node *yaml.Node, key string) {
	if i := keyIndex(node, key); i >= 0 {
		node.Content = slices.Delete(node.Content, i, i+2)
	}
}
