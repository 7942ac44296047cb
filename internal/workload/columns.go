package workload

import (
	"fmt"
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
	roleConversations
	roleBody
	roleURL
	roles

	namedRoles = roleBlocks + 1
)

var roleNames = [roles]string{"time", "prompt-tokens", "output-tokens", "prompt", "messages", "hash-ids", "conversations", "body", "url"}

// knownNames are the folded column names that are recognised for each role, the likeliest first.
var knownNames = [roles][]string{
	roleTime:          {"timestamp", "timestampms", "time", "timems", "arrivaltime", "arrivedat"},
	rolePromptTokens:  {"contexttokens", "requesttokens", "inputlength", "prompttokens", "inputtokens"},
	roleOutputTokens:  {"generatedtokens", "responsetokens", "outputlength", "outputtokens", "completiontokens", "maxtokens", "maxcompletiontokens"},
	rolePrompt:        {"prompt", "text", "question", "instruction", "input"},
	roleMessages:      {"messages"},
	roleBlocks:        {"hashids"},
	roleConversations: {"conversations", "conversation"},
	roleBody:          {"body"},
	roleURL:           {"url"},
}

// foldName makes "Request tokens", request_tokens and RequestTokens one name.
func foldName(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, name)
}

// row is one record of a file, as text.
type row struct {
	format string
	cells  [roles]string
	names  [roles]string // the columns that the cells came from; empty for a role that has none
}

// columns says where each role is among a record's fields; -1 if nowhere.
type columns struct {
	at    [roles]int
	names [roles]string
}

func matchColumns(fields []string, named map[string]string) (columns, error) {
	folded := make([]string, len(fields))
	for i, field := range fields {
		folded[i] = foldName(field)
	}
	taken := map[string]bool{} // the user gave it a role: "input" may be a prompt, or its length
	for _, name := range named {
		taken[foldName(name)] = true
	}
	var c columns
	for role := range roles {
		name, isNamed := named[roleNames[role]]
		candidates := knownNames[role]
		if isNamed {
			candidates = []string{foldName(name)}
		}
		c.at[role] = -1
		for _, candidate := range candidates {
			i := slices.Index(folded, candidate)
			if i >= 0 && (isNamed || !taken[candidate]) {
				c.at[role], c.names[role] = i, strings.TrimSpace(fields[i])
				break
			}
		}
		if isNamed && c.at[role] < 0 {
			return c, fmt.Errorf("there is no column %q, only %s", name, quoteAll(fields))
		}
	}
	for _, role := range []int{rolePromptTokens, rolePrompt, roleMessages, roleConversations, roleBody} {
		if c.at[role] >= 0 {
			return c, nil
		}
	}
	return c, fmt.Errorf("none of %s is recognized as a prompt or its length; specify the columns, as in "+
		"columns time=NAME,prompt-tokens=NAME,output-tokens=NAME or columns prompt=NAME", quoteAll(fields))
}

func quoteAll(names []string) string { return fmt.Sprintf("%.40q", names[:min(len(names), 20)]) }

func (c columns) fill(r *row, values []string) {
	r.names = c.names
	for role, i := range c.at {
		if i >= 0 && i < len(values) {
			r.cells[role] = values[i]
		}
	}
}
