package diagnose

import (
	"regexp"
	"strings"

	"github.com/tidwall/gjson"

	"autotune/internal/engine"
)

// eachRecord undoes what collectors, terminals and web pages did to some lines, and hands on the engine's messages.
// A collector's prefix comes as a record of its own, unless the message has no stamp.
func eachRecord(text string, take func(string)) {
	for line := range strings.Lines(text) {
		line = strings.TrimRight(line, "\r\n")
		if message, isJSON := fromJSON(line); isJSON {
			line = message
		}
		for rest := withoutMarkup(line); rest != ""; {
			end := lineEnd(rest)
			splitAtStamps(rest[:end], take)
			rest = rest[min(end+1, len(rest)):]
		}
	}
}

// lineEnd counts a progress bar's carriage return as one.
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

var loggedPrompt = regexp.MustCompile(`prompt: ['"].*?['"], (?:sampling_)?params:`)

func splitAtStamps(line string, take func(string)) {
	const mostInALine = 2                   // a logger's and uvicorn's
	if strings.Contains(line, "prompt: ") { // a logged prompt may quote any log
		line = loggedPrompt.ReplaceAllString(line, "prompt: ..., params:")
	}
	from, stamps := 0, 0
	emit := func(record string) {
		if stamps > mostInALine || strings.HasPrefix(record, engine.TracebackHeading) {
			splitAtExceptions(record, take)
		} else if record != "" {
			take(record)
		}
	}
	for start := range engine.RecordStarts(line) {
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

// splitAtExceptions parts an exception from the traceback or message before it, where the line breaks were lost.
func splitAtExceptions(record string, take func(string)) {
	if strings.Contains(record, "Error: ") || strings.Contains(record, "Exception: ") {
		// One that follows the stamp directly is a line of its own, which may be a mere warning.
		if at := inlineException.FindStringSubmatchIndex(record); at != nil && !strings.HasSuffix(record[:at[2]], "] ") {
			if !strings.HasPrefix(record, engine.TracebackHeading) { // its source code may quote any phrase
				take(record[:at[2]])
			}
			record = record[at[2]:]
			if end := afterException.FindStringIndex(record); end != nil {
				record = record[:end[0]]
			}
		}
	}
	take(record)
}

// fromJSON takes the message out of a line of Docker's, journald's, a cloud's or a JSON logger's.
func fromJSON(line string) (string, bool) {
	if !strings.HasSuffix(strings.TrimRight(line, ", "), "}") {
		return "", false
	}
	start := strings.Index(line, `{"`)
	if start < 0 {
		return "", false
	}
	for range engine.RecordStarts(line[:start]) {
		return "", false // the JSON is part of a message
	}
	var message, level, trace string
	object := gjson.Parse(line[start:])
	object.ForEach(func(key, value gjson.Result) bool {
		switch key.Str {
		case "log", "message", "MESSAGE", "msg", "textPayload", "line":
			if value.Type == gjson.String {
				message = value.Str
			} else if value.IsArray() { // journald's form for a message with colours
				message = bytesOf(value)
			}
		case "level", "levelname":
			level = strings.ToUpper(value.Str)
		case "exc_info", "exception":
			trace = "\n" + value.Str
		}
		return true
	})
	if message == "" || strings.Contains(line[start:], `}{"`) || strings.Contains(line[start:], `"} {"`) { // several are read as plain text
		return "", false
	}
	if inner, nested := fromJSON(strings.TrimSpace(message)); nested {
		return inner, true
	}
	if engine.IsRoutine(level) {
		return level + " " + strings.ReplaceAll(message, "\n", " "), true
	}
	return message + trace, true
}

func bytesOf(array gjson.Result) string {
	var text []byte
	for _, b := range array.Array() {
		text = append(text, byte(b.Int()))
	}
	return string(text)
}

var (
	webMarkup = strings.NewReplacer("\u00a0", " ", "\ufeff", "", "&nbsp;", " ", "&quot;", `"`, "&#39;", "'", "&#x27;", "'", "&lt;", "<", "&gt;", ">", "&amp;", "&",
		"<br>", "\n", "<br/>", "\n", "<br />", "\n", "\t", "    ")
	// escapes are the ways in which the escape character reaches a file.
	escapes = []string{"\x1b", "#033", `\u001b`, `\x1b`, `\033`, "^[", "␛", "\ufffd"}
)

func withoutMarkup(line string) string {
	for _, lead := range []byte{'&', '<', '\t', "\u00a0"[0], "\ufeff"[0]} {
		if strings.IndexByte(line, lead) >= 0 {
			line = webMarkup.Replace(line)
			break
		}
	}
	return withoutColours(line)
}

// withoutColours also removes a code whose escape character was lost or spelled out.
func withoutColours(line string) string {
	var plain strings.Builder
	kept := 0
	for from := 0; ; {
		at := strings.IndexByte(line[from:], '[')
		if at < 0 {
			break
		}
		open := from + at
		for from = open + 1; from < len(line) && (line[from] == ';' || line[from] >= '0' && line[from] <= '9'); {
			from++
		}
		if from == open+1 || from == len(line) || line[from] != 'm' {
			continue
		}
		before := line[kept:open]
		for _, escape := range escapes {
			before = strings.TrimSuffix(before, escape)
		}
		plain.Grow(len(line) - kept)
		plain.WriteString(before)
		kept = from + 1
	}
	if kept == 0 {
		return line
	}
	plain.WriteString(line[kept:])
	return plain.String()
}

const (
	isoTime    = `\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d[\d.,]*(?:Z|[+-]\d\d:?\d\d)?`
	syslogTime = `\pL{3,4}\.? +\d+ \d\d:\d\d:\d\d[\d.]*`
	journald   = `(?:` + syslogTime + `|` + isoTime + `|\[ *\d+\.\d+\]) \S+ [^\s:]+:`
	process    = `\([^()]* pid=\d+[^()]*\)|\[rank\d+\]:`
	// A container's runtime, then docker or kubectl with timestamps, Compose, kubectl --prefix, and a quoted e-mail.
	collector = journald + `|` + isoTime + `(?: std(?:out|err) [FP])?|[\w.-]+ +\||\[pod/[^\]]+\]|>|` + process
)

var (
	leadingWrapping  = regexp.MustCompile(`^(?:(?:` + collector + `)(?: |$))+`)
	trailingWrapping = regexp.MustCompile(`(?:(?:` + collector + `) *)+$|(?:\\n)?","(?:stream|time)":.*`)
)

// withoutWrapping removes a record's own prefixes, and those of the next where the line break between them was lost.
// It keeps indentation, which marks source code in a traceback.
func withoutWrapping(record string) string {
	return trailingWrapping.ReplaceAllString(leadingWrapping.ReplaceAllString(record, ""), "")
}
