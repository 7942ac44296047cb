package workload

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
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
	at     time.Duration // since 1970, or since any start that the file chose

	messages []Message
	options  map[string]json.RawMessage
	api      string // the one it was recorded for, if it says

	promptTokens int
	blocks       []string // requests that begin with the same blocks share that prefix
	outputTokens int      // 0 if the file does not say
}

// errNoRequest is a row that is well formed but holds nothing to send: a request that failed, or an empty conversation.
var errNoRequest = errors.New("no request")

func (r *row) entry(timeUnit string) (e entry, err error) {
	e.format = r.format
	if e.timed = r.names[roleTime] != ""; e.timed {
		if e.at, err = r.time(timeUnit); err != nil {
			return e, fmt.Errorf("%s: %w", r.names[roleTime], err)
		}
	}
	switch {
	case strings.HasPrefix(r.cells[roleBody], "{"):
		err = e.readBatch(r)
	case r.cells[roleConversations] != "":
		err = e.readConversation(r.cells[roleConversations])
	case r.cells[roleMessages] != "":
		err = e.readMessages(r.cells[roleMessages])
	case strings.TrimSpace(r.cells[rolePrompt]) != "":
		e.messages = []Message{{Role: "user", Text: r.cells[rolePrompt]}}
	case r.names[rolePromptTokens] != "":
		err = e.readLengths(r)
	default:
		err = errNoRequest
	}
	if err == nil && e.messages != nil && !slices.ContainsFunc(e.messages, func(m Message) bool { return m.Text != "" || m.Images != nil }) {
		err = errNoRequest
	}
	if err != nil || r.names[roleOutputTokens] == "" || (e.messages != nil && strings.TrimSpace(r.cells[roleOutputTokens]) == "") {
		return e, err
	}
	e.outputTokens, err = r.tokens(roleOutputTokens)
	return e, err
}

var groupedDigits = regexp.MustCompile(`^[1-9][0-9]{0,2}([,'’ \x{a0}\x{202f}][0-9]{3})+(\.0+)?$`)

func (r *row) tokens(role int) (int, error) {
	text := strings.TrimSpace(r.cells[role])
	n, err := strconv.Atoi(text)
	if err != nil || n < 0 || n > maxTokens {
		if groupedDigits.MatchString(text) {
			text = foldName(strings.Split(text, ".")[0])
		}
		if n, err = wholeNumber(0, maxTokens)(text); err != nil {
			return 0, fmt.Errorf("%s: %w", r.names[role], err)
		}
	}
	if n == 0 {
		return 0, errNoRequest
	}
	return n, nil
}

func (e *entry) readLengths(r *row) (err error) {
	if blocks := r.cells[roleBlocks]; blocks != "" {
		if !isJSONList(blocks) {
			return fmt.Errorf("%s: %.40q is not a list", r.names[roleBlocks], blocks)
		}
		gjson.Parse(blocks).ForEach(func(_, id gjson.Result) bool { e.blocks = append(e.blocks, id.String()); return true })
	}
	e.promptTokens, err = r.tokens(rolePromptTokens)
	return err
}

func isJSONList(text string) bool { return strings.HasPrefix(text, "[") && json.Valid([]byte(text)) }

func parseMessages(list string) ([]Message, error) {
	if !isJSONList(list) {
		return nil, fmt.Errorf("%.40q is not a list of messages", list)
	}
	var messages []Message
	for i, turn := range gjson.Parse(list).Array() {
		m := parseMessage(turn)
		if m.Role == "" {
			return nil, fmt.Errorf("message %d has no role", i+1)
		}
		messages = append(messages, m)
	}
	return messages, nil
}

// readMessages takes a chat as it is, but for a last turn of the model's, which becomes the length to ask for.
func (e *entry) readMessages(list string) (err error) {
	if e.messages, err = parseMessages(list); err != nil {
		return err
	}
	if last := len(e.messages) - 1; last >= 0 && e.messages[last].Role == "assistant" {
		e.messages, e.outputTokens = e.messages[:last], estimateTokens(e.messages[last].Text)
	}
	if len(e.messages) == 0 {
		return errNoRequest
	}
	return nil
}

// readConversation takes ShareGPT's first human turn, and the length of the reply to it.
func (e *entry) readConversation(list string) error {
	turns, err := parseMessages(list)
	if err != nil {
		return err
	}
	first := slices.IndexFunc(turns, func(m Message) bool { return m.Role == "user" && strings.TrimSpace(m.Text) != "" })
	if first < 0 {
		for _, m := range turns {
			if m.Role != "user" && m.Role != "assistant" && m.Role != "system" {
				return fmt.Errorf("the conversation has no turn from human, but one from %.40q", m.Role)
			}
		}
		return errNoRequest
	}
	e.format = "ShareGPT"
	if turns[0].Role == "system" {
		e.messages = append(e.messages, turns[0])
	}
	e.messages = append(e.messages, turns[first])
	if first+1 < len(turns) && turns[first+1].Role == "assistant" {
		e.outputTokens = estimateTokens(turns[first+1].Text)
	}
	return nil
}

// readBatch takes a line of an OpenAI batch file. The model's name is dropped: the server under test has its own.
func (e *entry) readBatch(r *row) (err error) {
	url := strings.TrimRight(strings.ToLower(strings.TrimSpace(r.cells[roleURL])), "/")
	if url != "" && !strings.HasSuffix(url, "/completions") {
		return fmt.Errorf("url: %q generates no text; only /v1/chat/completions and /v1/completions can be sent", url)
	}
	var fields map[string]json.RawMessage
	if err := json.Unmarshal([]byte(r.cells[roleBody]), &fields); err != nil {
		return fmt.Errorf("body: %w", err)
	}
	e.format, e.options = "OpenAI batch", map[string]json.RawMessage{}
	for name, raw := range fields {
		value := gjson.ParseBytes(raw)
		switch folded := foldName(name); {
		case value.Type == gjson.Null, folded == "model", folded == "stream", folded == "streamoptions":
		case folded == "messages":
			e.api = APIChat
			e.messages, err = parseMessages(value.Raw)
		case folded == "prompt" && value.Type == gjson.String:
			e.api, e.messages = APICompletions, []Message{{Role: "user", Text: value.Str}}
		case folded == "maxtokens", folded == "maxcompletiontokens":
			var n int
			n, err = wholeNumber(1, maxTokens)(value.String())
			e.outputTokens = max(e.outputTokens, n)
		default:
			e.options[name] = raw
		}
		if err != nil {
			return fmt.Errorf("body.%s: %w", name, err)
		}
	}
	if len(e.messages) == 0 {
		return errors.New("body has neither messages nor a prompt that is one string")
	}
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
