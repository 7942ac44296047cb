package traffic

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"autotune/internal/engine"
	"autotune/internal/serverlog"
	"autotune/internal/workload"
)

const recordURLCommand = "autotune record --url URL --duration 10m -o traffic.yaml"

// Kind is what a file holds.
type Kind int

// The kinds of file.
const (
	Requests  Kind = iota // prompts, a trace, or anything else
	Scrape                // a saved page of metrics
	ServerLog             // what an engine wrote
)

var (
	sampleLine = regexp.MustCompile(`^(# (HELP|TYPE) [\w:]+ .*|[a-zA-Z]\w*[_:][\w:]*(\{.*\})? +([-+]?[\d.]+([eE][-+]?\d+)?|NaN|[-+]Inf)( +[\d.]+)?)$`)
	// labelledLine is how C++ programs log: a function's name, and a colon.
	labelledLine = regexp.MustCompile(`^(\w+ +)?\w+_\w*: `)
	logKeys      = []string{"log", "message", "MESSAGE", "msg", "textPayload", "line"}
)

// KindOf judges a file by its start. A prompt may quote a log or a metric, so it takes many such lines.
func KindOf(path string) Kind {
	const headBytes, prefixBytes, fewestLines = 256 << 10, 200, 3
	if extension := strings.ToLower(filepath.Ext(strings.TrimSuffix(path, ".gz"))); extension == ".csv" || extension == ".tsv" {
		return Requests
	}
	var prefixes []string
	for _, e := range engine.All() {
		if e.Log.Prefix != "" {
			prefixes = append(prefixes, e.Log.Prefix)
		}
	}
	parser, prefix := engine.NewLogParser(), regexp.MustCompile(`(?:^|[ "])(?:`+strings.Join(prefixes, "|")+`)`)
	var lines, samples, logged, fromEngine int
	for line := range strings.Lines(workload.Head(path, headBytes)) {
		if line = strings.TrimSpace(line); line == "" {
			continue
		}
		if lines++; sampleLine.MatchString(line) {
			samples++
		} else if !isRequest(line) {
			known := prefix.MatchString(line[:min(len(line), prefixBytes)]) || strings.Contains(line, "eval time =")
			parser.Parse(line, func(e *serverlog.Event) { known = known || e.Kind != serverlog.Other && e.Kind != serverlog.EngineHint })
			if known {
				fromEngine++
			}
			if known || labelledLine.MatchString(serverlog.TrimCollectorPrefixes(line)) {
				logged++
			}
		}
	}
	switch {
	case 2*samples > lines:
		return Scrape
	case 2*logged > lines, fromEngine > 0 && 2*fromEngine >= lines, fromEngine >= fewestLines && 5*logged >= lines:
		return ServerLog
	}
	return Requests
}

var jsonPiece = regexp.MustCompile(`^(\{\s*"|\[\s*[{"]|")`)

// isRequest reports whether a line is JSON, or a part of it, other than a collector's record of a line.
func isRequest(line string) bool {
	var record map[string]json.RawMessage
	if json.Unmarshal([]byte(strings.TrimSuffix(line, ",")), &record) != nil {
		return jsonPiece.MatchString(line)
	}
	return !slices.ContainsFunc(logKeys, func(key string) bool { return record[key] != nil })
}

// IsTrace reports whether a file is a table or JSON that a workload reads, and not just lines of text.
func IsTrace(path string) bool {
	w, err := workload.Open(workload.Spec{File: path, Requests: 1})
	return path != "-" && KindOf(path) == Requests && (err != nil || w.Contents.Format != "text")
}

// CheckWorkload refuses a scrape or a server's log as a workload's file: its lines would be sent as prompts.
func CheckWorkload(spec workload.Spec) error {
	if spec.File == "" || spec.Columns != nil {
		return nil
	}
	switch KindOf(spec.File) {
	case Scrape:
		return fmt.Errorf("%s is a scrape of a server's metrics, not a workload. Save a second one later, run\n  autotune record %s LATER-SCRAPE -o traffic.yaml\n"+
			"or, with the server running,\n  %s\nand give --workload traffic.yaml", spec.File, quote(spec.File), recordURLCommand)
	case ServerLog:
		return fmt.Errorf("%s is a server's log, not a workload. If it has each request's sizes, run\n  autotune record %s -o traffic.yaml\n"+
			"or else, with the server running,\n  %s\nand give --workload traffic.yaml. To send such lines as prompts, put them in JSONL, under the key prompt", spec.File, quote(spec.File), recordURLCommand)
	}
	return nil
}

func quote(path string) string {
	quoted, _ := syntax.Quote(path, syntax.LangBash) // it refuses only a NUL, which no path has
	return quoted
}
