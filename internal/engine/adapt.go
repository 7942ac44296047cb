package engine

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"autotune/probe"
	"autotune/spaces"
)

// adaptation holds a space against the installed engine. What the engine lacks is dropped from a space that asks
// for that, and is an error in any other: a night spent on trials that cannot start helps nobody.
type adaptation struct {
	installed *Installed
	space     *spaces.Space
	host      probe.Host
	ask       func(flag string) (string, error)
	notes     []string
}

func (a *adaptation) notef(format string, args ...any) {
	a.notes = append(a.notes, fmt.Sprintf(format, args...))
}

func (a *adaptation) run() error {
	errs := []error{a.checkCommand()}
	a.checkMemoryShare()
	if len(a.space.Params) == 0 {
		return errs[0]
	}
	tuned := map[string]*spaces.Param{}
	for _, p := range slices.Clone(a.space.Params) {
		if p.Flag() == "" {
			continue
		}
		errs = append(errs, a.checkName(p))
		id := a.installed.Flag(p.Flag()).ID + strings.TrimPrefix(p.Name, p.Flag())
		if first := tuned[id]; first != nil {
			errs = append(errs, a.space.Errorf(p.Line, "%s is the same flag as %s, on line %d", p.Name, first.Name, first.Line))
		} else if id == "port" || id == "host" {
			errs = append(errs, a.space.Errorf(p.Line, "%s cannot be tuned: each trial gets a loopback port of its own", p.Name))
		}
		if a.space.Param(p.Name) != nil {
			tuned[id] = p
			errs = append(errs, a.checkValues(p))
		}
		if value, isSet := a.installed.setting(a.space.Command, p.Name); isSet && p.Default != nil {
			p.Default = &value // or it would override a --config file
		}
	}
	if len(tuned) > 0 && swallowsFlags(a.space.Command.Args) {
		a.notef(WarningPrefix + `tuned flags are added after the script of "sh -c", which must pass them on, as in sh -c 'serve "$@"' sh`)
	}
	if a.space.Adapt && a.installed.adapt != nil {
		a.installed.adapt(a)
	}
	if len(a.space.Params) == 0 {
		errs = append(errs, a.space.Errorf(0, "nothing is left to tune on %s", a.engine()))
	}
	return errors.Join(errs...)
}

// checkMemoryShare catches 90 written for 0.9, which an engine finds out only as it starts.
func (a *adaptation) checkMemoryShare() {
	in := a.installed
	if in.memoryShare == "" {
		return
	}
	own, _ := in.setting(a.space.Command, in.memoryShare)
	highest, _ := strconv.ParseFloat(own.String(), 64)
	for _, p := range a.space.Params {
		if in.Flag(p.Name).ID != in.memoryShare {
			continue
		}
		for _, value := range p.Values {
			share, _ := value.Float()
			highest = max(highest, share)
		}
		if p.Range != nil {
			highest = max(highest, p.Range.Max)
		}
	}
	if highest > 1 {
		a.notef("%s%s is a share of the GPU's memory, at most 1, so the server cannot start with %g", WarningPrefix, in.memoryShare, highest)
	}
}

func swallowsFlags(args []string) bool {
	for _, shell := range []string{"sh", "bash", "zsh"} {
		if script, found := afterWords(args, shell, "-c"); found {
			return script+1 >= len(args) || !strings.Contains(args[script], "$@")
		}
	}
	return false
}

func (a *adaptation) engine() string {
	return strings.TrimSpace(a.installed.Name + " " + a.installed.Version)
}

func (a *adaptation) checkName(p *spaces.Param) error {
	in, flag := a.installed, dashed(p.Flag())
	if !in.lacks(flag) {
		return nil
	}
	if other := in.otherName(flag); other != "" {
		a.notef("renamed %s to %s, as %s calls it", p.Name, other, a.engine())
		p.Name = other + strings.TrimPrefix(p.Name, p.Flag())
		return nil
	}
	if a.tuneCounterpart(p) {
		return nil
	}
	if a.space.Adapt {
		a.drop(a.engine()+" has no such flag", p.Name)
		return nil
	}
	if _, inCommand := a.space.Command.Flag(in, flag); inCommand { // an abbreviation, or a flag hidden from the help
		return nil
	}
	hint := spaces.DidYouMean(flag, slices.Sorted(maps.Keys(in.help)))
	if advice := in.removed[flag]; advice != "" {
		hint = ": " + advice
	}
	return a.space.Errorf(p.Line, "%s has no flag --%s%s", a.engine(), p.Flag(), hint)
}

func (a *adaptation) checkValues(p *spaces.Param) error {
	entry, described := a.installed.describe(p.Name)
	if !described {
		return nil
	}
	isSwitch := entry.flag.Arity == spaces.NoValue
	if isSwitch && p.Range != nil {
		return a.space.Errorf(p.Line, "--%s takes no value: list true and false", p.Name)
	}
	accepted := func(value spaces.Value) bool {
		_, isBool := value.Bool()
		switch {
		case value.IsNull():
			return true
		case isSwitch:
			return isBool
		}
		spelledByUs := value.String() == "true" || value.String() == "false"
		return len(entry.choices) == 0 || spelledByUs || slices.Contains(entry.choices, value.String())
	}
	if a.space.Adapt {
		a.keepValues(p.Name, a.engine()+" does not take it", accepted)
		return nil
	}
	for _, value := range p.Values {
		switch {
		case accepted(value):
		case isSwitch:
			return a.space.Errorf(p.Line, "--%s takes no value: list true and false, not %s", p.Name, value)
		default:
			return a.space.Errorf(p.Line, "%s", a.refusedValue(entry, p.Name, value.String()))
		}
	}
	return nil
}

func (a *adaptation) drop(why string, names ...string) {
	for _, name := range names {
		if p := a.space.Param(name); p != nil {
			a.space.Drop(p)
			a.notef("dropped %s: %s", name, why)
		}
	}
}

// keepValues narrows a parameter's list, and drops the parameter if that leaves no choice.
func (a *adaptation) keepValues(name, why string, keep func(spaces.Value) bool) {
	p := a.space.Param(name)
	if p == nil {
		return
	}
	var kept []spaces.Value
	var dropped []string
	for _, value := range p.Values {
		if keep(value) {
			kept = append(kept, value)
		} else {
			dropped = append(dropped, value.String())
		}
	}
	switch {
	case len(dropped) == 0:
	case len(kept) < 2:
		a.drop(why, name)
	default:
		p.Values = kept
		p.Lossy = slices.DeleteFunc(p.Lossy, func(value spaces.Value) bool { return !keep(value) })
		a.notef("dropped %s from %s: %s", strings.Join(dropped, ", "), name, why)
	}
}
