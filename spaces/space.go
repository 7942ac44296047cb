// Package spaces reads a space file, which says what may be tuned, and renders the command for a configuration.
//
// It knows no engine: a [Dialect] says how flags are spelled. Secrets are taken out as the file is read, so that
// commands and environments hold ${NAME} references and are safe to store and to print.
package spaces

import (
	"embed"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"
)

// Space is a parsed space file.
type Space struct {
	File        string
	Engine      Setting
	Model       string
	Command     Command // holds {model} and {port} as written; its Env includes the file's env
	CommandLine int
	Secrets     Secrets
	Params      []*Param
	Workload    []Setting
	Objective   Setting
	SLOs        []Setting
	Measure     string // the user's own load test, for sh -c
	Timeouts    Timeouts
	GuardRails  bool
	Adapt       bool // drop what the installed engine lacks, instead of refusing it
	LoadPerGPU  bool // a configuration's load is in proportion to its GPUs
	// Variants has a space for each engine and checkpoint, the baseline's first, where the file lists several. See [Join].
	Variants []*Space

	constraints []*expression
	variant     variant // of one of another space's Variants
}

// Setting is a piece of the file that another package interprets.
type Setting struct {
	Key, Value string
	Line       int
}

// Timeouts bound each part of a trial.
type Timeouts struct {
	Start   time.Duration `json:"start"`
	Request time.Duration `json:"request"`
	Stop    time.Duration `json:"stop"`
	Measure time.Duration `json:"measure"`
}

// Error is an error in a space file. Line is 0 when it concerns no single line.
type Error struct {
	File string
	Line int
	Err  error
}

func (e *Error) Error() string {
	if e.Line == 0 {
		return fmt.Sprintf("%s: %v", e.File, e.Err)
	}
	return fmt.Sprintf("%s:%d: %v", e.File, e.Line, e.Err)
}

func (e *Error) Unwrap() error { return e.Err }

// Errorf makes an [Error] about a line of this space's file.
func (s *Space) Errorf(line int, format string, args ...any) error {
	return &Error{File: s.File, Line: line, Err: fmt.Errorf(format, args...)}
}

//go:embed *.yaml
var shipped embed.FS

// Load reads the file at path or, where there is none, the shipped space of that name.
// Variables in the file are taken from environ, which has the form of [os.Environ].
func Load(path string, environ []string) (*Space, error) {
	data, err := Read(path)
	if err != nil {
		return nil, err
	}
	return Parse(path, data, environ)
}

// Read returns the text that [Load] would parse.
func Read(path string) ([]byte, error) {
	var file io.ReadCloser
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		if file, err = shipped.Open(strings.TrimSuffix(strings.ToLower(path), ".yaml") + ".yaml"); err != nil {
			names := ShippedNames()
			err = fmt.Errorf("no such file, and no such shipped space (%s)%s", strings.Join(names, ", "), DidYouMean(path, names))
		}
	}
	if err != nil {
		return nil, &Error{File: path, Err: err}
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if err != nil {
		return nil, &Error{File: path, Err: err}
	}
	return data, nil
}

// Param returns the parameter of that name, or nil.
func (s *Space) Param(name string) *Param {
	for _, p := range s.Params {
		if p.Name == name {
			return p
		}
	}
	return nil
}

// Drop removes a parameter, with the constraints and conditions that refer to it.
func (s *Space) Drop(dropped *Param) {
	s.Params = slices.DeleteFunc(s.Params, func(p *Param) bool { return p == dropped })
	s.constraints = slices.DeleteFunc(s.constraints, func(e *expression) bool { return slices.Contains(e.uses, dropped) })
	for _, p := range s.Params {
		if p.when != nil && slices.Contains(p.when.uses, dropped) {
			p.when = nil
		}
	}
}

// Constraints returns the constraints as they were written.
func (s *Space) Constraints() []string {
	var texts []string
	for _, constraint := range s.constraints {
		texts = append(texts, constraint.text)
	}
	return texts
}

// Constrain adds a constraint, written as in a file.
func (s *Space) Constrain(text string) error {
	e := &expression{text: text}
	if err := e.compile(s.Params); err != nil {
		return err
	}
	s.constraints = append(s.constraints, e)
	return nil
}

// SetCondition makes a parameter active only while an expression over the others holds.
func (s *Space) SetCondition(p *Param, text string) error {
	e := &expression{text: text}
	if err := e.compile(slices.DeleteFunc(slices.Clone(s.Params), func(q *Param) bool { return q == p || dependsOn(q, p, map[*Param]bool{}) })); err != nil {
		return err
	}
	p.when = e
	return nil
}

// Resolve returns the configuration without the parameters whose condition is false, and whether the constraints
// allow it. A constraint that names an inactive parameter does not apply.
func (s *Space) Resolve(config Config) (active Config, allowed bool) {
	active = make(Config, len(config))
	variables := make(map[string]any, len(config))
	for _, p := range s.Params {
		variables[p.identifier] = nil
	}
	var resolve func(p *Param)
	resolved := make(map[*Param]bool, len(config))
	resolve = func(p *Param) {
		if resolved[p] {
			return
		}
		if resolved[p] = true; p.engine != "" && p.engine != s.engineIn(config) {
			return
		}
		if p.when != nil {
			for _, used := range p.when.uses {
				resolve(used)
			}
		}
		if value, given := config[p.Name]; given && (p.when == nil || p.when.holds(variables)) {
			active[p.Name], variables[p.identifier] = value, value.native()
		}
	}
	for _, p := range s.Params {
		resolve(p)
	}
	inactive := func(p *Param) bool { _, ok := active[p.Name]; return !ok }
	for _, constraint := range s.constraints {
		if !slices.ContainsFunc(constraint.uses, inactive) && !constraint.holds(variables) {
			return active, false
		}
	}
	return active, true
}

// Lossy lists the configuration's settings that may change the model's answers, as NAME=VALUE.
func (s *Space) Lossy(config Config) []string {
	var settings []string
	for _, p := range s.Params {
		if value, ok := config[p.Name]; ok && slices.ContainsFunc(p.Lossy, value.Equal) {
			settings = append(settings, p.Name+"="+value.String())
		}
	}
	return settings
}

// ShippedText returns the file of a shipped space, such as "vllm.yaml", with its comments.
func ShippedText(name string) ([]byte, error) { return shipped.ReadFile(name) }

// ShippedNames lists the shipped spaces.
func ShippedNames() []string {
	names, _ := fs.Glob(shipped, "*.yaml") // the pattern is valid
	return names
}
