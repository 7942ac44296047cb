package scaffold

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"autotune/internal/engine"
	"autotune/spaces"
)

// tuning is the parameters and constraints of the space being written.
type tuning struct {
	installed           *engine.Installed
	command             spaces.Command
	params, constraints *yaml.Node
}

func (t *tuning) apply(advice engine.Advice) {
	for _, name := range advice.Dropped {
		t.drop(name)
	}
	for _, p := range advice.Params {
		t.add(p)
	}
	for _, constraint := range advice.Constraints {
		t.constraints.Content = append(t.constraints.Content, word(constraint))
	}
	for pair := range slices.Chunk(slices.Clone(t.params.Content), 2) {
		key, node := pair[0], pair[1]
		if spelled := t.installed.SpelledAs(t.command, key.Value); spelled != key.Value && field(t.params, spelled) == nil {
			t.rename(key, spelled)
		}
		unset(node, "default") // it would add a flag to the baseline
		param := &spaces.Param{Name: key.Value}
		if own, isSet := param.In(t.command, t.installed); isSet {
			t.include(node, own)
		} else if values := valuesOf(node); values != nil && len(values.Content) == 0 || param.Flag() != "" && !t.installed.MayHave(param.Flag()) {
			t.drop(key.Value)
		}
	}
}

func (t *tuning) add(p engine.Param) {
	node := sequence(yaml.FlowStyle)
	for _, value := range p.Values {
		node.Content = append(node.Content, scalar(value))
	}
	if p.When != "" {
		values := node
		node = mapping()
		node.Style = yaml.FlowStyle
		set(node, "values", values)
		set(node, "when", word(p.When))
	}
	set(t.params, p.Name, node).HeadComment = p.Why
}

func identifier(name string) string { return strings.NewReplacer("-", "_", ".", "_").Replace(name) }

// mention matches a parameter's name in an expression.
func mention(name string) *regexp.Regexp {
	return regexp.MustCompile(`\b` + regexp.QuoteMeta(identifier(name)) + `\b`)
}

// drop removes a parameter, with the constraints and conditions that use it.
func (t *tuning) drop(name string) {
	at := keyIndex(t.params, name)
	if at < 0 {
		return
	}
	// A comment above a group of parameters stays for the rest of it, if they are its alternatives.
	if next := at + 2; next < len(t.params.Content) && t.params.Content[next].HeadComment == "" && !t.installed.MayHave(name) {
		t.params.Content[next].HeadComment = t.params.Content[at].HeadComment
	}
	unset(t.params, name)
	mentions := func(expression *yaml.Node) bool {
		return expression != nil && mention(name).MatchString(expression.Value)
	}
	t.constraints.Content = slices.DeleteFunc(t.constraints.Content, mentions)
	for pair := range slices.Chunk(t.params.Content, 2) {
		if mentions(field(pair[1], "when")) {
			unset(pair[1], "when")
		}
	}
}

func (t *tuning) rename(key *yaml.Node, name string) {
	expressions := slices.Clone(t.constraints.Content)
	for pair := range slices.Chunk(t.params.Content, 2) {
		if when := field(pair[1], "when"); when != nil {
			expressions = append(expressions, when)
		}
	}
	for _, expression := range expressions {
		expression.Value = mention(key.Value).ReplaceAllString(expression.Value, identifier(name))
	}
	key.Value = name
}

// valuesOf returns a parameter's list, or nil for a range.
func valuesOf(param *yaml.Node) *yaml.Node {
	if param.Kind == yaml.SequenceNode {
		return param
	}
	return field(param, "values")
}

// quantizedCache matches the values that are lossy, for a flag that has such values.
var quantizedCache = regexp.MustCompile(`^(i?q\d|(nv|mx)?fp[48]|int[48])`)

// include lets the search choose the value that the command has.
func (t *tuning) include(param *yaml.Node, own spaces.Value) {
	if _, isNumber := own.Float(); !isNumber {
		if size, ok := t.installed.ParseSize(own.String()); ok { // so that a list of numbers stays ordered
			own = spaces.Number(size)
		}
	}
	number, isNumber := own.Float()
	values := valuesOf(param)
	if values == nil {
		low, _ := valueOf(field(param, "min")).Float()
		high, _ := valueOf(field(param, "max")).Float()
		if isNumber && number > high {
			set(param, "max", nodeOf(own))
		} else if isNumber && number < low && (number > 0 || field(param, "log") == nil) {
			set(param, "min", nodeOf(own))
		}
		return
	}
	if slices.ContainsFunc(values.Content, func(listed *yaml.Node) bool { return valueOf(listed).Equal(own) }) {
		return
	}
	place := slices.IndexFunc(values.Content, func(listed *yaml.Node) bool {
		other, ok := valueOf(listed).Float()
		return isNumber && ok && other > number
	})
	if place < 0 {
		place = len(values.Content)
	}
	values.Content = slices.Insert(values.Content, place, nodeOf(own))
	if lossy := field(param, "lossy"); lossy != nil && quantizedCache.MatchString(own.String()) {
		lossy.Content = append(lossy.Content, nodeOf(own))
	}
}

func valueOf(node *yaml.Node) (value spaces.Value) {
	var decoded any
	if node != nil && node.Decode(&decoded) == nil {
		encoded, _ := json.Marshal(decoded)
		_ = value.UnmarshalJSON(encoded) // what JSON cannot hold equals no value of a command
	}
	return value
}

// nodeOf writes JSON as a string, which keeps the order of its keys.
func nodeOf(value spaces.Value) *yaml.Node {
	if _, isNumber := value.Float(); isNumber || value.String() == "true" || value.String() == "false" {
		return &yaml.Node{Kind: yaml.ScalarNode, Value: value.String()}
	}
	return word(value.String())
}
