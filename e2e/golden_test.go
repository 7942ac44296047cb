package e2e

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// A golden file is JSON that an output must contain. The output may have more keys. "<string>", "<number>" and "<bool>"
// match any value of that type, and a list that ends in "..." matches any list that has its elements in that order.

var recordFrom = flag.String("record", "", "run this released `binary`, and write the fixtures and golden files that testdata/released lacks")

const (
	andMore = "..."
	// fixtureDir stands for the test's folder in fixtures and golden files.
	fixtureDir = "/home/user/work"
)

// proseKeys hold messages for people, which may be reworded.
var proseKeys = []string{"advice", "error", "evidence", "failure_message", "first_error", "message", "needed", "note", "notes", "notice",
	"part", "problem", "reason", "text", "warnings", "workload", "written"}

// growingKeys hold lists to which a later release may add.
var growingKeys = []string{"findings", "header", "notes", "other_findings", "remarks", "warnings"}

// noisyKeys are there or not, depending on the machine and how busy it is.
var noisyKeys = []string{"activity", "cpu_model", "descriptor_limit", "drift", "expected_end", "high", "late_p99", "limited", "load", "low", "notes",
	"physical_cores", "too_few", "warnings"}

func typeOf(value any) string {
	switch value.(type) {
	case string:
		return "<string>"
	case float64:
		return "<number>"
	case bool:
		return "<bool>"
	}
	return ""
}

// pinValues makes a golden value of an output that is the same on every run. It leaves out only the wording of messages.
func pinValues(value any) any { return pinValuesAt("", value) }

func pinValuesAt(key string, value any) any {
	switch value := value.(type) {
	case map[string]any:
		for key := range value {
			value[key] = pinValuesAt(key, value[key])
		}
	case []any:
		for i := range value {
			value[i] = pinValuesAt(key, value[i])
		}
		if slices.Contains(growingKeys, key) {
			return append(value, andMore)
		}
	case string:
		if slices.Contains(proseKeys, key) {
			return typeOf(value)
		}
	}
	return value
}

// pinShape makes a golden value of an output that differs between runs: its keys and types.
func pinShape(value any) any {
	switch value := value.(type) {
	case nil:
		return nil
	case map[string]any:
		for key := range value {
			switch {
			case slices.Contains(noisyKeys, key):
				delete(value, key)
			case slices.Contains(growingKeys, key):
				value[key] = []any{andMore}
			default:
				value[key] = pinShape(value[key])
			}
		}
		return value
	case []any:
		if len(value) == 0 {
			return []any{andMore}
		}
		return []any{pinShape(value[0]), andMore}
	}
	return typeOf(value)
}

// mismatches lists what a golden value has and an output lacks.
func mismatches(path string, want, got any) (found []string) {
	switch want := want.(type) {
	case map[string]any:
		if got, ok := got.(map[string]any); ok {
			for _, key := range slices.Sorted(maps.Keys(want)) {
				if value, ok := got[key]; ok {
					found = append(found, mismatches(path+"."+key, want[key], value)...)
				} else {
					found = append(found, path+"."+key+" is missing")
				}
			}
			return found
		}
	case []any:
		if got, ok := got.([]any); ok {
			return listMismatches(path, want, got)
		}
	case float64:
		// Processors round derived figures differently.
		if got, ok := got.(float64); ok && math.Abs(got-want) <= 1e-9*math.Abs(want) {
			return nil
		}
	default:
		if want == got || want != "" && want == typeOf(got) {
			return nil
		}
	}
	return []string{fmt.Sprintf("%s is %.200s, want %.200s", path, compactJSON(got), compactJSON(want))}
}

func listMismatches(path string, want, got []any) (found []string) {
	if len(want) > 0 && want[len(want)-1] == andMore {
		for _, element := range want[:len(want)-1] {
			i := slices.IndexFunc(got, func(candidate any) bool { return mismatches("", element, candidate) == nil })
			if i < 0 && len(got) > 0 {
				return mismatches(path+"[]", element, got[0])
			} else if i < 0 {
				return []string{fmt.Sprintf("%s lacks %.200s", path, compactJSON(element))}
			}
			got = got[i+1:]
		}
		return nil
	}
	if len(got) != len(want) {
		return []string{fmt.Sprintf("%s has %d elements, want %d: %.400s", path, len(got), len(want), compactJSON(got))}
	}
	for i := range want {
		found = append(found, mismatches(fmt.Sprintf("%s[%d]", path, i), want[i], got[i])...)
	}
	return found
}

func compactJSON(value any) string {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	must(0, encoder.Encode(value))
	return strings.TrimSpace(text.String())
}

// foldedJSON puts what is short or deeply nested on one line, so that golden files are small and their diffs readable.
func foldedJSON(value any, indent string) string {
	text := compactJSON(value)
	if len(text) <= 160 || len(indent) == 3 {
		return text
	}
	var lines []string
	switch value := value.(type) {
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			lines = append(lines, indent+" "+compactJSON(key)+": "+foldedJSON(value[key], indent+" "))
		}
	case []any:
		for _, element := range value {
			lines = append(lines, indent+" "+foldedJSON(element, indent+" "))
		}
	default:
		return text
	}
	return text[:1] + "\n" + strings.Join(lines, ",\n") + "\n" + indent + text[len(text)-1:]
}

func parseJSON(t testing.TB, text string) (value any) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%v in:\n%s", err, text)
	}
	return value
}

func writeFile(t testing.TB, path, content string) {
	t.Helper()
	check(t, os.MkdirAll(filepath.Dir(path), 0o755))
	check(t, os.WriteFile(path, []byte(content), 0o600))
}

func expectMatch(t testing.TB, name string, want, got any) {
	t.Helper()
	if found := mismatches("", want, got); found != nil {
		t.Errorf("%s: %d mismatches:\n%s", name, len(found), strings.Join(found[:min(len(found), 10)], "\n"))
	}
}

// expectGolden compares an output with a golden file. With -record, pin makes the file if it is missing.
func (u *user) expectGolden(path string, output any, pin func(any) any) {
	u.Helper()
	text := strings.ReplaceAll(compactJSON(output), u.dir, fixtureDir)
	if _, err := os.Stat(path); err != nil && *recordFrom != "" {
		writeFile(u, path, foldedJSON(pin(parseJSON(u, text)), "")+"\n")
	}
	golden, err := os.ReadFile(path)
	check(u, err)
	expectMatch(u, path, parseJSON(u, string(golden)), parseJSON(u, text))
}

func TestGoldenFilesAllowOnlyAdditions(t *testing.T) {
	t.Parallel()
	const released = `{"state":"ok","n":1,"argv":["a","b"],"lossy":null,"role":"","message":"old words","findings":[{"code":"x"},{"code":"y"}]}`
	for _, c := range []struct {
		old, new      string
		values, shape bool // whether each kind of golden file still matches
	}{
		{`"n":1`, `"n":1,"new":2`, true, true},
		{`old words`, `new words`, true, true},
		{`{"code":"y"}`, `{"code":"new"},{"code":"y","new":1}`, true, true},
		{`"n":1`, `"n":1.001`, false, true},
		{`"ok"`, `"done"`, false, true},
		{`"b"`, `"b","c"`, false, true},
		{`"a","b"`, `"b","a"`, false, true},
		{`,{"code":"y"}`, ``, false, true},
		{`"n":1,`, ``, false, false},
		{`"n":1`, `"count":1`, false, false},
		{`"n":1`, `"n":"1"`, false, false},
		{`"old words"`, `["old words"]`, false, false},
		{`["a","b"]`, `"a b"`, false, false},
		{`["a","b"]`, `[]`, false, false},
		{`"lossy":null,`, ``, false, false},
		{`"role":""`, `"role":{}`, false, false},
	} {
		got := parseJSON(t, strings.Replace(released, c.old, c.new, 1))
		values, shape := mismatches("", pinValues(parseJSON(t, released)), got), mismatches("", pinShape(parseJSON(t, released)), got)
		if (values == nil) != c.values || (shape == nil) != c.shape {
			t.Errorf("%s to %s: values %q, shape %q", c.old, c.new, values, shape)
		}
	}
}
