package workload

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// readAttachments adds what goes with a text: images, system text, tools and options, and the length of a recorded reply.
func (rd *reader) readAttachments(r *row, turns []entry) error {
	e := &turns[0]
	if f := r.find(roleImages); f != nil {
		var images []string
		if images, f.used = imagesOf(f.value); images != nil && e.messages == nil {
			e.messages = []Message{{Role: "user"}}
		}
		if i := slices.IndexFunc(e.messages, func(m Message) bool { return m.Role == "user" }); i >= 0 {
			e.messages[i].Images = append(e.messages[i].Images, images...)
		}
	}
	if !slices.ContainsFunc(e.messages, func(m Message) bool { return m.Text != "" || m.Images != nil }) {
		return errNoPrompt
	}
	if f := r.find(roleSystem); f != nil {
		text, isText := textOf(structured(f.value))
		if !isText {
			text, isText = textOf(f.value)
		}
		if f.used = isText; isText && e.messages[0].Text != text {
			e.messages = slices.Insert(e.messages, 0, Message{Role: "system", Text: text})
		}
	}
	if f := r.find(roleReply); f != nil {
		if messages, err := rd.parseMessages(structured(f.value)); err == nil {
			e.reply = Request{Messages: messages}.flattened()
		} else {
			e.reply, f.used = textOf(f.value)
		}
		e.outputTokens = cmp.Or(e.outputTokens, estimateTokens(e.reply))
	}
	options := r.options()
	if f := r.find(roleTools); f != nil {
		options["tools"], f.used = openAITools(structured(f.value))
	}
	for _, name := range []string{"max_tokens", "max_completion_tokens"} { // the load test sets the length itself
		if n, err := wholeNumber(1, maxTokens)(string(options[name])); err == nil {
			e.outputTokens = n
		}
		delete(options, name)
	}
	for name, value := range options {
		for i := range turns {
			if _, set := turns[i].options[name]; !set && value != nil {
				turns[i].setOption(name, value)
			}
		}
	}
	return nil
}

func (e *entry) setOption(name string, value json.RawMessage) {
	if e.options == nil {
		e.options = map[string]json.RawMessage{}
	}
	e.options[name] = value
}

// options are the sampling fields among a row's, and those of AIPerf's "extra".
func (r *row) options() map[string]json.RawMessage {
	options := map[string]json.RawMessage{}
	for _, i := range r.at[roleOption] {
		if f := &r.fields[i]; !isEmpty(f.value) {
			text := strings.TrimSpace(cellText(f.value))
			if text == "True" || text == "False" {
				text = strings.ToLower(text)
			}
			value := json.RawMessage(text) // a table's 0.7 is a number
			if !json.Valid(value) {
				value = gjson.AppendJSONString(nil, text)
			}
			name := meanings[r.own[i]][0].name
			if f.used = value[0] != '"' || name == "tool_choice" || name == "reasoning_effort"; f.used {
				options[name] = value
			}
		}
	}
	if f := r.find(roleExtra); f != nil {
		if f.used = structured(f.value).IsObject(); f.used {
			for _, option := range fieldsOf("", structured(f.value)) {
				options[option.name] = json.RawMessage(option.value.Raw)
			}
		}
	}
	return options
}
