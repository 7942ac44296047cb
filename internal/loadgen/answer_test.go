package loadgen

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"pgregory.net/rapid"
)

// dialect is how one kind of server frames an answer. %s stands for a token's text as JSON, %d for their number.
type dialect struct {
	name        string
	open, close []string
	token       string
}

var (
	openAIOpen  = []string{`data: {"choices":[{"delta":{"role":"assistant","content":""},"finish_reason":null}],"usage":null}`}
	openAIClose = []string{
		`data: {"choices":[{"delta":{},"finish_reason":"length","stop_reason":null}]}`,
		`data: {"choices":[],"usage":{"prompt_tokens":12,"completion_tokens":%d,"prompt_tokens_details":{"cached_tokens":5}}}`, "data: [DONE]",
	}
	anthropicOpen = []string{
		"event: message_start\n" + `data: {"type":"message_start","message":{"content":[],"usage":{"input_tokens":7,"cache_read_input_tokens":5,"output_tokens":0}}}`,
		"event: ping\n" + `data: {"type":"ping"}`,
		"event: content_block_start\n" + `data: {"type":"content_block_start","content_block":{"type":"text","text":""}}`,
	}
	anthropicClose = []string{
		"event: message_delta\n" + `data: {"type":"message_delta","delta":{"stop_reason":"max_tokens"},"usage":{"output_tokens":%d}}`,
		"event: message_stop\n" + `data: {"type":"message_stop"}`,
	}
	dialects = []dialect{
		{"chat", openAIOpen, openAIClose, `data: {"choices":[{"delta":{"content":%s},"logprobs":{"content":[{"token":"x"}]}}],"error":null}`},
		{"reasoning", openAIOpen, openAIClose, `data:{"choices":[{"delta":{"reasoning":%s,"content":null}}]}`},
		{"tool call", openAIOpen, openAIClose, `data: {"choices":[{"delta":{"tool_calls":[{"function":{"arguments":%s}}]}}]}`},
		{"two data lines", []string{": keep-alive"}, openAIClose, "data: {\"choices\":\ndata: [{\"text\":%s}]}"},
		{"llama.cpp completions", nil, []string{`data: {"choices":[{"text":"","finish_reason":"length"}],"usage":{"prompt_tokens":12,"completion_tokens":%d}}`},
			`data: {"choices":[{"text":%s,"finish_reason":null}]}`},
		{"messages", anthropicOpen, anthropicClose, `data: {"type":"content_block_delta","delta":{"type":"text_delta","text":%s}}`},
		{"thinking", anthropicOpen, anthropicClose, `data: {"type":"content_block_delta","delta":{"type":"thinking_delta","thinking":%s}}`},
		{"tool use", anthropicOpen, anthropicClose, `data: {"type":"content_block_delta","delta":{"type":"input_json_delta","partial_json":%s}}`},
	}
)

// frame returns the stream up to its last token, and the rest.
func (d dialect) frame(tokens []string, lineEnd string) (body, trailer string) {
	for _, event := range d.open {
		body += event + "\n\n"
	}
	for _, token := range tokens {
		text, _ := json.Marshal(token)
		body += fmt.Sprintf(d.token, text) + "\n\n"
	}
	trailer = strings.ReplaceAll(strings.Join(d.close, "\n\n")+"\n\n", "%d", fmt.Sprint(len(tokens)))
	return strings.ReplaceAll(body, "\n", lineEnd), strings.ReplaceAll(trailer, "\n", lineEnd)
}

func readAnswer(body io.Reader) (*answer, error) {
	var now time.Duration
	a := &answer{clock: func() time.Duration { now += ms; return now }, onToken: func(time.Duration) {}, onFirstToken: func() {}}
	return a, a.read(&http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(body)})
}

func splitAnywhere(t *rapid.T, text string) io.Reader {
	var parts []io.Reader
	for longest := rapid.SampledFrom([]int{1, 7, 5000}).Draw(t, "longest"); text != ""; {
		n := rapid.IntRange(1, min(longest, len(text))).Draw(t, "read")
		parts, text = append(parts, strings.NewReader(text[:n])), text[n:]
	}
	return io.MultiReader(parts...)
}

func drawStream(t *rapid.T) (tokens []string, body, trailer string) {
	token := rapid.OneOf(rapid.StringN(1, 8, -1), rapid.SampledFrom([]string{"[DONE]", "\n\ndata: x", `"error":{}`}))
	tokens = rapid.SliceOfN(token, 1, 8).Draw(t, "tokens")
	body, trailer = rapid.SampledFrom(dialects).Draw(t, "dialect").frame(tokens, rapid.SampledFrom([]string{"\n", "\r\n", "\r"}).Draw(t, "line end"))
	return tokens, body, trailer
}

func TestAnySplitOfAnyDialectReadsTheSame(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		tokens, body, trailer := drawStream(t)
		a, err := readAnswer(splitAnywhere(t, body+trailer))
		if err != nil || a.chunks != len(tokens) || len(a.gaps) != len(tokens)-1 || a.usage != (usage{prompt: 12, output: len(tokens)}) {
			t.Fatalf("error %v, answer %+v", err, a)
		}
	})
}

func TestAStreamThatBreaksBeforeItsEndFails(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		_, body, trailer := drawStream(t)
		broken := rapid.SampledFrom([]string{
			body[:rapid.IntRange(0, len(body)).Draw(t, "cut")],
			body + `data: {"error":{"message":"died"}}` + "\n\n" + trailer,
			body + `data: {"object":"error","message":"died"}` + "\n\n" + trailer,
			body + "event: error\ndata: died\n\n" + trailer,
		}).Draw(t, "stream")
		if a, err := readAnswer(splitAnywhere(t, broken)); err == nil {
			t.Fatalf("accepted %+v", a)
		}
	})
}

func TestLimitsOfSize(t *testing.T) {
	for _, tc := range []struct {
		open, close string
		limit       int
	}{
		{`data: {"choices":[{"finish_reason":"stop","text":"`, "\"}]}\n\n", maxBodyBytes},
		{`{"choices":[{"text":"`, `"}]}`, maxBodyBytes},
	} {
		for size, fits := range map[int]bool{tc.limit - 100: true, tc.limit: false} {
			if _, err := readAnswer(strings.NewReader(tc.open + strings.Repeat("x", size) + tc.close)); (err == nil) != fits {
				t.Errorf("%d bytes: error %v", size, err)
			}
		}
	}
}

func FuzzAnswer(f *testing.F) {
	for _, d := range dialects {
		body, trailer := d.frame([]string{"a", " b"}, "\n")
		f.Add(body + trailer)
	}
	f.Add(`{"content":[{"type":"text","text":"a"}],"stop_reason":"end_turn","usage":{"output_tokens":1e99}}`)
	f.Fuzz(func(t *testing.T, stream string) {
		whole, err := readAnswer(strings.NewReader(stream))
		bytewise, bytewiseErr := readAnswer(iotest.OneByteReader(strings.NewReader(stream)))
		if (err == nil) != (bytewiseErr == nil) || whole.chunks != bytewise.chunks || whole.usage != bytewise.usage {
			t.Fatalf("whole: %+v, %v; byte by byte: %+v, %v", whole, err, bytewise, bytewiseErr)
		}
		if err == nil && (whole.tokens() < 1 || whole.first > whole.last || whole.last > whole.end) {
			t.Fatalf("accepted %+v", whole)
		}
	})
}
