package engine

import (
	"strings"

	"autotune/internal/serverlog"
)

// Observability describes what a running engine reports, and what to advise in return. Every field is optional.
type Observability struct {
	Log     serverlog.Format
	Metrics Metrics

	// WatchedFlags are those whose applied value the engine reveals. Nothing else is kept from its responses, which
	// may hold API keys.
	WatchedFlags []string
	// QuerySettings asks an idle server what it applied. get returns a route's body, or "" if the route fails in any way.
	QuerySettings func(applied *Applied, get func(path string) string)
	// AskedGraphs is what a command's CUDA graphs should cover, until the log says otherwise.
	AskedGraphs func(Asked) serverlog.Graphs

	// Remedies name the engine's flags, in words that follow "Try".
	Remedies map[Remedy]string
}

// NewLogParser returns a parser for the logs of all engines, since a script or a pasted log may hide which one runs.
func NewLogParser() *serverlog.Parser {
	var formats []serverlog.Format
	for _, e := range registered {
		format := e.Log
		format.Engine = e.Name
		formats = append(formats, format)
	}
	return serverlog.NewParser(formats...)
}

// Remedy is a change that most engines can make, each with flags of its own.
type Remedy int

// The remedies.
const (
	ShorterPrefills Remedy = iota
	MoreCache
	KeepPrefixes
	FewerDrafts
	GraphLargerBatches
	GraphLongerSequences
	GraphsOn
	FillGPU
	LessMemory
	SmallerShare
	LargerShare
	ShorterContext
	ListFlags
)

// Suggest returns a sentence that names the flags for a remedy, or "" if the engine has none. If e is nil, the engine
// is unknown, and there is a sentence for each.
func Suggest(e *Engine, remedy Remedy) string {
	var sentences []string
	for _, candidate := range registered {
		switch flags := candidate.Remedies[remedy]; {
		case flags == "":
		case e == nil:
			sentences = append(sentences, "On "+candidate.Name+", try "+flags+".")
		case e.Name == candidate.Name:
			return "Try " + flags + "."
		}
	}
	return strings.Join(sentences, " ")
}
