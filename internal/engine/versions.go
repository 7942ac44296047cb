package engine

import (
	"regexp"
	"slices"
	"strings"

	"autotune/spaces"
)

// Replacement is a flag that gave way to one with the same purpose and other values.
type Replacement struct {
	Old, New             string
	OldValues, NewValues []float64 // worth trying
}

// renamedAs returns the earlier or later name of a flag that was renamed, or "".
func (e *Engine) renamedAs(flag string) string {
	for old, renamed := range e.CLI.Renamed {
		if flag == renamed {
			return old
		}
	}
	return e.CLI.Renamed[flag]
}

// otherName is [Engine.renamedAs] if the installed version has that name.
func (in *Installed) otherName(flag string) string {
	if other := in.renamedAs(flag); other != "" && !in.Lacks(other) {
		return other
	}
	return ""
}

// MayHave reports whether the engine has a flag, under this name or an earlier or later one. With no help to go by, it may.
func (in *Installed) MayHave(flag string) bool { return !in.Lacks(flag) || in.otherName(flag) != "" }

// SpelledAs returns the name under which a command sets a flag that was renamed, or else the name given.
func (in *Installed) SpelledAs(command spaces.Command, flag string) string {
	other := in.renamedAs(flag)
	if _, isSet := command.Flag(in, other); other != "" && isSet {
		return other
	}
	return flag
}

// counterpart returns the installed version's successor or predecessor of a flag, with values that suit it.
func (in *Installed) counterpart(flag string) (string, []float64) {
	for _, r := range in.CLI.Replaced {
		switch {
		case flag == r.Old && !in.Lacks(r.New):
			return r.New, r.NewValues
		case flag == r.New && !in.Lacks(r.Old):
			return r.Old, r.OldValues
		}
	}
	return "", nil
}

// tuneCounterpart puts a flag's counterpart in its place, and reports whether there is one.
func (a *Adapter) tuneCounterpart(p *spaces.Param) bool {
	other, values := a.counterpart(Dashed(p.Name))
	if other == "" {
		return false
	}
	if slices.ContainsFunc(a.Space.Params, func(q *spaces.Param) bool { return Dashed(q.Name) == other }) {
		a.Drop(a.Label()+" has "+other+" instead", p.Name)
		return true
	}
	old, place, constraints := p.Name, slices.Index(a.Space.Params, p), len(a.Space.Constraints())
	a.Space.Drop(p) // with the constraints on its old values
	p.Name, p.Range, p.Default, p.Lossy, p.Values = other, nil, nil, nil, nil
	for _, value := range values {
		p.Values = append(p.Values, spaces.Number(value))
	}
	a.Space.Params = slices.Insert(a.Space.Params, place, p)
	a.Notef("tuning %s over %s instead of %s, which %s does not have", other, p, old, a.Label())
	if len(a.Space.Constraints()) < constraints {
		a.Notef("dropped the constraints on %s", old)
	}
	return true
}

var unknownArguments = regexp.MustCompile(`unrecognized arguments: (.*)|(?:invalid argument|ambiguous option): (\S+)`)

// CallsUnknown reports whether an error of the engine's says that it has no such flag.
func (in *Installed) CallsUnknown(message, flag string) bool {
	match := unknownArguments.FindStringSubmatch(message)
	return match != nil && flag != "" && slices.ContainsFunc(strings.Fields(match[1]+match[2]), func(word string) bool {
		name, _, _ := strings.Cut(strings.TrimLeft(word, "-"), "=")
		return word[0] == '-' && (in.Flag(name).ID == in.Flag(flag).ID || Dashed(name) == "no-"+Dashed(flag))
	})
}
