package spaces

import (
	"slices"
	"strings"
	"unicode"
)

// Dialect says how one engine's command line is spelled.
type Dialect interface {
	// FlagsStart is the index of the first argument that is the engine's own, after any wrapper such as taskset.
	FlagsStart(args []string) int
	// Flag describes the flag with this spelling, given without its dashes. It answers for unknown flags too.
	Flag(name string) Flag
}

// withImplied returns the command as its engine reads it. A dialect may have a method Implied, for the flags that a
// command gives without writing them, as in a config file. The command's own come later, and so override those.
func (c Command) withImplied(d Dialect) Command {
	if reader, ok := d.(interface{ Implied(Command) []string }); ok {
		if implied := reader.Implied(c); implied != nil {
			start := d.FlagsStart(c.Args)
			c.Args = slices.Concat(c.Args[:start], implied, c.Args[start:])
		}
	}
	return c
}

// Arity is how many values follow a flag.
type Arity int

// A flag of unknown arity takes the next word unless that is a flag.
const (
	UnknownArity Arity = iota
	NoValue
	OneValue
	ManyValues
)

// Flag is one flag of an engine.
type Flag struct {
	ID       string // the same for all its spellings
	Spelling string // with its dashes
	Arity    Arity
	On, Off  []string // the words that switch it on and off; with no Off, leaving it out does
	Negated  bool     // the name asked about is the off form
	Default  string   // as the engine states it, if it does
}

// Argument is a flag with its values, as in --name.key=value, or else one word that belongs to no flag.
type Argument struct {
	Start, End int    // it is Args[Start:End]
	Name, Key  string // as written, without dashes; a word that is no flag has no name
	Joined     bool   // its value follows an =
	Values     []string
	Flag       Flag
}

func looksLikeFlag(word string) bool {
	return len(word) > 1 && word[0] == '-' && word[1] != '.' && !unicode.IsDigit(rune(word[1])) && !strings.ContainsAny(strings.SplitN(word, "=", 2)[0], " \n")
}

// Arguments takes apart the words of the command that are the engine's own.
func (c Command) Arguments(d Dialect) []Argument {
	var found []Argument
	for i := d.FlagsStart(c.Args); i < len(c.Args); i = found[len(found)-1].End {
		found = append(found, c.argumentAt(d, i))
	}
	return found
}

func (c Command) argumentAt(d Dialect, i int) Argument {
	a := Argument{Start: i, End: i + 1}
	spelling, value, joined := strings.Cut(c.Args[i], "=")
	name, key, _ := strings.Cut(strings.TrimLeft(spelling, "-"), ".")
	if !looksLikeFlag(c.Args[i]) || name == "" {
		a.Values = []string{c.Args[i]}
		return a
	}
	if a.Name, a.Key, a.Joined, a.Flag = name, key, joined, d.Flag(name); joined {
		a.Values = []string{value}
	}
	for !joined && a.Flag.Arity != NoValue && a.End < len(c.Args) && !looksLikeFlag(c.Args[a.End]) {
		a.Values = append(a.Values, c.Args[a.End])
		if a.End++; a.Flag.Arity != ManyValues {
			break
		}
	}
	return a
}

func (c Command) occurrences(d Dialect, id string) []Argument {
	return slices.DeleteFunc(c.Arguments(d), func(a Argument) bool { return a.Name == "" || a.Flag.ID != id })
}

// Flag returns the value that the command gives a flag, under any of its spellings. The last repeat wins.
func (c Command) Flag(d Dialect, name string) (Value, bool) {
	flag := d.Flag(name)
	for _, o := range slices.Backward(c.occurrences(d, flag.ID)) {
		switch {
		case o.Key != "":
		case len(o.Values) == 0:
			return boolValue(o.Flag.Negated == flag.Negated), true
		default:
			return wordValue(o.Values[0]), true
		}
	}
	return Value{}, false
}

// WithFlag sets a flag to a word, in the place where the command has it, or else at the end.
func (c Command) WithFlag(d Dialect, name, word string) Command {
	flag := d.Flag(name)
	return c.replaceFlag(d, flag, []string{flag.Spelling, word})
}

// WithoutFlag removes a flag and its values.
func (c Command) WithoutFlag(d Dialect, name string) Command {
	return c.replaceFlag(d, d.Flag(name), nil)
}

func (c Command) replaceFlag(d Dialect, flag Flag, words []string) Command {
	place := len(c.Args)
	c.Args = slices.Clone(c.Args)
	for _, o := range slices.Backward(c.occurrences(d, flag.ID)) {
		c.Args, place = slices.Delete(c.Args, o.Start, o.End), o.Start
	}
	c.Args = slices.Insert(c.Args, place, words...)
	return c
}
