package serverlog

import (
	"regexp"
	"strings"

	"autotune/internal/record"
)

// Format describes one engine's log. Every field is optional.
type Format struct {
	Engine string // its name

	// Hints are parts of paths and function names that suggest this engine. Where a line has hints of several, the
	// highest HintRank wins, as one engine may use another as a library.
	Hints    []string
	HintRank int

	Stamp Stamp
	// Prefix is a regular expression for all that the logger puts before a message.
	Prefix string
	// IsRoutine recognizes a level below "error" that is not written as Python writes it.
	IsRoutine func(entry string) bool
	// IsError does the same for the level "error".
	IsError func(entry string) bool

	// A logged prompt or answer may say anything. An entry that has one of RequestLogs near its start is skipped, and
	// RemovePrompt runs on a line before it is split at stamps.
	RequestLogs  []string
	RemovePrompt func(line string) string

	Messages   []Message
	Details    []Detail
	ReadGraphs func(graphs *Graphs, text string)

	// The phrases of Symptoms, Exits and Relays are in lower case.
	Symptoms map[record.Symptom][]string
	Exits    map[ExitCause][]string
	// Relays mark an exception that only says that another process failed.
	Relays []string
	// Harmless marks a line that reads like an error and is none.
	Harmless []string
	// FittingContext finds, in any of its groups, the context length that a failure says would fit.
	FittingContext *regexp.Regexp
	// Explanations are tried in order on the line that a failure is blamed on.
	Explanations []Explanation
}

// Stamp is the timestamp with which a logger begins a message.
type Stamp struct {
	// Shape is as for [HasShape], and must hold some punctuation. A leading 0 stands for any number of digits.
	Shape string
	// AfterLevel says that one of Python's level names comes first.
	AfterLevel bool
}

// Message is a kind of line, known by a phrase.
type Message struct {
	Phrase string
	Kind   Kind
	// Read, if set, fills in the event's fields from its Text. It may change the Kind.
	Read func(*Event)
}

// Detail is a value inside a message of the kind [Other] or [Config].
type Detail struct {
	Phrase string
	Kind   Kind
	Flag   string
	// The event's Value is the first group of Pattern, which must match. Without a Pattern, the phrase implies Value.
	Pattern *regexp.Regexp
	Value   string
}

// SettingIn describes the applied value of a flag, which is the first group of pattern in a message with the phrase.
func SettingIn(phrase, flag, pattern string) Detail {
	return Detail{Phrase: phrase, Kind: Setting, Flag: flag, Pattern: regexp.MustCompile(pattern)}
}

// hardwareSlowdown is a line of nvidia-smi -q, or of the kernel, which people paste along with a log.
var hardwareSlowdown = regexp.MustCompile(`((?:HW|SW) (?:Thermal |Power Brake )?Slowdown +: Active|cpu clock throttled)`)

// common is what any server's log may hold: the output of Python, uvicorn, PyTorch, CUDA, argument parsers, the Hugging
// Face hub and the operating system.
var common = Format{
	Messages: []Message{
		{` HTTP/1.1" `, Response, readAccessLog},
		{"systemd[1]: Started ", Starting, nil},
		{"Application startup complete", Listening, nil},
		{"systemd[1]: Stopping ", Stopping, nil},
		{"Shutting down", Stopping, nil},
		{"KeyboardInterrupt", Stopping, nil},
		{"SIGTERM received", Stopping, nil},
	},
	Details: []Detail{
		{Phrase: ": Active", Kind: Throttled, Pattern: hardwareSlowdown},
		{Phrase: "throttled", Kind: Throttled, Pattern: hardwareSlowdown},
		{Phrase: "peer access is not supported", Kind: Lead, Value: "NCCL found no peer access between the GPUs: upgrade the driver, or set NCCL_CUMEM_HOST_ENABLE=0 or NCCL_P2P_DISABLE=1."},
		{Phrase: "has finished its bootstrapping phase", Kind: Lead, Value: "A Python script starts the engine as it is imported: put that code under if __name__ == '__main__':."},
		{Phrase: "Exit code: -9", Kind: Lead, Value: "A process got SIGKILL: if no error precedes that, suspect a lack of host memory."},
		{Phrase: "graph.replay()", Kind: Lead, Value: "It failed inside a CUDA graph: turn graphs off to see in which operation."},
	},
	Explanations: commonExplanations,
	Symptoms: map[record.Symptom][]string{
		record.MemoryFull: {
			"out of memory", "outofmemoryerror", "memoryerror", "cudamalloc failed", "failed to allocate", "unable to allocate", "cannot allocate memory",
			"std::bad_alloc",
		},
		record.FlagRefused: {
			"unrecognized arguments", "invalid choice", "ignored explicit argument", "ambiguous option", "error: argument ", "was removed in",
			"flag provided but not defined", "unknown flag", "unrecognized option", "no such option",
		},
		record.NotInstalled: {
			"repo id must be in the form", "invalid repository id", "repositorynotfounderror", "gatedrepoerror", "is not a local folder",
			"modulenotfounderror: ", "python: no module named", "python3: no module named",
		},
		record.PortTaken: {"address already in use", "port is already allocated"},
		record.DiskFull:  {"no space left on device", "disk quota exceeded"},
		// NCCL's two messages, and PyTorch's.
		record.SharedMemoryFull: {"error while creating shared memory segment", "failed to extend /dev/shm", "unable to allocate shared memory"},
		record.NoChatTemplate:   {"must provide a chat template", "chat_template is not set"},
		// The load generator's words for two kinds of response.
		record.Redirected:   {"the server redirects to "},
		record.StillLoading: {"the server is still loading: "},
	},
	Relays:   []string{"validation error for", "validation errors for"}, // Pydantic's reason is on the next line
	Harmless: []string{"NCCL WARN Call to bind failed"},                 // a side port, without which NCCL goes on
	Exits: map[ExitCause][]string{
		OOMKilled:    {"oomkilled", "oom-kill", "oom_kill event", "killed by the oom killer", "out of memory: killed process"},
		StartTimeout: {"start operation timed out", "failed startup probe"},
		Hung:         {"watchdog timeout", "collective operation timeout"},
		NaNOutput:    {"probability tensor contains either"},
		Crashed: {
			"cuda error: ", "terminate called", "segmentation fault", "core dumped", "fatal python error", "illegal instruction", "bus error",
			"status=1/failure", "status=6/abrt", "status=9/kill", "status=11/segv",
		},
	},
}

// readAccessLog leaves out health checks, which get 503 from any server that is still loading.
func readAccessLog(e *Event) {
	if e.Status = int(Number(e.Text, `HTTP/1.1"`)); !strings.Contains(e.Text, `"POST `) {
		e.Status = Absent
	}
}
