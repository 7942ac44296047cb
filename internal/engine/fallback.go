package engine

import (
	"slices"
	"strconv"

	"autotune/internal/record"
	"autotune/spaces"
)

// FallbackDirection says which way to move a numeric parameter when the server lacks memory: -1 down, +1 up, or 0 if
// it is not known to matter. Context length is never moved this way.
func (in *Installed) FallbackDirection(p *spaces.Param, symptom record.Symptom) int {
	if p.Flag() != p.Name {
		return 0
	}
	is := func(flag string) bool { return flag != "" && in.Flag(flag).ID == in.Flag(p.Name).ID }
	isShare := is(in.Memory.ShareFlag)
	isConcurrency := slices.ContainsFunc(in.candidates(), func(c *Installed) bool { return is(c.Memory.ConcurrencyFlag) })
	switch {
	case symptom == record.MemoryTaken && !isShare, symptom == record.CacheFull && !isConcurrency:
		return 0
	case isShare && (symptom == record.NoRoomForCache || symptom == record.ContextTooLong), slices.ContainsFunc(in.Memory.Raise, is):
		return +1
	case isShare, slices.ContainsFunc(in.Memory.Lower, is), !in.IsKnown() && soundsMemoryHungry.MatchString(p.Name):
		return -1
	}
	return 0
}

// IsContext reports whether a parameter is the context length.
func (in *Installed) IsContext(p *spaces.Param) bool {
	return in.Memory.ContextFlag != "" && in.Flag(p.Name).ID == in.Flag(in.Memory.ContextFlag).ID
}

// FallbackContext returns the context length to try after a command failed for lack of memory, or 0 if there is none.
// fitting is the length that the engine said would fit, or 0.
func (in *Installed) FallbackContext(command spaces.Command, symptom record.Symptom, fitting int) int {
	const shortest, block = 1024, 256
	if in.Memory.ContextFlag == "" || symptom == record.MemoryTaken || symptom == record.CacheFull {
		return 0
	}
	// A tenth is left over for configurations that need more memory than this one.
	shorter := fitting * 9 / 10
	if current := in.Read(command).Count(in.Memory.ContextFlag); current > 0 && (shorter == 0 || shorter >= current) {
		shorter = current / 2
	}
	if shorter < shortest {
		return 0
	}
	return shorter / block * block
}

// WithContext sets a command's context length.
func (in *Installed) WithContext(command spaces.Command, tokens int) spaces.Command {
	if in.Memory.ContextFlag == "" { // it was lowered for another of the study's engines
		return command
	}
	return command.WithFlag(in, in.Memory.ContextFlag, strconv.Itoa(tokens))
}
