package trial

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"autotune/internal/diagnose"
	"autotune/internal/engine"
	"autotune/internal/serverlog"
)

const (
	maxLineBytes = 1 << 20
	// maxLogBytes keeps one verbose server from filling the disk. The rest is still read for causes.
	maxLogBytes = 64 << 20
	// maxBacklogBytes is how far the parser may fall behind a process.
	maxBacklogBytes = 32 << 20
)

// lineWriter passes on whole lines, so that a secret split between two writes is still masked.
// A progress bar's carriage return ends a line too. What a line holds past maxLineBytes is dropped.
type lineWriter struct {
	take    func(line string)
	pending []byte
	afterCR bool
}

func (w *lineWriter) Write(p []byte) (int, error) {
	for rest := p; len(rest) > 0; {
		end := bytes.IndexAny(rest, "\r\n")
		if end < 0 {
			w.keep(rest)
			break
		}
		if w.keep(rest[:end]); len(w.pending) > 0 || rest[end] == '\n' && !w.afterCR {
			w.take(string(w.pending))
		}
		w.pending, w.afterCR, rest = w.pending[:0], rest[end] == '\r', rest[end+1:]
	}
	return len(p), nil
}

func (w *lineWriter) keep(part []byte) {
	w.pending = append(w.pending, part[:min(len(part), maxLineBytes-len(w.pending))]...)
}

func (w *lineWriter) flush() {
	if len(w.pending) > 0 {
		w.take(string(w.pending))
		w.pending = nil
	}
}

// logFile masks a process's output as it writes it, and parses it.
// A nil logFile is the empty log of a process that was never started.
type logFile struct {
	lineWriter
	mask    *strings.Replacer
	backlog *backlog

	mu      sync.Mutex
	file    logSink
	written int
	err     error

	parser    *serverlog.Parser
	causes    serverlog.CauseFinder
	metrics   engine.LogMetrics
	applied   *engine.Applied
	diagnosis diagnose.Log

	compilations int
	lastMessage  string
	advanced     time.Time // when it last said something new

	stopping   bool
	overloaded bool // on purpose, from here on
}

type logSink interface {
	io.StringWriter
	io.Closer
}

// MakeLogDir creates a trial's folder and its parent, but not the study's folder above: that may have been moved away.
func MakeLogDir(dir string) error {
	for _, path := range []string{filepath.Dir(dir), dir} {
		if err := os.Mkdir(path, 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return nil
}

func (r *runner) openLog(name string) (logSink, error) {
	if r.spec.LogDir == "" {
		return remoteLog{r.queue, name}, nil
	}
	if err := MakeLogDir(r.spec.LogDir); err != nil {
		return nil, err
	}
	return os.Create(filepath.Join(r.spec.LogDir, name))
}

func (r *runner) createLog(name string) (*logFile, error) {
	file, err := r.openLog(name)
	if err != nil {
		return nil, err
	}
	log := &logFile{file: file, mask: r.mask, parser: engine.NewLogParser(), applied: r.engine.NewApplied(r.spec.Asked)}
	log.parser.Settings = true
	if r.engine != nil && r.engine.AskedGraphs != nil {
		log.diagnosis.Graphs = r.engine.AskedGraphs(r.spec.Asked)
	}
	log.backlog = newBacklog(maxBacklogBytes, log.takeLine)
	log.take = log.backlog.add
	return log, nil
}

// parse reads values and causes from the line as it was written, since masking a short secret could garble them. The
// diagnosis quotes parts of lines, where a secret could be cut in two, so it gets only masked text.
func (l *logFile) parse(line, masked string) {
	// A cause is quoted whole, and masked then.
	fault := l.parser.Classify(line)
	// A stuck server may repeat itself, and logs our checks of its health.
	if fault.Line != l.lastMessage && !strings.Contains(line, "GET /") {
		l.lastMessage, l.advanced = fault.Line, time.Now()
	}
	if cause, _ := l.causes.Cause(); !l.stopping || cause.Symptom == "" && fault.Symptom.IsMemory() {
		l.causes.Add(fault)
	}
	l.parser.Parse(line, func(e *serverlog.Event) {
		if e.Kind == serverlog.Compiled {
			l.compilations++
		}
		l.causes.Observe(e)
		l.metrics.Add(e)
		l.applied.Add(e)
		if masked == line && !l.overloaded {
			l.diagnosis.Add(e)
		}
	})
	if masked != line && !l.overloaded {
		l.parser.Parse(masked, l.diagnosis.Add)
	}
}

func (l *logFile) takeLine(raw string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	line := l.mask.Replace(raw)
	l.parse(raw, line)
	if l.err != nil || l.written > maxLogBytes {
		return
	}
	if l.written += len(line) + 1; l.written > maxLogBytes {
		line = "autotune: the log is truncated here, at 64 MiB"
	}
	_, l.err = l.file.WriteString(line + "\n")
}

// lock first lets the parser catch up with what the process has written.
func (l *logFile) lock() {
	l.backlog.wait()
	l.mu.Lock()
}

// resetCause drops the errors so far: those that a server survived explain nothing later.
func (l *logFile) resetCause() {
	l.lock()
	defer l.mu.Unlock()
	l.causes = serverlog.CauseFinder{}
}

// ignoreShutdown keeps the errors that a server prints as we stop it from being taken for causes.
// A lack of memory still counts, as its line may have been written earlier.
func (l *logFile) ignoreShutdown() {
	l.lock()
	defer l.mu.Unlock()
	l.stopping = true
}

// resetLoad keeps what came before the measurement out of the findings.
func (l *logFile) resetLoad() {
	l.lock()
	defer l.mu.Unlock()
	l.diagnosis.ResetLoad()
}

// ignoreLoad keeps the stress tests out of the findings.
func (l *logFile) ignoreLoad() {
	l.lock()
	defer l.mu.Unlock()
	l.overloaded = true
}

func (l *logFile) loggedMetrics() engine.LogMetrics {
	l.lock()
	defer l.mu.Unlock()
	return l.metrics
}

func (l *logFile) countCompilations() int {
	l.lock()
	defer l.mu.Unlock()
	return l.compilations
}

func (l *logFile) lastAdvance() time.Time {
	l.lock()
	defer l.mu.Unlock()
	return l.advanced
}

func (l *logFile) cause() (serverlog.Cause, bool) {
	if l == nil {
		return serverlog.Cause{}, false
	}
	l.lock()
	defer l.mu.Unlock()
	return l.causes.Cause()
}

func (l *logFile) close() error {
	if l == nil {
		return nil
	}
	l.flush()
	l.backlog.close()
	if err := l.file.Close(); l.err == nil {
		l.err = err
	}
	if l.err != nil {
		return fmt.Errorf("the trial's log is incomplete: %w", l.err)
	}
	return nil
}
