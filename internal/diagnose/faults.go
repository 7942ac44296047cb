package diagnose

import (
	"cmp"
	"slices"
	"strings"

	"autotune/internal/engine"
	"autotune/internal/record"
	"autotune/internal/serverlog"
)

const (
	minFailedRequests = 3
	minFailedShare    = 0.01
	// minWaits is how often in a row a process must say that it waits for another. Each wait is a minute.
	minWaits = 3
	// maxLinesAfterFatal is how many lines without a level, such as a backtrace, may follow the error that ended a log.
	maxLinesAfterFatal = 20
	maxSequels         = 30
)

// faults follows a server through its starts and stops. An error counts unless the server went on as if nothing had
// happened, or had been told to stop.
type faults struct {
	episode
	started, serving, stopping bool

	failures                         []failure // the first of each code
	responses, serverErrors          int
	firstServerError, firstException string
	lastLine                         string
}

// episode is the errors since the server last showed that it works.
type episode struct {
	causes    serverlog.CauseFinder
	exit      serverlog.ExitCause
	exitLine  string
	hasErrors bool
	lead      string

	// fatalLine is the first error since the last routine message.
	fatalLine  string
	linesAfter int

	// sequels are the errors that Python raised from the first one, or the lines of a message that begins below it.
	sequels []string
	chained bool

	waits    int
	waitLine string
}

type failure struct {
	code   record.Code
	advice advice
	line   string
}

func (f *faults) observe(e *serverlog.Event) {
	switch e.Kind {
	case serverlog.Starting:
		cause, _ := f.causes.Cause()
		// What comes before a log's first start is the noise of imports, unless it is a known failure.
		f.endEpisode(!f.started && !f.serving && (cause.Symptom == "" || cause.Symptom == record.NotInstalled))
		f.started, f.serving, f.stopping = true, false, false
	case serverlog.Listening:
		if f.exit == serverlog.NoExit {
			f.episode = episode{}
		}
		f.endEpisode(true)
		f.serving, f.stopping = true, false
	case serverlog.Waiting:
		f.waits, f.waitLine, f.hasErrors = f.waits+1, e.Text, !f.stopping
	case serverlog.Loaded:
		f.waits = 0
	case serverlog.Lead:
		f.lead, f.hasErrors = cmp.Or(f.lead, e.Value), !f.stopping
	case serverlog.Stopping:
		f.endEpisode(false)
		if f.started && !f.serving && !f.stopping && f.failures == nil && strings.Contains(e.Text, "KeyboardInterrupt") && strings.Contains(e.Text, "terminated") {
			f.failures = []failure{{record.StartTimeout, onStoppedEarly, e.Text}}
		}
		f.stopping = true
	case serverlog.Response, serverlog.Statistics, serverlog.PrefillStep, serverlog.DecodeStep:
		f.count(e)
		if f.serving = true; f.exit == serverlog.NoExit { // the HTTP front end of a dying server still answers
			f.endEpisode(true)
		}
	}
	f.causes.Observe(e)
	f.follow(e)
	if e.Fault != nil {
		f.addFault(*e.Fault)
	} else if f.linesAfter++; f.exit == serverlog.NoExit && (e.Routine || f.linesAfter > maxLinesAfterFatal) {
		f.fatalLine = ""
	}
}

// follow keeps the last line, and the sequels of the first error.
func (f *faults) follow(e *serverlog.Event) {
	if e.Kind != serverlog.Other {
		f.lastLine = ""
		return
	} else if strings.TrimSpace(e.Text) == "" {
		return
	}
	if f.lastLine = e.Text; !f.causes.SawException() || len(f.sequels) == maxSequels {
		return
	}
	switch cause, _ := f.causes.Cause(); {
	case strings.Contains(e.Text, "he above exception"):
		f.chained = true
	case f.chained && e.Fault != nil && e.Fault.IsException():
		f.sequels, f.chained = append(f.sequels, e.Fault.Line), false
	case strings.HasSuffix(strings.TrimSpace(cause.Line), ":"):
		f.sequels = append(f.sequels, e.Text)
	}
}

func (f *faults) count(e *serverlog.Event) {
	if e.Status <= 0 || f.stopping || !f.serving && e.Status == 503 { // it is still loading
		return
	}
	if f.responses++; e.Status >= 500 {
		if f.serverErrors++; f.firstServerError == "" {
			f.firstServerError = e.Text
		}
	}
}

func (f *faults) addFault(fault serverlog.Fault) {
	// A refused flag is the first output of a new process, which may follow an orderly stop.
	if f.stopping && fault.Symptom == record.FlagRefused {
		f.serving, f.stopping = false, false
	}
	if f.stopping {
		return
	}
	f.hasErrors = true
	f.causes.Add(fault)
	if fault.Severe && f.exit == serverlog.NoExit {
		f.fatalLine, f.linesAfter = cmp.Or(f.fatalLine, fault.Text), 0
	}
	// Any other cause says more than a plain crash.
	if fault.Exit != serverlog.NoExit && (f.exit == serverlog.NoExit || f.exit == serverlog.Crashed && fault.Exit != serverlog.Crashed) {
		f.exit, f.exitLine = fault.Exit, fault.Text
	}
}

// endEpisode records the failure, if the errors since the last call amount to one.
func (f *faults) endEpisode(survived bool) {
	if !f.hasErrors {
		return
	}
	if found, failed := f.asFailure(survived); failed && !slices.ContainsFunc(f.failures, func(earlier failure) bool { return earlier.code == found.code }) {
		f.failures = append(f.failures, found)
	} else if cause, _ := f.causes.Cause(); f.firstException == "" && f.serving && f.causes.SawException() {
		f.firstException = cause.Line
	}
	f.episode = episode{}
}

func (f *faults) asFailure(survived bool) (found failure, failed bool) {
	cause, isError := f.causes.Cause()
	if !isError && f.exit == serverlog.NoExit {
		cause = serverlog.Cause{} // a warning is no cause
	}
	as := func(code record.Code, line string) (failure, bool) {
		advice := adviceFor(code, serverlog.Cause{Symptom: cause.Symptom, FittingContext: cause.FittingContext, Line: line})
		if cause.Symptom == "" && f.lead != "" {
			advice.why = f.lead + " " + advice.why
		}
		return failure{code, advice, line}, true
	}
	refused := cause.Symptom == record.FlagRefused || cause.Symptom == record.FlagConflict
	hasRootCause := cause.Symptom != "" || f.causes.SawException()
	switch {
	case f.exit == serverlog.OOMKilled:
		return failure{record.OutOfMemory, onHostMemory, f.exitLine}, true
	case cause.Symptom.IsMemory():
		return as(record.OutOfMemory, cause.Line)
	case refused && !f.serving:
		return as(record.BadFlag, cause.Line)
	case f.exit == serverlog.Hung:
		return as(record.Hung, f.exitLine)
	case f.exit == serverlog.StartTimeout:
		return as(record.StartTimeout, f.exitLine)
	case f.exit == serverlog.NaNOutput:
		return as(record.BadOutput, f.exitLine)
	case f.waits > 0 && !survived && (f.waits >= minWaits && !hasRootCause || strings.Contains(cause.Line, "TimeoutError")):
		return as(record.Hung, f.waitLine)
	case hasRootCause && (f.exit == serverlog.Crashed || !survived):
		if cause.Symptom == "" {
			return as(record.Crashed, firstExplained(append([]string{cause.Line}, f.sequels...)))
		}
		return as(record.Crashed, cause.Line)
	case f.exit == serverlog.Crashed, f.fatalLine != "" && !survived:
		return as(record.Crashed, cmp.Or(f.fatalLine, f.exitLine))
	}
	return failure{}, false
}

// report takes the end of the log for the end of the server, on a copy, so that reading can go on.
func (f faults) report(found *findings) {
	f.failures = slices.Clone(f.failures)
	f.endEpisode(false)
	switch {
	case len(f.failures) > 0 || f.serving || f.stopping:
	case engine.NewLogParser().MayBeFatal(f.lastLine):
		f.failures = []failure{{record.Crashed, onLastLine.orExplained(f.lastLine), f.lastLine}}
	case serverlog.JoinsGPUs(f.lastLine):
		f.failures = []failure{{record.Hung, onJoiningGPUs, f.lastLine}}
	}
	for _, failure := range f.failures {
		found.add(failure.code, failure.advice, "%s", quote(failure.line))
	}
	if f.serverErrors >= minFailedRequests && float64(f.serverErrors) >= minFailedShare*float64(f.responses) {
		evidence := quote(f.firstServerError)
		if f.firstException != "" {
			evidence += "; the first exception was " + quote(f.firstException)
		}
		found.add(record.RequestErrors, onFailure[record.RequestErrors], "%d of %d requests got a server error, the first: %s", f.serverErrors, f.responses, evidence)
	}
}
