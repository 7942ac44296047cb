package engine

import (
	"slices"
	"strings"
)

// Fate is what a message says became of its server. A [CauseFinder] says why.
type Fate int

// The fates.
const (
	Unharmed Fate = iota
	Died
	KilledForMemory
	Stuck
	NeverStarted
	Garbled // the model's numbers are not finite
)

// Phrases are in lower case; where a line holds several, the first row wins.
var fates = []struct {
	fate    Fate
	phrases []string
}{
	{KilledForMemory, []string{"oomkilled", "oom-kill", "killed by the oom killer", "out of memory: killed process"}},
	{NeverStarted, []string{"timed out waiting for engine", "start operation timed out", "failed startup probe"}},
	{Stuck, []string{"watchdog timeout", "engine iteration timed out", "timeouterror: rpc call to", "collective operation timeout", "couldn't get a response from detokenizer"}},
	{Garbled, []string{"nan in the logits", "probability tensor contains either"}},
	{Died, []string{
		"enginecore encountered", "enginecore failed to start", "engine core initialization failed", "enginedeaderror", "died unexpectedly", "engine process failed to start",
		"hit an exception", "received sigquit", "scheduler is dead", "exiting due to", "ggml_assert(", "cuda error: ", "terminate called", "segmentation fault",
		"core dumped", "fatal python error", "status=1/failure", "status=6/abrt", "status=9/kill", "status=11/segv",
	}},
}

// Trouble is a quick look at a record, to spare a [CauseFinder] those that cannot matter. at is where its words
// about a failure begin, or -1 if it has none.
func Trouble(record string) (fate Fate, at int) {
	lower := strings.ToLower(record)
	holds := func(phrase string) bool {
		if i := strings.Index(lower, phrase); i >= 0 {
			at = min(i, len(record)) // letters may change their length with their case
			return true
		}
		return false
	}
	at = -1
	for _, row := range fates {
		if slices.ContainsFunc(row.phrases, holds) {
			fate = row.fate
			break
		}
	}
	for _, signature := range signatures {
		if slices.ContainsFunc(signature.phrases, holds) {
			return fate, at
		}
	}
	if at < 0 {
		at = max(strings.Index(record, "Error"), strings.Index(record, "Exception"))
	}
	return fate, at
}

// Raised reports whether the log has shown an exception that is more than the news of another.
func (f *CauseFinder) Raised() bool { return f.exception != "" }

// BlamesOtherProcesses reports whether a message says that others took or freed GPU memory while the engine measured it.
func BlamesOtherProcesses(message string) bool {
	return strings.Contains(message, "Error in memory profiling. Initial free memory")
}
