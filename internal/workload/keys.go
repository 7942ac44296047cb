package workload

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Limits on what Set accepts.
const (
	maxTokens      = 10_000_000
	maxRequests    = 10_000_000
	maxConcurrency = 100_000
	minRate        = 0.0001
	maxRate        = 100_000
	maxDuration    = 7 * 24 * time.Hour
)

// Key is a setting that Set takes.
type Key struct{ Name, Usage string }

type setting struct {
	Key
	set func(s *Spec, value string) error
}

// into makes a setter from a field and its parser. A refused value leaves the field as it was.
func into[T any](field func(*Spec) *T, parse func(string) (T, error)) func(*Spec, string) error {
	return func(s *Spec, value string) error {
		parsed, err := parse(value)
		if err == nil {
			*field(s) = parsed
		}
		return err
	}
}

var settings = []setting{
	{Key{"preset", "kind of traffic: " + strings.Join(Presets(), ", ") + ", or a mixture such as chat=3,rag=1 (default chat)"},
		into(func(s *Spec) *string { return &s.Preset }, mixture)},
	{Key{"language", "language of generated prompts: english, code or cjk"},
		into(func(s *Spec) *string { return &s.Language }, oneOf(slices.Sorted(maps.Keys(languages))...))},
	{Key{"api", "API to call: chat, completions or messages (default chat)"},
		into(func(s *Spec) *string { return &s.API }, oneOf(APIChat, APICompletions, APIMessages))},
	{Key{"prompt-tokens", "length of every prompt, by the server's count"},
		into(func(s *Spec) *int { return &s.PromptTokens }, wholeNumber(1, maxTokens))},
	{Key{"output-tokens", "length of every answer"},
		into(func(s *Spec) *int { return &s.OutputTokens }, wholeNumber(1, maxTokens))},
	{Key{"rate", "requests per second, in an open loop"},
		into(func(s *Spec) *float64 { return &s.Rate }, number(minRate, maxRate))},
	{Key{"concurrency", "requests in flight, in a closed loop"},
		into(func(s *Spec) *int { return &s.Concurrency }, wholeNumber(1, maxConcurrency))},
	{Key{"requests", "number of requests to measure"},
		into(func(s *Spec) *int { return &s.Requests }, wholeNumber(1, maxRequests))},
	{Key{"duration", "how long to send requests, such as 90s"},
		into(func(s *Spec) *time.Duration { return &s.Duration }, duration)},
	{Key{"warmup", "number of unmeasured requests sent first"},
		into(func(s *Spec) **int { return &s.Warmup }, func(value string) (*int, error) {
			n, err := wholeNumber(0, maxRequests)(value)
			return &n, err
		})},
	{Key{"arrival", "spacing of requests at a rate: poisson, constant, gamma or trace (default poisson)"},
		into(func(s *Spec) *string { return &s.Arrival }, oneOf(Poisson, Constant, Gamma, Trace))},
	{Key{"burstiness", "how much gamma gaps vary: their deviation over their mean, 1 being Poisson's (default 2)"},
		into(func(s *Spec) *float64 { return &s.Burstiness }, number(0.1, 5))},
	{Key{"timeout", "time allowed for one request (default 5m)"},
		into(func(s *Spec) *time.Duration { return &s.Timeout }, duration)},
	{Key{"models", "model names to send requests to in turn, such as LoRA adapters, separated by commas"},
		into(func(s *Spec) *[]string { return &s.Models }, list)},
	{Key{"extra-body", "JSON object of fields to set in every request; null removes a field"},
		into(func(s *Spec) *string { return &s.ExtraBody }, extraBody)},
	{Key{"file", "your own requests: text, JSONL, ShareGPT, an OpenAI batch, or a CSV or JSONL trace"},
		into(func(s *Spec) *string { return &s.File }, nonEmpty)},
	{Key{"columns", "the file's columns, such as time=ts,prompt-tokens=in,output-tokens=out"},
		into(func(s *Spec) *map[string]string { return &s.Columns }, columnNames)},
	{Key{"time-unit", "unit of the file's times where they are numbers: s, ms, us or ns"},
		into(func(s *Spec) *string { return &s.TimeUnit }, oneOf(slices.Sorted(maps.Keys(timeUnits))...))},
	{Key{"window", "part of a trace to send: busiest, first, or an offset such as 2h (default busiest)"},
		into(func(s *Spec) *string { return &s.Window }, window)},
	{Key{"speedup", "replay a trace this many times as fast"},
		into(func(s *Spec) *float64 { return &s.Speedup }, number(0.0001, 1_000_000))},
}

// Keys lists every key of Set.
func Keys() []Key {
	keys := make([]Key, len(settings))
	for i, s := range settings {
		keys[i] = s.Key
	}
	return keys
}

// Set parses one setting, from a space file or a flag. Letter case, and _ for -, do not matter in the key.
func (s *Spec) Set(key, value string) error {
	var names []string
	for _, known := range settings {
		if known.Name == normalize(key) {
			if err := known.set(s, strings.TrimSpace(value)); err != nil {
				return fmt.Errorf("%s: %w", known.Name, err)
			}
			return nil
		}
		names = append(names, known.Name)
	}
	return fmt.Errorf("unknown workload key %q; the keys are %s", key, strings.Join(names, ", "))
}

// Choose takes the value of --workload: a preset or a mixture if it is one, else a file.
func (s *Spec) Choose(nameOrFile string) error {
	presetErr := s.Set("preset", nameOrFile)
	if presetErr == nil {
		return nil
	}
	if _, err := os.Stat(nameOrFile); err != nil {
		return fmt.Errorf("workload %q is neither a file (%w) nor a %w", nameOrFile, errors.Unwrap(err), presetErr)
	}
	return s.Set("file", nameOrFile)
}

func normalize(name string) string {
	return strings.ReplaceAll(strings.ToLower(strings.TrimSpace(name)), "_", "-")
}

func oneOf(choices ...string) func(string) (string, error) {
	return func(value string) (string, error) {
		if name := normalize(value); slices.Contains(choices, name) {
			return name, nil
		}
		return "", fmt.Errorf("%q is not one of %s", value, strings.Join(choices, ", "))
	}
}

func number(low, high float64) func(string) (float64, error) {
	return func(value string) (float64, error) {
		x, err := strconv.ParseFloat(value, 64)
		if err != nil || math.IsNaN(x) || x < low || x > high {
			return 0, fmt.Errorf("%q is not a number from %s to %s", value,
				strconv.FormatFloat(low, 'f', -1, 64), strconv.FormatFloat(high, 'f', -1, 64))
		}
		return x, nil
	}
}

func wholeNumber(low, high int) func(string) (int, error) {
	return func(value string) (int, error) {
		x, err := number(float64(low), float64(high))(value)
		if err != nil || x != math.Trunc(x) {
			return 0, fmt.Errorf("%q is not a whole number from %d to %d", value, low, high)
		}
		return int(x), nil
	}
}

func duration(value string) (time.Duration, error) {
	d, err := time.ParseDuration(strings.ToLower(strings.ReplaceAll(value, " ", "")))
	if err != nil || d < time.Millisecond || d > maxDuration {
		return 0, fmt.Errorf("%q is not a time from 1ms to 168h with its unit, such as 30s or 5m", value)
	}
	return d, nil
}
