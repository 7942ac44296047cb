package workload

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"
)

// fileSpec writes a workload file and returns a Spec for it.
func fileSpec(t testing.TB, name, content, settings string) Spec {
	t.Helper()
	spec := specOf(t, settings)
	spec.File = filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(spec.File, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return spec
}

// digest shows each request of a workload as "time prompt output".
func digest(w Workload) (lines []string) {
	for _, e := range w.entries {
		prompt := fmt.Sprint(e.promptTokens)
		if e.messages != nil {
			prompt = Request{Messages: e.messages}.flattened()
		}
		lines = append(lines, fmt.Sprint((e.at-w.entries[0].at).Round(time.Microsecond), " ", prompt, " ", e.outputTokens))
	}
	return lines
}

var twoRows = []string{"0s 1200 10", "1.5s 30 7"}

var formats = []struct {
	name, settings, content string
	want                    []string
}{
	{"text", "", "Où est la gare?\n\n  Text, question\n", []string{"0s Où est la gare? 0", "0s Text, question 0"}},
	{"prompts", "", `{"prompt":"a\nb","max_tokens":9}` + "\n\n" + `{"Text":"c"}` + "\n", []string{"0s a\nb 9", "0s c 0"}},
	{"strings", "", "[\n\"a\",\n\"b\"]", []string{"0s a 0", "0s b 0"}},
	{"table of prompts", "", "id,prompt\n1,\"a, b\"\n", []string{"0s a, b 0"}},
	{"chats", "", `{"messages":[{"role":"system","content":"s"},{"role":"user","content":[{"type":"text","text":"u"}]},{"role":"assistant","content":"12345678"}]}`,
		[]string{"0s s\n\nu 2"}},
	{"ShareGPT", "", `[{"id":"1","conversations":[]},
		{"id":"2","conversations":[{"from":"gpt","value":"x"},{"from":"human","value":"hi"},{"from":"gpt","value":"你好吗"},{"from":"human","value":"more"}]}]`,
		[]string{"0s hi 3"}},
	{"batch", "", `{"custom_id":"1","method":"POST","url":"/v1/chat/completions","body":{"model":"m","messages":[{"role":"user","content":"hi"}],"max_completion_tokens":5}}
		{"custom_id":"2","method":"POST","url":"/v1/completions","body":{"prompt":"yo"}}`, []string{"0s hi 5", "0s yo 0"}},
	{"Azure", "", "TIMESTAMP,ContextTokens,GeneratedTokens\n2023-11-16 23:59:59.5000000,1200,10\n2023-11-17 00:00:01.0000000,30,7\n", twoRows},
	{"BurstGPT", "", "Timestamp,Session ID,Model,Request tokens,Response tokens,Log Type\n5,a,GPT,1200,10,API log\n6,a,GPT,9,0,API log\n6.5,,GPT,30,7,API log\n", twoRows},
	{"Mooncake", "", `{"timestamp":0,"input_length":1200,"output_length":10,"hash_ids":[0,1,2]}
		{"timestamp":1500,"input_length":30,"output_length":7,"hash_ids":[0]}`, twoRows},
	{"spreadsheet", "", "Requests, March\n\ntimestamp; Prompt Tokens; output tokens;\n7,5;30;7.0;\n;;;\n6;1 200;10;\n", twoRows},
	{"empty cells", "", "time,prompt_tokens,output_tokens\n0,1200,10\n1,,3\n,4,4\n1,5,NA\n1.5,30,7\n2,9", twoRows},
	{"omitted fields", "", `{"time":0,"prompt_tokens":1200,"output_tokens":10}{"time":1,"output_tokens":1}{"time":1.5,"prompt_tokens":30,"output_tokens":7}`, twoRows},
	{"Excel's dates", "", "Timestamp,Request tokens,Response tokens\n46000.5,1200,10\n46000.500017361111111,30,7\n", twoRows},
	{"Alpaca", "", `[{"instruction":"a","input":"b","output":"12345678","system":"s","text":"a b 12345678"},{"instruction":"c","input":"","history":[["q","r"]]}]`,
		[]string{"0s s\n\na\n\nb 2", "0s q\n\nr\n\nc 0"}},
	{"a context", "", "question,context\nq,c\nq of c,c\n", []string{"0s q\n\nc 0", "0s q of c 0"}},
	{"several inputs", "", `{"instruction":"is 12 even","input":1,"context":"c","question":"q"}`, []string{"0s is 12 even\n\n1\n\nc\n\nq 0"}},
	{"Responses API", "", `{"instructions":"s","max_output_tokens":4,"input":[{"role":"user","content":"u"},
		{"type":"function_call","call_id":"1","name":"f","arguments":"{}"},{"type":"function_call_output","call_id":"1","output":"r"}]}`, []string{"0s s\n\nu\n\n\nf{}\n\nr 4"}},
	{"SageMaker", "", `{"captureData":{"endpointInput":{"data":"{\"prompt\":\"a\"}"}},"eventMetadata":{"inferenceTime":"2026-01-01T00:00:00Z"}}
		{"captureData":{"endpointInput":{"data":"eyJwcm9tcHQiOiJiIn0="}},"eventMetadata":{"inferenceTime":"2026-01-01T00:00:02Z"}}`, []string{"0s a 0", "2s b 0"}},
	{"messages as attributes", "", `{"attributes":{"gen_ai.prompt.10.content":"u","gen_ai.prompt.2.role":"system","gen_ai.prompt.2.content":"s"}}
		{"span_id":"1","attributes":{"llm.input_messages.0.message.content":"v"}}`, []string{"0s s\n\nu 0", "0s v 0"}},
	{"GuideLLM's other names", "", `{"conversation":"a"}{"turn_0":"b"}`, []string{"0s a 0", "0s b 0"}},
	{"labels of a trace", "", "arrived_at,conversation,num_prefill_tokens,num_decode_tokens\n0,x,1200,10\n1.5,y,30,7\n", twoRows},
	{"messages as the prompt", "", `{"prompt":[{"role":"user","content":"u"}],"completion":[{"role":"assistant","content":"12345678"}]}`, []string{"0s u 2"}},
	{"GuideLLM", "", `{"version":"1","data":[{"prefix":"s","content":"a","output_tokens_count":5}]}`, []string{"0s s\n\na 5"}},
	{"GuideLLM's trace", "", `{"timestamp":880.0,"input_length":1200,"output_length":10}{"timestamp":881.5,"input_length":30,"output_length":7}`, twoRows},
	{"WEKA", "", `{"id":"a","requests":[{"t":0,"in":1200,"out":10},{"t":1,"type":"subagent","requests":[{"t":0.5,"in":30,"out":7}]}]}`, twoRows},
	{"AIPerf", "", `{"timestamp":0,"texts":["a","b"],"output_length":4}{"timestamp":1500,"text_input":"c"}{"timestamp":1500,"payload":{"prompt":"d"}}`,
		[]string{"0s a\nb 4", "1.5s c 0", "1.5s d 0"}},
	{"LiteLLM", "", `[{"call_type":"acompletion","startTime":1790000000,"prompt_tokens":1200,"completion_tokens":10,"messages":{},"response":{"id":"x"}},
		{"call_type":"aembedding","startTime":1790000001,"prompt_tokens":5,"completion_tokens":1},
		{"call_type":"acompletion","startTime":1790000001,"prompt_tokens":5,"completion_tokens":1,"cache_hit":"True"},
		{"call_type":"acompletion","startTime":1790000001.5,"prompt_tokens":30,"completion_tokens":7,"messages":[{"role":"user","content":"redacted-by-litellm"}]},
		{"call_type":"acompletion","startTime":1790000002,"prompt_tokens":9,"completion_tokens":3,"messages":"{}",
			"proxy_server_request":{"messages":[{"role":"user","content":"u"}],"max_tokens":99}}]`, append(twoRows[:2:2], "2s u 3")},
	{"OTLP", "", `{"resourceSpans":[{"resource":{},"scopeSpans":[{"spans":[{"spanId":"1","startTimeUnixNano":"1790000000000000000","name":"GET"},
		{"startTimeUnixNano":"1790000001000000000","attributes":[{"key":"gen_ai.usage.input_tokens","value":{"intValue":"1200"}},{"key":"gen_ai.usage.output_tokens","value":{"intValue":10}}]}]}]}]}
		{"resourceSpans":[{"scopeSpans":[{"spans":[
		{"startTimeUnixNano":"1790000002000000000","attributes":[{"key":"gen_ai.operation.name","value":{"stringValue":"invoke_agent"}},{"key":"gen_ai.usage.input_tokens","value":{"intValue":"9"}}]},
		{"startTimeUnixNano":"1790000002500000000","attributes":[{"key":"gen_ai.usage.prompt_tokens","value":{"intValue":"30"}},{"key":"gen_ai.usage.completion_tokens","value":{"intValue":"7"}}]}]}]}]}`, twoRows},
	{"a span's messages", "", `{"context":{"span_id":"1"},"attributes":{"gen_ai.system_instructions":"[{\"type\":\"text\",\"content\":\"s\"}]",
		"gen_ai.input.messages":[{"role":"user","parts":[{"type":"text","content":"u"}]}],"gen_ai.usage.output_tokens":6}}`, []string{"0s s\n\nu 6"}},
	{"spans in a table", "", "Timestamp,SpanAttributes\n" + `0,"{""gen_ai.usage.input_tokens"":""1200"",""gen_ai.usage.output_tokens"":""10""}"` + "\n" +
		`1.5,"{""gen_ai.usage.input_tokens"":""30"",""gen_ai.usage.output_tokens"":""7""}"`, twoRows},
	{"named keys with dots", "columns=time=at,prompt-tokens=a.b.n.in,output-tokens=a.b.n.out",
		`{"at":0,"a":{"b":{"n.in":1200,"n.out":10}},"prompt":"x"}{"at":1.5,"a":{"b.n":{"in":30,"out":7}},"messages":{}}`, twoRows},
	{"named columns", "columns=time=at,prompt-tokens=input,output-tokens=out time-unit=us", "at\tinput\tout\n0\t1200\t10\n1500000\t30\t7\n", twoRows},
	{"named fields", "columns=time=ts,prompt-tokens=usage.in,output-tokens=usage.out",
		`{"ts":1700000000000,"usage":{"in":1200,"out":10}}` + "\n" + `{"ts":"2023-11-14T23:13:21.5+01:00","usage":{"in":"30","out":7}}`, twoRows},
}

func utf16(order unicode.Endianness, mark unicode.BOMPolicy) func(string) string {
	return func(text string) string {
		encoded, _ := unicode.UTF16(order, mark).NewEncoder().String(text)
		return encoded
	}
}

var savedAs = map[string]func(string) string{
	"clean":             func(text string) string { return text },
	"CRLF":              strings.NewReplacer("\n", "\r\n").Replace,
	"CR":                strings.NewReplacer("\n", "\r").Replace,
	"BOM":               func(text string) string { return "\ufeff" + text },
	"Windows-1252":      strings.NewReplacer("ù", "\xf9").Replace,
	"UTF-16":            utf16(unicode.LittleEndian, unicode.UseBOM),
	"UTF-16BE, no mark": utf16(unicode.BigEndian, unicode.IgnoreBOM),
	"gzip": func(text string) string {
		var zipped bytes.Buffer
		w := gzip.NewWriter(&zipped)
		_, _ = w.Write([]byte(text))
		_ = w.Close()
		return zipped.String()
	},
}

func TestEveryFormatIsRecognisedByItsContent(t *testing.T) {
	for _, format := range formats {
		for way, save := range savedAs {
			t.Run(format.name+"/"+way, func(t *testing.T) {
				if diff := cmp.Diff(format.want, digest(mustOpen(t, fileSpec(t, "data", save(format.content), format.settings)))); diff != "" {
					t.Error(diff)
				}
			})
		}
	}
}

func TestBadFilesNameTheLineAndTheCause(t *testing.T) {
	const header, good = "time,prompt_tokens,output_tokens\n", `{"prompt":"a"}` + "\n"
	huge := strings.Repeat("x", maxRecordBytes+2*sniffBytes)
	for _, tc := range []struct{ content, settings, want string }{
		{"", "", "data: the file has no requests"},
		{header, "", "data: the file has no requests"},
		{"PK\x03\x04\x00\x00", "", "data: it is not text"},
		{"Title\n" + header + "1,2,3\n2,many,3\n", "", `data:4: prompt_tokens: "many" is not a whole number`},
		{header + "1,2,-3\n", "", `data:2: output_tokens: "-3"`},
		{header + "1,2\n", "", "data:2: output_tokens is empty"},
		{header + "1,1,200,3\n", "", "data:2: the row has 4 fields"},
		{header + "01/02/2024 10:00:00,2,3\n", "", `data:2: time: "01/02/2024 10:00:00" is not a time`},
		{header + "Inf,2,3\n", "", `data:2: time: "Inf"`},
		{header + "1,2,3\n\"1,2,3\n", "", "data:3: extraneous or missing \""},
		{header + "1,2,3\n", "window=1h", "there are no requests in the window"},
		{"at,in,out\n1,2,3\n4,5,6\n", "", `data:1: none of ["at" "in" "out"]`},
		{"at,in,out\n1,2,3\n", "columns=prompt-tokens=inn", `data:1: there is no column "inn"`},
		{good + good + `{"prompt":}` + "\n" + good, "", "data:3: the record that starts here is not valid JSON"},
		{good + `{"prompt":"a`, "", "data:2: the file ends in the middle"},
		{"[\n" + good + ",\n{\n\"id\":1}]", "", `data:4: none of ["id"]`},
		{"[" + good, "", "the file ends in the middle"},
		{good + good + `{"prompt":"a","time":3}`, "", "data: a time is given for 1 of 3 requests"},
		{`{"url":"/v1/embeddings","body":{"input":"a"}}`, "", `data:1: url: "/v1/embeddings" generates no text`},
		{`{"messages":[{"content":"a"}]}`, "", "data:1: message 1 has no role"},
		{`{"conversations":[{"from":"Mensch","value":"a"}]}`, "", `data:1: the conversation has no turn from human, but one from "mensch"`},
		{`{"messages":[{"role":"user","content":null}]}`, "", "the file has no requests"},
		{"a\n\xc4\xe3\xba\xc3\n", "", "data:2: the text is neither UTF-8"},                          // GBK
		{"id,prompt\n1,\xc3\xe4\xe5 \xe2\xee\xea\xe7\xe0\xeb\n", "", "data:2: the text is neither"}, // Windows-1251
		{"{\"prompt\":\"\x83A\x83C\"}", "", "data:1: the text is neither"},                          // Shift JIS
		{"bu\xb3ki\n", "", "data:1: the text is neither"},                                           // Windows-1250
		{"p\xf8\xedrod\xec\n", "", "data:1: the text is neither"},                                   // Czech, whose letters Windows-1252 has too
		{"`O\x16N\xf7\x8b", "", "data:1: the text is neither"},                                      // UTF-16 with no mark and no ASCII
		{"version https://git-lfs.github.com/spec/v1\nsize 9\n", "", "data: it is a Git LFS pointer"},
		{"é and \xe9\n", "", "data:1: the text is neither"},
		{`{"prompt":["a","b"]}`, "", "data:1: prompt is a list"},
		{`{"input":{"q":"a"}}`, "", "is not text; specify the columns"},
		{`{"dialog":[{"role":"user","content":"a"}]}`, "", `data:1: none of ["dialog"]`},
		{`{"spanId":"1","name":"GET"}`, "", "data:1: the record has neither a prompt nor token counts"},
		{"PAR1\x15\x00 cut off", "", "data: it cannot be read as Parquet"},
		{good, "speedup=2", "need a column of times"},
		{"a\n" + huge, "", "data:2: the record is larger than the limit of 16 MiB"},
		{header + huge, "", "data:2: the record is larger"},
		{good + `{"prompt":"` + huge + `"}`, "", "data:2: the record is larger"},
	} {
		if _, err := Open(fileSpec(t, "data", tc.content, tc.settings)); err == nil || !strings.Contains(err.Error(), tc.want) {
			t.Errorf("%.60q: error %v, want %q", tc.content, err, tc.want)
		}
	}
}

func TestDamagedFilesNeverPanic(t *testing.T) {
	spec := fileSpec(t, "data", "", "")
	rapid.Check(t, func(t *rapid.T) {
		content := []byte(rapid.SampledFrom(formats).Draw(t, "format").content)
		for range 3 {
			content[rapid.IntRange(0, len(content)-1).Draw(t, "at")] = rapid.SampledFrom([]byte("\n\",{}[]:0-e \xff")).Draw(t, "byte")
		}
		if err := os.WriteFile(spec.File, content, 0o600); err != nil {
			t.Fatal(err)
		}
		w, err := Open(spec)
		if err != nil {
			if !strings.HasPrefix(err.Error(), spec.File+":") {
				t.Fatalf("%v does not name the file", err)
			}
			return
		}
		w.Spec = w.WithDefaults()
		traffic, err := w.Traffic(Stream{Purpose: WarmUp})
		if err != nil {
			t.Fatal(err)
		}
		if first, _ := traffic.Next(); first.Turn(0).OutputTokens < 1 {
			t.Fatal("a request asks for no token")
		}
	})
}

// trace has one request a second, but ten a second for the hundred requests from number burst on.
// A request's prompt length is its number, from 1.
func trace(rows, burst int) []string {
	lines, tenths := make([]string, rows), 0
	for i := range lines {
		lines[i] = fmt.Sprintf("%d.%d,%d,5", tenths/10, tenths%10, i+1)
		if tenths++; i+1 < burst || i+1 >= burst+99 {
			tenths += 9
		}
	}
	return lines
}

func traceFile(lines []string) string {
	return "time,prompt_tokens,output_tokens\n" + strings.Join(lines, "\n")
}

func TestWindows(t *testing.T) {
	lines := trace(3000, 2001)
	for range 2 {
		for settings, want := range map[string][2]int{
			"requests=100": {2001, 100}, "duration=10s": {2001, 100}, "duration=5s speedup=2": {2001, 100},
			"requests=50 window=first": {1, 50}, "duration=30s window=10m": {601, 30}, "requests=9000": {1, 3000},
		} {
			w := mustOpen(t, fileSpec(t, "log", traceFile(lines), settings))
			if got := [2]int{w.entries[0].promptTokens, len(w.entries)}; got != want {
				t.Errorf("%s: the first request and the count are %v, want %v", settings, got, want)
			}
		}
		slices.Reverse(lines) // newest first
	}
}

func TestReplayTimes(t *testing.T) {
	const content = "time,prompt_tokens\n100,5\n101,5\n104,5\n"
	for settings, want := range map[string]string{
		"":                          "[0s 1s 4s]",
		"speedup=4":                 "[0s 250ms 1s]",
		"requests=5":                "[0s 1s 4s 6s 7s]",
		"rate=1 arrival=trace":      "[0s 500ms 2s]",
		"rate=0.5 arrival=constant": "[0s 2s 4s]",
	} {
		var times []time.Duration
		for _, session := range sessionsOf(t, mustOpen(t, fileSpec(t, "log", content, settings)).WithDefaults(), Stream{}) {
			times = append(times, session.At)
		}
		if got := fmt.Sprint(times); got != want {
			t.Errorf("%q: %s, want %s", settings, got, want)
		}
	}
}

func TestABigTraceIsStreamed(t *testing.T) {
	const rows = 3 * maxTimes
	spec := fileSpec(t, "log", traceFile(trace(rows, 300_001)), "requests=100")
	heap := func() int {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}
	found, before, atEnd := &fileSummary{stride: 1}, heap(), 0
	_, _, err := spec.scan(func(e entry) error {
		if e.promptTokens == rows {
			atEnd = heap()
		}
		return found.add(e)
	})
	if err != nil || atEnd == 0 || atEnd-before > 2<<20 {
		t.Errorf("the heap grew by %d bytes, error %v", atEnd-before, err)
	}
	if first := mustOpen(t, spec).entries[0].promptTokens; first < 300_001-found.stride || first > 300_001+found.stride {
		t.Errorf("the window starts at request %d", first)
	}
}

func TestAChangedFileIsRefused(t *testing.T) {
	spec := fileSpec(t, "prompts", "one\n", "")
	dir, name := filepath.Split(spec.File)
	resolved, err := Spec{File: name}.Resolve(dir)
	if err != nil || resolved.File != spec.File {
		t.Fatal(resolved, err)
	}
	mustOpen(t, resolved)
	if err := os.WriteFile(spec.File, []byte("two\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := Open(resolved); err == nil || !strings.Contains(err.Error(), "has changed") {
		t.Errorf("error %v", err)
	}
}

func promptsOf(t testing.TB, spec Spec, st Stream) (prompts []string) {
	for _, session := range sessionsOf(t, spec, st) {
		prompts = append(prompts, session.Turn(0).flattened())
	}
	return prompts
}

func TestOwnPromptsGoVerbatimOnlyOnce(t *testing.T) {
	spec := fileSpec(t, "prompts", "one\ntwo\n", "requests=4")
	measured, warmUp := promptsOf(t, spec, Stream{Purpose: Measure}), promptsOf(t, spec, Stream{Purpose: WarmUp})
	all := slices.Concat(measured, warmUp)
	slices.Sort(all)
	if measured[0] != "one" || measured[1] != "two" || !strings.HasSuffix(measured[2], " one") || len(slices.Compact(all)) != 8 {
		t.Errorf("measured %q after %q", measured, warmUp)
	}
}

func sharedPieces(a, b string) int {
	n := 0
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return len(piecePattern.FindAllString(a[:n], -1))
}

func TestHashIDsShareTheirPrefixes(t *testing.T) {
	spec := fileSpec(t, "log", `{"timestamp":0,"input_length":1500,"output_length":1,"hash_ids":[7,8,9]}
		{"timestamp":1,"input_length":1300,"output_length":1,"hash_ids":[7,8,10]}
		{"timestamp":2,"input_length":1300,"output_length":1,"hash_ids":[11,12,13]}`, "requests=3")
	prompts, warmUp := promptsOf(t, spec, Stream{Purpose: Measure}), promptsOf(t, spec, Stream{Purpose: WarmUp})
	const uniquePrefix = 9
	if n := sharedPieces(prompts[0], prompts[1]) - uniquePrefix; n < 2*mooncakeBlock || n > 2*mooncakeBlock+10 {
		t.Errorf("two equal blocks share %d pieces", n)
	}
	if sharedPieces(prompts[0], prompts[2]) >= uniquePrefix || sharedPieces(prompts[0], warmUp[0]) > 0 {
		t.Error("other blocks, or the warm-up, share a prefix")
	}
}

func TestAFileIsAdaptedToTheContext(t *testing.T) {
	content := `{"prompt_tokens":9000,"output_tokens":100}{"prompt_tokens":50,"output_tokens":10}{"prompt":"` + strings.Repeat("word ", 2000) + `"}`
	w, notes, err := mustOpen(t, fileSpec(t, "log", content, "")).Adapt(1024, 1, nil)
	if err != nil {
		t.Fatal(err)
	}
	r, _ := w.replay()
	if long := r.entries[0]; len(r.entries) != 2 || long.promptTokens+100 >= 1024 || long.outputTokens != 100 || r.entries[1].promptTokens != 50 {
		t.Errorf("%+v", r.entries)
	}
	if text := strings.Join(notes, "\n"); !strings.Contains(text, "shortened 1 of 3") || !strings.Contains(text, "left out 1 of 3") {
		t.Errorf("notes %q", notes)
	}
}

func TestPublicTraces(t *testing.T) {
	data := os.Getenv("AUTOTUNE_DATA")
	if data == "" {
		t.Skip("set AUTOTUNE_DATA to the folder that holds traces/")
	}
	for name, second := range map[string]string{
		"azure_code.csv": "52ms 3180 8", "azure_conversation.csv": "4.314579s 396 109",
		"mooncake_conversation.jsonl": "0s 7322 490", "mooncake_synthetic.jsonl": "0s 36640 4",
	} {
		if got := digest(mustOpen(t, Spec{File: filepath.Join(data, "traces", name)})); len(got) != 1000 || got[1] != second {
			t.Errorf("%s: %d requests, the second %q", name, len(got), got[1])
		}
	}
}

// BenchmarkOpen shows that the time to read a trace is in proportion to its length.
func BenchmarkOpen(b *testing.B) {
	for _, rows := range []int{100_000, 1_000_000} {
		spec := fileSpec(b, "log", traceFile(trace(rows, rows/2)), "")
		b.Run(fmt.Sprint(rows), func(b *testing.B) {
			for b.Loop() {
				mustOpen(b, spec)
			}
		})
	}
}

func TestAWindowOfOneInstantWarnsThatItCannotKeepARate(t *testing.T) {
	const trace = "timestamp,input_length,output_length\n0,8,8\n0,8,8\n0,8,8\n5000,8,8\n"
	for settings, warns := range map[string]bool{
		"arrival=trace rate=2 requests=3": true, "speedup=2 requests=3": true,
		"arrival=trace rate=2 requests=4": false, "rate=2 requests=3": false, "requests=3": false,
	} {
		w, err := Open(fileSpec(t, "trace.csv", trace, settings))
		if err != nil || strings.Contains(strings.Join(w.Notes, ""), "sent at once") != warns {
			t.Errorf("%s: notes %q, error %v", settings, w.Notes, err)
		}
	}
}

func TestALargeFileIsParsedOnce(t *testing.T) {
	t.Setenv("HOME", t.TempDir())
	t.Setenv("XDG_CACHE_HOME", "")
	const rows = 20_000
	var text strings.Builder
	for i := range rows {
		fmt.Fprintf(&text, `{"timestamp": %d, "prompt": "%0200d", "output_length": 5}`+"\n", i*i, i)
	}
	spec := fileSpec(t, "trace.jsonl", text.String(), "requests=10")
	first := mustOpen(t, spec)
	var again Workload
	if allocations := testing.AllocsPerRun(1, func() { again = mustOpen(t, first.Spec) }); allocations > rows/4 || !reflect.DeepEqual(again, first) {
		t.Errorf("opening it again took %v allocations, and gave %+v for %+v", allocations, again, first)
	}
	if spec.Window = "1h"; reflect.DeepEqual(mustOpen(t, spec).entries, first.entries) {
		t.Error("another window has the same requests")
	}
	if err := os.WriteFile(spec.File, []byte(strings.Replace(text.String(), ": 5}", ": 6}", 1)), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := Open(first.Spec); err == nil || !strings.Contains(err.Error(), "has changed") {
		t.Errorf("error %v", err)
	}
}

func TestWhichWorkloadsMaySharePrefixes(t *testing.T) {
	for i, c := range []struct {
		spec Spec
		want bool
	}{
		{Spec{}, false}, {Spec{Preset: "chat,rag"}, true}, {Spec{Preset: "agent"}, true},
		{fileSpec(t, "prompts", "one\n", ""), true},
		{fileSpec(t, "a.jsonl", `{"input_length": 9, "output_length": 5}`, ""), false},
		{fileSpec(t, "a.jsonl", `{"input_length": 9, "output_length": 5, "hash_ids": [1]}`, ""), true},
	} {
		if mustOpen(t, c.spec).MaySharePrefixes() != c.want {
			t.Errorf("case %d: want %v", i, c.want)
		}
	}
}
