package engine

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"autotune/internal/device"
	"autotune/internal/memory"
	"autotune/spaces"
)

// Note is something for the user to read. A warning changed nothing, and the user should act on it.
type Note struct {
	Text    string
	Warning bool
}

// Adapted is a space as it is run on an installed engine, with notes on what was changed.
type Adapted struct {
	*Installed
	Space *spaces.Space // a copy
	Notes []Note

	unchecked []Note // why there is no help to check by
	machine   Machine
	ask       func(flag string) (string, error)
}

// Again adapts another space that runs the same program, without reading the help once more.
func (a Adapted) Again(space *spaces.Space) (Adapted, error) {
	space = space.Clone()
	space.Command.Args[0] = a.Space.Command.Args[0]
	again, err := a.adapt(space, a.machine, a.ask)
	again.Notes, again.unchecked = append(again.Notes, a.unchecked...), a.unchecked
	return again, err
}

// Adapter checks a space against the installed engine. What the engine lacks is dropped from a space that asks
// for that, and is an error in any other, so that no night is spent on trials that cannot start.
type Adapter struct {
	Adapted
	Machine // where the engine runs
	// Ask returns what the engine prints for a flag that only asks something.
	Ask func(flag string) (string, error)
}

// Notef notes a change.
func (a *Adapter) Notef(format string, args ...any) {
	a.Notes = append(a.Notes, Note{Text: fmt.Sprintf(format, args...)})
}

func (a *Adapter) warnf(format string, args ...any) {
	a.Notes = append(a.Notes, Note{Text: fmt.Sprintf(format, args...), Warning: true})
}

func (in *Installed) adapt(space *spaces.Space, machine Machine, ask func(string) (string, error)) (Adapted, error) {
	a := &Adapter{Adapted{Installed: in, Space: space.Clone(), machine: machine, ask: ask}, machine, ask}
	err := a.run()
	return a.Adapted, err
}

func (a *Adapter) run() error {
	errs := []error{a.checkCommand()}
	a.checkMemoryShare()
	a.checkImplied()
	if _, volumes := a.WithWarmCaches(a.Space.Command, a.Environ); volumes != nil {
		a.Notef("trials keep the container's downloads and compiled kernels in volumes that stay after the study: %s", strings.Join(volumes, ", "))
	}
	tunes := len(a.Space.Params) > 0
	if !tunes && !a.Space.Adapt {
		return errs[0]
	}
	tuned := map[string]*spaces.Param{}
	for _, p := range slices.Clone(a.Space.Params) {
		if p.Flag() == "" {
			continue
		}
		errs = append(errs, a.checkName(p))
		id := a.Flag(p.Flag()).ID + strings.TrimPrefix(p.Name, p.Flag())
		if first := tuned[id]; first != nil {
			errs = append(errs, a.Space.Errorf(p.Line, "%s is the same flag as %s, on line %d", p.Name, first.Name, first.Line))
		} else if id == "port" || id == "host" {
			errs = append(errs, a.Space.Errorf(p.Line, "%s cannot be tuned: each trial gets a loopback port of its own", p.Name))
		}
		if a.Space.Param(p.Name) != nil {
			tuned[id] = p
			errs = append(errs, a.checkValues(p))
		}
		if value, isSet := a.Setting(a.Space.Command, p.Name); isSet && p.Default != nil {
			p.Default = &value // or it would override a --config file
		}
	}
	if len(tuned) > 0 && swallowsFlags(a.Space.Command.Args) {
		a.warnf(`tuned flags are added after the script of "sh -c", which must pass them on, as in sh -c 'serve "$@"' sh`)
	}
	if a.Space.Adapt && a.AdaptSpace != nil {
		a.AdaptSpace(a)
	}
	a.boundShareByHost()
	if tunes && len(a.Space.Params) == 0 {
		errs = append(errs, a.Space.Errorf(0, "nothing is left to tune on %s", a.Label()))
	}
	return errors.Join(errs...)
}

// checkMemoryShare catches 90 written for 0.9, which an engine finds out only as it starts.
func (a *Adapter) checkMemoryShare() {
	if highest := a.highestShare(); highest > 1 {
		a.warnf("%s is a share of the GPU's memory, at most 1, so the server cannot start with %g", a.Memory.ShareFlag, highest)
	}
}

// highestShare is the largest share of GPU memory that the command or a parameter names, or 0.
func (a *Adapter) highestShare() float64 {
	in := a.Installed
	if in.Memory.ShareFlag == "" {
		return 0
	}
	highest := in.Read(a.Space.Command).Number(in.Memory.ShareFlag)
	for _, p := range a.Space.Params {
		if in.Flag(p.Name).ID != in.Memory.ShareFlag {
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
	return highest
}

// boundShareByHost leaves the host a third of its memory, and at least 8 GiB, where that is the GPU's memory too.
// A host that runs out freezes, and a share of 0.7 is reported to have done that to one of 128 GB.
func (a *Adapter) boundShareByHost() {
	flag, f, total := a.Memory.ShareFlag, a.Read(a.Space.Command), float64(a.Host.MemoryTotalBytes)
	if flag == "" || total == 0 || f.OnCPU() || !slices.ContainsFunc(a.Visible(a.Space.Command, a.Environ, a.GPUs), device.SharesHostMemory) {
		return
	}
	twentieths := max(math.Floor(20*(1-max(total/3, 8*memory.GiB)/total)), 5)
	bound, own := twentieths/20, f.Number(flag)
	why := fmt.Sprintf("the GPU uses the host's %s of memory, and a share above %g may freeze the host", humanize.IBytes(a.Host.MemoryTotalBytes), bound)
	if a.Space.Adapt && own == 0 {
		a.Space.Command = a.Space.Command.WithFlag(a, flag, spaces.Number(bound).String())
		a.Notef("set --%s %g: %s", flag, bound, why)
	}
	if p := a.Space.Param(flag); a.Space.Adapt && own > bound { // the model may need all of that
		a.Drop("the GPU uses the host's memory", flag)
	} else if a.Space.Adapt && p != nil && a.highestShare() > bound {
		p.Range, p.Default, p.Values = nil, nil, []spaces.Value{spaces.Number((twentieths - 4) / 20), spaces.Number((twentieths - 2) / 20), spaces.Number(bound)}
		a.Notef("tuning %s over %s: the GPU uses the host's memory", flag, p)
	}
	if highest := a.highestShare(); highest == 0 || highest > bound {
		a.warnf("%s: set --%s to at most that", why, flag)
	}
}

// DropPrefixCaching is for a workload whose prompts share no prefix, which would show only what the cache costs.
func (a *Adapted) DropPrefixCaching() {
	if p := a.Space.Param(a.Memory.PrefixCacheFlag); p != nil && a.Space.Adapt && len(a.Space.Params) > 1 {
		a.Space.Drop(p)
		a.Notes = append(a.Notes, Note{Text: "dropped " + p.Name + ": the workload's prompts share no prefix, so it cannot show what the cache gains"})
	}
}

func (a *Adapter) checkName(p *spaces.Param) error {
	in, flag := a.Installed, Dashed(p.Flag())
	if !in.Lacks(flag) {
		return nil
	}
	if other := in.otherName(flag); other != "" {
		a.Notef("renamed %s to %s, as %s calls it", p.Name, other, a.Label())
		p.Name = other + strings.TrimPrefix(p.Name, p.Flag())
		return nil
	}
	if a.tuneCounterpart(p) {
		return nil
	}
	if a.Space.Adapt {
		a.Drop(a.Label()+" has no such flag", p.Name)
		return nil
	}
	if _, inCommand := a.Space.Command.Flag(in, flag); inCommand { // an abbreviation, or a flag hidden from the help
		return nil
	}
	hint := spaces.DidYouMean(flag, slices.Sorted(maps.Keys(in.help)))
	if advice := in.CLI.Removed[flag]; advice != "" {
		hint = ": " + advice
	}
	return a.Space.Errorf(p.Line, "%s has no flag --%s%s", a.Label(), p.Flag(), hint)
}

func (a *Adapter) checkValues(p *spaces.Param) error {
	entry, described := a.describe(p.Name)
	if !described {
		return nil
	}
	isSwitch := entry.flag.Arity == spaces.NoValue
	if isSwitch && p.Range != nil {
		return a.Space.Errorf(p.Line, "--%s takes no value: list true and false", p.Name)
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
	if a.Space.Adapt {
		a.KeepValues(p.Name, a.Label()+" does not take it", accepted)
		return nil
	}
	for _, value := range p.Values {
		switch {
		case accepted(value):
		case isSwitch:
			return a.Space.Errorf(p.Line, "--%s takes no value: list true and false, not %s", p.Name, value)
		default:
			return a.Space.Errorf(p.Line, "%s", a.refusedValue(entry, p.Name, value.String()))
		}
	}
	return nil
}

// Drop removes those of the parameters that the space has, and says why.
func (a *Adapter) Drop(why string, names ...string) {
	for _, name := range names {
		if p := a.Space.Param(name); p != nil {
			a.Space.Drop(p)
			a.Notef("dropped %s: %s", name, why)
		}
	}
}

// KeepValues narrows a parameter's list, and drops the parameter if that leaves no choice.
func (a *Adapter) KeepValues(name, why string, keep func(spaces.Value) bool) {
	p := a.Space.Param(name)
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
		a.Drop(why, name)
	default:
		p.Values = kept
		p.Lossy = slices.DeleteFunc(p.Lossy, func(value spaces.Value) bool { return !keep(value) })
		a.Notef("dropped %s from %s: %s", strings.Join(dropped, ", "), name, why)
	}
}
