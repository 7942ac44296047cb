package diagnose

import (
	"slices"
	"strings"

	"autotune/internal/engine"
	"autotune/internal/record"
)

const (
	// An entry longer than this may be many lines run together, so only the part around its trouble is read.
	longestFault = 1500
	contextBytes = 80

	leastFailedRequests = 3
	leastFailedShare    = 0.01
)

// faults follows a server through its starts and stops. An error counts unless the server went on as if nothing had
// happened, or had been told to stop.
type faults struct {
	episode
	started, serving, stopping bool

	failures                 []failure // the first of each code
	answers, failedAnswers   int
	firstFailed, firstRaised string
}

// episode is the trouble since the last sign of life.
type episode struct {
	causes   engine.CauseFinder
	fate     engine.Fate
	fateLine string
	troubled bool
}

type failure struct {
	code   record.Code
	advice advice
	line   string
}

func (f *faults) observe(o *engine.Observation) {
	switch o.Sign {
	case engine.Starting:
		cause, _ := f.causes.Cause()
		// What comes before a log's first start is the noise of imports, unless it is a known failure.
		f.settle(!f.started && !f.serving && (cause.Symptom == "" || cause.Symptom == record.NotInstalled))
		f.started, f.serving, f.stopping = true, false, false
	case engine.Listening:
		if f.fate == engine.Unharmed {
			f.episode = episode{}
		}
		f.settle(true)
		f.serving, f.stopping = true, false
	case engine.Stopping:
		f.settle(false)
		f.stopping = true
	case engine.Answered, engine.Statistics, engine.PrefillStep, engine.DecodeStep:
		f.count(o)
		if f.serving = true; f.fate == engine.Unharmed { // the front of a dying server still answers
			f.settle(true)
		}
	case engine.Unremarkable:
		f.read(o.Text)
		return
	case engine.CacheRanOut: // some engines call this "out of memory", and carry on
		return
	}
	if len(o.Text) > longestFault {
		f.read(o.Text)
	}
}

func (f *faults) count(o *engine.Observation) {
	if o.Status <= 0 || f.stopping || !f.serving && o.Status == 503 { // it is still loading
		return
	}
	if f.answers++; o.Status >= 500 {
		if f.failedAnswers++; f.firstFailed == "" {
			f.firstFailed = o.Text
		}
	}
}

func (f *faults) read(entry string) {
	if engine.IsRoutine(entry) {
		return
	}
	fate, at := engine.Trouble(entry)
	if at < 0 {
		return
	}
	if len(entry) > longestFault {
		// Starting at a word keeps a secret's name with its value.
		from := strings.LastIndexByte(entry[:max(at-contextBytes, 0)], ' ') + 1
		entry = entry[from:min(from+longestFault, len(entry))]
	}
	entry = withoutWrapping(entry)
	// A parser's refusal is the first word of a new process, which may follow an orderly stop.
	if f.stopping && engine.Recognise(entry).Symptom == record.FlagRefused {
		f.serving, f.stopping = false, false
	}
	if f.stopping || isSourceCode(entry) {
		return
	}
	f.troubled = true
	f.causes.Read(entry)
	if fate != engine.Unharmed && (f.fate == engine.Unharmed || f.fate == engine.Died && fate != engine.Died) {
		f.fate, f.fateLine = fate, entry
	}
}

// isSourceCode knows a traceback's line that lost its indentation.
func isSourceCode(entry string) bool {
	return strings.Contains(entry, "] raise ") || strings.HasPrefix(strings.TrimSpace(entry), "raise ")
}

// settle ends an episode.
func (f *faults) settle(survived bool) {
	if !f.troubled {
		return
	}
	if found, failed := f.verdict(survived); failed && !slices.ContainsFunc(f.failures, func(earlier failure) bool { return earlier.code == found.code }) {
		f.failures = append(f.failures, found)
	} else if cause, _ := f.causes.Cause(); f.firstRaised == "" && f.serving && f.causes.Raised() {
		f.firstRaised = cause.Line
	}
	f.episode = episode{}
}

func (f *faults) verdict(survived bool) (found failure, failed bool) {
	cause, _ := f.causes.Cause()
	as := func(code record.Code, line string) (failure, bool) {
		return failure{code, adviceFor(code, cause), line}, true
	}
	refused := cause.Symptom == record.FlagRefused || cause.Symptom == record.FlagConflict
	rooted := cause.Symptom != "" || f.causes.Raised()
	switch {
	case f.fate == engine.KilledForMemory:
		return failure{record.OutOfMemory, onHostMemory, f.fateLine}, true
	case cause.Symptom.IsMemory():
		return as(record.OutOfMemory, cause.Line)
	case refused && !f.serving:
		return as(record.BadFlag, cause.Line)
	case f.fate == engine.Stuck:
		return as(record.Hung, f.fateLine)
	case f.fate == engine.NeverStarted:
		return as(record.StartTimeout, f.fateLine)
	case f.fate == engine.Garbled:
		return as(record.BadOutput, f.fateLine)
	case rooted && (f.fate == engine.Died || !survived):
		return as(record.Crashed, cause.Line)
	case f.fate == engine.Died:
		return as(record.Crashed, f.fateLine)
	}
	return failure{}, false
}

// report takes the end of the log for the end of the server, on a copy, so that reading can go on.
func (f faults) report(found *findings) {
	f.failures = slices.Clone(f.failures)
	f.settle(false)
	for _, failure := range f.failures {
		found.add(failure.code, failure.advice, "%s", quote(failure.line))
	}
	if f.failedAnswers >= leastFailedRequests && float64(f.failedAnswers) >= leastFailedShare*float64(f.answers) {
		evidence := quote(f.firstFailed)
		if f.firstRaised != "" {
			evidence += "; the first exception was " + quote(f.firstRaised)
		}
		found.add(record.RequestErrors, onFailure[record.RequestErrors], "%d of %d requests got a server error, the first: %s", f.failedAnswers, f.answers, evidence)
	}
}
