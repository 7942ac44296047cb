package serverlog

// Kind is what a message says, whichever engine wrote it.
type Kind int

// The kinds of event. Messages are searched for in this order, so the most frequent come first.
const (
	Other            Kind = iota
	Response              // a request ended, with Status
	Statistics            // rates over the last few seconds
	DecodeStep            // one batch in every so many
	PrefillStep           // one batch of prompts
	Speculation           // how many drafted tokens were accepted
	PrefixHitRate         // HitRate, on a line of its own
	Preemption            // a running request was set back for lack of KV cache
	IdleSlotEvicted       // the next Preemption only took the cache of an idle slot
	PromptRecomputed      // a cached prefix could not be used
	LayersOnCPU           // part of the model is not on the GPU
	NoLayersOnGPU         // none of it is, which is a fault only where a GPU is in use
	Waiting               // one of the server's processes has waited long for another
	Loaded                // the weights are in memory
	Config                // a dump of settings; see [Format.ReadGraphs]
	Starting              // the first message of a new process
	Listening             // the start succeeded
	Stopping              // the server was told to stop

	// A [Detail] gives these, in addition to the event of the message that holds it.

	Throttled    // the hardware slowed down
	Interference // another process took or freed GPU memory while the engine measured it
	Compiled     // a kernel was compiled while requests waited
	GPUInUse     // the engine found a GPU
	Lead         // no error, but if the server fails, the advice in Value may apply
	Setting      // the engine applied Value to Flag
	CacheSize    // the KV cache holds Value tokens
	SlotSize     // one more slot was made, with a context of Value tokens

	// EngineHint names the Format that a path or a function's name suggests. It comes at most once, and only before
	// any message has identified the engine.
	EngineHint
)

// Absent is the value of a field that a message does not give.
const Absent = -1

// Event is one message, with its fields. Shares are fractions, and rates are tokens a second.
type Event struct {
	Kind   Kind
	Format *Format // nil if the message does not identify an engine
	Text   string
	Fault  *Fault // nil unless the text reports an error
	// Routine says that the message is at a level which only a live server writes.
	Routine bool

	Flag, Value string

	Replica, Status                 int
	Clock                           float64 // second of the day
	PromptRate, GenerationRate      float64
	Running, Waiting, KVUsage       float64
	HitRate, Preempted, Corrupted   float64
	NewTokens, CachedTokens         float64
	AcceptLength, Accepted, Drafted float64
	// LogOnly says that the engine has no metric for Accepted and Drafted.
	LogOnly bool
	// Graphed and Eager say whether a step replayed a CUDA graph, where the engine tells.
	Graphed, Eager bool
}

// Graphs is what a server's CUDA graphs cover. A step beyond them runs eagerly, kernel by kernel. 0 is unknown.
type Graphs struct {
	Batch  int    // requests in a step
	Length int    // tokens in a sequence, where the engine has such a limit
	Off    string // the setting that turned them off, on a GPU
	// CacheTokens turns the KV usage in a log into the lengths of its sequences.
	CacheTokens int
	// AskedLength and BlockSize are kept from one message to a later one that needs them.
	AskedLength, BlockSize int
}
