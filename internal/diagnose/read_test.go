package diagnose

import (
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"

	"autotune/internal/record"
	_ "autotune/internal/seeded"
)

func prefixed(prefix string) func(string) string {
	return func(line string) string { return prefix + line }
}

func inJSON(key string, value func(string) any) func(string) string {
	return func(line string) string {
		encoded, _ := json.Marshal(map[string]any{key: value(line), "time": "2026-03-09T14:02:11Z"})
		return string(encoded)
	}
}

func coloured(escape string) func(string) string {
	return strings.NewReplacer("(APIServer pid=41)", escape+"[1;36m(APIServer pid=41)"+escape+"[0;0m", "INFO", escape+"[32mINFO"+escape+"[0m").Replace
}

var (
	colours    = map[string]func(string) string{"none": prefixed(""), "terminal": coloured("\x1b"), "syslog": coloured("#033"), "lost escape": coloured("")}
	collectors = map[string]func(string) string{
		"none": prefixed(""), "journald": prefixed("Mar 09 14:02:11 box llm[977]: "), "journald iso": prefixed("2026-03-09T14:02:11+0100 box llm[977]: "),
		"compose": prefixed("llm-1  | "), "cri": prefixed("2026-03-09T14:02:11.123456789Z stderr F "), "kubectl": prefixed("[pod/llm-0/server] 2026-03-09T14:02:11.1Z "),
	}
	jsonCollectors = map[string]func(string) string{
		"docker": inJSON("log", func(line string) any { return line + "\n" }),
		"journald": inJSON("MESSAGE", func(line string) any {
			var numbers []int
			for _, b := range []byte(line) {
				numbers = append(numbers, int(b))
			}
			return numbers
		}),
	}
	encodings = map[string]func(string) string{
		"plain": prefixed(""), "bom": prefixed("\ufeff"),
		"utf-16":        inUTF16(unicode.LittleEndian, unicode.UseBOM),
		"utf-16 no bom": inUTF16(unicode.BigEndian, unicode.IgnoreBOM),
		"gzip": func(text string) string {
			var zipped strings.Builder
			w := gzip.NewWriter(&zipped)
			_, _ = io.WriteString(w, text)
			w.Close()
			return zipped.String()
		},
	}
)

func inUTF16(order unicode.Endianness, bom unicode.BOMPolicy) func(string) string {
	return func(text string) string {
		encoded, _ := unicode.UTF16(order, bom).NewEncoder().String(text)
		return encoded
	}
}

func TestFindingsDoNotDependOnHowALogWasCollected(t *testing.T) {
	logs := []string{stalledAgents, schedulerCrash, memoryCrash, uselessDrafts, healthyLife}
	rapid.Check(t, func(t *rapid.T) {
		choose := func(name string, ways map[string]func(string) string) func(string) string {
			return ways[rapid.SampledFrom(slices.Sorted(maps.Keys(ways))).Draw(t, name)]
		}
		original := logs[rapid.IntRange(0, len(logs)-1).Draw(t, "log")]
		colour, collect, breaks := choose("colours", colours), choose("collector", collectors), []string{"\n", "\r\n", "\r", " ", "<br>"}
		if rapid.IntRange(0, 3).Draw(t, "json") == 0 {
			collect, breaks = choose("json collector", jsonCollectors), breaks[:2]
		}
		var lines []string
		for line := range strings.Lines(original) {
			lines = append(lines, collect(colour(strings.TrimSuffix(line, "\n"))))
		}
		pasted := choose("encoding", encodings)(strings.Join(lines, rapid.SampledFrom(breaks).Draw(t, "line break")))
		if diff := cmp.Diff(findingsIn(t, original), findingsIn(t, pasted)); diff != "" {
			t.Fatal(diff)
		}
	})
}

func TestLinesWithoutStampsOrBreaks(t *testing.T) {
	bare := strings.NewReplacer("(APIServer pid=41) INFO 03-09 14:02:11 [loggers.py:335] Engine 000: ", "", "\n", "").Replace(stalledAgents)
	expectFindings(t, findingsIn(t, bare), "prefill-starves-decode kv-pressure prefix-cache-thrash")
	usage := "usage: launch_server.py " + strings.Repeat("[--flag VALUE] ", 900) + "launch_server.py: error: argument --tp: invalid choice: 'x'"
	expectFindings(t, findingsIn(t, usage), record.BadFlag, "invalid choice: 'x'")
}

func TestFragmentsOfLogsAreReadSafely(t *testing.T) {
	all := stalledAgents + schedulerCrash + memoryCrash + uselessDrafts + healthyLife + oldStart + `{"log":[1]} İK 0.00.008.182 I request: POST / offloaded / layers to GPU draft acceptance (`
	rapid.Check(t, func(t *rapid.T) {
		var text strings.Builder
		for _, from := range rapid.SliceOfN(rapid.IntRange(0, len(all)), 0, 60).Draw(t, "starts") {
			text.WriteString(all[from:min(from+rapid.IntRange(0, 200).Draw(t, "length"), len(all))])
		}
		for _, finding := range findingsIn(t, strings.ReplaceAll(text.String(), "\n", rapid.SampledFrom([]string{"\n", ""}).Draw(t, "break"))) {
			if finding.Evidence == "" || finding.Advice == "" || len(finding.Evidence) > 5*maxQuoteRunes {
				t.Fatalf("%+v", finding)
			}
		}
	})
}

func TestABinaryFileIsRefused(t *testing.T) {
	if _, err := ReadLog(context.Background(), strings.NewReader(strings.Repeat("GGUF\x03\x00\x00\x00\x01\x02", 99))); !errors.Is(err, ErrNotText) {
		t.Errorf("got %v", err)
	}
	expectFindings(t, findingsIn(t, strings.Repeat("\x00", 4000)+uselessDrafts), record.SpeculationIneffective)
}

func repeated(text string, bytes int) io.Reader {
	block := strings.Repeat(text, 1<<18/len(text))
	parts := make([]io.Reader, bytes/len(block))
	for i := range parts {
		parts[i] = strings.NewReader(block)
	}
	return io.MultiReader(parts...)
}

// heapGauge is an empty reader that notes how much is kept when its turn comes.
type heapGauge struct{ bytes uint64 }

func (g *heapGauge) Read([]byte) (int, error) {
	var memory runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&memory)
	g.bytes = memory.HeapAlloc
	return 0, io.EOF
}

func TestMemoryDoesNotGrowWithTheLog(t *testing.T) {
	for _, lineBreak := range []string{"\n", " "} {
		var early, late heapGauge
		filler := strings.ReplaceAll(steady, "\n", lineBreak)
		source := io.MultiReader(repeated(filler, 1<<20), &early, repeated(filler, 16<<20), &late, strings.NewReader(strings.ReplaceAll(stalledAgents, "\n", lineBreak)))
		log, err := ReadLog(context.Background(), source)
		if err != nil || late.bytes > early.bytes+2<<20 {
			t.Fatalf("the heap went from %d to %d bytes: %v", early.bytes, late.bytes, err)
		}
		expectFindings(t, log.Findings(), "prefill-starves-decode kv-pressure prefix-cache-thrash")
	}
}

func BenchmarkReadLog(b *testing.B) {
	const size = 32 << 20
	journal := ""
	for line := range strings.Lines(stalledAgents) {
		journal += collectors["journald"](colours["terminal"](line))
	}
	for name, text := range map[string]string{
		"statistics": stalledAgents, "journald": journal, "one-line": strings.ReplaceAll(stalledAgents, "\n", " "), "crashes": memoryCrash,
	} {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(size)
			for b.Loop() {
				if _, err := ReadLog(context.Background(), repeated(text, size)); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
