package workload

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"

	"github.com/tidwall/gjson"
)

var otherRoles = map[string]string{
	"human": "user", "gpt": "assistant", "chatgpt": "assistant", "bing": "assistant", "bard": "assistant", "model": "assistant",
	"function_call": "assistant", "observation": "tool",
}

func usualRole(name string) string {
	name = strings.ToLower(strings.TrimSpace(name))
	return cmp.Or(otherRoles[name], name)
}

// responsesItem is the type of what the Responses API lists between messages.
var responsesItem = regexp.MustCompile(`_call(_output)?$|^reasoning$|^item_reference$`)

// parseMessages reads recorded turns in the shape of OpenAI, Anthropic, ShareGPT or OpenTelemetry.
func (rd *reader) parseMessages(list gjson.Result) (messages []Message, _ error) {
	if !list.IsArray() {
		return nil, fmt.Errorf("%.40q is not a list of messages", cellText(list))
	}
	for i, turn := range list.Array() {
		var m Message
		if !turn.Get("role").Exists() && responsesItem.MatchString(turn.Get("type").Str) {
			if messages = append(messages, rd.addPart(&m, turn)...); m.Calls != nil {
				messages = append(messages, Message{Role: "assistant", Calls: m.Calls})
			}
			continue
		}
		var results []Message // of tools, which some shapes put inside another turn
		for _, f := range fieldsOf("", turn) {
			switch name := foldName(f.name); {
			case isEmpty(f.value) && f.value.Str == "", name == "finishreason":
			case name == "role", name == "from":
				m.Role = usualRole(f.value.Str)
			case name == "content", name == "value", name == "parts":
				for _, part := range f.value.Array() { // a string is its own only part
					results = append(results, rd.addPart(&m, part)...)
				}
			case name == "toolcalls":
				for _, call := range structured(f.value).Array() {
					m.Calls = append(m.Calls, ToolCall{call.Get("id").Str, call.Get("function.name").Str, call.Get("function.arguments").String()})
				}
			case name == "toolcallid":
				m.CallID = f.value.Str
			case !identifier.MatchString(f.name):
				rd.leaveOut("a message's " + f.name)
			}
		}
		if m.Role == "" {
			return nil, fmt.Errorf("message %d has no role", i+1)
		}
		if messages = append(messages, results...); results == nil || m.Text != "" || m.Images != nil {
			messages = append(messages, m)
		}
	}
	return messages, nil
}

// addPart adds one part of a turn's content. The result of a tool is returned, as a message of its own.
func (rd *reader) addPart(m *Message, part gjson.Result) []Message {
	first := func(paths ...string) (found gjson.Result) {
		for _, path := range paths {
			if found = part.Get(path); found.Type != gjson.Null {
				break
			}
		}
		return found
	}
	if !part.IsObject() {
		m.Text += part.String()
		return nil
	}
	switch kind := part.Get("type").Str; {
	case kind == "tool_use", kind == "tool_call", kind == "function_call":
		m.Calls = append(m.Calls, ToolCall{first("call_id", "id").Str, part.Get("name").Str, first("input", "arguments").String()})
	case kind == "tool_result", kind == "tool_call_response", kind == "function_call_output":
		result := first("content", "response", "result", "output")
		text, isText := textOf(result)
		if !isText {
			text = result.Raw
		}
		return []Message{{Role: "tool", CallID: first("tool_use_id", "call_id", "id").Str, Text: text}}
	case strings.Contains(kind, "image"), part.Get("modality").Str == "image", kind == "" && part.Get("image_url").Type != gjson.Null:
		images, valid := imagesOf(first("image_url.url", "image_url", "image", "url", "uri", "source.url", "source.data", "content"))
		if m.Images = append(m.Images, images...); !valid {
			rd.leaveOut("a message's " + kind)
		}
	case kind == "", strings.HasSuffix(kind, "text"):
		m.Text += first("text", "content").Str
	default:
		rd.leaveOut("a message's " + kind)
	}
	return nil
}

// openAITools gives a list of tools the shape of /v1/chat/completions. Those that have it stay as they were written.
func openAITools(list gjson.Result) (_ json.RawMessage, valid bool) {
	var tools []string
	for _, tool := range list.Array() {
		if tool = structured(tool); tool.Get("function.name").Exists() {
			tools = append(tools, tool.Raw)
			continue
		}
		name := tool.Get("name")
		if !tool.IsObject() || name.Type != gjson.String {
			return nil, false
		}
		tools = append(tools, fmt.Sprintf(`{"type":"function","function":{"name":%s,"description":%s,"parameters":%s}}`, name.Raw,
			gjson.AppendJSONString(nil, tool.Get("description").Str), schemaOf(tool, "parameters", "input_schema")))
	}
	if tools == nil {
		return nil, false
	}
	return json.RawMessage("[" + strings.Join(tools, ",") + "]"), true
}

func schemaOf(tool gjson.Result, paths ...string) json.RawMessage {
	for _, path := range paths {
		if schema := structured(tool.Get(path)); schema.IsObject() {
			return json.RawMessage(schema.Raw)
		}
	}
	return json.RawMessage(`{"type":"object"}`)
}
