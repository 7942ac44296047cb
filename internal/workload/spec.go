// Package workload decides what a load test sends: prompts, answer lengths and arrival times.
//
// Everything is a pure function of a Spec and a seed, so two servers can be given the same requests at the same
// instants. The package holds no tokenizer: it learns how a server counts from a few probes (see [Workload.Adapt]).
package workload

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

// The APIs that a workload can be sent to.
const (
	APIChat        = "chat"
	APICompletions = "completions"
	APIMessages    = "messages"
)

// The arrival processes of an open loop.
const (
	Poisson  = "poisson"
	Constant = "constant"
	Gamma    = "gamma"
	Trace    = "trace" // the times in the workload's file
)

const (
	defaultPreset      = "chat"
	defaultTimeout     = 5 * time.Minute
	defaultConcurrency = 8
	batchConcurrency   = 64
)

// Spec describes a workload. A zero field is one that the user did not name. ExtraBody and Headers may hold secrets: see [Spec.Hidden].
type Spec struct {
	Preset       string `json:"preset,omitempty"` // a name, or a mixture such as chat=3,rag=1
	Language     string `json:"language,omitempty"`
	API          string `json:"api,omitempty"`
	PromptTokens int    `json:"prompt_tokens,omitempty"`
	OutputTokens int    `json:"output_tokens,omitempty"`

	Models    []string          `json:"models,omitempty"`     // taken in turn, in place of the target's model
	ExtraBody string            `json:"extra_body,omitempty"` // a JSON object
	Headers   map[string]string `json:"headers,omitempty"`    // for the load generator's Target

	File      string            `json:"file,omitempty"`
	Columns   map[string]string `json:"columns,omitempty"`
	TimeUnit  string            `json:"time_unit,omitempty"`
	BlockSize int               `json:"block_size,omitempty"` // tokens for each hash ID
	Turns     string            `json:"turns,omitempty"`      // of a conversation: first or all
	Window    string            `json:"window,omitempty"`     // busiest, or an offset from the first request
	Speedup   float64           `json:"speedup,omitempty"`
	// Contents identifies what File held when it was resolved. A file that has changed since is refused.
	Contents *Contents `json:"contents,omitempty"`
	// Recording stands in place of a File that "autotune record" wrote.
	Recording *Recording `json:"recording,omitempty"`

	Rate        float64       `json:"rate,omitempty"`
	Concurrency int           `json:"concurrency,omitempty"`
	Arrival     string        `json:"arrival,omitempty"`
	Burstiness  float64       `json:"burstiness,omitempty"`
	Requests    int           `json:"requests,omitempty"`
	Duration    time.Duration `json:"duration,omitempty"`
	Warmup      *int          `json:"warmup,omitempty"`
	Timeout     time.Duration `json:"timeout,omitempty"`

	// Adaptation is what was learned of a server. Once it is set, the requests no longer depend on the server.
	Adaptation *Adaptation `json:"fitted,omitempty"`
}

// Validate checks that no fields exclude each other. Set has checked each one alone.
func (s Spec) Validate() error {
	switch {
	case s.Rate > 0 && s.Concurrency > 0:
		return errors.New("rate and concurrency are mutually exclusive: set rate for an open loop, or concurrency for a closed one")
	case s.Requests > 0 && s.Duration > 0:
		return errors.New("requests and duration are mutually exclusive: set only one")
	case s.Rate*s.Duration.Seconds() > maxRequests:
		return fmt.Errorf("rate %g for %s is more than the limit of %d requests", s.Rate, s.Duration, maxRequests)
	case (s.File != "" || s.Recording != nil) && s.Preset != "":
		return errors.New("preset and file are mutually exclusive: set only one")
	case s.Speedup > 0 && (s.Rate > 0 || s.Concurrency > 0 || cmp.Or(s.Arrival, Trace) != Trace):
		return errors.New("speedup replays the file's own times, so it excludes rate, concurrency and another arrival")
	}
	classes, err := s.classes()
	for _, c := range classes {
		if c.images && s.API == APICompletions {
			return fmt.Errorf("preset %s sends images, which the completions API cannot carry: use chat or messages", c.name)
		}
	}
	return err
}

// checkDependencies checks that no field lacks one that it needs. Validate cannot: flags may rely on a space file, and the other way round.
func (s Spec) checkDependencies() error {
	switch {
	case s.Burstiness > 0 && s.Arrival != Gamma:
		return errors.New("burstiness needs arrival gamma")
	case s.File == "" && (s.Arrival == Trace || s.Speedup > 0 || s.Window != "" || s.TimeUnit != "" || s.Columns != nil):
		return errors.New("arrival trace, speedup, window, time-unit and columns need a workload file")
	case s.File == "" && (s.BlockSize > 0 || s.Turns != ""):
		return errors.New("block-size and turns need a workload file")
	}
	return nil
}

// Override returns s with every field that flags names. A flag also clears the field that it excludes.
func (s Spec) Override(flags Spec) Spec {
	if flags.Recording != nil { // it has lengths and a load of its own
		s.PromptTokens, s.OutputTokens = 0, 0
		if flags.recordedRate() > 0 {
			s.Rate, s.Concurrency, s.Arrival, s.Burstiness = 0, 0, "", 0
		}
	}
	if (flags.Preset != "" || flags.Recording != nil) && s.File != "" {
		s.Columns, s.TimeUnit, s.Window, s.Speedup = nil, "", "", 0
		s.BlockSize, s.Turns = 0, ""
		if s.Arrival == Trace {
			s.Arrival = ""
		}
	}
	if flags.Preset != "" || flags.File != "" || flags.Recording != nil {
		s.Preset, s.File, s.Contents, s.Recording = flags.Preset, flags.File, flags.Contents, flags.Recording
	}
	if flags.Rate > 0 || flags.Concurrency > 0 || flags.Speedup > 0 {
		s.Rate, s.Concurrency, s.Speedup = flags.Rate, flags.Concurrency, flags.Speedup
	}
	if flags.Concurrency > 0 || flags.Speedup > 0 || (flags.Arrival != "" && flags.Arrival != s.Arrival) {
		s.Arrival, s.Burstiness = "", 0
	}
	if flags.Models != nil {
		s.Models = flags.Models
	}
	if flags.Columns != nil {
		s.Columns = flags.Columns
	}
	if flags.Requests > 0 || flags.Duration > 0 {
		s.Requests, s.Duration = flags.Requests, flags.Duration
	}
	s.Language = cmp.Or(flags.Language, s.Language)
	s.ExtraBody = cmp.Or(flags.ExtraBody, s.ExtraBody)
	s.Headers = mergeHeaders(s.Headers, flags.Headers)
	s.TimeUnit = cmp.Or(flags.TimeUnit, s.TimeUnit)
	s.BlockSize = cmp.Or(flags.BlockSize, s.BlockSize)
	s.Turns = cmp.Or(flags.Turns, s.Turns)
	s.Window = cmp.Or(flags.Window, s.Window)
	s.Burstiness = cmp.Or(flags.Burstiness, s.Burstiness)
	s.API = cmp.Or(flags.API, s.API)
	s.PromptTokens = cmp.Or(flags.PromptTokens, s.PromptTokens)
	s.OutputTokens = cmp.Or(flags.OutputTokens, s.OutputTokens)
	s.Arrival = cmp.Or(flags.Arrival, s.Arrival)
	s.Warmup = cmp.Or(flags.Warmup, s.Warmup)
	s.Timeout = cmp.Or(flags.Timeout, s.Timeout)
	s.Adaptation = cmp.Or(flags.Adaptation, s.Adaptation)
	return s
}

// HasLoad reports whether the Spec sets a load.
func (s Spec) HasLoad() bool {
	return s.Rate > 0 || s.Concurrency > 0 || s.Arrival == Trace || s.Speedup > 0
}

// Timed reports whether the Spec's file, once resolved, has arrival times that the Spec does not replace.
func (s Spec) Timed() bool {
	return s.Contents != nil && s.Contents.Timed && s.Concurrency == 0 && (s.Arrival == Trace || (s.Arrival == "" && s.Rate == 0))
}

// MaySharePrefixes reports whether two prompts may begin alike, so that a prefix cache could serve one.
func (s Spec) MaySharePrefixes() bool {
	if s.File != "" {
		return s.Contents == nil || !s.Contents.LengthsOnly
	}
	classes, _ := s.classes() // Validate reports a bad preset
	return slices.ContainsFunc(classes, func(c class) bool { return c.shared > 0 || c.cached > 0 || c.agent })
}

// Mixed reports whether the traffic has several classes.
func (s Spec) Mixed() bool { return strings.Contains(s.Preset, ",") }

// HasSize reports whether the Spec says how long a run is.
func (s Spec) HasSize() bool { return s.Requests > 0 || s.Duration > 0 }

// WithDefaults fills in what a run needs and the user left open.
func (s Spec) WithDefaults() Spec {
	s = s.AtRecordedRate()
	s.API = cmp.Or(s.API, APIChat)
	s.Timeout = cmp.Or(s.Timeout, defaultTimeout)
	switch {
	case s.Timed():
		s.Arrival = Trace
	case s.HasLoad():
	case s.Preset == "batch":
		s.Concurrency = batchConcurrency
	default:
		s.Concurrency = defaultConcurrency
	}
	switch {
	case s.HasSize():
	case s.Contents != nil:
		s.Requests = s.Contents.Chosen
	case s.Concurrency > 0:
		s.Requests = max(32, 8*s.Concurrency)
	default:
		s.Requests = max(16, int(math.Round(30*s.Rate)))
	}
	if s.Warmup == nil {
		// As many as the real load has in flight, since an engine compiles kernels for new sizes of batch.
		s.Warmup = new(max(cmp.Or(s.Concurrency, min(max(int(2*s.Rate), 4), 256)), 2))
	}
	return s
}

// String describes the workload in one line.
func (s Spec) String() string {
	classes, err := s.classes()
	if err != nil {
		return err.Error()
	}
	var parts []string
	for _, c := range classes {
		parts = append(parts, c.String())
	}
	if s.File != "" {
		parts = append(parts, filepath.Base(s.File)+s.describeContents())
	}
	if s.Language != "" {
		parts = append(parts, s.Language+" text")
	}
	if len(s.Models) > 0 {
		parts = append(parts, "models "+strings.Join(s.Models, " and "))
	}
	parts = append(parts, cmp.Or(s.API, APIChat)+" API", s.describeLoad())
	switch {
	case s.Requests > 0:
		parts = append(parts, fmt.Sprintf("%d requests", s.Requests))
	case s.Duration > 0:
		parts = append(parts, "for "+s.Duration.String())
	}
	if s.Warmup != nil {
		parts = append(parts, fmt.Sprintf("%d to warm up", *s.Warmup))
	}
	return strings.Join(append(parts, "timeout "+cmp.Or(s.Timeout, defaultTimeout).String()), ", ")
}

func (s Spec) describeLoad() string {
	switch {
	case s.Rate > 0:
		return strconv.FormatFloat(s.Rate, 'f', -1, 64) + " requests/s (" + cmp.Or(s.Arrival, Poisson) + ")"
	case s.Concurrency > 0:
		return fmt.Sprintf("concurrency %d", s.Concurrency)
	case s.Speedup > 0:
		return fmt.Sprintf("recorded times, %g times as fast%s", s.Speedup, s.describeRecordedRate())
	case s.Timed():
		return "recorded times" + s.describeRecordedRate()
	}
	return "load to be calibrated"
}
