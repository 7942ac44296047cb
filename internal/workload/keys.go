package workload

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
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
type Key struct {
	Name, Usage string
	set         func(value string) error
}

// into makes a setter from a field and its parser. An invalid value leaves the field as it was.
func into[T any](field *T, parse func(string) (T, error)) func(string) error {
	return func(value string) error {
		parsed, err := parse(value)
		if err == nil {
			*field = parsed
		}
		return err
	}
}

// keys returns the settings, bound to the fields of s.
func (s *Spec) keys() []Key {
	return []Key{
		{"preset", "kind of traffic: " + strings.Join(Presets(), ", ") + ", or a mixture such as chat=3,rag=1 (default chat)",
			into(&s.Preset, mixture)},
		{"language", "language of generated prompts: english, code or cjk", into(&s.Language, oneOf(slices.Sorted(maps.Keys(languages))...))},
		{"api", "API to call: chat, completions or messages (default chat)", into(&s.API, oneOf(APIChat, APICompletions, APIMessages))},
		{"prompt-tokens", "length of every prompt, by the server's count", into(&s.PromptTokens, wholeNumber(1, maxTokens))},
		{"output-tokens", "length of every answer", into(&s.OutputTokens, wholeNumber(1, maxTokens))},
		{"rate", "requests per second, in an open loop", into(&s.Rate, number(minRate, maxRate))},
		{"concurrency", "requests in flight, in a closed loop", into(&s.Concurrency, wholeNumber(1, maxConcurrency))},
		{"requests", "number of requests to measure", into(&s.Requests, wholeNumber(1, maxRequests))},
		{"duration", "how long to send requests, such as 90s", into(&s.Duration, duration)},
		{"warmup", "number of unmeasured requests sent first", into(&s.Warmup, func(value string) (*int, error) {
			n, err := wholeNumber(0, maxRequests)(value)
			return &n, err
		})},
		{"arrival", "spacing of requests at a rate: poisson, constant, gamma or trace (default poisson)", into(&s.Arrival, oneOf(Poisson, Constant, Gamma, Trace))},
		{"burstiness", "coefficient of variation of the gaps in gamma arrivals; 1 is Poisson (default 2)",
			into(&s.Burstiness, number(0.1, 5))},
		{"timeout", "time allowed for one request (default 5m)", into(&s.Timeout, duration)},
		{"models", "model names to send requests to in turn, such as LoRA adapters, separated by commas", into(&s.Models, list)},
		{"extra-body", "JSON object of fields to set in every request; null removes a field", into(&s.ExtraBody, extraBody)},
		{"header", "HTTP header to send with every request, as 'Name: value'; ${NAME} is read from the environment (repeatable)", s.addHeaders},
		{"file", "your own requests: text, JSONL, ShareGPT, an OpenAI batch, or a CSV or JSONL trace", s.setFile},
		{"columns", "the file's columns, such as time=ts,prompt-tokens=in,output-tokens=out", into(&s.Columns, columnNames)},
		{"time-unit", "unit of the file's times where they are numbers: s, ms, us, ns, or d for a spreadsheet's dates", into(&s.TimeUnit, oneOf(slices.Sorted(maps.Keys(timeUnits))...))},
		{"block-size", "tokens that each of a trace's hash IDs stands for (default: inferred)", into(&s.BlockSize, wholeNumber(1, maxTokens))},
		{"turns", "turns of the file's conversations to send: first or all (default all, but first for ShareGPT)", into(&s.Turns, oneOf(firstTurn, allTurns))},
		{"window", "part of a trace to send: busiest, first, or an offset such as 2h (default busiest)", into(&s.Window, window)},
		{"speedup", "replay a trace this many times as fast", into(&s.Speedup, number(0.0001, 1_000_000))},
	}
}

// Keys lists every key of Set.
func Keys() []Key { return new(Spec).keys() }

// Set parses one setting, from a space file or a flag. Letter case, and _ for -, do not matter in the key.
func (s *Spec) Set(key, value string) error {
	var names []string
	for _, known := range s.keys() {
		if known.Name == normalize(key) {
			if err := known.set(strings.TrimSpace(value)); err != nil {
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
	return s.setFile(nameOrFile)
}
