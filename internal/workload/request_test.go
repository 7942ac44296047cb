package workload

import (
	"encoding/base64"
	"image/png"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
)

// wantBody checks fields of a session's turn, by path. An empty value wants the field absent.
func wantBody(t *testing.T, spec Spec, session, turn int, want map[string]string) gjson.Result {
	t.Helper()
	spec = mustOpen(t, spec).WithDefaults()
	data, err := spec.Body(sessionsOf(t, spec, Stream{Purpose: Measure})[session].Turn(turn), "served")
	if err != nil {
		t.Fatal(err)
	}
	body := gjson.ParseBytes(data)
	for path, value := range want {
		if got := body.Get(path); got.String() != value || (value == "" && got.Exists()) {
			t.Errorf("%s = %.80s, want %q", path, got.Raw, value)
		}
	}
	return body
}

func TestAgentTurnsInEachAPI(t *testing.T) {
	const settings = "preset=agent concurrency=1 output-tokens=7 api="
	wantBody(t, specOf(t, settings+"chat"), 0, 1, map[string]string{
		"messages.#.role": `["system","user","assistant","tool"]`, "messages.2.tool_calls.0.id": "call00000", "messages.3.tool_call_id": "call00000",
		"tools.0.function.name": "read_file", "max_tokens": "7", "skip_special_tokens": "false",
		"ignore_eos": "true", "stream_options.include_usage": "true", "model": "served",
	})
	body := wantBody(t, specOf(t, settings+"messages"), 0, 1, map[string]string{
		"messages.#.role": `["user","assistant","user"]`, "messages.1.content.1.input.path": "src/part0.py", "messages.2.content.0.tool_use_id": "call00000",
		"tools.0.input_schema.type": "object", "stream": "true", "ignore_eos": "", "stream_options": "",
	})
	if body.Get("system").Str == "" {
		t.Error("no system prompt")
	}
	if body = wantBody(t, specOf(t, settings+"completions"), 0, 1, map[string]string{"messages": "", "tools": ""}); !strings.Contains(body.Get("prompt").Str, "src/part0.py") {
		t.Error("the prompt lacks the tool call")
	}
}

func TestVisionSendsANewImageEachTime(t *testing.T) {
	first := wantBody(t, specOf(t, "preset=vision api=messages"), 0, 0, map[string]string{"messages.0.content.0.source.media_type": "image/png"})
	data := first.Get("messages.0.content.0.source.data").Str
	if randomImage, err := png.Decode(base64.NewDecoder(base64.StdEncoding, strings.NewReader(data))); err != nil || randomImage.Bounds().Dx() != imageSide {
		t.Fatal(err)
	}
	for session, same := range []bool{true, false} {
		url := wantBody(t, specOf(t, "preset=vision"), session, 0, nil).Get("messages.0.content.0.image_url.url").Str
		if (url == "data:image/png;base64,"+data) != same {
			t.Errorf("session %d has the image %.40s", session, url)
		}
	}
}

func TestExtraBodyAndModels(t *testing.T) {
	spec := specOf(t, `models=base,summary extra-body={"stop_token_ids":[7],"seed":9007199254740993,"ignore_eos":null,"stream":false}`)
	for session, model := range []string{"base", "summary", "base"} {
		wantBody(t, spec, session, 0, map[string]string{
			"model": model, "stop_token_ids": "[7]", "seed": "9007199254740993", "ignore_eos": "", "stream": "false", "stream_options": "",
		})
	}
}

func TestABatchKeepsItsOptionsAndAPI(t *testing.T) {
	spec := fileSpec(t, "batch", `{"url":"/v1/completions","body":{"model":"gpt","prompt":"hi","temperature":0.25,"max_tokens":3,"stream":false}}`, "")
	wantBody(t, spec, 0, 0, map[string]string{"model": "served", "prompt": "hi", "temperature": "0.25", "max_tokens": "3", "stream": "true"})
}
