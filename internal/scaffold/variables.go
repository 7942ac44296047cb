package scaffold

import (
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"autotune/spaces"
)

// A variable that is not set here may be where the study runs. Until the command is split, a stand-in between two
// private-use characters holds its place.
const standInOpen, standInClose = "\ue000", "\ue001"

var standIn = regexp.MustCompile(standInOpen + `(\w+)` + standInClose)

// replacePwd rewrites $(pwd), the one substitution that launch commands often have.
func replacePwd(file *syntax.File) {
	replace := func(parts []syntax.WordPart) {
		for i, part := range parts {
			if substitution, ok := part.(*syntax.CmdSubst); ok && len(substitution.Stmts) == 1 && sourceOf(substitution.Stmts[0]) == "pwd" {
				parts[i] = &syntax.ParamExp{Dollar: part.Pos(), Rbrace: part.Pos(), Param: &syntax.Lit{Value: "PWD"}}
			}
		}
	}
	syntax.Walk(file, func(node syntax.Node) bool {
		switch node := node.(type) {
		case *syntax.Word:
			replace(node.Parts)
		case *syntax.DblQuoted:
			replace(node.Parts)
		}
		return true
	})
}

// withStandIns adds to the environment the variables that a script uses without a default, and that are not set.
func (r *reader) withStandIns(file *syntax.File) []string {
	environ := slices.Clone(r.environ)
	syntax.Walk(file, func(node syntax.Node) bool {
		if use, ok := node.(*syntax.ParamExp); ok && use.Param != nil && use.Exp == nil && syntax.ValidName(use.Param.Value) {
			name := use.Param.Value
			if _, isSet := (spaces.Command{Env: environ}).Getenv(name); !isSet {
				environ = append(environ, name+"="+standInOpen+name+standInClose)
			}
		}
		return true
	})
	return environ
}

// writeReferences writes stand-ins as ${NAME}, and hides a secret that also stands under a harmless name.
func writeReferences(space *spaces.Space) {
	for name, value := range space.Secrets {
		for i, assignment := range space.Command.Env {
			if variable, given, _ := strings.Cut(assignment, "="); given == value && (len(value) >= shortestSecret || variable == name) {
				space.Command.Env[i] = variable + "=${" + name + "}"
			}
		}
	}
	words := strings.Join(slices.Concat(space.Command.Args, space.Command.Env), " ")
	for _, match := range standIn.FindAllStringSubmatch(words, -1) {
		space.Secrets[match[1]] = ""
		space.Command = space.Command.Fill(match[0], "${"+match[1]+"}")
	}
}

// A shorter secret, such as 1, may equal another value by chance.
const shortestSecret = 4
