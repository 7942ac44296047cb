package spaces

import (
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// Command is a program's arguments, and what it adds to the environment as NAME=VALUE.
// Its methods return a changed copy.
type Command struct {
	Args []string `json:"args,omitempty"`
	Env  []string `json:"env,omitempty"`
}

// Getenv returns the value that the command gives a variable.
func (c Command) Getenv(name string) (string, bool) {
	for _, assignment := range c.Env {
		if value, ok := strings.CutPrefix(assignment, name+"="); ok {
			return value, true
		}
	}
	return "", false
}

// WithEnv sets a variable.
func (c Command) WithEnv(name, value string) Command {
	c = c.withoutEnv(name)
	c.Env = append(c.Env, name+"="+value)
	return c
}

func (c Command) withoutEnv(name string) Command {
	c.Env = slices.DeleteFunc(slices.Clone(c.Env), func(a string) bool { return strings.HasPrefix(a, name+"=") })
	return c
}

// Holds reports whether a placeholder, such as {port}, appears anywhere in the command.
func (c Command) Holds(placeholder string) bool {
	return slices.ContainsFunc(slices.Concat(c.Args, c.Env), func(word string) bool { return strings.Contains(word, placeholder) })
}

// Fill replaces a placeholder. The value stays within its word, whatever it holds.
func (c Command) Fill(placeholder, value string) Command {
	return c.mapValues(func(word string) string { return strings.ReplaceAll(word, placeholder, value) })
}

// Reveal puts the secrets' values in, for a launch.
func (c Command) Reveal(secrets Secrets) Command { return c.mapValues(secrets.Expand) }

func (c Command) mapValues(change func(string) string) Command {
	var changed Command
	for _, arg := range c.Args {
		changed.Args = append(changed.Args, change(arg))
	}
	for _, assignment := range c.Env {
		name, value, _ := strings.Cut(assignment, "=")
		changed.Env = append(changed.Env, name+"="+change(value))
	}
	return changed
}

// Shell writes the command for a POSIX shell. References to secrets are left for the shell to expand.
func (c Command) Shell(secrets Secrets) string {
	var words []string
	for _, assignment := range c.Env {
		name, value, _ := strings.Cut(assignment, "=")
		words = append(words, name+"="+quoteAroundReferences(value, secrets))
	}
	for i, arg := range c.Args {
		if i == 0 && strings.Contains(arg, "=") && plainWord.MatchString(arg) {
			words = append(words, "'"+arg+"'") // or it would be an assignment
		} else {
			words = append(words, quoteAroundReferences(arg, secrets))
		}
	}
	return strings.Join(words, " ")
}

func quoteAroundReferences(word string, secrets Secrets) string {
	var quoted strings.Builder
	done := 0
	for _, at := range reference.FindAllStringSubmatchIndex(word, -1) {
		if _, isSecret := secrets[word[at[2]:at[3]]]; !isSecret {
			continue
		}
		if at[0] > done {
			quoted.WriteString(quote(word[done:at[0]]))
		}
		quoted.WriteString(`"` + word[at[0]:at[1]] + `"`)
		done = at[1]
	}
	if done == 0 || done < len(word) {
		quoted.WriteString(quote(word[done:]))
	}
	return quoted.String()
}

// plainWord needs no quotes, though the library would quote its =.
var plainWord = regexp.MustCompile(`^[\w./:,@+=-]+$`)

func quote(word string) string {
	if plainWord.MatchString(word) {
		return word
	}
	if quoted, err := syntax.Quote(word, syntax.LangPOSIX); err == nil {
		return quoted
	}
	// The library refuses tabs and line breaks, which single quotes hold well enough.
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
