package serverlog

import (
	"strings"

	"autotune/internal/record"
)

// CauseFinder picks the root cause among a log's faults: the first, as later ones follow from it.
// Its zero value is ready for use.
type CauseFinder struct {
	known Cause
	// warned is from NCCL, which gives the reason for an error only in a warning before it.
	warned Cause
	// lines has the first line of each rank, but the last of all lines in place of the first plain one.
	lines [exception + 1]string
	// wentOn says that routine work followed an error that may be survived, so that a later exception is the cause.
	wentOn bool
}

// Add takes the next fault.
func (f *CauseFinder) Add(fault Fault) {
	if strings.TrimSpace(fault.Line) == "" {
		return
	}
	if f.wentOn && fault.rank == exception && f.lines[relayedError] == "" {
		*f = CauseFinder{}
	}
	kept := &f.known
	if fault.rank == warning {
		kept = &f.warned
	}
	// NCCL may say that no space is left before it says where.
	replaces := mayBeSurvived(kept.Symptom) || kept.Symptom == record.DiskFull && fault.Symptom == record.SharedMemoryFull
	if fault.Symptom != "" && (kept.Symptom == "" || replaces && fault.Symptom != kept.Symptom) {
		*kept = fault.Cause
	}
	if f.lines[plainLine] = fault.Line; fault.rank > plainLine && f.lines[fault.rank] == "" {
		f.lines[fault.rank] = fault.Line
	}
}

// mayBeSurvived is true of a missing optional module or chat template, which engines report and do without.
func mayBeSurvived(symptom record.Symptom) bool {
	return symptom == record.NotInstalled || symptom == record.NoChatTemplate
}

// Observe drops such a cause once the server has loaded its model all the same.
func (f *CauseFinder) Observe(e *Event) {
	switch {
	case !mayBeSurvived(f.known.Symptom):
	case e.Kind == Loaded:
		*f = CauseFinder{}
	case e.Routine:
		f.wentOn = true
	}
}

// Cause returns the best explanation so far. If no line reported an error, it returns the last line and false.
func (f *CauseFinder) Cause() (cause Cause, isError bool) {
	if f.known.Symptom != "" {
		return f.known, true
	}
	best := exception
	for best > plainLine && f.lines[best] == "" {
		best--
	}
	if f.warned.Symptom != "" && (best <= relayedError || strings.Contains(strings.ToLower(f.lines[best]), "nccl")) {
		return f.warned, best > plainLine
	}
	return Cause{Line: f.lines[best]}, best > plainLine
}

// SawException reports whether the log has shown an exception that does more than relay another.
func (f *CauseFinder) SawException() bool { return f.lines[exception] != "" }
