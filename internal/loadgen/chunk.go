package loadgen

import (
	"strings"

	"github.com/tidwall/gjson"
)

// usage is a server's own count of tokens; 0 where it gave none.
type usage struct{ prompt, output, reasoning int }

// chunk is what one event, or one whole answer, says in any of the APIs.
type chunk struct {
	text      string
	output    bool // holds text, reasoning or part of a tool call
	reasoning bool
	words     int
	finish    string
	usage     usage
	done      bool // the end marker
}

// Far deeper than any answer, and shallow enough for a recursive validator.
const maxBrackets = 100_000

// parseChunk reads the chat, completions and messages dialects in one pass. Their field names do not collide.
// It runs for every token of every stream, so it walks the text in place instead of decoding it.
func parseChunk(data string) (c chunk, err error) {
	if data == "[DONE]" {
		return chunk{done: true}, nil
	}
	tooDeep := len(data) > maxBrackets && strings.Count(data, "[")+strings.Count(data, "{") > maxBrackets
	if tooDeep || !gjson.Valid(data) {
		return c, &failure{causeBadResponse, "the server sent something that is not JSON: " + errorMessage(data)}
	}
	failed := false
	gjson.Parse(data).ForEach(func(key, value gjson.Result) bool {
		switch key.Str {
		case "choices":
			value.ForEach(func(_, choice gjson.Result) bool { c.addPart(choice); return true })
		case "delta", "content_block", "message", "content", "stop_reason", "usage":
			c.addField(key.Str, value)
		case "error":
			failed = failed || value.IsObject() || value.Str != ""
		case "type", "object":
			failed = failed || value.Str == "error"
			c.done = c.done || value.Str == "message_stop"
		}
		return true
	})
	if failed {
		return c, &failure{causeStreamError, errorMessage(data)}
	}
	return c, nil
}

// addPart reads a choice, a delta, a message or a content block, or a list of them.
func (c *chunk) addPart(part gjson.Result) {
	if part.Type != gjson.JSON {
		return
	}
	part.ForEach(func(key, value gjson.Result) bool {
		if key.Type == gjson.String {
			c.addField(key.Str, value)
		} else {
			c.addPart(value)
		}
		return true
	})
}

func (c *chunk) addField(name string, value gjson.Result) {
	switch name {
	case "content", "text", "reasoning", "reasoning_content", "refusal", "thinking", "partial_json", "name", "arguments":
		if value.Type == gjson.String && value.Str != "" {
			c.output, c.text = true, c.text+value.Str
			c.reasoning = c.reasoning || name == "thinking" || strings.HasPrefix(name, "reasoning")
			for range strings.FieldsSeq(value.Str) {
				c.words++
			}
		}
		c.addPart(value)
	case "delta", "message", "content_block", "tool_calls", "function", "function_call":
		c.addPart(value)
	case "finish_reason", "stop_reason":
		// vLLM's choices have both, and there stop_reason is the stop string.
		if value.Str != "" && (c.finish == "" || name == "finish_reason") {
			c.finish = value.Str
		}
	case "usage":
		c.addUsage(value)
	}
}

func (c *chunk) addUsage(counts gjson.Result) {
	var prompt, input int
	counts.ForEach(func(key, value gjson.Result) bool {
		n := int(min(max(value.Num, 0), 1e9))
		switch key.Str {
		case "prompt_tokens":
			prompt = n
		case "input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens":
			input += n
		case "completion_tokens", "output_tokens":
			c.usage.output = n
		case "completion_tokens_details":
			c.usage.reasoning = int(min(max(value.Get("reasoning_tokens").Num, 0), 1e9))
		}
		return true
	})
	c.usage.prompt = max(prompt, input)
}
