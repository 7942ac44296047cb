package workload

import (
	"fmt"
	"math"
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
	{Key{"preset", "kind of traffic: " + strings.Join(Presets(), ", ") + " (default chat)"},
		into(func(s *Spec) *string { return &s.Preset }, oneOf(Presets()...))},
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
	{Key{"arrival", "spacing of requests at a rate: poisson, constant or gamma (default poisson)"},
		into(func(s *Spec) *string { return &s.Arrival }, oneOf(Poisson, Constant, Gamma))},
	{Key{"timeout", "time allowed for one request (default 5m)"},
		into(func(s *Spec) *time.Duration { return &s.Timeout }, duration)},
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
