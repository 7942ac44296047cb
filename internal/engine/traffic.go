package engine

import "time"

// The metrics that describe traffic, which a trial does not read. The first three are counters, the others histograms
// of tokens or of seconds.
const (
	Requests Metric = 100 + iota // that have ended
	PromptTokens
	OutputTokens
	PromptLengths
	OutputLengths
	TTFT
	TPOT
	ITL
	Latency
)

// Traffic describes what an engine reveals of the requests that it serves.
type Traffic struct {
	// Names has a histogram under its family's name, without _bucket.
	Names map[string]Metric
	// VersionRoutes are tried in order, for JSON that has the version at the path VersionField.
	VersionRoutes []string
	VersionField  string

	// NewRequestReader is nil if the engine's log never has each request's sizes.
	NewRequestReader func(emit func(LoggedRequest)) RequestReader
	// RequestLogFlag makes the log have them, where it does not by default.
	RequestLogFlag string
}

// RequestReader takes the entries of one log in order, and then "" for its end.
type RequestReader func(entry string)

// LoggedRequest is a request that has ended.
type LoggedRequest struct {
	Prompt, Output int
	Cached         int // of Prompt; negative if the log does not say
	Took           time.Duration
	// Uptime is the server's at the request's end, where the log has that in place of the time of day.
	Uptime time.Duration
}
