package engine

import (
	"autotune/internal/serverlog"
	"autotune/internal/termtext"
)

// Cause is replaced by serverlog.Cause.
type Cause = serverlog.Cause

// Printable is replaced by termtext.Printable.
func Printable(line string) string { return termtext.Printable(line) }

// Recognise is replaced by NewLogParser().Symptom.
func Recognise(message string) Cause { return Cause{Symptom: NewLogParser().Symptom(message)} }
