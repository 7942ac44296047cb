package serverlog

import (
	"iter"
	"slices"
	"strings"
)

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
