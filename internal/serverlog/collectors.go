package serverlog

import (
	"regexp"
	"strings"

	"github.com/tidwall/gjson"
)

// fromJSON takes the message out of a line of Docker's, journald's, a cloud's or a JSON logger's.
func (p *Parser) fromJSON(line string) (string, bool) {
	if !strings.HasSuffix(strings.TrimRight(line, ", "), "}") {
		return "", false
	}
	start := strings.Index(line, `{"`)
	if start < 0 {
		return "", false
	}
	for range p.entryStarts(line[:start]) {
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
	if inner, nested := p.fromJSON(strings.TrimSpace(message)); nested {
		return inner, true
	}
	if p.isRoutine(level) {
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

func stripMarkup(line string) string {
	for _, lead := range []byte{'&', '<', '\t', "\u00a0"[0], "\ufeff"[0]} {
		if strings.IndexByte(line, lead) >= 0 {
			line = webMarkup.Replace(line)
			break
		}
	}
	return stripColors(line)
}

// stripColors also removes a code whose escape character was lost or spelled out.
func stripColors(line string) string {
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
	// A container's runtime, then docker or kubectl with timestamps, Compose, kubectl --prefix, a quoted e-mail, and a terminal UI's frame.
	collector = journald + `|` + isoTime + `(?: std(?:out|err) [FP])?|[\w.-]+ +\||\[pod/[^\]]+\]|>|│|` + process
)

var (
	leadingPrefixes  = regexp.MustCompile(`^(?:(?:` + collector + `)(?: |$))+`)
	trailingPrefixes = regexp.MustCompile(`(?:(?:` + collector + `) *)+$|(?:\\n)?","(?:stream|time)":.*`)
)

// TrimCollectorPrefixes removes an entry's own prefixes, and those of the next where the line break between them was lost.
// It keeps indentation, which marks source code in a traceback.
func TrimCollectorPrefixes(entry string) string {
	return trailingPrefixes.ReplaceAllString(leadingPrefixes.ReplaceAllString(entry, ""), "")
}
