package spaces

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

// variables expands $NAME as a shell would, except that a secret stays a reference.
type variables struct {
	values  map[string]string
	secrets Secrets
}

func newVariables(environ []string, secrets Secrets) *variables {
	v := &variables{values: map[string]string{}, secrets: secrets}
	for _, assignment := range environ {
		name, value, _ := strings.Cut(assignment, "=")
		v.values[name] = value
	}
	return v
}

// shell configures an expansion. With allSecret, whatever variable is used holds a secret.
func (v *variables) shell(allSecret bool) *expand.Config {
	return &expand.Config{NoUnset: true, Env: expand.FuncEnviron(func(name string) string {
		if value := v.values[name]; name != "IFS" && (allSecret || isSecretVariable(name)) {
			return v.secrets.hide(name, value)
		}
		return v.values[name]
	})}
}

type unsetError struct{ cause expand.UnsetParameterError }

func (e unsetError) Error() string {
	return fmt.Sprintf("the variable %s is not set; export it, or write ${%[1]s:-} if it may be empty", e.cause.Node.Param.Value)
}

func (e unsetError) Unwrap() error { return e.cause }

func explainExpansion(err error) error {
	if unset, ok := errors.AsType[expand.UnsetParameterError](err); ok {
		return unsetError{unset}
	}
	if errors.As(err, &expand.UnexpectedCommandError{}) {
		return errors.New("$(...) needs a shell, and none is used; write its result instead")
	}
	return err
}

// expandText expands a value that is not shell syntax: quotes and spaces in it are plain text.
func (v *variables) expandText(text string) (string, error) {
	if rest, ok := strings.CutPrefix(text, "~/"); ok {
		text = "${HOME}/" + rest
	}
	if !strings.Contains(text, "$") {
		return text, nil
	}
	return v.expand(text, false)
}

func (v *variables) expand(text string, allSecret bool) (string, error) {
	word, err := syntax.NewParser().Document(strings.NewReader(text))
	if err != nil {
		return "", err
	}
	text, err = expand.Document(v.shell(allSecret), word)
	return text, explainExpansion(err)
}

var loneVariable = regexp.MustCompile(`^\$(\w+|\{\w+(:?[-?][^}]*)?\})$`)

// define reads an entry of env. A $ inside a secret is part of it, unless the whole value is one variable.
func (v *variables) define(name, text string) (value string, err error) {
	switch {
	case !isSecretVariable(name):
		value, err = v.expandText(text)
	case loneVariable.MatchString(text):
		value, err = v.expand(text, true)
	default:
		value = text
	}
	return v.set(name, value), err
}

// set records a variable for later expansions, and returns what a command may show of it.
func (v *variables) set(name, value string) string {
	if isSecretVariable(name) {
		value = v.secrets.hide(name, value)
	}
	v.values[name] = value
	return value
}
