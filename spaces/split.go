package spaces

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

const maxCommandBytes = 64 << 10

var (
	spaceAfterContinuation = regexp.MustCompile(`\\[ \t]+\n`)
	// YAML folds a pasted "\", with the line break after it, into a backslash between spaces.
	foldedContinuation = regexp.MustCompile(`([ \t])\\([ \t]+|$)`)
	// Quoted text, and what only seems to open some: an escaped quote, or one in a comment.
	quotedText      = regexp.MustCompile(`(?s)'[^']*'|"(\\.|[^"\\])*"|\\[\\'"]|(?m:^|[ \t])#[^\n]*`)
	typographicText = regexp.MustCompile(`(^|[\s=])([–—]\pL|[“‘])`)
	errNeedsShell   = errors.New("it is run without a shell, so it cannot hold pipes, redirections, & or several commands; put those in a script")
)

// splitCommand reads a command as typed in a shell, and adds its words and leading assignments to command.
func splitCommand(source string, command Command, vars *variables) (Command, error) {
	if len(source) > maxCommandBytes {
		return command, errors.New("it is longer than the limit of 64 KiB")
	}
	source = fixContinuations(strings.TrimPrefix(source, "$ "))
	script, err := syntax.NewParser().Parse(strings.NewReader(source), "")
	if err != nil {
		return command, fmt.Errorf("not valid shell syntax: %w", err)
	}
	assignments, words, err := simpleCommand(script)
	if err != nil {
		return command, err
	}
	for _, assignment := range assignments {
		if assignment.Naked || assignment.Name == nil {
			continue
		}
		name, value := assignment.Name.Value, ""
		if assignment.Value != nil {
			if value, err = expand.Literal(vars.shell(isSecretVariable(name)), assignment.Value); err != nil {
				return command, explainExpansion(err)
			}
		}
		command = command.WithEnv(name, vars.set(name, value))
	}
	command.Args, err = expandWords(words, vars)
	if err != nil {
		return command, err
	}
	// What "env" sets is the server's environment too.
	if len(command.Args) > 1 && command.Args[0] == "env" && !looksLikeFlag(command.Args[1]) {
		for command.Args = command.Args[1:]; len(command.Args) > 0; command.Args = command.Args[1:] {
			name, value, isAssignment := strings.Cut(command.Args[0], "=")
			if !isAssignment {
				break
			}
			command = command.WithEnv(name, value)
		}
	}
	if len(command.Args) == 0 {
		return command, errors.New("it names no program")
	}
	return command, nil
}

// fixContinuations leaves quoted text alone: there a backslash belongs to a value, such as a template.
func fixContinuations(source string) string {
	var fixed strings.Builder
	done := 0
	for _, at := range append(quotedText.FindAllStringIndex(source, -1), []int{len(source), len(source)}) {
		bare := spaceAfterContinuation.ReplaceAllString(source[done:at[0]], "\\\n")
		fixed.WriteString(foldedContinuation.ReplaceAllString(bare, "$1") + source[at[0]:at[1]])
		done = at[1]
	}
	return fixed.String()
}

// simpleCommand accepts one command, after any exports. A line that begins with a flag continues it.
func simpleCommand(script *syntax.File) (assignments []*syntax.Assign, words []*syntax.Word, err error) {
	for _, statement := range script.Stmts {
		if statement.Background || statement.Negated || len(statement.Redirs) > 0 {
			return nil, nil, errNeedsShell
		}
		switch part := statement.Cmd.(type) {
		case *syntax.DeclClause:
			assignments = append(assignments, part.Args...)
		case *syntax.CallExpr:
			if len(words) > 0 && (len(part.Args) == 0 || !strings.HasPrefix(leadingText(part.Args[0]), "-")) {
				return nil, nil, errNeedsShell
			}
			assignments, words = append(assignments, part.Assigns...), append(words, part.Args...)
		default:
			return nil, nil, errNeedsShell
		}
	}
	return assignments, words, nil
}

func leadingText(word *syntax.Word) string {
	if literal, ok := word.Parts[0].(*syntax.Lit); ok {
		return literal.Value
	}
	return ""
}

func expandWords(words []*syntax.Word, vars *variables) ([]string, error) {
	var args []string
	secretFlag := "" // set while the words are a secret flag's values
	for _, word := range words {
		leading := leadingText(word)
		if typographicText.MatchString(leading) {
			return nil, errors.New("it holds a typographic dash or quote, as word processors make; retype it as -- or '")
		}
		if strings.HasSuffix(leading, "{") && len(word.Parts) > 1 {
			return nil, errors.New(`a shell would drop the quotes inside a JSON value; put single quotes around it, as in '{"a": 1}'`)
		}
		name, _, joined := strings.Cut(leading, "=")
		if looksLikeFlag(leading) {
			secretFlag = ""
		}
		joinedSecret := joined && (isSecretFlag(name) || !looksLikeFlag(name) && isSecretVariable(name))
		fields, err := expand.Fields(vars.shell(secretFlag != "" || joinedSecret), word)
		if err != nil {
			return nil, explainExpansion(err)
		}
		for _, field := range fields {
			name, value, joined := strings.Cut(field, "=")
			variable, inner, _ := strings.Cut(value, "=")
			switch {
			case secretFlag != "" && !looksLikeFlag(field):
				field = vars.secrets.hide(variableFor(secretFlag), field)
				if variableFor(secretFlag) != "API_KEY" { // vLLM takes several of those
					secretFlag = ""
				}
			case joined && (isSecretFlag(name) || variableName.MatchString(name) && isSecretVariable(name)):
				field = name + "=" + vars.secrets.hide(variableFor(name), value)
			case looksLikeFlag(name) && inner != "" && variableName.MatchString(variable) && isSecretVariable(variable): // --env=HF_TOKEN=...
				field = name + "=" + variable + "=" + vars.secrets.hide(variable, inner)
			case !joined && looksLikeFlag(field) && isSecretFlag(field):
				secretFlag = field
			default:
				secretFlag = ""
			}
			args = append(args, field)
		}
	}
	return args, nil
}
