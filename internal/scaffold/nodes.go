package scaffold

import (
	"slices"

	"gopkg.in/yaml.v3"
)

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
