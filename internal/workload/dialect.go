package workload

import (
	"encoding/json"
	"strings"

	"github.com/tidwall/gjson"
)

func (t Tool) schema() object {
	return object{"type": "object", "properties": object{t.Argument: object{"type": "string"}}, "required": []string{t.Argument}}
}

// addOpenAI writes the conversation in the shape of /v1/chat/completions.
func (r Request) addOpenAI(body object) {
	var messages, tools []object
	for _, m := range r.Messages {
		message := object{"role": m.Role, "content": m.Text}
		var parts, calls []object
		for _, url := range m.Images {
			parts = append(parts, object{"type": "image_url", "image_url": object{"url": url}})
		}
		if parts != nil {
			message["content"] = append(parts, object{"type": "text", "text": m.Text})
		}
		for _, call := range m.Calls {
			calls = append(calls, object{"id": call.ID, "type": "function", "function": object{"name": call.Name, "arguments": call.Arguments}})
			message["tool_calls"] = calls
		}
		if m.CallID != "" {
			message["tool_call_id"] = m.CallID
		}
		messages = append(messages, message)
	}
	body["messages"] = messages
	for _, t := range r.Tools {
		tools = append(tools, object{"type": "function", "function": object{"name": t.Name, "description": t.Description, "parameters": t.schema()}})
		body["tools"] = tools
	}
}

// addAnthropic writes the conversation in the shape of /v1/messages.
func (r Request) addAnthropic(body object) {
	var messages, tools []object
	var system []string
	for _, m := range r.Messages {
		switch m.Role {
		case "system", "developer":
			system = append(system, m.Text)
			body["system"] = strings.Join(system, "\n\n")
		case "tool":
			messages = append(messages, object{"role": "user", "content": []object{{"type": "tool_result", "tool_use_id": m.CallID, "content": m.Text}}})
		default:
			messages = append(messages, object{"role": m.Role, "content": anthropicContent(m)})
		}
	}
	body["messages"] = messages
	for _, t := range r.Tools {
		tools = append(tools, object{"name": t.Name, "description": t.Description, "input_schema": t.schema()})
		body["tools"] = tools
	}
	for _, t := range gjson.GetBytes(r.Options["tools"], "#.function").Array() {
		tools = append(tools, object{"name": t.Get("name").Str, "description": t.Get("description").Str, "input_schema": schemaOf(t, "parameters")})
		body["tools"] = tools
	}
	choice := gjson.ParseBytes(r.Options["tool_choice"])
	if name := choice.Get("function.name"); name.Exists() {
		body["tool_choice"] = object{"type": "tool", "name": name.Str}
	} else if choice.Type == gjson.String {
		body["tool_choice"] = object{"type": strings.Replace(choice.Str, "required", "any", 1)}
	}
}

func anthropicContent(m Message) any {
	if len(m.Images) == 0 && len(m.Calls) == 0 {
		return m.Text
	}
	var blocks []object
	for _, url := range m.Images {
		source := object{"type": "url", "url": url}
		if kind, data, inline := strings.Cut(url, ";base64,"); inline {
			source = object{"type": "base64", "media_type": strings.TrimPrefix(kind, "data:"), "data": data}
		}
		blocks = append(blocks, object{"type": "image", "source": source})
	}
	if m.Text != "" {
		blocks = append(blocks, object{"type": "text", "text": m.Text})
	}
	for _, call := range m.Calls {
		var input any = object{}
		if json.Valid([]byte(call.Arguments)) {
			input = json.RawMessage(call.Arguments)
		}
		blocks = append(blocks, object{"type": "tool_use", "id": call.ID, "name": call.Name, "input": input})
	}
	return blocks
}
