package workload

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
	"time"
)

// Request is one request, in no API's shape yet.
type Request struct {
	Model        string // empty for the target's
	Messages     []Message
	Tools        []Tool
	Options      map[string]json.RawMessage // a recorded request's other fields
	OutputTokens int
	Think        time.Duration // the pause between the session's previous answer and this request
	NotBefore    time.Duration // since the session began, where a trace has times for its later turns
}

// Message is one turn of a conversation.
type Message struct {
	Role   string // system, user, assistant or tool
	Text   string
	Images []string // URLs
	Calls  []ToolCall
	CallID string // the call that a tool's message answers
}

// Tool is a function of one string argument that the model is offered.
type Tool struct{ Name, Description, Argument string }

// ToolCall is a call in a conversation's history. Arguments is a JSON object.
type ToolCall struct{ ID, Name, Arguments string }

// runningUsage asks for the count of tokens in every chunk, which shows those that a parser held back.
const runningUsage = "continuous_usage_stats"

type object = map[string]any

// Path is the route of the Spec's API, below /v1.
func (s Spec) Path() string {
	switch s.API {
	case APICompletions:
		return "/completions"
	case APIMessages:
		return "/messages"
	}
	return "/chat/completions"
}

// Body encodes a request for the Spec's API.
func (s Spec) Body(r Request, model string) ([]byte, error) {
	var refused []string
	if s.Adaptation != nil {
		refused = s.Adaptation.Refused
	}
	if slices.Contains(refused, "tools") || s.API == APICompletions {
		refused = append(slices.Clip(refused), "tools", "tool_choice", "parallel_tool_calls")
		r = r.withoutTools()
	}
	body := object{}
	for name, value := range r.Options {
		body[name] = value
	}
	body["model"], body["max_tokens"], body["stream"] = cmp.Or(r.Model, model), r.OutputTokens, true
	switch s.API {
	case APICompletions:
		body["prompt"] = r.flattened()
	case APIMessages:
		r.addAnthropic(body)
	default:
		r.addOpenAI(body)
	}
	if s.API != APIMessages {
		body["ignore_eos"], body["stream_options"] = true, object{"include_usage": true}
		if !slices.Contains(refused, runningUsage) {
			body["stream_options"] = object{"include_usage": true, runningUsage: true}
		}
		// Past its own end a model writes special tokens. Skipped, they would look like a wait.
		body["skip_special_tokens"] = false
	}
	for _, name := range refused {
		delete(body, name)
	}
	if err := addExtra(body, s.ExtraBody); err != nil {
		return nil, err
	}
	if body["stream"] != true {
		delete(body, "stream_options") // vLLM refuses it without a stream
	}
	return json.Marshal(body)
}

func addExtra(body object, extra string) error {
	if extra == "" {
		return nil
	}
	var fields object
	decoder := json.NewDecoder(strings.NewReader(extra))
	decoder.UseNumber() // a 64-bit seed stays exact
	if err := decoder.Decode(&fields); err != nil {
		return err
	}
	for name, value := range fields {
		if body[name] = value; value == nil {
			delete(body, name)
		}
	}
	return nil
}

// withoutTools writes tool calls and their results as plain turns.
func (r Request) withoutTools() Request {
	r.Tools, r.Messages = nil, slices.Clone(r.Messages)
	for i, m := range r.Messages {
		for _, call := range m.Calls {
			m.Text += "\n" + call.Name + call.Arguments
		}
		if m.Role == "tool" {
			m.Role = "user"
		}
		r.Messages[i] = Message{Role: m.Role, Text: m.Text, Images: m.Images}
	}
	return r
}

func (r Request) flattened() string {
	texts := make([]string, len(r.Messages))
	for i, m := range r.withoutTools().Messages {
		texts[i] = m.Text
	}
	return strings.Join(texts, "\n\n")
}
