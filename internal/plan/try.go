package plan

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"autotune/internal/engine"
	"autotune/spaces"
)

// readTry reads a --try such as "a=1,b=2". Only a comma before NAME= separates settings, as a value may be JSON.
func (p *Plan) readTry(text string) (spaces.Config, error) {
	var settings []string
	for part := range strings.SplitSeq(text, ",") {
		if last := len(settings) - 1; last >= 0 && !startsSetting.MatchString(part) {
			settings[last] += "," + part
		} else {
			settings = append(settings, part)
		}
	}
	changes := spaces.Config{}
	for _, setting := range settings {
		name, value, isSetting := strings.Cut(setting, "=")
		param, err := p.paramNamed(strings.TrimSpace(name))
		switch {
		case !isSetting:
			return nil, errors.New("write NAME=VALUE, with commas between settings")
		case err != nil:
			return nil, err
		}
		if _, twice := changes[param.Name]; twice {
			return nil, fmt.Errorf("%s is set twice", param.Name)
		}
		if changes[param.Name], err = valueOf(param, strings.TrimSpace(value)); err != nil {
			return nil, err
		}
	}
	config, allowed := p.Try(p.Baseline.Config, changes)
	for name := range changes {
		if _, active := config[name]; !active {
			return nil, fmt.Errorf("%s has no effect, as its condition (when:) does not hold", name)
		}
	}
	switch {
	case !allowed:
		return nil, fmt.Errorf("the space's constraints do not allow %s", config)
	case p.Options.Lossless && !p.IsLossless(changes):
		return nil, errors.New("it is lossy, and --lossless is given")
	}
	return changes, nil
}

var startsSetting = regexp.MustCompile(`^\s*[\w.-]+\s*=`)

// Try applies one of Tries to a baseline, and reports whether the constraints allow the result.
func (p *Plan) Try(baseline, changes spaces.Config) (spaces.Config, bool) {
	config := spaces.Config{}
	for _, param := range p.Space.Params {
		if param.IsConditional() && param.Default != nil { // the changes may be what makes it apply
			config[param.Name] = *param.Default
		}
	}
	maps.Copy(config, p.baselineOf(baseline, changes))
	maps.Copy(config, changes)
	active, allowed := p.Space.Resolve(config)
	// A condition on a setting that is left to the engine may well hold, so the user's word stands.
	for _, param := range p.Space.Params {
		if _, isSet := config[param.Name]; isSet {
			continue
		}
		for _, value := range param.Values {
			config[param.Name] = value
			assumed, _ := p.Space.Resolve(config)
			for name, changed := range changes {
				if _, applies := assumed[name]; applies {
					active[name] = changed
				}
			}
		}
		delete(config, param.Name)
	}
	return active, allowed
}

func (p *Plan) paramNamed(name string) (*spaces.Param, error) {
	var names []string
	for _, param := range p.Space.Params {
		if engine.Dashed(param.Name) == engine.Dashed(strings.TrimLeft(name, "-")) {
			return param, nil
		}
		names = append(names, param.Name)
	}
	return nil, fmt.Errorf("the space has no parameter %q%s", name, cmp.Or(spaces.DidYouMean(name, names), "; it has "+strings.Join(names, ", ")))
}

// valueOf takes any number for a numeric parameter. Other values must be listed, as only the list says which are lossy.
func valueOf(param *spaces.Param, text string) (spaces.Value, error) {
	var value spaces.Value
	if !json.Valid([]byte(text)) || value.UnmarshalJSON([]byte(text)) != nil {
		quoted, _ := json.Marshal(text) // any string will do
		_ = value.UnmarshalJSON(quoted)
	}
	if i := slices.IndexFunc(param.Values, value.Equal); i >= 0 {
		return param.Values[i], nil
	}
	if _, isNumber := value.Float(); isNumber && (param.Range != nil || param.Numbers() != nil) {
		return value, nil
	}
	return value, fmt.Errorf("%s cannot be %q; the space has %s", param.Name, text, param)
}
