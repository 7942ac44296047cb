// Package engine describes inference servers, and adapts a space to the version that is installed.
//
// It knows no engine by name. Each has a package below this one that registers an [Engine], and package all imports
// them. What differs between versions of an engine is read from its help.
package engine

import (
	"regexp"
	"time"

	"autotune/internal/memory"
	"autotune/probe"
	"autotune/spaces"
)

// Engine is what holds for every version of one server. It needs a Name, CLI.Command, CLI.Find and Server.Port;
// a feature whose fields are empty is off. Its shipped space, which init starts from, is spaces/NAME.yaml.
// Flags are named without their dashes.
type Engine struct {
	Name     string // in lower case, without punctuation
	Title    string // as its makers write it; the default is Name
	Priority int    // engines are listed and detected from the highest down

	CLI       CLI
	Server    Server
	Placement Placement
	Memory    Memory
	Tuning    Tuning
	Speed     Speed
	Image     Image
	Init      Init
	Observability

	// AdaptSpace adapts a space with "adapt: true" to the platform.
	AdaptSpace func(*Adapter)
	// WriteConfig moves a command's flags to the config file at path. It makes Name a format of export.
	WriteConfig func(f Flags, secrets spaces.Secrets, path string) (ConfigFile, error)

	knownFlags []string // sorted
}

// CLI is an engine's command line.
type CLI struct {
	Command []string // for a space that has none
	// Find returns where the engine's own arguments begin in a command that runs it.
	Find        func(args []string) (flagsStart int, found bool)
	VersionArgs func(program []string) []string // the default adds --version
	Help        *HelpStyle                      // nil if the help is not to be read
	HelpFlags   []string                        // tried in order until one lists flags; the default is --help

	// These four stand in for a help that cannot be read.
	UnknownFlag func(name string) spaces.Flag // the default is [PairedSwitch]
	Aliases     map[string]string             // to the long name
	Switches    []string                      // take no value, though their names do not show it
	Common      []string                      // flags, besides those named elsewhere here, whose abbreviations are recognized or that begin another's name

	Unlisted   *regexp.Regexp // flags that are valid though the help lacks them
	DashesOnly bool           // _ does not stand for - in a flag
	SISizes    bool           // 1M is 1,000,000, and not 1,048,576

	Renamed  map[string]string // old name to new, where the values carry over
	SplitOff map[string]string // a renamed switch to the other switch that took over part of its work
	Replaced []Replacement     // where the values do not carry over
	Obsolete []string          // switches that a version without them does not need
	Removed  map[string]string // other flags that are gone, to what the user should do

	ConfigFlag      string            // names a YAML file of more flags
	Variables       map[string]string // environment variables, to the flag that each one sets
	ModelFlags      []string          // name the model, the one for a local model first
	PositionalModel bool              // a bare argument may name it instead
	RevisionFlag    string            // of a model on Hugging Face
	DownloadFlag    string            // names the folder that such a model is kept in
}

// Server is how an engine listens. Every engine takes --host and --port.
type Server struct {
	Port                       int
	Host                       string // empty for all addresses
	PortVariable, HostVariable string
	ListenFlags                []string // would keep it from serving plain HTTP at the root of its port
	SocketFlag                 string   // makes it listen on a Unix socket
	ReadyPaths                 []string // the first that exists decides; the default is /health

	// One of these turns /metrics on, where it is off by default.
	MetricsSwitch, MetricsVariable string

	KeyVariable  string // holds the API key, in place of --api-key
	KeyFileFlag  string
	KeySeparator string // between several keys in one value

	StartupTime time.Duration // typical, less the reading of the weights; the default is 30 s
}

// Placement is how an engine uses GPUs, and what keeps trials side by side apart.
type Placement struct {
	Parallelism func(Flags) Parallelism
	UsesAllGPUs bool // it spreads over all that it sees, as one with no Parallelism is taken to
	OnCPU       func(Flags) bool
	Flags       []string                  // name a device or a second port
	ReadsUUIDs  func(version string) bool // in the list of visible devices; nil where the driver reads that
	// Choose applies the flags that pick among the visible GPUs.
	Choose func(f Flags, visible []probe.GPU) []probe.GPU
	// TritonCache is a folder for all trials' Triton kernels, where the engine would keep one for each configuration.
	TritonCache func(Flags) string
}

// Memory is how an engine's flags bear on its use of memory.
type Memory struct {
	ContextFlag     string
	ShareFlag       string   // sets the share of GPU memory
	PrefixCacheFlag string   // turns prefix caching on or off
	ConcurrencyFlag string   // to lower when the requests in flight outgrow the cache
	Lower, Raise    []string // flags to move this way to take less memory
	// SplitsCache reports whether each slot has a KV cache of its own.
	SplitsCache func(Flags) bool

	Requirements func(f Flags, model *memory.Model, gpu GPU) Requirements
	SizingFlags  []string // all that Requirements and Placement.Parallelism read
	OpaqueFlags  []string // change the memory in ways that the formulas do not follow
}

// Image is an engine's published container image.
type Image struct {
	// Name returns the image for a command on so many GPUs, and whether it holds the version that was tuned.
	Name    func(f Flags, gpus int) (image string, sameVersion bool)
	HostIPC bool // its workers share memory

	// Serving matches the images whose entry point is the server, so that a command names no program.
	Serving *regexp.Regexp
	Program []string // what that entry point stands for
	Python  bool     // the version is asked of "python3 -m NAME", as the entry point is past the place for --version
	Workdir string   // holds the program, which must run there

	// KServeArgs is the variable that holds further flags, for the engine that KServe's LLMInferenceService runs.
	KServeArgs string
}

// Init is what "autotune init" needs to suit a space to a command.
type Init struct {
	ToolFlags, VisionFlags []string // show that the server parses tool calls, or takes images
	Advise                 func(*Adviser)
}

// ConfigFile is a command's flags as the entries of a config file.
type ConfigFile struct {
	Entries []ConfigEntry
	Command spaces.Command // launches with the file
	Secrets []string       // the variables that stand for the credentials in the command's own file
	Notes   []string
}

// ConfigEntry is a key with a string, a list of strings, a bool or a YAML node.
type ConfigEntry struct {
	Key   string
	Value any
}
