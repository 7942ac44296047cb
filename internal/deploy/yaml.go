package deploy

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"gopkg.in/yaml.v3"
)

// object is a YAML mapping that keeps its order.
type object []field

// field's value is a string, a list of them, an object, a list of those, a node, or what the library encodes itself.
type field struct {
	key   string
	value any
}

// with adds a field, unless its value is an empty list or object.
func (o object) with(key string, value any) object {
	if node := nodeOf(value); node.Kind != yaml.ScalarNode && len(node.Content) == 0 {
		return o
	}
	return append(o, field{key, value})
}

func nodeOf(value any) *yaml.Node {
	node := &yaml.Node{Kind: yaml.SequenceNode}
	switch value := value.(type) {
	case *yaml.Node:
		return value
	case string:
		return textNode(value)
	case []string:
		for _, item := range value {
			node.Content = append(node.Content, textNode(item))
		}
	case []object:
		for _, item := range value {
			node.Content = append(node.Content, nodeOf(item))
		}
	case object:
		node.Kind = yaml.MappingNode
		for _, f := range value {
			node.Content = append(node.Content, textNode(f.key), nodeOf(f.value))
		}
	default:
		_ = node.Encode(value) // a number, a truth value or nil
	}
	return node
}

var (
	plainInYAML = regexp.MustCompile(`^(--?|/)?[A-Za-z]([\w./:=+-]*[\w/])?$`)
	yamlWords   = []string{"y", "n", "yes", "no", "on", "off", "true", "false", "null"}
)

// textNode quotes whatever any version of YAML might take for something else: its readers here follow 1.1 and 1.2.
func textNode(text string) *yaml.Node {
	node := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text, Style: yaml.DoubleQuotedStyle}
	switch {
	case plainInYAML.MatchString(text) && !slices.Contains(yamlWords, strings.ToLower(text)):
		node.Style = 0
	case strings.Contains(text, `"`) && !strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) }):
		node.Style = yaml.SingleQuotedStyle
	}
	return node
}

func encodeYAML(document any) (string, error) {
	var text strings.Builder
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	err := encoder.Encode(nodeOf(document))
	return text.String(), err
}
