package engine

import (
	"slices"

	"autotune/internal/perfmodel"
)

// Speed is how an engine's flags bear on its speed.
type Speed struct {
	// Scheduler reads a command's rules for filling a step. Its error says why the engine would refuse them.
	Scheduler func(f Flags, r Requirements, gpu GPU) (perfmodel.Scheduler, error)
	// The performance model follows all that the Exact flags do, and the main effect of the Rough ones.
	Exact, Rough []string
	// Unmodelled flags change the speed much, in ways that it does not follow.
	Unmodelled []string
}

// IsAmong reports whether a name is that of one of the flags.
func (in *Installed) IsAmong(name string, flags []string) bool {
	return slices.ContainsFunc(flags, func(flag string) bool { return in.Flag(flag).ID == in.Flag(name).ID })
}

// IsOff reports whether a switch is turned off, and not merely left out.
func (f Flags) IsOff(flag string) bool {
	on, isSet := f.value(flag).Bool()
	return isSet && !on
}
