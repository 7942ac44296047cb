package scaffold

import (
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"autotune/internal/container"
	"autotune/internal/engine"
	"autotune/spaces"
)

// step is one simple command of a script, as source text.
type step struct {
	line     int
	assigns  []*syntax.Assign
	words    []string
	exported bool // its assignments reach programs
}

var (
	// detachCommands keep a server running after its shell has gone, which is the opposite of what a trial needs.
	detachCommands = []string{"nohup", "setsid", "exec", "time"}
	// setupCommands come before or after a launch, and are never the server.
	setupCommands = []string{
		"cd", "source", ".", "conda", "mamba", "micromamba", "module", "set", "ulimit", "echo", "printf", "sleep", "wait", "disown", "curl",
		"wget", "tail", "cat", "ls", "mkdir", "pip", "pip3", "git", "clear", "nvidia-smi", "trap", "unset", ":",
	}
)

// readScript finds the server among a script's commands, with the variables that were set before it.
func (r *reader) readScript(text string) (*spaces.Space, error) {
	file, err := syntax.NewParser().Parse(strings.NewReader(text), "")
	if parse := (syntax.ParseError{}); errors.As(err, &parse) {
		return nil, r.errorf(int(parse.Pos.Line()), "not valid shell syntax: %s", parse.Text)
	} else if err != nil {
		return nil, r.errorf(0, "not valid shell syntax: %w", err)
	}
	replacePwd(file)
	steps, err := r.flatten(nil, file.Stmts...)
	if err != nil {
		return nil, err
	}
	server, err := r.pickServer(steps)
	if err != nil {
		return nil, err
	}
	var source strings.Builder
	exported := map[string]bool{}
	for i, s := range steps[:server+1] {
		if len(s.words) > 0 && i < server {
			r.noteLeftOut(s, exported)
			continue
		}
		for _, assign := range s.assigns {
			name := assign.Name.Value
			_, inherited := spaces.Command{Env: r.environ}.Getenv(name)
			exported[name] = exported[name] || s.exported || inherited
			if !assign.Naked {
				source.WriteString(sourceOf(assign) + "\n")
			}
		}
	}
	line := steps[server].line
	space, err := spaces.FromCommand(r.name, source.String()+strings.Join(steps[server].words, " "), r.withStandIns(file))
	if err != nil {
		return nil, r.errorf(line, "%w", errors.Unwrap(err))
	}
	space.CommandLine = r.line(line)
	space.Command.Env = slices.DeleteFunc(space.Command.Env, func(assignment string) bool {
		name, _, _ := strings.Cut(assignment, "=")
		isExported, assigned := exported[name]
		return assigned && !isExported && !slices.ContainsFunc(steps[server].words, func(word string) bool { return strings.HasPrefix(word, name+"=") })
	})
	return space, nil
}

func (r *reader) noteLeftOut(s step, exported map[string]bool) {
	switch program := filepath.Base(s.words[0]); program {
	case "unset":
		for _, name := range s.words[1:] {
			exported[name] = false
		}
	case ":", "set", "echo", "printf", "sleep", "ls", "cat", "clear", "nvidia-smi":
	default:
		r.notef("left out %q on line %d: if the server needs it, do it before you run autotune", program, r.line(s.line))
	}
}

func sourceOf(node syntax.Node) string {
	var text strings.Builder
	_ = syntax.NewPrinter(syntax.SingleLine(true)).Print(&text, node) // it prints words and assignments, and a Builder takes all
	return text.String()
}

// flatten lists the simple commands in order, without what is done with their output.
func (r *reader) flatten(steps []step, statements ...*syntax.Stmt) (_ []step, err error) {
	for _, statement := range statements {
		line := int(statement.Pos().Line())
		for _, redirect := range statement.Redirs {
			// A shell reads <model> as two redirections, the second of which swallows the next word.
			if redirect.Op == syntax.RdrIn && redirect.Word.Lit() != "/dev/null" {
				return nil, r.errorf(int(redirect.Pos().Line()), "a server gets no standard input; if <...> is a placeholder, fill it in")
			}
		}
		switch command := statement.Cmd.(type) {
		case nil:
		case *syntax.CallExpr:
			steps, err = r.addCall(steps, line, command)
		case *syntax.DeclClause:
			named := slices.DeleteFunc(slices.Clone(command.Args), func(assign *syntax.Assign) bool { return assign.Name == nil })
			exports := command.Variant.Value == "export" || strings.Contains(sourceOf(command), " -x ")
			steps, err = append(steps, step{line: line, assigns: named, exported: exports}), r.checkAssigns(named)
		case *syntax.BinaryCmd:
			if steps, err = r.flatten(steps, command.X); err == nil && command.Op == syntax.AndStmt {
				steps, err = r.flatten(steps, command.Y)
			}
		case *syntax.Subshell:
			steps, err = r.flatten(steps, command.Stmts...)
		case *syntax.Block:
			steps, err = r.flatten(steps, command.Stmts...)
		case *syntax.TimeClause:
			if command.Stmt != nil {
				steps, err = r.flatten(steps, command.Stmt)
			}
		default:
			if !slices.ContainsFunc(steps, step.launches) { // after the launch, it is a wait for the server
				err = r.errorf(line, "conditions, loops and functions are not supported; give only the launch command and its variables")
			}
		}
		if err != nil {
			return nil, err
		}
	}
	return steps, nil
}

func (r *reader) checkAssigns(assigns []*syntax.Assign) error {
	for _, assign := range assigns {
		if assign.Array != nil || assign.Index != nil || assign.Append {
			return r.errorf(int(assign.Pos().Line()), "arrays and += are not supported; write the value of %s out", assign.Name.Value)
		}
	}
	return nil
}

func (r *reader) addCall(steps []step, line int, call *syntax.CallExpr) ([]step, error) {
	s := step{line: line, assigns: call.Assigns, exported: len(call.Args) > 0}
	for _, word := range call.Args {
		text := sourceOf(word)
		isOwnArguments := slices.Contains([]string{"$@", "${@}", "$*"}, strings.Trim(text, `"`))
		if !isOwnArguments && (len(s.words) > 0 || !slices.Contains(detachCommands, filepath.Base(text))) {
			s.words = append(s.words, text)
		}
	}
	// A line that begins with a flag has lost the backslash before it.
	if last := len(steps) - 1; last >= 0 && len(s.words) > 0 && len(steps[last].words) > 0 && flagLine.MatchString(s.words[0]) {
		steps[last].words = append(steps[last].words, s.words...)
		return steps, nil
	}
	return append(steps, s), r.checkAssigns(call.Assigns)
}

func (s step) launches() bool {
	var args []string
	for _, word := range s.words {
		args = append(args, strings.Trim(word, `"'`))
	}
	return len(args) > 0 && !slices.Contains(setupCommands, args[0]) && engine.Launches(args)
}

// pickServer takes the one command that runs a known engine or, failing that, the one that is no setup command.
func (r *reader) pickServer(steps []step) (int, error) {
	mayServe := func(s step) bool { return len(s.words) > 0 && !slices.Contains(setupCommands, s.words[0]) }
	for _, serves := range []func(step) bool{step.launches, mayServe} {
		first := slices.IndexFunc(steps, serves)
		if first < 0 {
			continue
		}
		if other := slices.IndexFunc(steps[first+1:], serves); other >= 0 {
			return 0, r.errorf(steps[first+1+other].line, "this and the command on line %d could both be the server; give one, or end a continued line with \\", r.line(steps[first].line))
		}
		if flagLine.MatchString(steps[first].words[0]) {
			return 0, r.errorf(steps[first].line, "these are only flags; give the whole command, with its program")
		}
		// A container's image, on a line of its own after a lost backslash, would be dropped with all that follows it.
		for _, later := range steps[first+1:] {
			if mayServe(later) {
				r.notef("left out the command on line %d, which follows the server's", r.line(later.line))
			}
		}
		return first, nil
	}
	return 0, r.errorf(0, "it has no launch command (a line that begins with # is a comment)")
}

// FromWords writes arguments that a shell has already split as the command that was typed.
func FromWords(args []string) string {
	var command spaces.Command
	for len(args) > 1 && assignment.MatchString(args[0]) {
		command.Env, args = append(command.Env, args[0]), args[1:]
	}
	command.Args = args
	return command.Shell(nil)
}

// shellScript returns the script of "sh -c SCRIPT".
func shellScript(args []string) (string, bool) {
	if len(args) < 3 || !slices.Contains([]string{"sh", "bash", "zsh", "dash"}, filepath.Base(args[0])) {
		return "", false
	}
	option := args[len(args)-2]
	return args[len(args)-1], strings.HasPrefix(option, "-") && !strings.HasPrefix(option, "--") && strings.Contains(option, "c")
}

// unwrapShell takes the server out of "sh -c", where no flag could be set.
func (r *reader) unwrapShell(space *spaces.Space) (*spaces.Space, error) {
	command := space.Command.Reveal(space.Secrets)
	run, inContainer := container.Parse(command.Args)
	args, env := command.Args, command.Env
	if inContainer {
		args, env = run.Inner(), run.Environ(slices.Concat(env, r.environ))
	}
	script, wrapped := shellScript(args)
	if !wrapped {
		return space, nil
	}
	r.pinnedLine = space.CommandLine
	if !inContainer {
		return r.readScript("export " + spaces.Command{Env: env}.Shell(nil) + "\n" + stripPrompts(script))
	}
	inside := &reader{name: r.name, environ: env, pinnedLine: r.pinnedLine}
	inner, err := inside.readScript(stripPrompts(script))
	if err != nil {
		return nil, err
	}
	if len(inside.notes) > 0 {
		return nil, r.errorf(0, "the container's script does more than start the server; build that into the image")
	}
	command.Args = run.WithInner(inner.Command.Reveal(inner.Secrets)).Argv()
	return r.readScript(command.Shell(nil))
}
