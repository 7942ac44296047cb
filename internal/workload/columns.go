package workload

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// The roles that a column, or a JSON field, can play. The user may name the first namedRoles of them.
const (
	roleTime = iota
	rolePromptTokens
	roleOutputTokens
	rolePrompt
	roleMessages
	roleBlocks
	roleSystem
	roleInput
	roleTools
	roleImages
	roleSession
	roleConversations
	roleTurns
	rolePayloads
	roleBody
	roleURL
	roleReply
	roleHistory
	roleSpeaker
	roleDelay
	roleExtra
	roleBlockSize
	roleOperation
	roleCacheHit
	roleOption
	roles

	namedRoles = roleSession + 1
)

var roleNames = [roles]string{"time", "prompt-tokens", "output-tokens", "prompt", "messages", "hash-ids", "system", "input", "tools", "images", "session"}

// knownNames are the names that are recognised for each role, the likeliest first. They are compared folded.
var knownNames = [roles]string{
	roleTime: `start_time start_time_unix_nano timestamp timestamp_s timestamp_ms timestamp_us timestamp_ns time time_s time_ms time_us time_ns
		arrival_time arrived_at relative_timestamp timestamp_start_unix_ms time_unix_nano`,
	rolePromptTokens: `context_tokens request_tokens input_length prompt_tokens input_tokens prompt_tokens_count input_tokens_count
		gen_ai.usage.input_tokens gen_ai.usage.prompt_tokens llm.token_count.prompt prompt_len input_len num_prefill_tokens`,
	roleOutputTokens: `generated_tokens response_tokens output_length output_tokens completion_tokens output_tokens_count completion_tokens_count
		gen_ai.usage.output_tokens gen_ai.usage.completion_tokens llm.token_count.completion output_len expected_output_len num_decode_tokens
		max_tokens max_completion_tokens max_output_tokens max_new_tokens gen_ai.request.max_tokens`,
	rolePrompt:        "prompt instruction text question input text_input texts prompts questions context content conversation turn",
	roleMessages:      "messages gen_ai.input.messages gen_ai.prompt",
	roleBlocks:        "hash_ids",
	roleSystem:        "system_prompt system system_message prefix instructions gen_ai.system_instructions",
	roleInput:         "input context question",
	roleTools:         "tools functions tool_definitions gen_ai.tool.definitions",
	roleImages:        "images image image_url image_urls picture photo img",
	roleSession:       "session_id",
	roleConversations: "conversations conversation",
	roleTurns:         "turns",
	rolePayloads:      "payloads",
	roleBody:          "body payload",
	roleURL:           "url",
	roleReply:         "output response completion gen_ai.output.messages",
	roleHistory:       "history",
	roleSpeaker:       "role",
	roleDelay:         "delay",
	roleExtra:         "extra extra_body",
	roleBlockSize:     "block_size",
	roleOperation:     "gen_ai.operation.name openinference.span.kind call_type",
	roleCacheHit:      "cache_hit",
	// Not seed, n or stop, which in a data set often mean something else.
	roleOption: `temperature top_p top_k min_p frequency_penalty presence_penalty repetition_penalty logit_bias tool_choice
		parallel_tool_calls response_format structured_outputs guided_json reasoning_effort chat_template_kwargs`,
}

type meaning struct {
	role, rank int
	name       string
}

var meanings = func() map[string][]meaning {
	all := map[string][]meaning{}
	for role, names := range knownNames {
		for rank, name := range strings.Fields(names) {
			all[foldName(name)] = append(all[foldName(name)], meaning{role, rank, name})
			if role == roleOption {
				all[foldName("gen_ai.request."+name)] = []meaning{{role, rank, name}}
			}
		}
	}
	return all
}()

// containers are the objects in which logs keep a request's fields or counts. Their fields are read as a row's own.
var containers = []string{"attributes", "spanattributes", "tags", "usage", "request", "requestbody", "params", "modelparameters", "samplingparams", "modelinput", "proxyserverrequest"}

// ownFieldsOfLogs have known names, but in a log they describe the record.
var ownFieldsOfLogs = []string{"context", "body", "response"}

// foldName makes "Request tokens", request_tokens and RequestTokens one name.
func foldName(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, name)
}

// ownName is a field's folded name without its container's.
func ownName(name string) string {
	if container, rest, nested := strings.Cut(name, "."); nested && slices.Contains(containers, foldName(container)) {
		return ownName(rest)
	}
	return foldName(name)
}

// GuideLLM numbers the columns of a conversation's turns.
var turnColumn = regexp.MustCompile(`^(.+)[-_ ]([0-9]{1,4})\s*$`)

// columns says what the fields of a record are for. Records with the same names share one.
type columns struct {
	names []string
	own   []string     // the ownName of each
	at    [roles][]int // the fields that may play each role, the likeliest first
	// numbered is a record whose turns are columns such as prompt_0.
	numbered bool
	log      string // the logFormat
	err      error  // why such a record holds no request
	noted    []bool // whether a field has been reported as left out
}

func matchColumns(names []string, named map[string]string) *columns {
	c := &columns{names: names, own: make([]string, len(names)), noted: make([]bool, len(names))}
	for i, name := range names {
		c.own[i] = ownName(name)
	}
	if c.hasName("t") && c.hasName("in") && c.hasName("out") { // WEKA's, too short to mean anything alone
		weka := map[string]string{"time": "t", "prompt-tokens": "in", "output-tokens": "out"}
		maps.Copy(weka, named)
		named = weka
	}
	c.log = c.logFormat()
	taken := map[int]bool{} // the user gave it a role: "input" may be a prompt, or its length
	for role, roleName := range roleNames[:namedRoles] {
		if name, isNamed := named[roleName]; isNamed {
			i := slices.IndexFunc(names, func(field string) bool { return foldName(field) == foldName(name) })
			if i < 0 {
				i = slices.Index(c.own, foldName(name))
			}
			if i >= 0 {
				c.at[role], taken[i] = []int{i}, true
			} else if c.err == nil && role <= roleBlocks {
				c.err = fmt.Errorf("there is no column %q, only %s", name, quoteAll(names))
			}
		}
	}
	for i, name := range c.own {
		for _, m := range meanings[name] {
			if !taken[i] && named[roleNames[m.role]] == "" && !yieldsToNamed(m.role, named) && (c.log == "" || !slices.Contains(ownFieldsOfLogs, name)) {
				c.at[m.role] = append(c.at[m.role], i)
			}
		}
	}
	if c.has(rolePromptTokens) && named["prompt"] == "" { // GuideLLM's prompts, but in a trace they label the row
		c.at[rolePrompt] = slices.DeleteFunc(c.at[rolePrompt], func(i int) bool { return c.own[i] == "conversation" || c.own[i] == "turn" })
	}
	for role, fields := range c.at {
		rank := func(i int) int {
			return meanings[c.own[i]][slices.IndexFunc(meanings[c.own[i]], func(m meaning) bool { return m.role == role })].rank
		}
		slices.SortStableFunc(fields, func(a, b int) int { return cmp.Compare(rank(a), rank(b)) })
	}
	c.numbered = named["prompt"] == "" && !c.has(rolePrompt, roleMessages) && slices.ContainsFunc(names, func(name string) bool {
		match := turnColumn.FindStringSubmatch(name)
		return match != nil && slices.ContainsFunc(meanings[foldName(match[1])], func(m meaning) bool { return m.role == rolePrompt })
	})
	if c.err == nil && !c.numbered && !c.has(rolePromptTokens, rolePrompt, roleMessages, roleConversations, roleTurns, rolePayloads, roleBody, roleImages) {
		c.err = fmt.Errorf("none of %s is recognized as a prompt or its length; specify the columns, as in "+
			"columns time=NAME,prompt-tokens=NAME,output-tokens=NAME or columns prompt=NAME", quoteAll(names))
	}
	return c
}

// yieldsToNamed reports whether the user has said where the prompt comes from, and not from this role.
func yieldsToNamed(role int, named map[string]string) bool {
	return (named["prompt"] != "" || named["messages"] != "" || named["prompt-tokens"] != "") &&
		slices.Contains([]int{rolePrompt, roleInput, roleMessages, roleConversations, roleTurns, rolePayloads, roleBody}, role)
}

func (c *columns) has(roles ...int) bool {
	return slices.ContainsFunc(roles, func(role int) bool { return len(c.at[role]) > 0 })
}

func (c *columns) hasName(folded ...string) bool {
	return slices.ContainsFunc(folded, func(name string) bool { return slices.Contains(c.own, name) })
}

const openTelemetry = "OpenTelemetry"

// logFormat names the tool whose log this is, if it is one. A log also has records, and fields, that are no part of a request.
func (c *columns) logFormat() string {
	switch {
	case c.hasName("calltype") && c.hasName("starttime"):
		return "LiteLLM"
	case c.hasName("spanid", "starttimeunixnano", "timeunixnano"), c.hasName("context") && c.hasName("kind") && c.hasName("parentid"),
		slices.ContainsFunc(c.own, func(name string) bool { return strings.HasPrefix(name, "genai") }):
		return openTelemetry
	}
	return ""
}

func quoteAll(names []string) string { return fmt.Sprintf("%.40q", names[:min(len(names), 20)]) }
