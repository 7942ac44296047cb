package spaces

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"gopkg.in/yaml.v3"

	"autotune/internal/textfile"
)

const (
	maxFileBytes = 1 << 20
	maxNodes     = 50_000 // counted with aliases expanded
	maxDepth     = 32
)

var (
	yamlErrorLine = regexp.MustCompile(`^yaml: (?:line (\d+): )?`)
	// noContent is a line of blanks, or a fence copied from Markdown. It is emptied, so that lines keep their numbers.
	noContent    = regexp.MustCompile("(?m)^(```\\w*)?[ \t]*$")
	bareNegation = regexp.MustCompile(`([:-] |\[)![\w(]`)
	tabIndent    = regexp.MustCompile(`^ *\t`)
)

// readDocument turns a file's bytes into a tree with its aliases replaced by what they name.
func (s *Space) readDocument(data []byte) (*yaml.Node, error) {
	if len(data) > maxFileBytes {
		return nil, s.Errorf(0, "the file is larger than the limit of 1 MiB")
	}
	source, badLine := textfile.Decode(data)
	if badLine > 0 {
		return nil, s.Errorf(badLine, "this is not UTF-8 text; save the file as UTF-8")
	}
	source = noContent.ReplaceAllString(source, "")
	var root *yaml.Node
	for decoder := yaml.NewDecoder(strings.NewReader(source)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, s.syntaxError(source, err)
		}
		if content := document.Content[0]; isNull(content) {
			continue
		} else if root != nil {
			return nil, s.Errorf(content.Line, "a second YAML document begins here; a space file holds one")
		}
		root = document.Content[0]
	}
	if root == nil {
		return nil, s.Errorf(0, "the file is empty")
	}
	budget := expansion{nodes: maxNodes, bytes: 2 * maxFileBytes}
	return root, s.expandAliases(root, 0, &budget)
}

// syntaxError adds the likely cause, which the YAML parser's own messages seldom name.
func (s *Space) syntaxError(source string, err error) error {
	line, message := 0, err.Error()
	if match := yamlErrorLine.FindStringSubmatch(message); match != nil {
		line, _ = strconv.Atoi(match[1])
		line, message = max(line, 1), message[len(match[0]):]
	}
	lines := strings.Split(source, "\n")
	for i := max(line-1, 0); i < min(line+2, len(lines)); i++ {
		if tabIndent.MatchString(lines[i]) {
			return s.Errorf(i+1, "this line is indented with a tab; YAML needs spaces")
		}
		if bareNegation.MatchString(lines[i]) {
			return s.Errorf(i+1, "a value begins with !, which YAML reads as a tag; quote it")
		}
	}
	hint := ""
	if strings.Contains(message, "mapping values are not allowed") {
		hint = `; check the indentation, and write a value that holds ": " as a block, after "|"`
	}
	return s.Errorf(line, "not valid YAML: %s%s", message, hint)
}

type expansion struct{ nodes, bytes int }

// expandAliases has a budget because decoding into a yaml.Node refuses neither alias bombs nor cycles.
func (s *Space) expandAliases(node *yaml.Node, depth int, left *expansion) error {
	left.nodes--
	left.bytes -= len(node.Value)
	if left.nodes < 0 || left.bytes < 0 {
		return s.Errorf(node.Line, "too large: with its aliases expanded, a space may hold %d values and 2 MiB of text", maxNodes)
	}
	if depth > maxDepth {
		return s.Errorf(node.Line, "nested more than %d deep, or an alias refers to itself", maxDepth)
	}
	for i, child := range node.Content {
		if child.Kind == yaml.AliasNode {
			node.Content[i] = child.Alias
		}
		if err := s.expandAliases(node.Content[i], depth+1, left); err != nil {
			return err
		}
	}
	return nil
}

type entry struct {
	key   string
	line  int
	value *yaml.Node
}

func isNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.ShortTag() == "!!null" }

func foldKey(key string) string { return strings.ReplaceAll(strings.ToLower(key), "_", "-") }

// entries lists a mapping in order, with << merged in. It rejects duplicate keys.
func (s *Space) entries(node *yaml.Node, what string) ([]entry, error) {
	if isNull(node) {
		return nil, nil
	}
	if node.Kind != yaml.MappingNode {
		return nil, s.Errorf(node.Line, "%s must be a mapping, with entries such as \"name: value\"", what)
	}
	var own, merged []entry
	lines := map[string]int{}
	for pair := range slices.Chunk(node.Content, 2) {
		key, value := pair[0], pair[1]
		if key.ShortTag() == "!!merge" {
			inherited, err := s.entries(value, "what << merges")
			if err != nil {
				return nil, err
			}
			merged = append(merged, inherited...)
			continue
		}
		name := strings.TrimSpace(key.Value)
		if key.Kind != yaml.ScalarNode || name == "" {
			return nil, s.Errorf(key.Line, "%s has a key that is not a name", what)
		}
		if first, twice := lines[name]; twice {
			return nil, s.Errorf(key.Line, "%q is already set on line %d", name, first)
		}
		lines[name] = key.Line
		own = append(own, entry{name, key.Line, value})
	}
	return append(own, slices.DeleteFunc(merged, func(e entry) bool { return lines[e.key] > 0 })...), nil
}

// fields reads a mapping with fixed keys, in any letter case, and leaves out those with no value.
func (s *Space) fields(node *yaml.Node, what string, known ...string) (map[string]*yaml.Node, error) {
	entries, err := s.entries(node, what)
	if err != nil {
		return nil, err
	}
	fields, lines := map[string]*yaml.Node{}, map[string]int{}
	for _, e := range entries {
		key := foldKey(e.key)
		if !slices.Contains(known, key) {
			hint := cmp.Or(DidYouMean(key, known), "; the keys are "+strings.Join(known, ", "))
			return nil, s.Errorf(e.line, "unknown key %q in %s%s", e.key, what, hint)
		}
		if first, twice := lines[key]; twice {
			return nil, s.Errorf(e.line, "%q is already set on line %d", e.key, first)
		}
		lines[key] = e.line
		if !isNull(e.value) {
			fields[key] = e.value
		}
	}
	return fields, nil
}

// setting reads a single value as the text that was written. A nil node gives the zero Setting.
func (s *Space) setting(node *yaml.Node, key string) (Setting, error) {
	if node == nil {
		return Setting{}, nil
	}
	if node.Kind != yaml.ScalarNode {
		return Setting{}, s.Errorf(node.Line, "%s must be a single value; quote it if it begins with { or [ or holds \": \"", key)
	}
	if tag := node.ShortTag(); !strings.HasPrefix(tag, "!!") {
		return Setting{}, s.Errorf(node.Line, "%s begins with !, which YAML reads as a tag; quote it", key)
	}
	return Setting{Key: key, Value: strings.TrimSpace(node.Value), Line: node.Line}, nil
}

// settings reads a list of single values, or one alone.
func (s *Space) settings(node *yaml.Node, key string) ([]Setting, error) {
	var all []Setting
	for _, item := range items(node) {
		setting, err := s.setting(item, key)
		if err != nil {
			return nil, err
		}
		all = append(all, setting)
	}
	return all, nil
}

func items(node *yaml.Node) []*yaml.Node {
	switch {
	case node == nil:
		return nil
	case node.Kind == yaml.SequenceNode:
		return node.Content
	}
	return []*yaml.Node{node}
}

func (s *Space) boolean(node *yaml.Node, key string, absent bool) (bool, error) {
	if node == nil {
		return absent, nil
	}
	on, ok := Value{text, node.Value}.Bool()
	if !ok {
		return false, s.Errorf(node.Line, "%s must be true or false", key)
	}
	return on, nil
}

// value reads any node as a Value; mappings and lists become JSON.
func (s *Space) value(node *yaml.Node) (Value, error) {
	if node.Kind != yaml.ScalarNode {
		var decoded any
		err := node.Decode(&decoded)
		if err != nil {
			return Value{}, s.Errorf(node.Line, "%w", err)
		}
		encoded, err := marshalJSON(decoded)
		if err != nil {
			return Value{}, s.Errorf(node.Line, "this value cannot be written as JSON: %w", err)
		}
		return Value{structure, string(encoded)}, nil
	}
	switch node.ShortTag() {
	case "!!null":
		return Value{}, nil
	case "!!bool":
		return boolValue(strings.EqualFold(node.Value, "true")), nil
	case "!!int", "!!float":
		// ParseFloat reads 010 as ten, where YAML would make it eight. Hexadecimal masks stay text.
		f, err := strconv.ParseFloat(strings.ReplaceAll(node.Value, "_", ""), 64)
		switch {
		case err != nil || math.IsInf(f, 0):
		case json.Valid([]byte(node.Value)) && !strings.ContainsAny(node.Value, "eE"):
			return Value{number, node.Value}, nil
		default:
			return Number(f), nil
		}
	}
	if strings.ContainsRune(node.Value, 0) {
		return Value{}, s.Errorf(node.Line, "a value cannot hold a NUL character")
	}
	return Value{text, node.Value}, nil
}
