package workload

import (
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// field is one cell of a table, or one member of an object.
type field struct {
	name  string
	value gjson.Result
	used  bool
}

// row is one record of a file, or one turn of a record.
type row struct {
	format   string
	fields   []field
	line     func() int
	recoded  bool   // it was not UTF-8
	scope    string // the conversation within which its hash IDs hold, if not the whole file
	unread   string // in place of a record: a field around the records that is not read
	*columns        // set by the reader
}

// inherit takes what a WEKA conversation says of all its requests.
func (r *row) inherit(outer []field) {
	for _, f := range outer {
		if f.name == "id" && r.scope == "" {
			r.scope = cellText(f.value) + " "
		} else if f.name == "block_size" {
			r.fields = append(r.fields, field{name: f.name, value: f.value, used: true})
		}
	}
}

func textValue(text string) gjson.Result { return gjson.Result{Type: gjson.String, Str: text} }

func fieldsOf(prefix string, object gjson.Result) (fields []field) {
	object.ForEach(func(key, value gjson.Result) bool {
		fields = append(fields, field{name: prefix + key.Str, value: value})
		return true
	})
	return fields
}

func namesOf(fields []field) []string {
	names := make([]string, len(fields))
	for i, f := range fields {
		names[i] = f.name
	}
	return names
}

// cellText is a value as a table would hold it. A number keeps all of its digits.
func cellText(value gjson.Result) string {
	if value.Type == gjson.String || value.Type == gjson.Null {
		return value.Str
	}
	return value.Raw
}

// structured parses a string that holds a JSON list or object, as tables and span attributes keep them.
func structured(value gjson.Result) gjson.Result {
	if text := strings.TrimSpace(value.Str); text != "" && (text[0] == '[' || text[0] == '{') && gjson.Valid(text) {
		return gjson.Parse(text)
	}
	return value
}

func isEmpty(value gjson.Result) bool {
	text := strings.TrimSpace(cellText(value))
	if last := len(text) - 1; last > 0 && (text[0] == '{' && text[last] == '}' || text[0] == '[' && text[last] == ']') {
		text = strings.TrimSpace(text[1:last])
	}
	return text == ""
}

// missingNumbers are what R, pandas, spreadsheets and databases write in a cell that has no number.
var missingNumbers = []string{"na", "n/a", "#n/a", "#div/0!", "#value!", "<na>", "nan", "nat", "null", "none", `\n`, "-"}

// find returns the first field of the role that has a value, and marks it as used. It is nil if there is none.
func (r *row) find(role int) *field {
	for _, i := range r.at[role] {
		f := &r.fields[i]
		isNumber := role <= roleOutputTokens || role == roleDelay || role == roleBlockSize
		if isNumber && len(f.value.Str) <= 8 && slices.Contains(missingNumbers, strings.ToLower(strings.TrimSpace(f.value.Str))) {
			f.used = true
		} else if !isEmpty(f.value) {
			f.used = true
			return f
		}
	}
	return nil
}

// findList is find for a role that holds a list. Beside another source of a prompt, any other value only shares its name.
func (r *row) findList(role int) *field {
	f := r.find(role)
	if f != nil && !structured(f.value).IsArray() && r.has(rolePrompt, rolePromptTokens) {
		f.used = false
		return nil
	}
	return f
}

// flatten adds the members of containers as fields, and the nested values that the user has named.
func flatten(fields []field, named map[string]string) []field {
	for i := 0; i < len(fields); i++ {
		f := fields[i]
		value := f.value
		if value.Type != gjson.JSON && !strings.HasPrefix(value.Str, "{") && !strings.HasPrefix(value.Str, "[") {
			continue
		}
		isContainer, isNamed := slices.Contains(containers, ownName(f.name)), false
		for _, name := range named {
			isNamed = isNamed || foldName(name) == foldName(f.name)
		}
		if isContainer && !isNamed && strings.Count(f.name, ".") < maxNesting {
			if members := attributes(structured(value)); members.IsObject() {
				fields[i].used = true
				fields = append(fields, fieldsOf(f.name+".", members)...)
			}
		}
		for _, role := range roleNames[:namedRoles] {
			if path, nested := strings.CutPrefix(named[role], f.name+"."); nested {
				if found := lookUp(attributes(structured(value)), path); found.Exists() && !slices.ContainsFunc(fields, func(f field) bool { return f.name == named[role] }) {
					fields[i].used = true
					fields = append(fields, field{name: named[role], value: found})
				}
			}
		}
	}
	return withLoggedRequest(fields)
}

const maxNesting = 4 // of containers, and of the lists of a WEKA trace

// lookUp follows a path whose dots may separate keys, or be part of one.
func lookUp(value gjson.Result, path string) (found gjson.Result) {
	if found = value.Get(path); found.Exists() || !value.IsObject() {
		return found
	}
	value.ForEach(func(key, member gjson.Result) bool {
		if key.Str == path {
			found = member
		} else if rest, within := strings.CutPrefix(path, key.Str+"."); within {
			found = lookUp(structured(member), rest)
		}
		return !found.Exists()
	})
	return found
}
