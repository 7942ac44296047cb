package spaces

import (
	"errors"
	"regexp"
	"slices"
	"strings"
	"time"

	"gopkg.in/yaml.v3"

	"autotune/internal/textfile"
)

var topKeys = []string{
	"engine", "model", "command", "env", "params", "constraints", "workload", "objective", "slo",
	"timeouts", "measure", "guard-rails", "adapt",
	"engines", "load-per-gpu",
}

var defaultTimeouts = Timeouts{Start: 15 * time.Minute, Request: 5 * time.Minute, Stop: 30 * time.Second, Measure: 2 * time.Hour}

// ErrNoParams is the error for a file that lacks nothing but parameters. Its space is returned too.
var ErrNoParams = errors.New("nothing to tune: the file has no params")

// Parse reads a space file's content; name is for messages.
// Variables in the file are taken from environ, which has the form of [os.Environ].
func Parse(name string, data []byte, environ []string) (*Space, error) {
	s := &Space{File: name, Secrets: Secrets{}}
	root, err := s.readDocument(data)
	if err != nil {
		return nil, err
	}
	top, err := s.fields(root, "a space", topKeys...)
	if err != nil {
		return nil, err
	}
	if top["engines"] != nil {
		return s.parseEngines(top, environ)
	}
	if s, err = s.parseFields(top, environ); err != nil || s.variant.models == nil {
		return s, err
	}
	return Join(s.checkpoints()), nil
}

// parseFields reads all but the choice of engines.
func (s *Space) parseFields(top map[string]*yaml.Node, environ []string) (*Space, error) {
	vars := newVariables(environ, s.Secrets)
	err := errors.Join(
		s.parseSettings(top),
		s.parseModel(top["model"], vars),
		s.parseEnv(top["env"], vars),
		s.parseCommand(top["command"], vars),
		s.parseMeasure(top["measure"]),
		s.parseWorkload(top["workload"]),
		s.parseTimeouts(top["timeouts"]),
		s.parseParams(top["params"], top["constraints"]),
	)
	if err != nil {
		return nil, err
	}
	for _, p := range s.Params {
		name, isEnv := strings.CutPrefix(p.Name, envPrefix)
		_, inherited := Command{Env: environ}.Getenv(name)
		if isEnv && inherited && (p.IsConditional() || slices.ContainsFunc(p.Values, Value.IsNull)) {
			return nil, s.Errorf(p.Line, "%s is set in your environment, so a trial could not leave it out; unset it first", name)
		}
	}
	if s.Engine.Value == "" && s.Command.Args == nil && s.Measure == "" {
		return nil, s.Errorf(0, "nothing to run: give an engine, a command or a measure command")
	}
	if err := s.checkModels(); err != nil {
		return nil, err
	}
	if len(s.Params) == 0 && !s.variant.mayLackParams() {
		return s, s.Errorf(0, "%w", ErrNoParams)
	}
	return s, nil
}

// FromCommand makes a space with nothing to tune from a command as typed in a shell; name is for messages.
func FromCommand(name, command string, environ []string) (*Space, error) {
	s := &Space{File: name, Secrets: Secrets{}, GuardRails: true, Timeouts: defaultTimeouts}
	split, err := splitCommand(textfile.Normalize(strings.TrimSpace(command)), Command{}, newVariables(environ, s.Secrets))
	if err != nil {
		return nil, s.Errorf(0, "%w", err)
	}
	s.Command = s.Secrets.hideIn(split)
	return s, nil
}

func (s *Space) parseSettings(top map[string]*yaml.Node) error {
	var errs [6]error
	s.Engine, errs[0] = s.setting(top["engine"], "engine")
	s.Objective, errs[1] = s.setting(top["objective"], "objective")
	s.SLOs, errs[2] = s.settings(top["slo"], "an SLO")
	s.GuardRails, errs[3] = s.boolean(top["guard-rails"], "guard-rails", true)
	s.Adapt, errs[4] = s.boolean(top["adapt"], "adapt", false)
	s.LoadPerGPU, errs[5] = s.boolean(top["load-per-gpu"], "load-per-gpu", false)
	return errors.Join(errs[:]...)
}

func (s *Space) parseModel(node *yaml.Node, vars *variables) error {
	if node != nil && node.Kind != yaml.ScalarNode {
		return s.parseModels(node, vars)
	}
	model, err := s.setting(node, "model")
	if err != nil {
		return err
	}
	if s.Model, err = vars.expandText(model.Value); err != nil {
		return s.Errorf(model.Line, "model: %w", err)
	}
	return nil
}

var variableName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

func (s *Space) parseEnv(node *yaml.Node, vars *variables) error {
	if node == nil {
		return nil
	}
	entries, err := s.entries(node, "env")
	if err != nil {
		return err
	}
	for _, e := range entries {
		if !variableName.MatchString(e.key) {
			name, _, _ := strings.Cut(e.key, "=")
			return s.Errorf(e.line, "%q is not a valid environment variable name; write NAME: value", name)
		}
		setting, err := s.setting(e.value, e.key)
		if err != nil {
			return err
		}
		value, err := vars.define(e.key, setting.Value)
		if err != nil {
			return s.Errorf(e.line, "env %s: %w", e.key, err)
		}
		s.Command = s.Command.WithEnv(e.key, value)
	}
	return nil
}

func (s *Space) parseCommand(node *yaml.Node, vars *variables) error {
	setting, err := s.setting(node, "command")
	if err != nil {
		return err
	}
	s.CommandLine = setting.Line
	if setting.Value != "" {
		if s.Command, err = splitCommand(setting.Value, s.Command, vars); err != nil {
			return s.Errorf(setting.Line, "command: %w", err)
		}
	}
	s.Command = s.Secrets.hideIn(s.Command)
	return nil
}

func (s *Space) parseMeasure(node *yaml.Node) error {
	if node == nil {
		return nil
	}
	line := node.Line
	if node.Kind != yaml.ScalarNode {
		fields, err := s.fields(node, "measure", "command")
		if err != nil {
			return err
		}
		node = fields["command"]
	}
	command, err := s.setting(node, "the measure command")
	if err == nil && command.Value == "" {
		return s.Errorf(line, "measure needs a command")
	}
	s.Measure = spaceAfterContinuation.ReplaceAllString(command.Value, "\\\n")
	s.Secrets.findInScript(s.Measure)
	return err
}

func (s *Space) parseWorkload(node *yaml.Node) error {
	if node == nil {
		return nil
	}
	if node.Kind == yaml.ScalarNode {
		s.Workload = []Setting{{Key: "preset", Value: node.Value, Line: node.Line}}
		return nil
	}
	entries, err := s.entries(node, "workload")
	if err != nil {
		return err
	}
	lines := map[string]int{}
	for _, e := range entries {
		key := foldKey(e.key)
		if first, twice := lines[key]; twice {
			return s.Errorf(e.line, "%q is already set on line %d", e.key, first)
		}
		lines[key] = e.line
		value, err := s.value(e.value)
		if err != nil {
			return err
		}
		if !value.IsNull() {
			s.Workload = append(s.Workload, Setting{Key: key, Value: value.text, Line: e.line})
		}
	}
	return nil
}

func (s *Space) parseTimeouts(node *yaml.Node) error {
	s.Timeouts = defaultTimeouts
	if node == nil {
		return nil
	}
	keys := []string{"start", "request", "stop", "measure"}
	fields, err := s.fields(node, "timeouts", keys...)
	if err != nil {
		return err
	}
	for i, timeout := range []*time.Duration{&s.Timeouts.Start, &s.Timeouts.Request, &s.Timeouts.Stop, &s.Timeouts.Measure} {
		given := fields[keys[i]]
		if given == nil {
			continue
		}
		*timeout, err = time.ParseDuration(strings.ToLower(strings.ReplaceAll(given.Value, " ", "")))
		if err != nil || *timeout <= 0 {
			return s.Errorf(given.Line, "the %s timeout must be a positive time with its unit, such as 30s or 15m, not %q", keys[i], given.Value)
		}
	}
	return nil
}
