package workload

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/parquet-go/parquet-go"
	"pgregory.net/rapid"
)

func TestTheTimeUnitIsSettledForTheWholeFile(t *testing.T) {
	const lengths, blocks = `"input_length":600`, `"input_length":600,"hash_ids":[1,2]`
	for _, tc := range []struct {
		column, rest, settings string
		first, second          string
		want                   time.Duration
		guessed                bool
	}{
		{"timestamp", blocks, "", "0", "250", 250 * time.Millisecond, false},
		{"timestamp", blocks, "", "0", "5", 5 * time.Millisecond, true},
		{"timestamp", blocks, "", "0.5", "50.5", 50 * time.Millisecond, true},
		{"timestamp", lengths, "", "0", "250", 250 * time.Millisecond, true},
		{"timestamp", lengths, "", "20.25", "20.75", 500 * time.Millisecond, true},
		{"timestamp", lengths, "", "7", "8", time.Second, true},
		{"timestamp", lengths, "", "0.5", "400.5", 400 * time.Millisecond, true},
		{"timestamp", lengths, "time-unit=ms", "7", "8", time.Millisecond, false},
		{"timestamp", blocks, "", "1790000000", "1790000030", 30 * time.Second, false},
		{"timestamp", blocks + `,"parent_chat_id":-1`, "", "0", "250", 250 * time.Second, false},
		{"time_ns", lengths, "", "0", "200000000000", 200 * time.Second, false},
		{"Offset (ms)", `"prompt":"a"`, "columns=time=offset_ms", "0", "2", 2 * time.Millisecond, false},
		{"time", `"prompt":"a"`, "", "0", "250", 250 * time.Second, true},
		{"time", `"prompt":"a"`, "", "45000.125", "45000.375", 250 * time.Millisecond, true},
		{"time", `"prompt":"a"`, "", "45000.5", "45000.50390625", 337500 * time.Millisecond, true},
		{"time_us", `"prompt":"a"`, "", "0", "3", 3 * time.Microsecond, true}, // not a guess, but no server sees such a rate
	} {
		content := fmt.Sprintf(`{%q:%s,%s}{%[1]q:%[4]s,%[3]s}`, tc.column, tc.first, tc.rest, tc.second)
		w := mustOpen(t, fileSpec(t, "trace", content, tc.settings))
		if w.Contents.Span != tc.want || strings.Contains(strings.Join(w.Notes, ""), "set time-unit") != tc.guessed {
			t.Errorf("%s: %s apart, notes %q; want %s", content, w.Contents.Span, w.Notes, tc.want)
		}
	}
}

func TestTheBlockSizeIsInferred(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		size, partial := rapid.SampledFrom([]int{16, 64, 256, 512}).Draw(t, "size"), rapid.IntRange(0, 1).Draw(t, "partial blocks have an ID")
		var s sample
		for _, tokens := range rapid.SliceOfN(rapid.IntRange(8*size, 100*size), 5, 50).Draw(t, "lengths") {
			s.blocks = append(s.blocks, [2]int{(tokens + partial*(size-1)) / size, tokens})
		}
		if got, fits := s.blockSize(); got != size || !fits {
			t.Fatalf("%d, %v", got, fits)
		}
	})
}

func TestSmallBlocksShareOnlyTheirOwnTokens(t *testing.T) {
	const rows = `{"input_length":160,"hash_ids":[1,2,3,4,5,6,7,8,9,10]}{"input_length":160,"hash_ids":[1,2,13,14,15,16,17,18,19,20]}`
	for _, tc := range []struct {
		content, settings string
		shared            int
		guessed           bool
	}{
		{rows, "", 32, false},
		{rows, "block-size=40", 80, false},
		{`{"block_size":50,"requests":[{"t":0,"in":400,"out":1,"hash_ids":[1,2]},{"t":1,"in":400,"out":1,"hash_ids":[1,3]}]}`, "", 50, false},
		{`{"requests":[{"t":0,"in":64,"out":1,"hash_ids":[1]}],"block_size":64}{"requests":[{"t":1,"in":64,"out":1,"hash_ids":[1]}]}`, "", 0, false},
		{`{"input_length":9000,"hash_ids":[1,2]}{"input_length":2000,"hash_ids":[1,3]}`, "", 512, true},
	} {
		spec := fileSpec(t, "trace", tc.content, tc.settings+" requests=2")
		prompts := promptsOf(t, spec, Stream{Purpose: Measure})
		const uniquePrefix = 9
		if n := max(sharedPieces(prompts[0], prompts[1])-uniquePrefix, 0); n < tc.shared || n > tc.shared+6 {
			t.Errorf("%.50s: %d pieces are shared, want %d", tc.content, n, tc.shared)
		}
		if notes := mustOpen(t, spec).Notes; strings.Contains(strings.Join(notes, ""), "block-size") != tc.guessed {
			t.Errorf("%.50s: notes %q", tc.content, notes)
		}
	}
}

func TestThePlanShowsTheRateAndLengths(t *testing.T) {
	const trace = `{"time_ms":0,"input_length":128,"output_length":3,"hash_ids":[1,2]}{"time_ms":250,"input_length":600,"output_length":9,"hash_ids":[1,2,3,4,5,6,7,8,9,10]}`
	got := mustOpen(t, fileSpec(t, "trace", trace, "speedup=2")).String()
	for _, want := range []string{"over 250ms", "prompts of 128-600 tokens in blocks of 64, answers of 3-9", "2 times as fast (8 requests/s)"} {
		if !strings.Contains(got, want) {
			t.Errorf("%q lacks %q", got, want)
		}
	}
}

func TestAnotherFormatReadAsLinesIsNamed(t *testing.T) {
	for name, want := range map[string]int{"prompts.yaml": 1, "prompts.TXT": 0} {
		if notes := mustOpen(t, fileSpec(t, name, "- prompt: a\n", "output-tokens=1")).Notes; len(notes) != want {
			t.Errorf("%s: notes %q", name, notes)
		}
	}
}

func TestWhatIsLeftOutIsNamed(t *testing.T) {
	span := func(trace, name string) string {
		return fmt.Sprintf(`{"traceId":%q,"name":%q,"gen_ai.usage.input_tokens":5,"gen_ai.usage.output_tokens":2}`+"\n", trace, name)
	}
	for _, tc := range []struct{ content, settings, want string }{
		{`{"id":1,"prompt":"a","audio":"a.wav","seed":3,"empty":""}`, "", "these fields of data are not sent: audio, seed"},
		{`{"messages":[{"role":"user","name":"n","content":[{"type":"text","text":"a"},{"type":"input_audio"}]}]}`, "", "these fields of data are not sent: a message's name, a message's input_audio"},
		{`{"instruction":"a","input":"b"}`, "columns=prompt=instruction", "these fields of data are not sent: input"},
		{`{"prompt":"a","tools":"all of them"}`, "", "these fields of data are not sent: tools"},
		{`{"system":"s","prompt_tokens":5}`, "", "these fields of data are not sent: system"},
		{`{"train":[{"prompt":"a"}],"test":[{"prompt":"b"}],"system":"s"}`, "", "these fields of data are not sent: test, system"},
		{`{"conversations":[{"from":"human","value":"a"},{"from":"human","value":"b"}]}`, "", "these fields of data are not sent: conversations after the first turn (set turns all to send them)"},
		{`{"prompt":"a","tools":[{"name":"f"}]}`, "api=completions", "the tools and images of data are not sent, as the completions API cannot carry them"},
		{`{"prompt":"a","image":"data"}`, "", `left out 1 image of data, such as "data": no image of at most 16 MiB is at that path, from the file's folder or the current one`},
		{`{"prompt":"a","prompt_tokens":900}`, "", "in 1 row of data the text is far shorter than prompt_tokens says; the text is sent, unless you set columns prompt-tokens=prompt_tokens"},
		{"prompt_tokens,output_tokens\n1,2\n3,\n4,\n", "", "left out 2 rows of data, the first at line 3: output_tokens is empty"},
		{"time_s,prompt_tokens\n1,2\n,3\n", "", "left out 1 row of data with no time"},
		{`{"span_id":"1","events":[{"name":"exception"}],"input_tokens":5}{"span_id":"2","events":[{"name":"gen_ai.user.message"}],"input_tokens":5}`, "", "these fields of data are not sent: events"},
		{span("a", "chat") + span("a", "chat") + span("b", "serve") + span("a", "serve"), "", "left out 1 row of data, the first at line 4: another span of its trace shows the same call"},
		{"time_ms,prompt_tokens\n" + strings.Repeat("900,1\n200,1\n", 10), "", "time_ms of data is taken for the time of arrival, but is in no order; if it is a duration, set columns time=NAME, or a rate"},
		{"time,prompt_tokens\n1.79E+12,1\n1.79E+12,1\n", "", "the 2 requests in the window of data all have the same timestamp, so they are sent at once whatever the rate or speedup; set more requests, another window, or a rate with arrival poisson"},
		{"S\xf8ren, Jos\xe9 e a cria\xe7\xe3o \xe0 No\xebl: Gr\xf6\xdfe, 5 \xb5m, n\xba 1\n", "", "data is not UTF-8, so it is read as Windows-1252; if it has another encoding, save it as UTF-8"},
	} {
		if notes := mustOpen(t, fileSpec(t, "data", tc.content, tc.settings+" output-tokens=1")).Notes; !slices.Equal(notes, []string{tc.want}) {
			t.Errorf("%s: notes %q, want %q", tc.content, notes, tc.want)
		}
	}
}

func TestToolsOptionsAndImagesAreSent(t *testing.T) {
	image := randomImage(rand.New(rand.NewPCG(1, 1)))
	png, _ := base64.StdEncoding.DecodeString(strings.TrimPrefix(image, "data:image/png;base64,"))
	spec := fileSpec(t, "data", `{"system":"s","text":"u","images":["beside.png","https://example.org/a.png"],"temperature":0.5,"extra":{"top_k":2,"max_completion_tokens":6},
		"tool_choice":"required","tools":[{"name":"find","input_schema":{"type":"object","required":["q"]}}]}
		{"messages":[{"role":"assistant","content":[{"type":"tool_use","id":"c","name":"find","input":{"q":1}}]},
			{"role":"user","content":[{"type":"tool_result","tool_use_id":"c","content":"found"}]}]}`, "")
	if err := os.WriteFile(filepath.Join(filepath.Dir(spec.File), "beside.png"), png, 0o600); err != nil {
		t.Fatal(err)
	}
	wantBody(t, spec, 0, 0, map[string]string{
		"messages.0.content": "s", "messages.1.content.0.image_url.url": image, "messages.1.content.1.image_url.url": "https://example.org/a.png",
		"messages.1.content.2.text": "u", "max_tokens": "6", "max_completion_tokens": "", "temperature": "0.5", "top_k": "2", "tool_choice": "required", "tools.0.function.parameters.required.0": "q",
	})
	wantBody(t, spec, 1, 0, map[string]string{
		"messages.#.role": `["assistant","tool"]`, "messages.0.tool_calls.0.function.arguments": `{"q":1}`, "messages.1.tool_call_id": "c", "messages.1.content": "found",
	})
	spec.API = APIMessages
	wantBody(t, spec, 0, 0, map[string]string{"system": "s", "tools.#": "1", "tools.0.name": "find", "tools.0.input_schema.required.0": "q", "tool_choice.type": "any"})

	spec.API = APIChat
	adapted, notes, err := mustOpen(t, spec).Adapt(4096, 1, func(s Spec, r Request) (int, error) {
		if body, _ := s.Body(r, "m"); bytes.Contains(body, []byte(`"tools"`)) {
			return 0, Refusal{errors.New("this server takes no tools")}
		}
		return 0, nil
	})
	if err != nil || !strings.Contains(strings.Join(notes, ""), "refuses tools") {
		t.Errorf("notes %q, error %v", notes, err)
	}
	wantBody(t, adapted.Spec, 0, 0, map[string]string{"tools": "", "tool_choice": "", "top_k": "2"})

	if err := os.Remove(filepath.Join(filepath.Dir(spec.File), "beside.png")); err != nil {
		t.Fatal(err)
	}
	if _, err := Open(adapted.Spec); err == nil || !strings.Contains(err.Error(), "not on this machine") {
		t.Errorf("a worker without the images: error %v", err)
	}
}

func TestConversationsAreSessions(t *testing.T) {
	const shareGPT = `{"conversations":[{"from":"human","value":"a"},{"from":"gpt","value":"b"},{"from":"human","value":"c"},{"from":"gpt","value":"12345678"}]}`
	for _, tc := range []struct {
		content, settings string
		want              []string // each request: session, pause, earliest time, messages, output tokens
	}{
		{`{"turns":[{"role":"system","text":"s"},{"text":"a","output_length":3},{"text":"b","delay":250,"output_length":2}]}{"turns":["c"],"max_tokens":4}`, "",
			[]string{"0 0s 0s [s a] 3", "0 250ms 0s [s a 3 pieces b] 2", "1 0s 0s [c] 4"}},
		{`{"turns":[{"text":"a","output_length":3},{"text":"b"}]}`, "turns=first", []string{"0 0s 0s [a] 3"}},
		{`{"turns":[{"text":"a","timestamp":1000},{"text":"b","timestamp":5000}]}`, "speedup=2 output-tokens=2", []string{"0 0s 0s [a] 2", "0 0s 2s [a 2 pieces b] 2"}},
		{`{"session_id":1,"text":"a"}{"session_id":2,"text":"b"}{"session_id":1,"text":"c","delay":9}`, "output-tokens=1", []string{"0 0s 0s [a] 1", "0 9ms 0s [c] 1", "1 0s 0s [b] 1"}},
		{`{"session_id":1,"timestamp":0,"text_input":"a"}{"session_id":1,"delay":9,"text_input":"b"}`, "output-tokens=2", []string{"0 0s 0s [a] 2", "0 9ms 0s [a 2 pieces b] 2"}},
		{`{"data":[{"payloads":[{"prompt":"a","max_tokens":1},{"prompt":"b","max_tokens":2}]}]}`, "", []string{"0 0s 0s [a] 1", "0 0s 0s [b] 2"}},
		{"prefix,prompt_0,output_tokens_count_0,prompt_1,output_tokens_count_1\ns,a,2,b,3\n,c,4,,\n", "columns=system=prefix",
			[]string{"0 0s 0s [s a] 2", "0 0s 0s [s a 2 pieces b] 3", "1 0s 0s [c] 4"}},
		{shareGPT, "", []string{"0 0s 0s [a] 1"}},
		{shareGPT, "turns=all", []string{"0 0s 0s [a] 1", "0 0s 0s [a b c] 2"}},
	} {
		var got []string
		for i, session := range sessionsOf(t, mustOpen(t, fileSpec(t, "data", tc.content, tc.settings)).WithDefaults(), Stream{Purpose: Measure}) {
			for turn := range session.Turns {
				r, texts := session.Turn(turn), []string{}
				for _, m := range r.Messages {
					if len(m.Text) > 1 {
						m.Text = fmt.Sprint(len(piecePattern.FindAllString(m.Text, -1)), " pieces")
					}
					texts = append(texts, m.Text)
				}
				got = append(got, fmt.Sprintf("%d %s %s %v %d", i, r.Think, r.NotBefore, texts, r.OutputTokens))
			}
		}
		if diff := cmp.Diff(tc.want, got); diff != "" {
			t.Errorf("%s: %s", tc.content, diff)
		}
	}
}

func TestAConversationEndsWhereItOutgrowsTheContext(t *testing.T) {
	turn := `{"text":"` + strings.Repeat("word ", 100) + `","output_length":200}`
	w, notes, err := mustOpen(t, fileSpec(t, "data", `{"turns":[`+strings.Repeat(turn+",", 4)+turn+`]}`, "")).Adapt(1024, 1, nil)
	if r, _ := w.replay(); err != nil || len(r.turns) != 1 || len(r.turns[0]) > 3 || !strings.Contains(strings.Join(notes, ""), "of 5 prompts") {
		t.Errorf("sessions %v, notes %q, error %v", r.turns, notes, err)
	}
}

func TestAWrappedListMayExceedTheLimitOfARecord(t *testing.T) {
	const rows = maxRecordBytes>>20 + 2
	record := `{"prompt_tokens":5,"note":"` + strings.Repeat("x", 1<<20) + `"}`
	if w := mustOpen(t, fileSpec(t, "data", `{"data":[`+strings.Repeat(record+",", rows-1)+record+"]}", "")); w.Contents.Requests != rows {
		t.Errorf("%d requests", w.Contents.Requests)
	}
}

func parquetOf[T any](t testing.TB, rows ...T) string {
	var file bytes.Buffer
	if err := parquet.Write(&file, rows, parquet.MaxRowsPerRowGroup(1), parquet.Compression(&parquet.Snappy)); err != nil {
		t.Fatal(err)
	}
	return file.String()
}

func TestParquet(t *testing.T) {
	type logged struct {
		Timestamp  time.Time         `parquet:"timestamp,timestamp(microsecond)"`
		Attributes map[string]string `parquet:"attributes"`
		Output     float64           `parquet:"output_length"`
	}
	start := time.Date(2026, 2, 3, 0, 0, 0, 0, time.UTC)
	counts := func(n string) map[string]string { return map[string]string{"gen_ai.usage.input_tokens": n} }
	trace := parquetOf(t, logged{start, counts("1200"), 10}, logged{start, counts("5"), math.NaN()}, logged{start.Add(1500 * time.Millisecond), counts("30"), 7})
	w := mustOpen(t, fileSpec(t, "data", trace, ""))
	if diff := cmp.Diff(twoRows, digest(w)); diff != "" || !strings.Contains(w.Notes[0], "at row 2: output_length is empty") {
		t.Error(diff, w.Notes)
	}

	type (
		turn struct{ Role, Content string }
		file struct {
			Bytes []byte `parquet:"bytes"`
		}
		chat struct {
			Messages []turn `parquet:"messages,list"`
			Image    *file  `parquet:"image,optional"`
		}
	)
	type decimal struct {
		Time   [9]byte `parquet:"time_s,decimal(2:20)"`
		Prompt string
	}
	if got := mustOpen(t, fileSpec(t, "data", parquetOf(t, decimal{Prompt: "a"}, decimal{[9]byte{8: 150}, "b"}), "")).Contents.Span; got != 1500*time.Millisecond {
		t.Errorf("decimal times are %s apart", got)
	}
	const png = "\x89PNG\r\n\x1a\n"
	spec := fileSpec(t, "data", parquetOf(t, chat{[]turn{{"system", "s"}, {"user", "é"}}, &file{[]byte(png)}}, chat{[]turn{{"user", "b"}}, nil}), "")
	wantBody(t, spec, 0, 0, map[string]string{"messages.1.content.0.image_url.url": "data:image/png;base64,iVBORw0KGgo=", "messages.1.content.1.text": "é"})
	wantBody(t, spec, 1, 0, map[string]string{"messages.0.content": "b"})

	rapid.Check(t, func(t *rapid.T) {
		damaged := []byte(trace)
		damaged[rapid.IntRange(5, len(damaged)-1).Draw(t, "at")] = rapid.Byte().Draw(t, "byte")
		if err := os.WriteFile(spec.File, damaged, 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := Open(spec); err != nil && !strings.HasPrefix(err.Error(), spec.File+":") {
			t.Fatalf("%v does not name the file", err)
		}
	})
}
