package engine

import (
	"iter"
	"strings"
)

// These scanners are written without regular expressions, which would take minutes over a log of a gigabyte.

var levels = []string{"INFO", "WARNING", "DEBUG", "ERROR", "CRITICAL"}

// TracebackHeading opens a Python traceback.
const TracebackHeading = "Traceback (most recent call last):"

// RecordStarts yields, in order, the places in a text where an engine's logger began a message.
// They part a message from a collector's prefix, and from its neighbours where the line breaks were lost.
func RecordStarts(text string) iter.Seq[int] {
	return func(yield func(int) bool) {
		for i := range len(text) {
			start := -1
			switch text[i] {
			case ':':
				start = stampAroundColon(text, i)
			case '.':
				start = uptimeAroundDot(text, i)
			}
			if start >= 0 && !yield(start) {
				return
			}
		}
	}
}

func stampAroundColon(text string, colon int) int {
	switch {
	case colon == 0:
	case fits(text, colon-2, "00:00:00"):
		if fits(text, colon-14, "[0000-00-00 ") { // SGLang
			return colon - 14
		}
		if fits(text, colon-9, " 00-00 ") { // vLLM
			return levelEndingAt(text, colon-9)
		}
	case strings.HasSuffix(text[:colon+1], TracebackHeading):
		return colon + 1 - len(TracebackHeading)
	case text[colon-1] >= 'A' && text[colon-1] <= 'Z' && fits(text, colon, ": "): // uvicorn
		return levelEndingAt(text, colon)
	}
	return -1
}

// uptimeAroundDot finds llama.cpp's stamp, whose minutes may have any number of digits.
func uptimeAroundDot(text string, dot int) int {
	if !fits(text, dot-1, "0.00.000.000 ") {
		return -1
	}
	start := dot - 1
	for fits(text, start-1, "0") {
		start--
	}
	return start
}

func levelEndingAt(text string, end int) int {
	for _, level := range levels {
		if strings.HasSuffix(text[:end], level) {
			return end - len(level)
		}
	}
	return -1
}

// fits reports whether the text has the shape at that place, a 0 standing for any digit.
func fits(text string, at int, shape string) bool {
	if at < 0 || at+len(shape) > len(text) {
		return false
	}
	for i := range len(shape) {
		if c := text[at+i]; c != shape[i] && (shape[i] != '0' || c < '0' || c > '9') {
			return false
		}
	}
	return true
}

// IsRoutine reports whether a record's own level says that it is no error.
func IsRoutine(record string) bool {
	if strings.HasPrefix(record, "INFO") || strings.HasPrefix(record, "WARN") || strings.HasPrefix(record, "DEBUG") {
		return true
	}
	rest := strings.TrimLeft(record, "0123456789.")
	return len(rest) < len(record) && (fits(rest, 0, " I ") || fits(rest, 0, " W ") || fits(rest, 0, " D "))
}

// clockOf is the second of the day in SGLang's stamp, or Absent.
func clockOf(record string) float64 {
	if !fits(record, 0, "[0000-00-00 00:00:00") {
		return Absent
	}
	part := func(at int) float64 { return float64(10*(record[at]-'0') + record[at+1] - '0') }
	return 3600*part(12) + 60*part(15) + part(18)
}
