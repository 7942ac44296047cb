package serverlog

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"autotune/internal/record"
)

// toy is the log of a made-up engine. Those of the real ones are tested in the packages engine and diagnose.
var toy = Format{
	Engine: "toy", Hints: []string{"toy/"},
	Stamp: Stamp{Shape: "@00h00 "}, Prefix: `@\d\dh\d\d `,
	RequestLogs: []string{"asked: "},
	Messages:    []Message{{"busy=", Statistics, func(e *Event) { e.Running, e.KVUsage = Number(e.Text, "busy="), Percent(e.Text, "kv=") }}},
	Details:     []Detail{SettingIn("lanes", "lanes", `(\d+) lanes`)},
	Symptoms:    map[record.Symptom][]string{record.CacheFull: {"pool out of memory"}},
	Exits:       map[ExitCause][]string{Crashed: {"giving up"}},
	Relays:      []string{"a child failed"},
}

func TestEventsOfAMadeUpEngine(t *testing.T) {
	for log, want := range map[string][]string{
		"@10h00 busy=3 kv=50%":                           {"3 running, 0.5"},
		`{"log":"@10h00 busy=3 kv=50% @10h01 busy=4\n"}`: {"3 running, 0.5", "4 running, -1"},
		"@10h00 using 8 lanes":                           {"lanes=8"},
		"in toy/main.py\nin toy/main.py":                 {"hint toy"},
		"busy=1\nin toy/main.py":                         {"1 running, -1"},
		"@10h00 asked: why busy=3 and out of memory?":    nil,
		"WARNING: out of memory":                         nil,
		"box  | @10h00 pool out of memory, giving up":    {"cache-full, crashed true: pool out of memory, giving up"},
		"CUDA out of memory":                             {"memory-full, crashed false: CUDA out of memory"},
	} {
		var got []string
		parser := NewParser(toy)
		parser.Settings = true
		parser.Parse(log, func(e *Event) {
			switch {
			case e.Kind == Statistics:
				got = append(got, fmt.Sprint(e.Running, " running, ", e.KVUsage))
			case e.Kind == Setting:
				got = append(got, e.Flag+"="+e.Value)
			case e.Kind == EngineHint:
				got = append(got, "hint "+e.Format.Engine)
			case e.Fault != nil:
				got = append(got, fmt.Sprintf("%s, crashed %t: %s", e.Fault.Symptom, e.Fault.Exit == Crashed, e.Fault.Line))
			}
		})
		if !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", log, got, want)
		}
	}
}

func TestCauseIsTheFirstLineOfTheHighestRank(t *testing.T) {
	lines := []string{"ValueError: first", "KeyError: second", "loading failed", "RuntimeError: a child failed", "bye"}
	parser := NewParser(toy)
	for from, want := range lines {
		var finder CauseFinder
		for line := range strings.Lines("hello\n" + strings.Join(lines[from:], "\n")) {
			finder.Add(parser.Classify("@10h00 " + strings.TrimSpace(line)))
		}
		if got, isError := finder.Cause(); got.Line != want || isError != (want != "bye") {
			t.Errorf("got %q, %t; want %q", got.Line, isError, want)
		}
	}
}
