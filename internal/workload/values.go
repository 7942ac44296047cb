package workload

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

const (
	busiestWindow     = "busiest"
	firstTurn         = "first"
	allTurns          = "all"
	maxExtraBodyBytes = 64 << 10
)

func nonEmpty(value string) (string, error) {
	if value == "" {
		return "", errors.New("the value is empty")
	}
	return value, nil
}

// list reads a,b or a JSON array.
func list(value string) ([]string, error) {
	items := strings.Split(value, ",")
	if strings.HasPrefix(value, "[") {
		if items = nil; json.Unmarshal([]byte(value), &items) != nil {
			return nil, fmt.Errorf("%s is not a list of names", value)
		}
	}
	for i := range items {
		items[i] = strings.TrimSpace(items[i])
	}
	if len(items) == 0 || slices.Contains(items, "") {
		return nil, fmt.Errorf("%q has an empty name", value)
	}
	return items, nil
}

// pairs reads a=1,b=2, a:1,b:2, a list or a JSON object. Every key must be one of choices, and appear once.
func pairs(value string, choices []string) (map[string]string, error) {
	var items []string
	var err error
	if strings.HasPrefix(value, "{") && json.Valid([]byte(value)) {
		gjson.Parse(value).ForEach(func(k, v gjson.Result) bool { items = append(items, k.Str+"="+v.String()); return true })
	} else if value != "" {
		items, err = list(value)
	}
	if err != nil {
		return nil, err
	}
	if len(items) == 0 {
		return nil, fmt.Errorf("the value is empty; choose from %s", strings.Join(choices, ", "))
	}
	found := map[string]string{}
	for _, item := range items {
		key, rest := item, ""
		if i := strings.IndexAny(item, "=:"); i >= 0 {
			key, rest = item[:i], item[i+1:]
		}
		if key, err = oneOf(choices...)(key); err != nil {
			return nil, err
		}
		if _, repeated := found[key]; repeated {
			return nil, fmt.Errorf("%s is listed twice", key)
		}
		found[key] = strings.TrimSpace(rest)
	}
	return found, nil
}

// weights reads a preset's name, or several with their weights.
func weights(value string) (map[string]float64, error) {
	texts, err := pairs(value, Presets())
	if err != nil {
		return nil, err
	}
	found := map[string]float64{}
	for name, text := range texts {
		if found[name] = 1; text != "" {
			if found[name], err = number(0.0001, 1_000_000)(strings.TrimSuffix(text, "%")); err != nil {
				return nil, fmt.Errorf("the weight of %s: %w", name, err)
			}
		}
	}
	return found, nil
}

// mixture gives every spelling of a mixture the same text, so that a resumed study sees no change.
func mixture(value string) (string, error) {
	found, err := weights(value)
	if err != nil {
		return "", err
	}
	parts := slices.Sorted(maps.Keys(found))
	if len(parts) > 1 {
		for i, name := range parts {
			parts[i] += "=" + strconv.FormatFloat(found[name], 'f', -1, 64)
		}
	}
	return strings.Join(parts, ","), nil
}

func columnNames(value string) (map[string]string, error) {
	names, err := pairs(value, roleNames[:namedRoles])
	for role, name := range names {
		if name == "" {
			return nil, fmt.Errorf("%s has no column name: write %s=NAME", role, role)
		}
	}
	return names, err
}

func extraBody(value string) (string, error) {
	if len(value) > maxExtraBodyBytes {
		return "", fmt.Errorf("it is larger than the limit of %d KiB", maxExtraBodyBytes>>10)
	}
	var fields map[string]json.RawMessage
	if json.Unmarshal([]byte(value), &fields) != nil || fields == nil {
		return "", errors.New(`it is not a JSON object, such as {"temperature": 0}`) // the value is not quoted, as it may hold a secret
	}
	for field, key := range map[string]string{
		"model": "models", "max_tokens": "output-tokens", "max_completion_tokens": "output-tokens", "prompt": "file", "messages": "file",
	} {
		if _, present := fields[field]; present {
			return "", fmt.Errorf("%s is set by the load test: use the key %s", field, key)
		}
	}
	canonical, err := json.Marshal(fields)
	return string(canonical), err
}

func window(value string) (string, error) {
	switch value = strings.ToLower(strings.ReplaceAll(value, " ", "")); value {
	case busiestWindow:
		return value, nil
	case "first":
		value = "0"
	}
	offset, err := time.ParseDuration(value)
	if err != nil || offset < 0 {
		return "", fmt.Errorf("%q is not busiest, first, or an offset from the first request such as 2h", value)
	}
	return offset.String(), nil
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
