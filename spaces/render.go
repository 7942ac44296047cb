package spaces

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
)

// Render returns the space's command with the configuration's values in place. A parameter that the configuration
// lacks is taken out of the command. With a nil dialect there is no server, and only variables are set.
// Where there are Variants, the dialect must be that of the configuration's engine.
func (s *Space) Render(d Dialect, config Config) Command {
	if s.Variants != nil {
		i, own := s.Select(config)
		return s.Variants[i].Render(d, own)
	}
	command := s.Command
	// Whole flags first, so that keys merge into the value that was chosen for them.
	for _, wantKeys := range []bool{false, true} {
		for _, p := range s.Params {
			if (len(p.keyPath()) > 0) != wantKeys {
				continue
			}
			// A key does not bring back a flag that is switched off as a whole.
			if whole, tuned := config[p.Flag()]; wantKeys && tuned && whole.IsNull() {
				continue
			}
			command = s.apply(command, d, p, config[p.Name])
		}
	}
	return command
}

// Baseline returns the user's command with only the parameters' defaults added, and the values that it has.
// A parameter is absent where the engine's default is unknown. With a nil dialect there is no engine to choose,
// so a parameter with no default takes its first or lowest value.
func (s *Space) Baseline(d Dialect) (Command, Config) {
	if s.Variants != nil {
		command, own := s.Variants[0].Baseline(d)
		return command, s.Joined(0, own)
	}
	stated, implied := Config{}, Config{}
	for _, p := range s.Params {
		if value, ok := p.In(s.Command, d); ok {
			stated[p.Name], _ = p.lookup(value)
		} else if value, ok := s.impliedValue(d, p); ok {
			implied[p.Name] = value
		}
	}
	maps.Copy(implied, stated)
	config, _ := s.Resolve(implied)
	command := s.Command
	for _, p := range s.Params {
		_, isStated := stated[p.Name]
		if value, active := config[p.Name]; active && !isStated && (p.Default != nil || d == nil) {
			command = s.apply(command, d, p, value)
		}
	}
	maps.Copy(config, stated)
	return command, config
}

func (s *Space) impliedValue(d Dialect, p *Param) (Value, bool) {
	switch {
	case p.Default != nil:
		return *p.Default, true
	case d == nil && p.Range != nil:
		return Number(p.Range.Min), true
	case d == nil:
		return p.Values[0], true
	}
	for _, value := range p.Values {
		if with := s.apply(s.Command, d, p, value); slices.Equal(with.Args, s.Command.Args) && slices.Equal(with.Env, s.Command.Env) {
			return value, true
		}
	}
	if p.Flag() != p.Name {
		return Value{}, false
	}
	flag := d.Flag(p.Name)
	value := wordValue(flag.Default)
	if on, ok := value.Bool(); ok && flag.Negated {
		value = boolValue(!on)
	}
	return p.lookup(value)
}

// keyPath is the keys that lead to the parameter inside a JSON flag.
func (p *Param) keyPath() []string {
	if p.Flag() == "" {
		return nil
	}
	return strings.Split(p.ownName(), ".")[1:]
}

// In returns the value that a command gives the parameter.
func (p *Param) In(command Command, d Dialect) (Value, bool) {
	if variable, isEnv := strings.CutPrefix(p.ownName(), envPrefix); isEnv {
		word, ok := command.Getenv(variable)
		return wordValue(word), ok
	}
	if d == nil || p.chooses {
		return Value{}, false
	}
	if command = command.withImplied(d); len(p.keyPath()) == 0 {
		return command.Flag(d, p.ownName())
	}
	var inner any = command.jsonFlag(d, d.Flag(p.Flag()))
	for _, key := range p.keyPath() {
		object, _ := inner.(map[string]any)
		if inner = object[key]; inner == nil {
			return Value{}, false
		}
	}
	var value Value
	encoded, err := marshalJSON(inner)
	return value, err == nil && value.UnmarshalJSON(encoded) == nil
}

func (s *Space) apply(command Command, d Dialect, p *Param, value Value) Command {
	if variable, isEnv := strings.CutPrefix(p.Name, envPrefix); isEnv {
		if value.IsNull() {
			return command.withoutEnv(variable)
		}
		return command.WithEnv(variable, value.String())
	}
	if d == nil {
		return command
	}
	// What is already so keeps the user's own spelling.
	current, isSet := p.In(command, d)
	if isSet && current.Equal(value) || !isSet && value.IsNull() {
		return command
	}
	flag := d.Flag(p.Flag())
	if path := p.keyPath(); len(path) > 0 {
		object := command.withImplied(d).jsonFlag(d, flag)
		if setKey(object, path, value); len(object) == 0 {
			return command.replaceFlag(d, flag, nil)
		}
		encoded, _ := marshalJSON(object)              // it was decoded from JSON
		if len(command.occurrences(d, flag.ID)) == 0 { // the rest of it comes from a file, whose secrets are not yet references
			encoded = []byte(s.Secrets.Masker(nil).Replace(string(encoded)))
		}
		return command.replaceFlag(d, flag, []string{flag.Spelling, string(encoded)})
	}
	if value.IsNull() {
		return command.replaceFlag(d, flag, nil)
	}
	if on, ok := value.Bool(); ok && (value.kind == boolean || flag.Arity == NoValue) {
		return command.replaceFlag(d, flag, s.switchWords(d, p, flag, on != flag.Negated))
	}
	return command.replaceFlag(d, flag, []string{flag.Spelling, value.String()})
}

// switchWords spells on or off. For a flag that the dialect cannot describe, the space itself is the evidence.
func (s *Space) switchWords(d Dialect, p *Param, flag Flag, on bool) []string {
	if flag.Arity == UnknownArity {
		written := s.Command.occurrences(d, flag.ID)
		if len(written) > 0 && len(written[0].Values) > 0 {
			return []string{flag.Spelling, boolValue(on).text}
		}
		onUnlessNegated := len(written) == 0 && p.Default != nil && p.Default.Equal(boolValue(true))
		if flag.Off == nil && (flag.Negated || onUnlessNegated || len(written) > 0 && written[0].Flag.Negated) {
			flag.Off = []string{"--no-" + flag.ID}
		}
	}
	if on {
		return flag.On
	}
	return flag.Off
}

// jsonFlag gathers a flag's JSON value and its dotted keys into one object. vLLM lets a dotted key replace the
// whole value, so they are always written back as one.
func (c Command) jsonFlag(d Dialect, flag Flag) map[string]any {
	object := map[string]any{}
	for _, o := range c.occurrences(d, flag.ID) {
		if len(o.Values) == 0 {
			continue
		}
		if o.Key != "" {
			setKey(object, strings.Split(o.Key, "."), wordValue(o.Values[0]))
			continue
		}
		var whole map[string]any
		decoder := json.NewDecoder(strings.NewReader(o.Values[0]))
		decoder.UseNumber()
		if decoder.Decode(&whole) == nil && whole != nil {
			object = whole
		}
	}
	return object
}

func setKey(object map[string]any, path []string, value Value) {
	key := path[0]
	if len(path) > 1 {
		inner, ok := object[key].(map[string]any)
		if !ok {
			inner = map[string]any{}
		}
		setKey(inner, path[1:], value)
		if object[key] = inner; len(inner) == 0 {
			delete(object, key)
		}
	} else if object[key] = value; value.IsNull() {
		delete(object, key)
	}
}
