package deploy

import (
	"errors"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"

	"autotune/spaces"
)

// readCommand undoes [spaces.Command.Shell]. Unlike the reader of a space it repairs nothing, and needs no secret's value.
func readCommand(text string) (spaces.Command, spaces.Secrets, error) {
	// The parser drops a carriage return before a line feed, even within quotes.
	standIn := '\ue000'
	for strings.ContainsRune(text, standIn) {
		standIn++
	}
	script, err := syntax.NewParser().Parse(strings.NewReader(strings.ReplaceAll(text, "\r", string(standIn))), "")
	if err != nil {
		return spaces.Command{}, nil, err
	}
	var call *syntax.CallExpr
	if len(script.Stmts) == 1 {
		call, _ = script.Stmts[0].Cmd.(*syntax.CallExpr)
	}
	if call == nil || len(call.Args) == 0 {
		return spaces.Command{}, nil, errors.New("it is not one command")
	}
	secrets := spaces.Secrets{}
	var references []string
	syntax.Walk(call, func(node syntax.Node) bool {
		if use, ok := node.(*syntax.ParamExp); ok && use.Param != nil {
			name := use.Param.Value
			secrets[name], references = "", append(references, name+"=${"+name+"}")
		}
		return true
	})
	config := &expand.Config{Env: expand.ListEnviron(references...)}
	var command spaces.Command
	for _, assignment := range call.Assigns {
		var fields []string
		if assignment.Value != nil {
			if fields, err = expand.Fields(config, assignment.Value); err != nil {
				return command, nil, err
			}
		}
		command = command.WithEnv(assignment.Name.Value, strings.Join(fields, ""))
	}
	command.Args, err = expand.Fields(config, call.Args...)
	return command.Fill(string(standIn), "\r"), secrets, err
}

// escapeWord writes a word in a format's own way: its text through escape, and each secret through refer.
func (l *Launch) escapeWord(word string, escape, refer func(string) string) string {
	marked := spaces.Secrets{}
	for name := range l.secrets {
		marked[name] = "\x00" + name + "\x00" // no argument can hold a NUL
	}
	pieces := strings.Split(marked.Expand(word), "\x00")
	for i, piece := range pieces {
		if i%2 == 0 {
			pieces[i] = escape(piece)
		} else {
			pieces[i] = refer(piece)
		}
	}
	return strings.Join(pieces, "")
}

func (l *Launch) holdsSecret(word string) bool { return l.secrets.Expand(word) != word }

func doubleDollars(text string) string { return strings.ReplaceAll(text, "$", "$$") }

// byFlag joins quoted words into lines, each flag with its values.
func byFlag(args []string, quote func(string) string) []string {
	var lines []string
	for i, arg := range args {
		if i == 0 || strings.HasPrefix(arg, "-") && strings.Trim(arg, "-.0123456789") != "" {
			lines = append(lines, quote(arg))
		} else {
			lines[len(lines)-1] += " " + quote(arg)
		}
	}
	return lines
}

const continuation = " \\\n  "
