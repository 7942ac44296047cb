// Package workload decides what a load test sends: prompts, answer lengths and arrival times.
//
// Everything is a pure function of a Spec and a seed, so two servers can be given the same requests at the same
// instants. The package holds no tokenizer: it learns how a server counts from a few probes (see Spec.Fit).
package workload

import (
	"cmp"
	"errors"
	"fmt"
	"math"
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
)

const (
	defaultPreset      = "chat"
	defaultTimeout     = 5 * time.Minute
	defaultConcurrency = 8
)

// Spec describes a workload. A zero field is one that the user did not name. It never holds a secret.
type Spec struct {
	Preset       string `json:"preset,omitempty"`
	API          string `json:"api,omitempty"`
	PromptTokens int    `json:"prompt_tokens,omitempty"`
	OutputTokens int    `json:"output_tokens,omitempty"`

	Rate        float64       `json:"rate,omitempty"`
	Concurrency int           `json:"concurrency,omitempty"`
	Arrival     string        `json:"arrival,omitempty"`
	Requests    int           `json:"requests,omitempty"`
	Duration    time.Duration `json:"duration,omitempty"`
	Warmup      *int          `json:"warmup,omitempty"`
	Timeout     time.Duration `json:"timeout,omitempty"`

	// Fitted is what was learned from a server. Once it is set, the requests no longer depend on the server.
	Fitted *Fitted `json:"fitted,omitempty"`
}

// Validate checks the fields against each other. Set has checked each one alone.
func (s Spec) Validate() error {
	switch {
	case s.Rate > 0 && s.Concurrency > 0:
		return errors.New("rate and concurrency exclude each other: name rate for an open loop, or concurrency for a closed one")
	case s.Requests > 0 && s.Duration > 0:
		return errors.New("requests and duration exclude each other: name one of them")
	case s.Rate*s.Duration.Seconds() > maxRequests:
		return fmt.Errorf("rate %g for %s is more than the limit of %d requests", s.Rate, s.Duration, maxRequests)
	}
	_, err := s.classes()
	return err
}

// Override returns s with every field that flags names. A flag also clears the field that it excludes.
func (s Spec) Override(flags Spec) Spec {
	if flags.Rate > 0 || flags.Concurrency > 0 {
		s.Rate, s.Concurrency = flags.Rate, flags.Concurrency
	}
	if flags.Concurrency > 0 {
		s.Arrival = ""
	}
	if flags.Requests > 0 || flags.Duration > 0 {
		s.Requests, s.Duration = flags.Requests, flags.Duration
	}
	s.Preset = cmp.Or(flags.Preset, s.Preset)
	s.API = cmp.Or(flags.API, s.API)
	s.PromptTokens = cmp.Or(flags.PromptTokens, s.PromptTokens)
	s.OutputTokens = cmp.Or(flags.OutputTokens, s.OutputTokens)
	s.Arrival = cmp.Or(flags.Arrival, s.Arrival)
	s.Warmup = cmp.Or(flags.Warmup, s.Warmup)
	s.Timeout = cmp.Or(flags.Timeout, s.Timeout)
	s.Fitted = cmp.Or(flags.Fitted, s.Fitted)
	return s
}

// HasLoad reports whether the Spec says how hard to press the server.
func (s Spec) HasLoad() bool { return s.Rate > 0 || s.Concurrency > 0 }

// HasSize reports whether the Spec says how long a run is.
func (s Spec) HasSize() bool { return s.Requests > 0 || s.Duration > 0 }

// WithDefaults fills in what a run needs and the user left open.
func (s Spec) WithDefaults() Spec {
	s.API = cmp.Or(s.API, APIChat)
	s.Timeout = cmp.Or(s.Timeout, defaultTimeout)
	if !s.HasLoad() {
		s.Concurrency = defaultConcurrency
	}
	switch {
	case s.HasSize():
	case s.Concurrency > 0:
		s.Requests = max(32, 8*s.Concurrency)
	default:
		s.Requests = max(16, int(math.Round(30*s.Rate)))
	}
	if s.Warmup == nil {
		s.Warmup = new(min(max(cmp.Or(s.Concurrency, 4), 2), 16))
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
	}
	return "load to be calibrated"
}
