package spaces

import (
	"bytes"
	"encoding/json"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
)

// Config gives parameters their values, by name. An inactive parameter is absent.
type Config map[string]Value

// String writes the configuration as NAME=VALUE pairs, sorted by name.
func (c Config) String() string {
	pairs := make([]string, 0, len(c))
	for _, name := range slices.Sorted(maps.Keys(c)) {
		pairs = append(pairs, name+"="+c[name].String())
	}
	return strings.Join(pairs, " ")
}

type kind int

const (
	null kind = iota
	boolean
	number
	text
	structure // a JSON object or array
)

// Value is one setting of a parameter. It keeps the text that the user wrote, so that 0.90 reaches a server as
// 0.90. The zero Value is null, which leaves the flag out.
type Value struct {
	kind kind
	text string
}

// Number makes a numeric Value, rounded to 12 digits to remove floating-point error.
func Number(f float64) Value {
	if f != math.Trunc(f) {
		f, _ = strconv.ParseFloat(strconv.FormatFloat(f, 'g', 12, 64), 64)
	}
	return Value{number, strconv.FormatFloat(f, 'f', -1, 64)}
}

func boolValue(on bool) Value { return Value{boolean, strconv.FormatBool(on)} }

// wordValue types a word of a command line.
func wordValue(word string) Value {
	var v Value
	if v.UnmarshalJSON([]byte(word)) != nil || v.kind == text || v.kind == null {
		return Value{text, word}
	}
	return v
}

// Float returns the value if it is a number.
func (v Value) Float() (float64, bool) {
	if v.kind != number {
		return 0, false
	}
	f, err := strconv.ParseFloat(v.text, 64)
	return f, err == nil
}

// Bool returns the value if it is true or false, or one of the words for them: on, off, yes, no.
func (v Value) Bool() (on, ok bool) {
	switch strings.ToLower(v.text) {
	case "true", "on", "yes":
		return true, true
	case "false", "off", "no":
		return false, true
	}
	return false, false
}

// IsNull reports whether the value leaves its flag out.
func (v Value) IsNull() bool { return v.kind == null }

// Equal reports whether two values mean the same, as 0.9 and 0.90 do, or on and true.
func (v Value) Equal(other Value) bool { return v.canonical() == other.canonical() }

func (v Value) canonical() Value {
	if f, ok := v.Float(); ok {
		return Number(f)
	}
	if on, ok := v.Bool(); ok {
		return boolValue(on)
	}
	if v.kind == text {
		if typed := wordValue(v.text); typed.kind != text {
			return typed.canonical()
		}
	}
	return v
}

// String is the value as a command line holds it.
func (v Value) String() string {
	if v.kind == null {
		return "null"
	}
	return v.text
}

// native is the value as expressions see it. Whole numbers are ints, so that % works.
func (v Value) native() any {
	if f, ok := v.Float(); ok {
		if f == math.Trunc(f) && math.Abs(f) < 1<<53 {
			return int(f)
		}
		return f
	}
	switch v.kind {
	case null:
		return nil
	case boolean:
		return v.text == "true"
	}
	return v.text
}

// MarshalJSON writes numbers as numbers and booleans as booleans.
func (v Value) MarshalJSON() ([]byte, error) {
	if v.kind == text {
		return marshalJSON(v.text)
	}
	return []byte(v.String()), nil
}

// UnmarshalJSON reads what MarshalJSON wrote.
func (v *Value) UnmarshalJSON(data []byte) error {
	var compact bytes.Buffer
	if err := json.Compact(&compact, data); err != nil {
		return err
	}
	*v = Value{number, compact.String()}
	switch v.text[0] {
	case 'n':
		*v = Value{}
	case 't', 'f':
		v.kind = boolean
	case '{', '[':
		v.kind = structure
	case '"':
		v.kind = text
		return json.Unmarshal(data, &v.text)
	}
	return nil
}

// marshalJSON leaves <, > and & as they are: the text goes to a command line, not to a page.
func marshalJSON(value any) ([]byte, error) {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return bytes.TrimSpace(out.Bytes()), err
}
