package workload

import (
	"encoding/json"
	"strings"
	"time"
)

// Request is one request, in no API's shape yet.
type Request struct {
	Messages     []Message
	OutputTokens int
	Think        time.Duration // the pause between the session's previous answer and this request
}

// Message is one turn of a conversation.
type Message struct {
	Role string
	Text string
}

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
	body := object{"model": model, "max_tokens": r.OutputTokens, "stream": true}
	if s.API == APICompletions {
		body["prompt"] = r.flattened()
	} else {
		messages := make([]object, len(r.Messages))
		for i, m := range r.Messages {
			messages[i] = object{"role": m.Role, "content": m.Text}
		}
		body["messages"] = messages
	}
	if s.API != APIMessages {
		body["ignore_eos"] = true
		body["stream_options"] = object{"include_usage": true}
	}
	return json.Marshal(body)
}

// flattened is the conversation as one prompt.
func (r Request) flattened() string {
	texts := make([]string, len(r.Messages))
	for i, m := range r.Messages {
		texts[i] = m.Text
	}
	return strings.Join(texts, "\n\n")
}
