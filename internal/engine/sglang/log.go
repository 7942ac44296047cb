package sglang

import (
	"regexp"
	"strings"

	"autotune/internal/engine"
	"autotune/internal/record"
	"autotune/internal/serverlog"
)

var observability = engine.Observability{
	Log: logFormat, Metrics: metrics, WatchedFlags: watchedFlags, QuerySettings: querySettings, Remedies: remedies,
	AskedGraphs: func(asked engine.Asked) serverlog.Graphs {
		return serverlog.Graphs{Batch: max(asked.Int("cuda-graph-max-bs"), asked.Int("cuda-graph-max-bs-decode"))}
	},
}

const stampShape = "[0000-00-00 00:00:00"

var logFormat = serverlog.Format{
	Hints: []string{"sglang", "launch_server.py"}, HintRank: 2, // it may use vLLM as a library

	Stamp:       serverlog.Stamp{Shape: stampShape},
	Prefix:      `\[\d{4}-[^\]]+\] `,
	RequestLogs: []string{": obj="},

	Messages: []serverlog.Message{
		{Phrase: "Decode batch", Kind: serverlog.DecodeStep, Read: readStep},
		{Phrase: "Prefill batch", Kind: serverlog.PrefillStep, Read: readStep},
		{Phrase: "KV cache pool is full", Kind: serverlog.Preemption},
		{Phrase: "ecode out of memory happened", Kind: serverlog.Preemption},
		{Phrase: "Load weight end", Kind: serverlog.Loaded},
		{Phrase: "server_args=", Kind: serverlog.Starting},
	},
	Details: []serverlog.Detail{
		{Phrase: "Try DeepGEMM JIT Compiling", Kind: serverlog.Compiled},
		{Phrase: "max_total_num_tokens=", Kind: serverlog.CacheSize, Pattern: regexp.MustCompile(`max_total_num_tokens=(\d+)`)},
	},

	Symptoms: map[record.Symptom][]string{
		record.NoRoomForCache: {
			"not enough memory", "not enough gpu memory", "leave no gpu memory", "leaves no room for the full kv pool", "state cache is too small to serve",
		},
		// The pool of tokens ran out, which a smaller share of memory would only make worse.
		record.CacheFull:    {"out of memory. try to lower your batch size"},
		record.MemoryTaken:  {"memory capacity is unbalanced"},
		record.FlagConflict: {"must be divisible by page_size", "is greater than the derived context_length"},
		record.PortTaken:    {"is used by a process already"},
	},
	Exits: map[serverlog.ExitCause][]string{
		serverlog.Hung:      {"couldn't get a response from detokenizer"},
		serverlog.NaNOutput: {"nan in the logits"},
		serverlog.Crashed:   {"hit an exception", "received sigquit", "scheduler is dead"},
	},
	Explanations: explanations,
	Relays:       []string{"scheduler died during initialization", "capture cuda graph failed"},
	Harmless:     []string{"Ignore import error", "is in use. Waiting for"},
}

func readStep(e *serverlog.Event) {
	text := e.Text
	e.Clock, e.Replica = secondOfDay(text), int(max(serverlog.Number(text, " DP"), 0))
	e.Running, e.Waiting, e.KVUsage = serverlog.Number(text, "#running-req:"), serverlog.Number(text, "#queue-req:"), serverlog.Number(text, "token usage:")
	if e.Kind == serverlog.PrefillStep {
		e.NewTokens, e.CachedTokens = max(serverlog.Number(text, "#new-token:"), 0), max(serverlog.Number(text, "#cached-token:"), 0)
		return
	}
	e.AcceptLength = serverlog.Number(text, "accept len:")
	e.Graphed, e.Eager = strings.Contains(text, "cuda graph: True"), strings.Contains(text, "cuda graph: False")
}

func secondOfDay(text string) float64 {
	if !serverlog.HasShape(text, 0, stampShape) {
		return serverlog.Absent
	}
	twoDigits := func(at int) float64 { return float64(10*(text[at]-'0') + text[at+1] - '0') }
	return 3600*twoDigits(12) + 60*twoDigits(15) + twoDigits(18)
}
