package engine

import (
	"slices"
	"strings"
)

// Sign is what a message in a server's log says, whichever engine wrote it.
type Sign int

// The signs.
const (
	Unremarkable   Sign = iota
	Starting            // the first words of a new process
	Configured          // the engine's settings; see [Graphs]
	Listening           // the start succeeded
	Stopping            // it was told to stop
	Answered            // a request ended, with Status
	Statistics          // rates over the last few seconds
	PrefillStep         // one batch of prompts
	DecodeStep          // one batch in every so many
	Speculated          // how drafts fared
	HitRateAlone        // the prefix cache's, on a line of its own
	CacheRanOut         // a running request was set back for lack of KV cache
	IdleCacheFreed      // excuses the next CacheRanOut: only an idle slot lost its cache
	PromptRedone        // a cached prefix could not be used
	LayersOnCPU         // part of the model is not on the GPU
)

// Absent is the value of a figure that a message does not give.
const Absent = -1

// Observation is one message, with its figures. Shares are fractions, and rates are tokens a second.
type Observation struct {
	Sign   Sign
	Engine *Engine // nil if several engines say this
	Text   string

	Replica, Status                 int
	Clock                           float64 // second of the day
	PromptRate, GenerationRate      float64
	Running, Waiting, KVUsage       float64
	HitRate, Preempted, Corrupted   float64
	NewTokens, CachedTokens         float64
	AcceptLength, Accepted, Drafted float64
	// Graphed and Eager say whether a step replayed a CUDA graph, where the engine tells.
	Graphed, Eager bool
}

type marker struct {
	phrase string
	sign   Sign
	engine *Engine
	read   func(*Observation)
}

var unmarked marker

// markers has the commonest first.
var markers = []marker{
	{` HTTP/1.1" `, Answered, nil, readAccess},
	{"Avg prompt throughput:", Statistics, &vllm, readStatistics},
	{"Decode batch", DecodeStep, &sglang, readStep},
	{"Prefill batch", PrefillStep, &sglang, readStep},
	{"request: POST /", Answered, &llamacpp, readLlamaAccess},
	{"SpecDecoding metrics:", Speculated, &vllm, readDrafts},
	{"Speculative metrics:", Speculated, &vllm, readDrafts},
	{"draft acceptance", Speculated, &llamacpp, readLlamaDrafts},
	{"hit rate: GPU:", HitRateAlone, &vllm, func(o *Observation) { o.HitRate = percent(o.Text, "GPU:") }},
	{"is preempted by", CacheRanOut, &vllm, nil},
	{"KV cache pool is full", CacheRanOut, &sglang, nil},
	{"ecode out of memory happened", CacheRanOut, &sglang, nil},
	{"failed to find free space in the KV cache", CacheRanOut, &llamacpp, nil},
	{"purging slot ", IdleCacheFreed, &llamacpp, nil},
	{"forcing full prompt re-processing", PromptRedone, &llamacpp, nil},
	{" layers to GPU", LayersOnCPU, &llamacpp, readOffload},
	{"LLM engine (v", Configured, &vllm, nil},
	{"# GPU blocks:", Configured, &vllm, nil},
	{"args: Namespace(", Configured, &vllm, nil},
	{"non-default args:", Starting, &vllm, nil},
	{"vLLM API server version", Starting, &vllm, nil},
	{"server_args=", Starting, &sglang, nil},
	{"system_info: n_threads", Starting, &llamacpp, nil},
	{"systemd[1]: Started ", Starting, nil, nil},
	{"Application startup complete", Listening, nil, nil},
	{"server is listening on", Listening, &llamacpp, nil},
	{"[shutdown]", Stopping, &vllm, nil},
	{"systemd[1]: Stopping ", Stopping, nil, nil},
	{"Shutting down", Stopping, nil, nil},
	{"KeyboardInterrupt", Stopping, nil, nil},
	{"SIGTERM received", Stopping, nil, nil},
	{"cleaning up before exit", Stopping, &llamacpp, nil},
}

// longestMessage is above every message that has figures. A longer record may be several that lost their stamps.
const longestMessage = 400

// Observe hands on what one record of a log says. Fields are found by name, as versions add others between them.
// Each observation is written over scratch, which spares an allocation a line.
func Observe(record string, scratch *Observation, take func(*Observation)) {
	if quotesRequest(record) {
		return
	}
	if len(record) <= longestMessage {
		for i := range markers {
			if strings.Contains(record, markers[i].phrase) {
				take(markers[i].observe(record, scratch))
				return
			}
		}
		take(unmarked.observe(record, scratch))
		return
	}
	found := findMarkers(record)
	if len(found) == 0 || found[0].start > 0 {
		found = slices.Insert(found, 0, markerAt{0, &unmarked})
	}
	for i, here := range found {
		end := len(record)
		if i+1 < len(found) {
			end = found[i+1].start
		}
		take(here.observe(record[here.start:end], scratch))
	}
}

type markerAt struct {
	start int
	*marker
}

// findMarkers begins each message a few words before its phrase, where some keep their figures.
func findMarkers(record string) []markerAt {
	const wordsBefore, longestStamp = 3, 100
	var found []markerAt
	for i := range markers {
		for from := 0; ; {
			at := strings.Index(record[from:], markers[i].phrase)
			if at < 0 {
				break
			}
			found, from = append(found, markerAt{from + at, &markers[i]}), from+at+1
		}
	}
	slices.SortFunc(found, func(a, b markerAt) int { return a.start - b.start })
	for i := range found {
		floor := 0
		if i > 0 {
			floor = found[i-1].start
		} else if found[i].start < longestStamp {
			found[i].start = 0
		}
		if sign := found[i].sign; sign == Answered || sign == LayersOnCPU || sign == Configured {
			for range wordsBefore {
				found[i].start = floor + max(strings.LastIndexByte(record[floor:found[i].start], ' '), 0)
			}
		}
	}
	return found
}

// quotesRequest finds the lines that log a prompt or an answer, which may say anything.
func quotesRequest(record string) bool {
	head := record[:min(len(record), 100)]
	return strings.Contains(head, "Received request ") || strings.Contains(head, ": obj=") || strings.Contains(head, "Generated response ")
}

func (m *marker) observe(text string, o *Observation) *Observation {
	*o = Observation{Sign: m.sign, Engine: m.engine, Text: text, HitRate: Absent, KVUsage: Absent, AcceptLength: Absent}
	if m.read != nil {
		m.read(o)
	}
	return o
}
