package engine

import (
	"regexp"
	"strconv"
	"strings"
	"unicode"

	"autotune/internal/record"
)

// signatures serve every engine: they share PyTorch, CUDA and argparse, and a plain server may wrap any of them.
// Phrases are in lower case; where a line holds several, the first row wins.
var signatures = []struct {
	symptom record.Symptom
	phrases []string
}{
	{record.ContextTooLong, []string{"larger than the available kv cache", "estimated maximum model length is", "larger than the maximum number of tokens"}},
	{record.NoRoomForCache, []string{
		"no available memory for the cache blocks", "exceeds available mamba cache", "not enough memory", "not enough gpu memory", "leave no gpu memory",
		"leaves no room for the full kv pool", "state cache is too small to serve",
	}},
	// SGLang's pool of tokens ran out, which a smaller share of memory would only make worse.
	{record.CacheFull, []string{"out of memory. try to lower your batch size"}},
	{record.MemoryFull, []string{
		"out of memory", "outofmemoryerror", "memoryerror", "cudamalloc failed", "failed to allocate", "unable to allocate", "cannot allocate memory",
		"std::bad_alloc",
	}},
	{record.MemoryTaken, []string{"on startup is less than", "less than requested memory for kv", "memory capacity is unbalanced"}},
	{record.CacheFull, []string{"context size has been exceeded"}},
	{record.FlagRefused, []string{
		"unrecognized arguments", "invalid choice", "ignored explicit argument", "ambiguous option", "error: argument ", "was removed in",
		"error: invalid argument", "error while handling argument", "flag provided but not defined", "unknown flag", "unrecognized option", "no such option",
	}},
	{record.FlagConflict, []string{
		"is smaller than max_model_len", "must be greater than or equal to max_num_seqs", "must be divisible by page_size", "v cache quantization requires flash_attn",
	}},
	{record.NotInstalled, []string{
		"repo id must be in the form", "invalid repository id", "repositorynotfounderror", "gatedrepoerror", "is not a local folder",
		"failed to open gguf file", "modulenotfounderror: ", "python: no module named", "python3: no module named", "failed to infer device type",
	}},
	{record.PortTaken, []string{"address already in use", "couldn't bind", "port is already allocated"}},
	{record.DiskFull, []string{"no space left on device", "disk quota exceeded"}},
}

var (
	terminalCodes = regexp.MustCompile(`\x1b(\[[0-9;?]*[ -/]*[@-~]|\][^\a\x1b]*(\a|\x1b\\))`)
	// logPrefix is what vLLM, SGLang and llama.cpp put before a message.
	logPrefix = regexp.MustCompile(`^(\([\w: ]+ pid=\d+\) *)*((INFO|WARNING|ERROR|CRITICAL) [\d-]+ [\d:.]+ (\[[^\]]+\] |\S+\] )|\[\d{4}-[^\]]+\] |[\d.]+ [EWI] )?`)
	harmless  = regexp.MustCompile(`^(\([\w: ]+ pid=\d+\) *)*(\[?(INFO|WARN|WARNING|DEBUG)\b|[\d.]+ [WID] )|\wWarning: |(?i:^warning: )|Ignore import error`)
	exception = regexp.MustCompile(`^([\w.]+\.)?[A-Z]\w*(Error|Exception)(: |$)|^Exception: `)
	// wrapper is an exception that only says that another process failed.
	wrapper       = regexp.MustCompile(`(?i)initialization failed|scheduler died during initialization|capture cuda graph failed|EngineDeadError|see root cause|EngineCore encountered`)
	complaint     = regexp.MustCompile(`(?i)\b(error|fatal|failed|panic|abort(ed)?|assert(ion)?|segmentation|died|watchdog timeout)\b`)
	contextAdvice = regexp.MustCompile(`(?i)estimated maximum model length is (\d+)|stored in KV cache \((\d+)\)`)
)

// Cause is what a log says about why its process failed.
type Cause struct {
	Symptom record.Symptom `json:"symptom,omitempty"`
	Line    string         `json:"line,omitempty"`
	// FittingContext is the context length that the engine says would fit, or 0.
	FittingContext int `json:"fitting_context,omitempty"`
}

// CauseFinder reads a log line by line, in constant memory. The first fault is the root: later ones follow from it.
type CauseFinder struct {
	signed                        Cause
	exception, wrapper, complaint string
	last                          string
}

// Read takes the next line of the log.
func (f *CauseFinder) Read(line string) {
	line = Printable(line)
	message := logPrefix.ReplaceAllString(line, "")
	if strings.TrimSpace(message) == "" {
		return
	}
	f.last = message
	// An indented line is source code in a traceback, which may quote any phrase.
	if harmless.MatchString(line) || strings.HasPrefix(message, "  ") {
		return
	}
	// Engines report a missing optional part and carry on, so that yields to any other sign.
	if cause := Recognise(message); f.signed.Symptom == "" || f.signed.Symptom == record.NotInstalled && cause.Symptom != "" && cause.Symptom != record.NotInstalled {
		f.signed = cause
	}
	first := &f.complaint
	switch {
	case wrapper.MatchString(message):
		first = &f.wrapper
	case exception.MatchString(message):
		first = &f.exception
	case !complaint.MatchString(message):
		return
	}
	if *first == "" {
		*first = message
	}
}

// Cause returns the best explanation so far, and whether it is more than the log's last line.
func (f *CauseFinder) Cause() (cause Cause, telling bool) {
	if f.signed.Symptom != "" {
		return f.signed, true
	}
	for _, line := range []string{f.exception, f.complaint, f.wrapper} {
		if line != "" {
			return Cause{Line: line}, true
		}
	}
	return Cause{Line: f.last}, false
}

// Recognise looks for a known failure in one message, from a log or from an answer.
func Recognise(message string) Cause {
	cause := Cause{Line: Printable(message)}
	lower := strings.ToLower(message)
	for _, signature := range signatures {
		for _, phrase := range signature.phrases {
			if !strings.Contains(lower, phrase) {
				continue
			}
			cause.Symptom = signature.symptom
			if advice := contextAdvice.FindStringSubmatch(message); advice != nil {
				cause.FittingContext, _ = strconv.Atoi(advice[1] + advice[2])
			}
			return cause
		}
	}
	return cause
}

// Printable removes what would command a terminal.
func Printable(line string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, terminalCodes.ReplaceAllString(line, ""))
}
