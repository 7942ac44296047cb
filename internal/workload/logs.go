package workload

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

// withLoggedRequest adds, under the usual names, the request that a log keeps in pieces or in an envelope.
func withLoggedRequest(fields []field) []field {
	var turns map[int]object
	for i, f := range fields {
		switch {
		case f.name == "captureData": // SageMaker's
			input := f.value.Get("endpointInput")
			body := input.Get("data").Str
			if decoded, err := base64.StdEncoding.DecodeString(body); err == nil {
				body = string(decoded)
			}
			fields[i].used = true
			fields = append(fields, field{name: "body", value: textValue(body)})
		case f.name == "eventMetadata":
			fields[i].used = true
			fields = append(fields, field{name: "timestamp", value: f.value.Get("inferenceTime")})
		case strings.HasSuffix(f.name, ".role") || strings.HasSuffix(f.name, ".content"):
			match := messageAttribute.FindStringSubmatch(f.name)
			if match == nil || isEmpty(f.value) {
				continue
			}
			n, _ := strconv.Atoi(match[1]) // a few digits
			if turns == nil {
				turns = map[int]object{}
			}
			if turns[n] == nil {
				turns[n] = object{"role": "user"}
			}
			turns[n][match[2]], fields[i].used = cellText(f.value), true
		}
	}
	if turns == nil {
		return fields
	}
	var messages []object
	for _, n := range slices.Sorted(maps.Keys(turns)) {
		messages = append(messages, turns[n])
	}
	if slices.ContainsFunc(messages, func(m object) bool { return m["content"] != nil }) {
		encoded, _ := json.Marshal(messages) // any strings will do
		fields = append(fields, field{name: "gen_ai.input.messages", value: gjson.ParseBytes(encoded)})
	}
	return fields
}

// messageAttribute is one part of one message, as OpenLLMetry and OpenInference write a prompt.
var messageAttribute = regexp.MustCompile(`(?:gen_ai\.prompt|llm\.input_messages)\.([0-9]{1,5})\.(?:message\.)?(role|content)$`)

// repeatsCall reports whether another span, such as the client's or a gateway's, has shown the same call:
// it is in the same trace, has the same counts of tokens, and has another name.
func (rd *reader) repeatsCall(r *row) bool {
	var trace, name string
	for i, f := range r.fields {
		switch r.own[i] {
		case "traceid":
			trace = cellText(f.value)
		case "context":
			trace += f.value.Get("trace_id").Str
		case "name", "spanname", "operationname", "kind", "spankind":
			name += cellText(f.value) + " "
		}
	}
	prompt, output := r.find(rolePromptTokens), r.find(roleOutputTokens)
	if trace == "" || prompt == nil || output == nil {
		return false
	}
	call := fmt.Sprintf("%.64s %.20s %.20s", trace, cellText(prompt.value), cellText(output.value))
	first, seen := rd.calls[call]
	if name = fmt.Sprintf("%.100s", name); !seen {
		if rd.calls == nil || len(rd.calls) == maxEntries {
			rd.calls = map[string]string{}
		}
		rd.calls[call] = name
	}
	return seen && first != name
}

// attributes turns the list of keys and values that OTLP and Jaeger write into an object. Any other value stays.
func attributes(list gjson.Result) gjson.Result {
	if !list.IsArray() || !list.Get("0.key").Exists() {
		return list
	}
	return gjson.Parse(plainObject(list, 0))
}

func plainObject(list gjson.Result, depth int) string {
	var members []string
	for _, pair := range list.Array() {
		members = append(members, string(gjson.AppendJSONString(nil, pair.Get("key").Str))+":"+plainValue(pair.Get("value"), depth))
	}
	return "{" + strings.Join(members, ",") + "}"
}

// plainValue unwraps an OTLP value, such as {"intValue": "7"}, to JSON.
func plainValue(value gjson.Result, depth int) string {
	const deepest = 32
	plain := "null"
	if value.Type != gjson.JSON && value.Exists() {
		return value.Raw
	}
	value.ForEach(func(kind, inner gjson.Result) bool {
		switch name := foldName(kind.Str); {
		case depth > deepest:
		case name == "kvlistvalue":
			plain = plainObject(inner.Get("values"), depth+1)
		case name == "arrayvalue":
			var items []string
			for _, item := range inner.Get("values").Array() {
				items = append(items, plainValue(item, depth+1))
			}
			plain = "[" + strings.Join(items, ",") + "]"
		case name == "intvalue" && gjson.Valid(inner.Str):
			plain = inner.Str
		case inner.Raw != "":
			plain = inner.Raw
		}
		return false
	})
	return plain
}
