package trial

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"autotune/internal/diagnose"
	"autotune/internal/engine"
)

const (
	maxLineBytes = 1 << 20
	// maxLogBytes keeps one babbling server from filling the disk. The rest is still read for causes.
	maxLogBytes = 64 << 20
)

// lineWriter hands on whole lines, so that a secret split between two writes is still masked.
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

// logFile masks a process's output as it writes it, and reads it for the cause of a failure.
// A nil logFile is the empty log of a process that was never started.
type logFile struct {
	lineWriter
	mask *strings.Replacer

	mu      sync.Mutex
	file    logSink
	written int
	err     error
	causes  engine.CauseFinder
	facts   engine.LogFacts
	frozen  bool

	applied    *engine.Applied
	diagnosis  diagnose.Log
	overloaded bool // on purpose, from here on
}

type logSink interface {
	io.StringWriter
	io.Closer
}

func (r *runner) openLog(name string) (logSink, error) {
	if r.spec.LogDir == "" {
		return remoteLog{r.queue, name}, nil
	}
	if err := os.MkdirAll(r.spec.LogDir, 0o755); err != nil {
		return nil, err
	}
	return os.Create(filepath.Join(r.spec.LogDir, name))
}

func (r *runner) createLog(name string) (*logFile, error) {
	file, err := r.openLog(name)
	if err != nil {
		return nil, err
	}
	log := &logFile{file: file, mask: r.mask, applied: r.spec.Asked.Expect()}
	log.diagnosis.Graphs = r.spec.Asked.Graphs()
	log.take = log.takeLine
	return log, nil
}

func (l *logFile) takeLine(line string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if cause, _ := l.causes.Cause(); !l.frozen || cause.Symptom == "" && engine.Recognise(line).Symptom.IsMemory() {
		l.causes.Read(line)
	}
	l.facts.Read(line)
	l.applied.ReadLog(line)
	line = l.mask.Replace(line) // a cause is masked when it is quoted
	if !l.overloaded {
		l.diagnosis.Read(line)
	}
	if l.err != nil || l.written > maxLogBytes {
		return
	}
	if l.written += len(line) + 1; l.written > maxLogBytes {
		line = "autotune: the log is cut here, at 64 MiB"
	}
	_, l.err = l.file.WriteString(line + "\n")
}

// resetCause starts afresh: what a server complained of and survived explains nothing later.
func (l *logFile) resetCause() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.causes = engine.CauseFinder{}
}

// ignoreShutdown keeps the errors that a server prints as we stop it from being taken for causes.
// A lack of memory still counts, as its line may have been on its way.
func (l *logFile) ignoreShutdown() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.frozen = true
}

// resetLoad keeps what came before the measurement out of the findings.
func (l *logFile) resetLoad() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.diagnosis.ForgetLoad()
}

// ignoreLoad keeps the stress tests out of the findings.
func (l *logFile) ignoreLoad() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.overloaded = true
}

func (l *logFile) factsSoFar() engine.LogFacts {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.facts
}

func (l *logFile) cause() (engine.Cause, bool) {
	if l == nil {
		return engine.Cause{}, false
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.causes.Cause()
}

func (l *logFile) close() error {
	if l == nil {
		return nil
	}
	l.flush()
	if err := l.file.Close(); l.err == nil {
		l.err = err
	}
	if l.err != nil {
		return fmt.Errorf("the trial's log is incomplete: %w", l.err)
	}
	return nil
}
