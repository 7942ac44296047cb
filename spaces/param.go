package spaces

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"
)

const (
	maxParams = 100
	maxValues = 10_000
	envPrefix = "env."
)

// Param is one thing to tune: a flag, a key inside a JSON flag (FLAG.KEY) or an environment variable (env.NAME).
// It has either Values or a Range.
type Param struct {
	Name    string
	Line    int
	Values  []Value
	Range   *Range
	Default *Value // the baseline's value where the command sets none
	Lossy   []Value

	identifier string // its name in expressions, which outlives a change of Name
	when       *expression
	// Of a joined space's parameters, some choose the variant, and some belong to one engine.
	chooses bool
	engine  string
}

// Range is the numbers from Min to Max, both included. Step 0 means all of them.
type Range struct {
	Min, Max, Step float64
	Log            bool
}

// Flag is the name of the flag that the parameter sets, and is empty for an environment variable, and for the choice
// of an engine or a checkpoint.
func (p *Param) Flag() string {
	if p.chooses || strings.HasPrefix(p.ownName(), envPrefix) {
		return ""
	}
	flag, _, _ := strings.Cut(p.ownName(), ".")
	return flag
}

// IsConditional reports whether the parameter is active only for some values of the others.
func (p *Param) IsConditional() bool { return p.when != nil || p.engine != "" }

// Numbers returns the listed values in ascending order, or nil unless they are all numbers.
func (p *Param) Numbers() []float64 {
	var numbers []float64
	for _, value := range p.Values {
		f, ok := value.Float()
		if !ok {
			return nil
		}
		numbers = append(numbers, f)
	}
	slices.Sort(numbers)
	return numbers
}

// lookup returns the parameter's own spelling of a value, and whether the search may choose it.
func (p *Param) lookup(value Value) (Value, bool) {
	if i := slices.IndexFunc(p.Values, value.Equal); i >= 0 {
		return p.Values[i], true
	}
	f, ok := value.Float()
	return value, ok && p.Range != nil && p.Range.Min <= f && f <= p.Range.Max
}

// String describes the values that the parameter may take, and when.
func (p *Param) String() string {
	description := joinValues(p.Values)
	if r := p.Range; r != nil {
		description = fmt.Sprintf("%v to %v", Number(r.Min), Number(r.Max))
		if r.Step != 0 {
			description += fmt.Sprintf(" by %v", Number(r.Step))
		}
		if r.Log {
			description += ", log scale"
		}
	}
	if len(p.Lossy) > 0 {
		description += " (lossy: " + joinValues(p.Lossy) + ")"
	}
	if p.when != nil {
		description += ", when " + p.when.text
	}
	return description
}

func joinValues(values []Value) string {
	texts := make([]string, len(values))
	for i, value := range values {
		texts[i] = value.String()
	}
	return strings.Join(texts, ", ")
}

var paramName = regexp.MustCompile(`^[\pL\pN_][\pL\pN_-]*(\.[\pL\pN_-]+)*$`)

func (s *Space) parseParams(params, constraints *yaml.Node) error {
	if s.variant.mayLackParams() && (params == nil || params.Kind == yaml.MappingNode && len(params.Content) == 0) {
		return s.parseExpressions(nil, constraints)
	}
	if params == nil {
		return nil
	}
	entries, err := s.entries(params, "params")
	if err != nil {
		return err
	}
	if len(entries) == 0 || len(entries) > maxParams {
		return s.Errorf(params.Line, "params must hold from 1 to %d parameters, not %d", maxParams, len(entries))
	}
	conditions := map[*Param]*yaml.Node{}
	var errs []error
	for _, e := range entries {
		p, err := s.nameParam(e)
		if err == nil {
			s.Params = append(s.Params, p)
			conditions[p], err = s.parseParam(p, e.value)
		}
		errs = append(errs, err)
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}
	return s.parseExpressions(conditions, constraints)
}

func (s *Space) nameParam(e entry) (*Param, error) {
	name := strings.TrimLeft(e.key, "-")
	if len(name) > len(envPrefix) && strings.EqualFold(name[:len(envPrefix)], envPrefix) {
		name = envPrefix + name[len(envPrefix):]
	}
	variable, isEnv := strings.CutPrefix(name, envPrefix)
	switch {
	case !paramName.MatchString(name) || isEnv && !variableName.MatchString(variable):
		return nil, s.Errorf(e.line, "%q is not a valid parameter name: write a flag's name, FLAG.KEY or env.NAME", e.key)
	case isEnv && isSecretVariable(variable) || !isEnv && isSecretFlag(name):
		return nil, s.Errorf(e.line, "%s is a secret, and tuned values are stored; set it in the command or in env", name)
	}
	p := &Param{Name: name, Line: e.line, identifier: strings.NewReplacer("-", "_", ".", "_").Replace(name)}
	for _, other := range s.Params {
		if other.identifier == p.identifier {
			return nil, s.Errorf(e.line, "%q is already set on line %d, as %q", e.key, other.Line, other.Name)
		}
	}
	return p, nil
}

// parseParam fills in p, and returns its condition to be compiled once all parameters are known.
func (s *Space) parseParam(p *Param, node *yaml.Node) (when *yaml.Node, err error) {
	if node.Kind != yaml.MappingNode {
		if node.Kind == yaml.ScalarNode && (isNull(node) || strings.Contains(node.Value, ",") && node.Style == 0) {
			return nil, s.Errorf(p.Line, "%s needs its values in brackets, as in [1, 2], or a range, as in {min: 1, max: 8}", p.Name)
		}
		return nil, s.parseValues(p, node)
	}
	fields, err := s.fields(node, p.Name, "values", "min", "max", "step", "log", "default", "when", "lossy")
	if err != nil {
		return nil, err
	}
	if values := fields["values"]; values == nil {
		err = s.parseRange(p, fields)
	} else if ranged := cmp.Or(fields["min"], fields["max"], fields["step"]); ranged != nil {
		err = s.Errorf(ranged.Line, "%s has both values and a range; give one", p.Name)
	} else {
		err = s.parseValues(p, values)
	}
	if err != nil {
		return nil, err
	}
	if given := fields["default"]; given != nil {
		value, err := s.value(given)
		if err != nil {
			return nil, err
		}
		// A number may lie outside what is searched: the baseline is wherever the user is today.
		value, lookup := p.lookup(value)
		if !lookup && (value.kind != number || p.Range == nil && p.Numbers() == nil) {
			return nil, s.errNotInValues(p, given, "default")
		}
		p.Default = &value
	}
	for _, item := range items(fields["lossy"]) {
		value, err := s.value(item)
		if err != nil {
			return nil, err
		}
		if !slices.ContainsFunc(p.Values, value.Equal) {
			return nil, s.errNotInValues(p, item, "lossy value")
		}
		p.Lossy = append(p.Lossy, value)
	}
	return fields["when"], nil
}

func (s *Space) errNotInValues(p *Param, node *yaml.Node, what string) error {
	known := strings.Split(joinValues(p.Values), ", ")
	return s.Errorf(node.Line, "the %s %q is not among the values of %s%s", what, node.Value, p.Name, DidYouMean(node.Value, known))
}

// splitThousands matches what YAML makes of the second half of 1,024 or 8,000 in a list.
var splitThousands = regexp.MustCompile(`^0\d\d$`)

var (
	spacedNumbers = regexp.MustCompile(`^-?[\d.]+[kKmM]?([ ;]+-?[\d.]+[kKmM]?)+$`)
	spacedWords   = regexp.MustCompile(`^[\w.-]+([ ;]+[\w.-]+)+$`)
)

// lacksCommas reports whether a value in brackets looks like several: numbers anywhere, or words that are the whole list.
func lacksCommas(text string, listed int) bool {
	return spacedNumbers.MatchString(text) || listed == 1 && spacedWords.MatchString(text)
}

func (s *Space) parseValues(p *Param, node *yaml.Node) error {
	listed := items(node)
	if len(listed) == 0 || len(listed) > maxValues {
		return s.Errorf(node.Line, "%s must have from 1 to %d values, not %d", p.Name, maxValues, len(listed))
	}
	seen := map[Value]bool{}
	for i, item := range listed {
		value, err := s.value(item)
		if err != nil {
			return err
		}
		if i > 0 && value.kind == number && splitThousands.MatchString(item.Value) {
			return s.Errorf(item.Line, "%s,%s is read as two values; write numbers without a thousands separator", listed[i-1].Value, item.Value)
		}
		if node.Kind == yaml.SequenceNode && node.Style == yaml.FlowStyle && item.Style == 0 && lacksCommas(item.Value, len(listed)) {
			return s.Errorf(item.Line, "%s has %q as one value; did you mean commas, as in [%s]? If it is one value, put it in quotes",
				p.Name, item.Value, strings.Join(strings.Fields(strings.ReplaceAll(item.Value, ";", " ")), ", "))
		}
		if seen[value.canonical()] {
			return s.Errorf(item.Line, "%s lists %s twice", p.Name, value)
		}
		seen[value.canonical()] = true
		p.Values = append(p.Values, value)
	}
	return nil
}

func (s *Space) parseRange(p *Param, fields map[string]*yaml.Node) (err error) {
	if fields["min"] == nil || fields["max"] == nil {
		return s.Errorf(p.Line, "%s needs values, or both min and max", p.Name)
	}
	r := &Range{}
	whole := true // 1 to 6 are integers, 1.0 to 6.0 are not
	for i, bound := range []*float64{&r.Min, &r.Max, &r.Step} {
		key := []string{"min", "max", "step"}[i]
		node := fields[key]
		if node == nil {
			continue
		}
		value, err := s.value(node)
		if err != nil {
			return err
		}
		var ok bool
		if *bound, ok = value.canonical().Float(); !ok || math.Abs(*bound) > 1e15 {
			return s.Errorf(node.Line, "the %s of %s must be a plain number up to 1e15, not %q", key, p.Name, node.Value)
		}
		whole = whole && !strings.Contains(value.text, ".")
	}
	if r.Log, err = s.boolean(fields["log"], "log", false); err != nil {
		return err
	}
	switch {
	case r.Min > r.Max:
		return s.Errorf(fields["min"].Line, "the min of %s is above its max", p.Name)
	case r.Log && r.Min <= 0:
		return s.Errorf(fields["min"].Line, "%s has a log scale, so its min must be above 0", p.Name)
	case fields["step"] != nil && r.Step <= 0:
		return s.Errorf(fields["step"].Line, "the step of %s must be above 0", p.Name)
	case r.Min == r.Max:
		p.Values = []Value{Number(r.Min)}
		return nil
	case r.Step > (r.Max-r.Min)*(1+1e-9):
		return s.Errorf(fields["step"].Line, "the step of %s is larger than its range", p.Name)
	case r.Step == 0 && whole:
		r.Step = 1
	}
	p.Range = r
	return nil
}
