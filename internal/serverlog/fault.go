package serverlog

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"autotune/internal/record"
	"autotune/internal/termtext"
)

// ExitCause is what a message says became of its server. A [Cause] says why.
type ExitCause int

// The exit causes. Where a line has phrases of several, the first wins.
const (
	NoExit ExitCause = iota
	OOMKilled
	StartTimeout
	Hung
	NaNOutput
	Crashed
)

// symptomOrder decides between the symptoms of one line. The specific kinds of "out of memory" precede the general one.
var symptomOrder = []record.Symptom{
	record.SharedMemoryFull, record.ContextTooLong, record.NoRoomForCache, record.CacheFull, record.MemoryFull, record.MemoryTaken,
	record.FlagRefused, record.FlagConflict, record.NotInstalled, record.PortTaken, record.DiskFull,
	record.NoChatTemplate, record.Redirected, record.StillLoading,
}

// Cause is what a log says about why its process failed.
type Cause struct {
	Symptom record.Symptom
	Line    string
	// FittingContext is the context length that the engine says would fit, or 0.
	FittingContext int
}

// Fault is what one line says about a failure. Its Line lacks the logger's prefix.
type Fault struct {
	Cause
	rank rank

	// Only the fault of an [Event] has these.
	Exit ExitCause
	Text string // with the logger's prefix
	// Severe says that the line has an error's level or form, so that it is why the log ends, if it does.
	Severe bool
}

// IsException reports whether the line is an exception that does more than relay another.
func (f Fault) IsException() bool { return f.rank == exception }

// rank orders lines by how well they explain a failure.
type rank int

const (
	warning rank = iota - 1
	plainLine
	relayedError // only says that another process failed
	errorMessage
	exception
)

var (
	// firstLevel finds a line's level wherever its logger puts it. The group is the levels below "error".
	// INFO counts only at the start, as a wrapper may pass on all of a server's output at that level.
	firstLevel = regexp.MustCompile(`((?:^(?:\([\w: ]+ pid=\d+\) *)*\[?|NCCL )(?:INFO|DEBUG)\b|\bWARN(?:ING)?\b|\[W\d* |^W\d{4} |(?i:warning: |level=warn))|(?i:error|exception|fatal|critical)\b`)
	// carriesOn marks a warning in a log that has no levels.
	carriesOn = regexp.MustCompile(`fall(ing|s)? ?back to|retrying|will retry|ignoring|continuing|defaulting to`)
	// severeLine is an error's level, or "program: error", or a shell's word on how its child ended.
	severeLine = regexp.MustCompile(`^(\[[^\]]*\]:? ?|[\d:.,TZ -]+)*(\[?(ERROR|CRITICAL|FATAL)\b|\[?[EF]\d{4} )|` +
		`^(\[[^\]]*\]:? ?)*((\w+ +)?[^\s:]+: +){0,2}(?i:error|fatal|panic|failed to)\b|panicked at|what\(\): |` +
		`(^|\d+ )(Killed|Aborted)( |$)|: (command not found|exec format error|Permission denied)$`)
	severeWords   = slices.Concat(errorWords, []string{"critical", "killed", "what():", "not found", "denied"})
	exceptionLine = regexp.MustCompile(`^([\w.]+\.)?[A-Z]\w*(Error|Exception)(: |:?$)|^Exception: |^(\w+\.)+([A-Z]\w*[a-z]|[a-z]*error): |^StopIteration$|^ +(Value error|Assertion failed), `)
	errorWords    = []string{"error", "fatal", "failed", "panic", "abort", "aborted", "assert", "assertion", "segmentation", "died", "watchdog timeout"}
	errorWord     = regexp.MustCompile(`\b(` + strings.Join(errorWords, "|") + `)\b`)
)

// Classify reads one whole line, as its process wrote it, for a [CauseFinder].
func (p *Parser) Classify(line string) Fault {
	line = termtext.Printable(line)
	prefix := p.prefix.FindStringSubmatchIndex(line)
	afterProcess, message := line[prefix[3]:], line[prefix[1]:]
	fault := Fault{Cause: Cause{Line: message}}
	if isSource(message) || p.hasRoutineLevel(afterProcess) || containsAny(line, p.harmless) {
		return fault
	}
	lower := strings.ToLower(message)
	symptom, _ := p.findSymptom(lower)
	mayBeError := symptom != "" || containsAny(lower, errorWords) || containsAny(lower, p.relays) || strings.Contains(message, "Exception") || mayNameAClass(message)
	if !mayBeError {
		return fault
	}
	if isWarning(line, message) {
		if fault.rank = warning; strings.Contains(line, "NCCL WARN") {
			fault.Symptom = symptom
		}
		return fault
	}
	if fault.Symptom = symptom; symptom != "" {
		fault.FittingContext = p.fittingContext(message)
	}
	switch {
	case containsAny(lower, p.relays):
		fault.rank = relayedError
	case exceptionLine.MatchString(message):
		fault.rank = exception
	case errorWord.MatchString(lower):
		fault.rank = errorMessage
	}
	return fault
}

// isSource reports whether a line is source code in a traceback, which may quote any phrase. Pydantic indents its reasons too.
func isSource(message string) bool {
	return strings.HasPrefix(message, "  ") && !strings.HasPrefix(message, "  Value error, ") && !strings.HasPrefix(message, "  Assertion failed, ")
}

func isWarning(line, message string) bool {
	if level := firstLevel.FindStringSubmatch(line); level != nil && level[1] != "" {
		return true
	}
	return !exceptionLine.MatchString(message) && carriesOn.MatchString(strings.ToLower(message))
}

// Symptom looks for a known failure in any text, such as the body of an error response.
func (p *Parser) Symptom(text string) record.Symptom {
	symptom, _ := p.findSymptom(strings.ToLower(text))
	return symptom
}

func (p *Parser) findSymptom(lower string) (_ record.Symptom, at int) {
	for _, symptom := range symptomOrder {
		if at := indexAny(lower, p.symptoms[symptom]); at >= 0 {
			return symptom, at
		}
	}
	return "", -1
}

func (p *Parser) findExit(lower string) (_ ExitCause, at int) {
	for cause := OOMKilled; cause <= Crashed; cause++ {
		if at := indexAny(lower, p.exits[cause]); at >= 0 {
			return cause, at
		}
	}
	return NoExit, -1
}

func containsAny(text string, phrases []string) bool { return indexAny(text, phrases) >= 0 }

// indexAny is the index of the first of the phrases that the text has, or -1.
func indexAny(text string, phrases []string) int {
	for _, phrase := range phrases {
		if at := strings.Index(text, phrase); at >= 0 {
			return at
		}
	}
	return -1
}

func (p *Parser) fittingContext(message string) int {
	for _, f := range p.formats {
		if f.FittingContext == nil {
			continue
		}
		if match := f.FittingContext.FindStringSubmatch(message); match != nil {
			tokens, _ := strconv.Atoi(strings.Join(match[1:], ""))
			return tokens
		}
	}
	return 0
}

// A message longer than longestFault may be many lines run together, so only the part around its error is read.
const longestFault, bytesBeforeFault = 1500, 80

// findFault returns nil for a message without an error, and spares most such messages the cost of Classify.
func (p *Parser) findFault(text string) *Fault {
	if p.isRoutine(text) {
		return nil
	}
	lower := strings.ToLower(text)
	exit, at := p.findExit(lower)
	if _, symptomAt := p.findSymptom(lower); symptomAt >= 0 {
		at = symptomAt
	} else if at < 0 {
		at = max(strings.Index(text, "Error"), strings.Index(text, "Exception"))
	}
	errorLevel := slices.ContainsFunc(p.formats, func(f *Format) bool { return f.IsError != nil && f.IsError(text) })
	if at < 0 {
		if at = indexAny(lower, severeWords); at < 0 && !errorLevel && !mayNameAClass(text) {
			return nil
		}
	}
	if len(text) > longestFault {
		at = min(at, len(text)) // letters may change their length with their case
		// Starting at a word keeps a secret's name with its value.
		from := strings.LastIndexByte(text[:max(at-bytesBeforeFault, 0)], ' ') + 1
		text = text[from:min(from+longestFault, len(text))]
	}
	text = TrimCollectorPrefixes(text)
	if strings.Contains(text, "] raise ") || strings.HasPrefix(strings.TrimSpace(text), "raise ") { // source code that lost its indentation
		return nil
	}
	fault := p.Classify(text)
	if fault.Text = text; fault.rank != warning && !isWarning(text, fault.Line) {
		inTraceback := strings.HasPrefix(fault.Line, " ") && !strings.Contains(text, "what():") || fault.Line == "" || fault.Line == tracebackHeading
		fault.Exit, fault.Severe = exit, !inTraceback && !containsAny(text, p.harmless) && (errorLevel || severeLine.MatchString(text))
	}
	if fault.rank != exception && fault.rank != relayedError && fault.Symptom == "" && fault.Exit == NoExit && !fault.Severe {
		return nil
	}
	return &fault
}

// mayNameAClass is a quick test for an exception that is not called an error: its first word has a dot and ends in a colon.
func mayNameAClass(text string) bool {
	if strings.HasPrefix(text, "(") { // the name of its process
		_, text, _ = strings.Cut(text, ") ")
	}
	first, _, _ := strings.Cut(text, " ")
	return strings.HasSuffix(first, ":") && strings.Contains(first, ".") || first == "StopIteration"
}

// trouble is what the last words of a process may hold, where they have neither an error's level nor its form.
var trouble = regexp.MustCompile(`(?i)\b(error|fail(ed|ure)|fault|corrupt(ed|ion)|cannot|unable to|not found|no such file|denied|invalid|abort(ed|ing)|` +
	`exit(ed)? (with )?(code|status):? -?[1-9]\d*)\b`)

// MayBeFatal reports whether a line could say why a log ends there, before its server was ready.
func (p *Parser) MayBeFatal(line string) bool {
	return len(line) <= longestMessage && trouble.MatchString(line) && !isSource(line) && !p.isRoutine(line) && !isWarning(line, line) && !containsAny(line, p.harmless)
}

// JoinsGPUs matches the lines after which a server waits for its other GPUs, in silence.
var JoinsGPUs = regexp.MustCompile(`using nccl==|NCCL (INFO|version)|Init torch distributed begin`).MatchString
