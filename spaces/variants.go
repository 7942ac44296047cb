package spaces

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"
)

// The parameters that choose among a space's Variants.
const (
	engineParam = "engine"
	modelParam  = "model"
)

const (
	modelPlaceholder = "{model}"
	maxChoices       = 16 // of engines, and of checkpoints for each
)

// variant is what sets one of a file's engines and checkpoints apart.
type variant struct {
	engine string // its name under "engines"
	line   int
	models *Param // the checkpoints of its engine, where they are a list
}

func (v variant) mayLackParams() bool { return v.engine != "" || v.models != nil }

// qualified is the name that one of the variant's parameters has in the joined space.
func (v variant) qualified(name string) string {
	if v.engine == "" {
		return name
	}
	return v.engine + "." + name
}

// ownName is the parameter's name without its engine's.
func (p *Param) ownName() string { return strings.TrimPrefix(p.Name, p.engine+".") }

// parseModels reads a list of checkpoints. All but the first are lossy, unless the long form says which are.
func (s *Space) parseModels(node *yaml.Node, vars *variables) error {
	listed, lossy := node, (*yaml.Node)(nil)
	if node.Kind == yaml.MappingNode {
		fields, err := s.fields(node, "model", "values", "lossy")
		if err != nil {
			return err
		}
		listed, lossy = fields["values"], fields["lossy"]
	}
	s.variant.models = &Param{Name: modelParam, Line: node.Line, chooses: true}
	read := func(list *yaml.Node) (values []Value, _ error) {
		for _, item := range items(list) {
			model, err := s.setting(item, "a model")
			if err != nil {
				return nil, err
			}
			name, err := vars.expandText(model.Value)
			switch {
			case err != nil:
				return nil, s.Errorf(item.Line, "model: %w", err)
			case name == "" || isNull(item):
				return nil, s.Errorf(item.Line, "model has an empty entry")
			}
			values = append(values, Value{text, name})
		}
		return values, nil
	}
	values, err := read(listed)
	if err == nil {
		err = s.setModels(values)
	}
	if err != nil || lossy == nil {
		return err
	}
	p := s.variant.models
	p.Lossy, err = read(lossy)
	for i, value := range p.Lossy {
		if value = (Value{text, s.Secrets.Hide(value.text)}); !slices.Contains(p.Values, value) {
			return s.errNotInValues(p, items(lossy)[i], "lossy value")
		}
		p.Lossy[i] = value
	}
	p.Lossy = append([]Value{}, p.Lossy...) // not nil, as the user has spoken
	return err
}

func (s *Space) setModels(values []Value) error {
	p := s.variant.models
	if len(values) == 0 || len(values) > maxChoices {
		return s.Errorf(p.Line, "model must list from 1 to %d checkpoints, not %d", maxChoices, len(values))
	}
	for _, value := range values {
		if value.text = s.Secrets.Hide(value.text); slices.Contains(p.Values, value) {
			return s.Errorf(p.Line, "model lists %s twice", value)
		}
		p.Values = append(p.Values, value)
	}
	s.Model = p.Values[0].text
	return nil
}

func (s *Space) checkModels() error {
	switch models := s.variant.models; {
	case models == nil:
	case s.Param(modelParam) != nil:
		return s.Errorf(s.Param(modelParam).Line, "model is already a list of checkpoints, so it cannot be a parameter too")
	case !s.Command.Holds(modelPlaceholder) && (s.Command.Args != nil || s.Engine.Value == ""):
		return s.Errorf(cmp.Or(s.CommandLine, models.Line), "to choose between checkpoints, the command needs {model} where it names one")
	}
	return nil
}

// WithModels returns a space that chooses between checkpoints, as if its file listed them. It must have no Variants.
func (s *Space) WithModels(names []string) (*Space, error) {
	s = s.Clone()
	s.variant.models = &Param{Name: modelParam, chooses: true}
	var values []Value
	for _, name := range names {
		values = append(values, Value{text, name})
	}
	if err := cmp.Or(s.setModels(values), s.checkModels()); err != nil {
		return nil, err
	}
	return Join(s.checkpoints()), nil
}

// checkpoints returns a space for each of the models.
func (s *Space) checkpoints() (variants []*Space) {
	if s.variant.models == nil {
		return []*Space{s}
	}
	for _, model := range s.variant.models.Values {
		v := s.Clone()
		v.Model, variants = model.text, append(variants, v)
	}
	return variants
}

var (
	engineKeys = []string{"engine", "model", "command", "env", "params", "constraints", "adapt"}
	engineName = regexp.MustCompile(`^[A-Za-z][\w.-]*$`)
)

// parseEngines reads each entry of "engines" as a space of its own, with the top level's keys where it has none.
func (s *Space) parseEngines(top map[string]*yaml.Node, environ []string) (*Space, error) {
	for _, key := range []string{"engine", "command", "params", "constraints"} {
		if node := top[key]; node != nil {
			return nil, s.Errorf(node.Line, "with engines, %s belongs under each engine's name", key)
		}
	}
	entries, err := s.engineEntries(top["engines"])
	if err != nil {
		return nil, err
	}
	var variants []*Space
	for _, e := range entries {
		if !engineName.MatchString(e.key) {
			return nil, s.Errorf(e.line, "%q is not a valid name for an engine: use letters, digits and dashes", e.key)
		}
		fields, err := s.engineFields(top, e)
		if err != nil {
			return nil, err
		}
		// Secrets are shared, so that no two have one name.
		v := &Space{File: s.File, Secrets: s.Secrets, variant: variant{engine: e.key, line: e.line}}
		if _, err := v.parseFields(fields, environ); err != nil {
			return nil, err
		}
		variants = append(variants, v.checkpoints()...)
	}
	return Join(variants), nil
}

func (s *Space) engineEntries(node *yaml.Node) (entries []entry, err error) {
	if node.Kind == yaml.MappingNode {
		entries, err = s.entries(node, "engines")
	} else {
		var names []Setting
		names, err = s.settings(node, "an engine in a list")
		for _, name := range names {
			if slices.ContainsFunc(entries, func(e entry) bool { return e.key == name.Value }) {
				return nil, s.Errorf(name.Line, "engines lists %s twice", name.Value)
			}
			entries = append(entries, entry{name.Value, name.Line, &yaml.Node{Kind: yaml.MappingNode}})
		}
	}
	if err == nil && (len(entries) < 2 || len(entries) > maxChoices) {
		err = s.Errorf(node.Line, "engines must list from 2 to %d engines, not %d; for one, write engine", maxChoices, len(entries))
	}
	return entries, err
}

// engineFields gives an engine with no params those of its shipped space.
func (s *Space) engineFields(top map[string]*yaml.Node, e entry) (map[string]*yaml.Node, error) {
	own, err := s.fields(e.value, e.key, engineKeys...)
	if err != nil {
		return nil, err
	}
	own["engine"] = cmp.Or(own["engine"], &yaml.Node{Kind: yaml.ScalarNode, Value: e.key, Line: e.line})
	fields := map[string]*yaml.Node{}
	file := strings.NewReplacer(".", "", "-", "", "_", "").Replace(strings.ToLower(own["engine"].Value)) + ".yaml"
	if content, err := ShippedText(file); err == nil && own["params"] == nil {
		root, _ := s.readDocument(content) // tests read every shipped space
		moveToLine(root, e.line)
		fields, _ = s.fields(root, file, topKeys...)
		delete(fields, "workload")
		own["constraints"] = &yaml.Node{Kind: yaml.SequenceNode, Line: e.line, Content: slices.Concat(items(fields["constraints"]), items(own["constraints"]))}
	}
	if shared, added := top["env"], own["env"]; shared != nil && added != nil && added.Kind == yaml.MappingNode {
		merge := []*yaml.Node{{Kind: yaml.ScalarNode, Tag: "!!merge"}, shared}
		own["env"] = &yaml.Node{Kind: yaml.MappingNode, Line: added.Line, Content: slices.Concat(merge, added.Content)}
	}
	maps.Copy(fields, top)
	maps.Copy(fields, own)
	return fields, nil
}

func moveToLine(node *yaml.Node, line int) {
	node.Line = line
	for _, child := range node.Content {
		moveToLine(child, line)
	}
}

// Join makes one space of the Variants of a file, which may have been changed since they were read. It has the first
// one's settings. Its parameters are "engine" and "model", which choose a variant, and each engine's own as
// ENGINE.NAME, active while that engine is chosen.
func Join(variants []*Space) *Space {
	s := variants[0].Clone()
	s.Variants, s.Params, s.constraints = variants, nil, nil
	engines := &Param{Name: engineParam, Line: s.variant.line, chooses: true}
	if s.variant.engine != "" {
		s.Params = []*Param{engines}
	}
	for i, v := range variants {
		maps.Copy(s.Secrets, v.Secrets)
		s.LoadPerGPU = s.LoadPerGPU || v.LoadPerGPU
		if i > 0 && v.variant.engine == variants[i-1].variant.engine {
			continue
		}
		own, name := v.Clone(), Value{text, v.variant.engine}
		engines.Values = append(engines.Values, name)
		switch models := v.modelParam(s.Model); {
		case len(models.Values) > 1:
			own.Params = slices.Insert(own.Params, 0, models)
		case len(models.Lossy) > 0, i > 0 && v.Model == "": // nothing shows that it serves the baseline's
			engines.Lossy = append(engines.Lossy, name)
		}
		for _, p := range own.Params {
			p.Name, p.engine = v.variant.qualified(p.Name), v.variant.engine
		}
		s.Params, s.constraints = append(s.Params, own.Params...), append(s.constraints, own.constraints...)
	}
	return s
}

// modelParam lists a variant's checkpoints. Unless the file says otherwise, any but the baseline's may answer differently.
func (s *Space) modelParam(baseline string) *Param {
	p := *cmp.Or(s.variant.models, &Param{Values: []Value{{text, s.Model}}})
	if p.Lossy == nil {
		p.Lossy = slices.DeleteFunc(slices.Clone(p.Values), func(v Value) bool { return v.text == baseline })
	}
	return &p
}

// engineIn is the engine that a configuration chooses, which by default is the first.
func (s *Space) engineIn(config Config) string {
	return cmp.Or(config[engineParam].text, s.variant.engine)
}

// Select returns which of the Variants a configuration chooses, and its settings as that space names them.
// Without Variants, that is 0 and the configuration itself.
func (s *Space) Select(config Config) (int, Config) {
	if s.Variants == nil {
		return 0, config
	}
	i := max(slices.IndexFunc(s.Variants, func(v *Space) bool {
		model, chosen := config[v.variant.qualified(modelParam)]
		return (v.variant.engine == "" || v.variant.engine == s.engineIn(config)) && (!chosen || v.variant.models == nil || model.text == v.Model)
	}), 0)
	v, own := s.Variants[i], Config{}
	for _, p := range v.Params {
		if value, given := config[v.variant.qualified(p.Name)]; given {
			own[p.Name] = value
		}
	}
	return i, own
}

// Joined is the inverse of [Space.Select].
func (s *Space) Joined(i int, own Config) Config {
	if s.Variants == nil {
		return own
	}
	v, config := s.Variants[i], Config{}
	for name, value := range own {
		config[v.variant.qualified(name)] = value
	}
	if v.variant.engine != "" {
		config[engineParam] = Value{text, v.variant.engine}
	}
	if models := v.variant.models; models != nil && len(models.Values) > 1 {
		config[v.variant.qualified(modelParam)] = Value{text, v.Model}
	}
	return config
}
