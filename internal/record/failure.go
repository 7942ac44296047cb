package record

// Code names a kind of failure or finding.
type Code string

// The codes of failures, which are findings too.
const (
	OutOfMemory   Code = "out-of-memory"
	BadFlag       Code = "bad-flag"
	Crashed       Code = "crashed"
	StartTimeout  Code = "start-timeout"
	Hung          Code = "hung"
	RequestErrors Code = "request-errors"
	BadOutput     Code = "bad-output"
)

// The codes of findings about a server that runs.
const (
	PrefillStarvesDecode   Code = "prefill-starves-decode"
	KVPressure             Code = "kv-pressure"
	PrefixCacheThrash      Code = "prefix-cache-thrash"
	SpeculationIneffective Code = "speculation-ineffective"
	GraphsMissed           Code = "graphs-missed"
	GPUUnderused           Code = "gpu-underused"
	NoStreaming            Code = "no-streaming"
	NoisyHost              Code = "noisy-host"
	Throttled              Code = "throttled"
)

// Failure is why a configuration gave no usable reading.
type Failure struct {
	Code    Code   `json:"code"`
	Message string `json:"message"`
}

// Finding is one thing that is wrong.
type Finding struct {
	Code     Code   `json:"code"`
	Evidence string `json:"evidence"`
	Advice   string `json:"advice"`
}

// Symptom is a kind of failure that a log, a response or an exit can show.
type Symptom string

// The symptoms. The first five are all a lack of memory, with different remedies.
const (
	MemoryFull     Symptom = "memory-full"      // an allocation failed
	MemoryTaken    Symptom = "memory-taken"     // others hold part of the server's share
	CacheFull      Symptom = "cache-full"       // the requests in flight outgrew the cache
	NoRoomForCache Symptom = "no-room"          // the server's share of memory is too small for any cache
	ContextTooLong Symptom = "context-too-long" // the cache cannot hold one request of full length
	FlagRefused    Symptom = "bad-flag"         // the parser refused a flag or a value
	FlagConflict   Symptom = "bad-pair"         // two flags disagree
	NotInstalled   Symptom = "not-installed"    // no such model, module or device
	PortTaken      Symptom = "port-taken"
	DiskFull       Symptom = "disk-full"

	SharedMemoryFull Symptom = "shared-memory-full" // /dev/shm
	StillLoading     Symptom = "still-loading"      // the server called itself ready, and is not
	NoChatTemplate   Symptom = "no-chat-template"
	Redirected       Symptom = "redirected"
	Daemonized       Symptom = "daemonized" // the command ended, and left the server running
)

// IsMemory reports whether the symptom is a lack of memory.
func (s Symptom) IsMemory() bool {
	return s == MemoryFull || s == MemoryTaken || s == CacheFull || s == NoRoomForCache || s == ContextTooLong
}
