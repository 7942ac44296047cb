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

// occurrence is one place where a command sets a flag: args[start:end].
type occurrence struct {
	start, end int
	key        string // of --flag.KEY
	negated    bool
	values     []string
}

func looksLikeFlag(word string) bool {
	return len(word) > 1 && word[0] == '-' && word[1] != '.' && !unicode.IsDigit(rune(word[1])) && !strings.ContainsAny(strings.SplitN(word, "=", 2)[0], " \n")
}

func (c Command) occurrences(d Dialect, id string) []occurrence {
	var found []occurrence
	for i := d.FlagsStart(c.Args); i < len(c.Args); i++ {
		if !looksLikeFlag(c.Args[i]) {
			continue
		}
		spelling, value, joined := strings.Cut(c.Args[i], "=")
		name, key, _ := strings.Cut(strings.TrimLeft(spelling, "-"), ".")
		flag := d.Flag(name)
		if flag.ID != id {
			continue
		}
		o := occurrence{start: i, end: i + 1, key: key, negated: flag.Negated}
		if joined {
			o.values = []string{value}
		}
		for !joined && flag.Arity != NoValue && o.end < len(c.Args) && !looksLikeFlag(c.Args[o.end]) {
			o.values = append(o.values, c.Args[o.end])
			if o.end++; flag.Arity != ManyValues {
				break
			}
		}
		found = append(found, o)
	}
	return found
}

// Flag returns the value that the command gives a flag, under any of its spellings. The last repeat wins.
func (c Command) Flag(d Dialect, name string) (Value, bool) {
	flag := d.Flag(name)
	for _, o := range slices.Backward(c.occurrences(d, flag.ID)) {
		switch {
		case o.key != "":
		case len(o.values) == 0:
			return boolValue(o.negated == flag.Negated), true
		default:
			return wordValue(o.values[0]), true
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
		c.Args, place = slices.Delete(c.Args, o.start, o.end), o.start
	}
	c.Args = slices.Insert(c.Args, place, words...)
	return c
}
