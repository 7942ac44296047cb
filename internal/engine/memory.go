package engine

import (
	"regexp"
	"slices"
	"strconv"

	"github.com/dustin/go-humanize"

	"autotune/internal/record"
	"autotune/spaces"
)

var soundsHungry = regexp.MustCompile(`(?i)batch|seqs|requests|concurren|parallel$|slots|cache|graph|chunk|prefill|layers|mem`)

// Relief says which way to move a numeric parameter when the server lacks memory: -1 down, +1 up, or 0 if it is
// not known to matter. Context length is never moved this way.
func (in *Installed) Relief(p *spaces.Param, symptom record.Symptom) int {
	if p.Flag() != p.Name {
		return 0
	}
	is := func(flag string) bool { return flag != "" && in.Flag(flag).ID == in.Flag(p.Name).ID }
	switch {
	case symptom == record.MemoryTaken && !is(in.memoryShare), symptom == record.CacheFull && !is("parallel") && !is("max-running-requests"):
		return 0
	case is(in.memoryShare) && (symptom == record.NoRoomForCache || symptom == record.ContextTooLong), slices.ContainsFunc(in.memorySaving, is):
		return +1
	case is(in.memoryShare), slices.ContainsFunc(in.memoryHungry, is):
		return -1
	case in.Engine == &openai && soundsHungry.MatchString(p.Name):
		return -1
	}
	return 0
}

// IsContext reports whether a parameter is the context length.
func (in *Installed) IsContext(p *spaces.Param) bool {
	return in.contextFlag != "" && in.Flag(p.Name).ID == in.Flag(in.contextFlag).ID
}

// ShorterContext returns the context length to try after a command failed for lack of memory, or 0 if there is none.
func (in *Installed) ShorterContext(command spaces.Command, cause Cause) int {
	const shortest, block = 1024, 256
	if in.contextFlag == "" || cause.Symptom == record.MemoryTaken || cause.Symptom == record.CacheFull {
		return 0
	}
	// A tenth is left over for configurations that need more memory than this one.
	shorter := cause.FittingContext * 9 / 10
	if value, ok := in.setting(command, in.contextFlag); ok {
		if current, err := humanize.ParseBytes(value.String()); err == nil && current > 0 && (shorter == 0 || shorter >= int(current)) {
			shorter = int(current) / 2
		}
	}
	if shorter < shortest {
		return 0
	}
	return shorter / block * block
}

// WithContext sets a command's context length.
func (in *Installed) WithContext(command spaces.Command, tokens int) spaces.Command {
	return command.WithFlag(in, in.contextFlag, strconv.Itoa(tokens))
}
