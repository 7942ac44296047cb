package spaces

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/expr-lang/expr"
	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/file"
	"github.com/expr-lang/expr/parser"
	"github.com/expr-lang/expr/types"
	"github.com/expr-lang/expr/vm"
	"gopkg.in/yaml.v3"
)

const (
	maxConstraints      = 200
	maxExpressionLength = 2000
)

// expression is a constraint or a condition.
type expression struct {
	text    string
	uses    []*Param
	program *vm.Program
}

// holds is false for an expression that cannot be worked out, as when it compares a null with a number.
func (e *expression) holds(variables map[string]any) bool {
	result, err := expr.Run(e.program, variables)
	if word, isText := result.(string); isText {
		result, _ = Value{text, word}.Bool()
	}
	return err == nil && result == true
}

func (s *Space) parseExpressions(conditions map[*Param]*yaml.Node, constraints *yaml.Node) (err error) {
	for _, p := range s.Params {
		if node := conditions[p]; node != nil {
			if p.when, err = s.compile(node, "a condition"); err != nil {
				return err
			}
		}
	}
	for _, p := range s.Params {
		if dependsOn(p, p, map[*Param]bool{}) {
			return s.Errorf(conditions[p].Line, "the condition of %s depends on %[1]s itself", p.Name)
		}
	}
	if len(items(constraints)) > maxConstraints {
		return s.Errorf(constraints.Line, "a space may have at most %d constraints", maxConstraints)
	}
	for _, node := range items(constraints) {
		constraint, err := s.compile(node, "a constraint")
		if err != nil {
			return err
		}
		s.constraints = append(s.constraints, constraint)
	}
	return nil
}

func dependsOn(p, target *Param, visited map[*Param]bool) bool {
	if p.when == nil || visited[p] {
		return false
	}
	visited[p] = true
	return slices.ContainsFunc(p.when.uses, func(used *Param) bool { return used == target || dependsOn(used, target, visited) })
}

func (s *Space) compile(node *yaml.Node, what string) (*expression, error) {
	setting, err := s.setting(node, what)
	if err != nil {
		return nil, err
	}
	if len(setting.Value) > maxExpressionLength {
		return nil, s.Errorf(node.Line, "%s may be at most %d characters long", what, maxExpressionLength)
	}
	e := &expression{text: setting.Value}
	if err := e.compile(s.Params); err != nil {
		if located, ok := errors.AsType[*file.Error](err); ok {
			err = errors.New(located.Message)
		}
		return nil, s.Errorf(node.Line, "in %q: %w", e.text, err)
	}
	return e, nil
}

func (e *expression) compile(params []*Param) error {
	strict, loose := types.Map{}, types.Map{}
	var known []string
	for _, p := range params {
		if p.Name != p.identifier && strings.Contains(e.text, p.Name) {
			return fmt.Errorf("in an expression, write %s as %s", p.Name, p.identifier)
		}
		strict[p.identifier], loose[p.identifier] = typeOf(p), types.Any
		known = append(known, p.identifier)
	}
	tree, err := parser.Parse(e.text)
	if err != nil {
		return err
	}
	var names nameCollector
	ast.Walk(&tree.Node, &names)
	for _, name := range names {
		i := slices.Index(known, name)
		if i < 0 {
			return fmt.Errorf("no parameter is called %s%s", name, DidYouMean(name, known))
		}
		e.uses = append(e.uses, params[i])
	}
	// Types catch mistakes now; the program that runs is untyped, as any parameter may be inactive.
	if _, err := expr.Compile(e.text, expr.Env(strict), expr.AsBool()); err != nil {
		return err
	}
	e.program, err = expr.Compile(e.text, expr.Env(loose))
	return err
}

type nameCollector []string

func (c *nameCollector) Visit(node *ast.Node) {
	if identifier, ok := (*node).(*ast.IdentifierNode); ok {
		*c = append(*c, identifier.Value)
	}
}

func typeOf(p *Param) types.Type {
	if r := p.Range; r != nil {
		if _, whole := Number(r.Min + r.Step).native().(int); whole && r.Step >= 1 {
			return types.Int
		}
		return types.Float64
	}
	first := p.Values[0].native()
	for _, value := range p.Values {
		_, isSwitch := value.Bool()
		if value.IsNull() || isSwitch && value.kind == text || !types.TypeOf(value.native()).Equal(types.TypeOf(first)) {
			return types.Any
		}
	}
	return types.TypeOf(first)
}
