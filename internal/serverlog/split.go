package serverlog

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"iter"
	"regexp"
	"slices"
	"strings"
)

// maxLineBytes holds the longest message, a dump of all settings. A longer line is read in pieces.
const maxLineBytes = 256 << 10

// ParseAll parses a whole log in UTF-8.
func (p *Parser) ParseAll(ctx context.Context, log io.Reader, emit func(*Event)) error {
	blocks := bufio.NewScanner(log)
	blocks.Buffer(make([]byte, maxLineBytes), maxLineBytes)
	blocks.Split(p.splitBlocks)
	for ctx.Err() == nil && blocks.Scan() {
		p.Parse(blocks.Text(), emit)
	}
	return errors.Join(ctx.Err(), blocks.Err())
}

// splitBlocks gives the whole lines of a full buffer, or cuts a line that fills it between two messages. Waiting for a
// full buffer keeps a long line from being searched again after each small read.
func (p *Parser) splitBlocks(data []byte, atEOF bool) (advance int, block []byte, err error) {
	if atEOF && len(data) > 0 {
		return len(data), data, nil
	}
	if len(data) < maxLineBytes {
		return 0, nil, nil
	}
	end := bytes.LastIndexByte(data, '\n') + 1
	if end == 0 {
		end = p.lastBoundary(data)
	}
	return end, data[:end], nil
}

func (p *Parser) lastBoundary(data []byte) int {
	tail := len(data) - len(data)/16
	end := 0
	for start := range p.entryStarts(string(data[tail:])) {
		end = start
	}
	if end == 0 {
		end = bytes.LastIndexAny(data[tail:], "\r,") + 1
	}
	if end == 0 {
		return len(data)
	}
	return tail + end
}

// splitEntries undoes what collectors, terminals and web pages did to some lines, and yields what the logger wrote.
// A collector's prefix comes as an entry of its own, unless the message has no stamp.
func (p *Parser) splitEntries(text string, yield func(string)) {
	for line := range strings.Lines(text) {
		line = strings.TrimRight(line, "\r\n")
		if message, isJSON := p.fromJSON(line); isJSON {
			line = message
		}
		for rest := stripMarkup(line); rest != ""; {
			end := lineEnd(rest)
			p.splitAtStamps(rest[:end], yield)
			rest = rest[min(end+1, len(rest)):]
		}
	}
}

// lineEnd takes a progress bar's carriage return for a line break.
func lineEnd(text string) int {
	end := strings.IndexByte(text, '\n')
	if end < 0 {
		end = len(text)
	}
	if at := strings.IndexByte(text[:end], '\r'); at >= 0 {
		return at
	}
	return end
}

func (p *Parser) splitAtStamps(line string, yield func(string)) {
	const maxStampsInLine = 2 // a logger's and uvicorn's
	for _, f := range p.formats {
		if f.RemovePrompt != nil {
			line = f.RemovePrompt(line)
		}
	}
	from, stamps := 0, 0
	emit := func(entry string) {
		if stamps > maxStampsInLine || strings.HasPrefix(entry, tracebackHeading) {
			splitAtExceptions(entry, yield)
		} else if entry != "" {
			yield(entry)
		}
	}
	for start := range p.entryStarts(line) {
		if stamps++; start > from {
			emit(line[from:start])
			from = start
		}
	}
	emit(line[from:])
}

var (
	inlineException = regexp.MustCompile(`[ \]](([a-z_][\w.]*\.)?[A-Z]\w*(Error|Exception): )`)
	afterException  = regexp.MustCompile(`During handling of the above|The above exception was|\([^()]* pid=\d+\)`)
)

// splitAtExceptions separates an exception from the traceback or message before it, where the line breaks were lost.
func splitAtExceptions(entry string, yield func(string)) {
	if strings.Contains(entry, "Error: ") || strings.Contains(entry, "Exception: ") {
		// One that follows the stamp directly is a line of its own, which may be a mere warning.
		if at := inlineException.FindStringSubmatchIndex(entry); at != nil && !strings.HasSuffix(entry[:at[2]], "] ") {
			if !strings.HasPrefix(entry, tracebackHeading) { // its source code may quote any phrase
				yield(entry[:at[2]])
			}
			entry = entry[at[2]:]
			if end := afterException.FindStringIndex(entry); end != nil {
				entry = entry[:end[0]]
			}
		}
	}
	yield(entry)
}

const tracebackHeading = "Traceback (most recent call last):"

var pythonLevels = []string{"INFO", "WARNING", "DEBUG", "ERROR", "CRITICAL"}

// anchoredStamp is only compared where the text has the first punctuation of its shape.
type anchoredStamp struct {
	Stamp
	anchor int
}

// entryStarts yields, in order, the places in a text where a logger began a message. They separate a message from a
// collector's prefix, and from its neighbours where the line breaks were lost.
func (p *Parser) entryStarts(text string) iter.Seq[int] {
	return func(yield func(int) bool) {
		for i := range len(text) {
			if !p.anchors[text[i]] {
				continue
			}
			if start := p.stampAround(text, i); start >= 0 && !yield(start) {
				return
			}
		}
	}
}

// stampAround returns the start of the stamp that has its anchor at i, or -1.
func (p *Parser) stampAround(text string, i int) int {
	if text[i] == ':' && i > 0 {
		if strings.HasSuffix(text[:i+1], tracebackHeading) {
			return i + 1 - len(tracebackHeading)
		}
		if text[i-1] >= 'A' && text[i-1] <= 'Z' && HasShape(text, i, ": ") { // uvicorn
			return levelEndingAt(text, i)
		}
	}
	for _, stamp := range p.stamps {
		start := i - stamp.anchor
		if text[i] != stamp.Shape[stamp.anchor] || !HasShape(text, start, stamp.Shape) {
			continue
		}
		if stamp.AfterLevel {
			return levelEndingAt(text, start)
		}
		for stamp.Shape[0] == '0' && HasShape(text, start-1, "0") {
			start--
		}
		return start
	}
	return -1
}

func levelEndingAt(text string, end int) int {
	for _, level := range pythonLevels {
		if strings.HasSuffix(text[:end], level) {
			return end - len(level)
		}
	}
	return -1
}

// isRoutine reports whether an entry's own level says that it is no error.
func (p *Parser) isRoutine(entry string) bool {
	return strings.HasPrefix(entry, "INFO") || strings.HasPrefix(entry, "WARN") || strings.HasPrefix(entry, "DEBUG") || p.hasRoutineLevel(entry)
}

func (p *Parser) hasRoutineLevel(entry string) bool {
	return slices.ContainsFunc(p.formats, func(f *Format) bool { return f.IsRoutine != nil && f.IsRoutine(entry) })
}
