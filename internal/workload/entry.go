package workload

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/tidwall/gjson"
)

// entry is one request of a file: its text, or only its length.
type entry struct {
	format string
	timed  bool
	at     time.Duration // of its session's first turn: since 1970, or since any start that the file chose

	messages []Message
	options  map[string]json.RawMessage
	api      string // the one it was recorded for, if it says

	promptTokens int
	blocks       []string // requests that begin with the same blocks share that prefix
	outputTokens int      // 0 if the file does not say

	session       int           // the same for the turns of one
	follows       bool          // it is sent after the answer to the turn before ...
	pause, offset time.Duration // ... this long after, and no sooner than this long after at
	extends       bool          // the turns before, and their replies, open its prompt
	reply         string        // the recorded answer, where a later turn may need it
}

func (e entry) text() string { return Request{Messages: e.messages}.flattened() }

const errNoPrompt = noRequest("there is no prompt")

// A log that keeps no prompts, or only their ends, has these in their place.
var withheld = regexp.MustCompile(`redacted-by-litellm|litellm_truncated|\[REDACTED\]|__REDACTED__`)

// entries reads a row that is one request, or a ShareGPT conversation.
func (rd *reader) entries(r *row) (turns []entry, err error) {
	turns = make([]entry, 1)
	e := &turns[0]
	if f := r.findList(roleConversations); f != nil {
		turns, err = rd.readConversation(f)
	} else if err = rd.readText(r, e); err == nil && r.log != "" && withheld.MatchString(e.text()) {
		rd.leaveOut("prompts that the log has redacted or cut (their lengths are sent)")
		*e = entry{}
	}
	if err != nil {
		return nil, err
	}
	e = &turns[0]
	if e.messages != nil || !r.has(rolePromptTokens) {
		err = rd.readAttachments(r, turns)
		rd.compareWithCount(r, turns)
	} else {
		err = rd.readLengths(r, e)
	}
	if err != nil {
		return nil, err
	}
	if f := r.find(roleTime); f != nil {
		if e.at, err = rd.time(r, f); err != nil {
			return nil, fmt.Errorf("%s: %w", f.name, err)
		}
		e.timed = true
	}
	if f := r.find(roleOutputTokens); f != nil {
		e.outputTokens, err = tokens(f)
	} else if e.messages == nil && r.has(roleOutputTokens) {
		err = r.emptyCell(roleOutputTokens)
	}
	return turns, err
}

// compareWithCount notices a text that is only a preview of the prompt that the row counts.
func (rd *reader) compareWithCount(r *row, turns []entry) {
	if f := r.find(rolePromptTokens); f != nil && len(turns) == 1 && turns[0].messages != nil && !turns[0].hasImages() {
		if counted, _ := tokens(f); counted > 3*turns[0].estimatedPrompt()+100 {
			rd.previews, rd.previewCount = rd.previews+1, strings.TrimSpace(f.name)
		}
	}
}

func (r *row) emptyCell(role int) error {
	return noRequest(strings.TrimSpace(r.names[r.at[role][0]]) + " is empty")
}

// readText finds the row's messages. It leaves none where the row has no text.
func (rd *reader) readText(r *row, e *entry) (err error) {
	if f := r.find(roleBody); f != nil {
		if body := structured(f.value); body.IsObject() {
			return rd.readBody(r, body, e)
		}
		f.used = false
	}
	if f := r.findList(roleMessages); f != nil {
		return rd.readMessages(f, e)
	}
	f := r.find(rolePrompt)
	if f == nil && r.log != "" { // a log keeps a plain prompt there
		f = r.find(roleMessages)
	}
	if f == nil {
		return nil
	}
	if _, err := strconv.Atoi(cellText(f.value)); (err == nil || f.value.IsObject()) && r.has(rolePromptTokens) {
		f.used = false
		return nil
	}
	if list := structured(f.value); list.IsArray() && list.Get("0.role").Exists() {
		return rd.readMessages(f, e)
	}
	text, isText := textOf(f.value)
	if f.value.IsArray() && len(f.value.Array()) > 1 && foldName(f.name) != "texts" {
		return fmt.Errorf("%s is a list; give each prompt a row of its own, or name one, as in columns prompt=%[1]s.0", f.name)
	} else if !isText {
		return fmt.Errorf("%s: %.40s is not text; specify the columns, as in columns prompt=%[1]s.NAME or columns prompt-tokens=NAME", f.name, f.value.Raw)
	}
	text = r.withInputs(text, f)
	if f := r.find(roleHistory); f != nil { // Alpaca's earlier questions and answers
		for _, pair := range structured(f.value).Array() {
			if f.used = len(pair.Array()) == 2 && pair.IsArray(); f.used {
				e.messages = append(e.messages, Message{Role: "user", Text: pair.Get("0").Str}, Message{Role: "assistant", Text: pair.Get("1").Str})
			}
		}
	}
	e.messages = append(e.messages, Message{Role: "user", Text: text})
	return nil
}

// withInputs follows a prompt's text with what it refers to. Some data sets have the whole prompt beside its parts.
func (r *row) withInputs(text string, prompt *field) string {
	const byChance = 40 // bytes that an instruction may share with its input
	for _, i := range r.at[roleInput] {
		f := &r.fields[i]
		if f == prompt || isEmpty(f.value) {
			continue
		}
		input, isText := textOf(f.value)
		if f.value.Type == gjson.Number {
			input, isText = f.value.Raw, true
		}
		held := strings.Contains(text, input) && (ownName(prompt.name) != "instruction" || len(input) > byChance)
		if f.used = isText; isText && !held {
			text += "\n\n" + input
		}
	}
	return text
}

// textOf reads a string, or a list of strings, text parts or AIPerf's named texts.
func textOf(value gjson.Result) (text string, isText bool) {
	if !value.IsArray() {
		return value.Str, value.Type == gjson.String
	}
	var texts []string
	for _, item := range value.Array() {
		for _, key := range []string{"text", "content", "contents"} {
			if inner := item.Get(key); item.IsObject() && inner.Exists() {
				item = inner
			}
		}
		for _, text := range item.Array() {
			if text.Type != gjson.String {
				return "", false
			}
			texts = append(texts, text.Str)
		}
	}
	return strings.Join(texts, "\n"), true
}

var groupedDigits = regexp.MustCompile(`^[1-9][0-9]{0,2}([,'’ \x{a0}\x{202f}][0-9]{3})+(\.0+)?$`)

func tokens(f *field) (int, error) {
	text := strings.TrimSpace(cellText(f.value))
	n, err := strconv.Atoi(text)
	if err != nil || n < 0 || n > maxTokens {
		if groupedDigits.MatchString(text) {
			text = foldName(strings.Split(text, ".")[0])
		}
		if n, err = wholeNumber(0, maxTokens)(text); err != nil {
			return 0, fmt.Errorf("%s: %w", strings.TrimSpace(f.name), err)
		}
	}
	if n == 0 {
		return 0, noRequest(strings.TrimSpace(f.name) + " is 0")
	}
	return n, nil
}

func (rd *reader) readLengths(r *row, e *entry) (err error) {
	f := r.find(rolePromptTokens)
	if f == nil {
		return r.emptyCell(rolePromptTokens)
	}
	if e.promptTokens, err = tokens(f); err != nil {
		return err
	}
	if f := r.find(roleBlocks); f != nil {
		ids := structured(f.value)
		if !ids.IsArray() {
			return fmt.Errorf("%s: %.40q is not a list", f.name, cellText(ids))
		}
		ids.ForEach(func(_, id gjson.Result) bool { e.blocks = append(e.blocks, r.scope+id.String()); return true })
	}
	stated := 0
	if f := r.find(roleBlockSize); f != nil {
		stated, _ = tokens(f) // without it, the size is inferred
	}
	rd.sample.addBlocks(e, stated)
	return nil
}

// readMessages takes a chat as it is, but for a last turn of the model's, which becomes the length to ask for.
func (rd *reader) readMessages(f *field, e *entry) (err error) {
	if e.messages, err = rd.parseMessages(structured(f.value)); err != nil {
		return err
	}
	if last := len(e.messages) - 1; last >= 0 && e.messages[last].Role == "assistant" {
		e.messages, e.outputTokens = e.messages[:last], estimateTokens(Request{Messages: e.messages[last:]}.flattened())
	}
	if len(e.messages) == 0 {
		return errNoPrompt
	}
	return nil
}

// readConversation takes ShareGPT's human turns, each with the length of the reply to it.
// As in other load tests, only the first is sent unless the user asks for all.
func (rd *reader) readConversation(f *field) (turns []entry, _ error) {
	messages, err := rd.parseMessages(structured(f.value))
	if err != nil {
		return nil, err
	}
	var pending []Message
	for _, m := range messages {
		switch last := len(turns) - 1; {
		case m.Role == "system":
			pending = append(pending, m)
		case m.Role == "assistant" && last >= 0:
			turns[last].reply += Request{Messages: []Message{m}}.flattened()
			turns[last].outputTokens = estimateTokens(turns[last].reply)
		case (m.Role == "user" || m.Role == "tool" && last >= 0) && (strings.TrimSpace(m.Text) != "" || m.Images != nil):
			if last >= 0 && rd.Turns != allTurns {
				if rd.Turns == "" {
					rd.leaveOut(f.name + " after the first turn (set turns all to send them)")
				}
				return turns, nil
			}
			m.Role, m.CallID = "user", ""
			turns, pending = append(turns, entry{format: "ShareGPT", messages: append(pending, m), follows: last >= 0, extends: last >= 0}), nil
		case m.Role != "user" && m.Role != "assistant":
			rd.leaveOut(f.name + " from " + m.Role)
			err = cmp.Or(err, fmt.Errorf("the conversation has no turn from human, but one from %.40q", m.Role))
		}
	}
	if turns == nil {
		return nil, cmp.Or[error](err, errNoPrompt)
	}
	return turns, nil
}

// readBody takes a whole request, as in an OpenAI batch file. The model's name is dropped: the server under test has its own.
func (rd *reader) readBody(r *row, body gjson.Result, e *entry) (err error) {
	if f := r.find(roleURL); f != nil {
		url := strings.TrimRight(strings.ToLower(strings.TrimSpace(f.value.Str)), "/")
		if e.format = "OpenAI batch"; !strings.HasSuffix(url, "/completions") {
			return fmt.Errorf("url: %q generates no text; only /v1/chat/completions and /v1/completions can be sent", url)
		}
	}
	var system []Message
	for _, f := range fieldsOf("", body) {
		switch folded := foldName(f.name); {
		case f.value.Type == gjson.Null, folded == "model", folded == "stream", folded == "streamoptions":
		case folded == "messages":
			e.api = APIChat
			e.messages, err = rd.parseMessages(f.value)
		case folded == "prompt":
			if text, isText := textOf(f.value); isText && len(f.value.Array()) == 1 {
				e.api, e.messages = APICompletions, []Message{{Role: "user", Text: text}}
			}
		case folded == "system":
			text, _ := textOf(f.value)
			system = []Message{{Role: "system", Text: text}}
		case folded == "tools":
			if tools, valid := openAITools(f.value); valid {
				e.setOption("tools", tools)
			} else if !isEmpty(f.value) {
				rd.leaveOut("tools")
			}
		case folded == "maxtokens", folded == "maxcompletiontokens":
			var n int
			n, err = wholeNumber(1, maxTokens)(f.value.String())
			e.outputTokens = max(e.outputTokens, n)
		default:
			e.setOption(f.name, json.RawMessage(f.value.Raw))
		}
		if err != nil {
			return fmt.Errorf("body.%s: %w", f.name, err)
		}
	}
	if len(e.messages) == 0 {
		return errors.New("body has neither messages nor a prompt that is one string")
	}
	e.messages = append(system, e.messages...)
	return nil
}

// estimateTokens is the usual rule of thumb: four ASCII characters to a token, and one for any other character.
func estimateTokens(text string) int {
	quarters := 0
	for _, r := range text {
		if quarters++; r >= utf8.RuneSelf {
			quarters += 3
		}
	}
	return (quarters + 3) / 4
}

// estimatedPrompt is the length of the entry's own part of a prompt.
func (e entry) estimatedPrompt() int {
	if e.messages == nil {
		return e.promptTokens
	}
	return estimateTokens(e.text()) + estimateTokens(string(e.options["tools"]))
}
