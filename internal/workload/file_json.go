package workload

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"
)

// otlpLevels are the keys, folded, under which OTLP nests its spans and log records.
var otlpLevels = [][]string{
	{"resourcespans", "batches", "resourcelogs"}, {"scopespans", "instrumentationlibraryspans", "scopelogs"}, {"spans", "logrecords"},
}

// wrapperLevels looks at the start of a file for an object that is no request, but holds a list of them.
// It returns the keys that lead to that list, level by level.
func wrapperLevels(head string, named map[string]string) [][]string {
	first := gjson.Parse(head)
	inArray := first.IsArray()
	if inArray {
		first = first.Get("0")
	}
	fields := fieldsOf("", first)
	if slices.ContainsFunc(fields, func(f field) bool { return slices.Contains(otlpLevels[0], foldName(f.name)) }) {
		return otlpLevels
	}
	if inArray || !first.IsObject() {
		return nil
	}
	c := matchColumns(namesOf(flatten(slices.Clone(fields), named)), named)
	for _, f := range fields {
		item := f.value.Get("0")
		isList := f.value.IsArray() && (item.IsObject() || item.Type == gjson.String)
		switch name := foldName(f.name); {
		case !isList:
		case name == "prompts" || name == "questions" || name == "requests":
			return [][]string{{name}}
		case c.err == nil || c.log != "":
		case item.Get("spans").IsArray(): // Jaeger
			return [][]string{{name}, {"spans"}}
		case name == "data", !item.Get("role").Exists() && matchColumns(namesOf(flatten(fieldsOf("", item), named)), named).err == nil:
			return [][]string{{name}}
		}
	}
	return nil
}

// jsonScanner streams records, so that a list of them need not fit in memory however it is wrapped.
type jsonScanner struct {
	source   *recordReader
	decoder  *json.Decoder
	visit    func(*row) error
	raw      json.RawMessage
	wrappers int // read so far
}

// scanJSON streams the elements of one array, or else values that follow each other, as in JSONL.
func scanJSON(text io.Reader, head string, named map[string]string, visit func(*row) error) error {
	s := &jsonScanner{source: &recordReader{source: text}, visit: visit}
	s.decoder = json.NewDecoder(s.source)
	var err error
	levels := wrapperLevels(head, named)
	if strings.HasPrefix(strings.TrimSpace(head), "[") {
		err = s.list(levels, nil)
	} else {
		for err == nil && s.decoder.More() {
			err = s.value(levels, nil)
		}
	}
	if err != nil {
		return err
	}
	if _, err := s.decoder.Token(); err == nil {
		return lineError{s.nextLine(""), errors.New("unexpected data after the JSON array")}
	} else if err != io.EOF {
		return s.parseError(err)
	}
	return nil
}

// nextLine is where the first value that the decoder has not finished begins.
func (s *jsonScanner) nextLine(skip string) int {
	rest, _ := io.ReadAll(s.decoder.Buffered())
	return 1 + s.source.lines - bytes.Count(bytes.TrimLeft(rest, skip), []byte{'\n'})
}

func (s *jsonScanner) parseError(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = errors.New("the file ends in the middle of a JSON value")
	} else if _, syntax := errors.AsType[*json.SyntaxError](err); syntax {
		err = fmt.Errorf("the record that starts here is not valid JSON: %w", err)
	}
	return lineError{s.nextLine(" \t\r\n,"), err}
}

func (s *jsonScanner) expect(delimiter json.Delim) error {
	token, err := s.decoder.Token()
	if err == nil && token != delimiter {
		err = fmt.Errorf("expected %v here, as at the start of the file", delimiter)
	}
	if err != nil {
		return s.parseError(err)
	}
	return nil
}

func (s *jsonScanner) decode() error {
	if err := s.decoder.Decode(&s.raw); err != nil {
		return s.parseError(err)
	}
	s.source.inRecord = 0
	return nil
}

func (s *jsonScanner) list(levels [][]string, outer []field) error {
	err := s.expect('[')
	for err == nil && s.decoder.More() {
		err = s.value(levels, outer)
	}
	if err != nil {
		return err
	}
	return s.expect(']')
}

// value reads a record, or with levels an object that wraps records. outer is the fields of the wrapper so far.
func (s *jsonScanner) value(levels [][]string, outer []field) error {
	if len(levels) == 0 {
		return s.record(outer)
	}
	err, outer := s.expect('{'), nil
	if s.wrappers++; levels[0][0] == "requests" { // a WEKA conversation, whose own ID may come too late
		outer = []field{{name: "id", value: textValue(fmt.Sprint(s.wrappers))}}
	}
	for err == nil && s.decoder.More() {
		key, keyErr := s.decoder.Token()
		if name, _ := key.(string); keyErr != nil {
			err = s.parseError(keyErr)
		} else if slices.Contains(levels[0], foldName(name)) {
			err = s.list(levels[1:], outer)
		} else if err = s.decode(); err != nil {
			break
		} else if value := gjson.ParseBytes(s.raw); name == "block_size" {
			outer = append(outer, field{name: name, value: value})
		} else if len(levels) == 1 && !slices.Contains(levels[0], "spans") && (value.Get("0").IsObject() || meanings[foldName(name)] != nil) {
			err = s.visit(&row{unread: name})
		}
	}
	if err != nil {
		return err
	}
	return s.expect('}')
}

func (s *jsonScanner) line() int { return s.nextLine("") - bytes.Count(s.raw, []byte{'\n'}) }

func (s *jsonScanner) record(outer []field) error {
	if err := s.decode(); err != nil {
		return err
	}
	r := &row{format: "JSON", line: s.line, recoded: !utf8.Valid(s.raw)}
	var err error
	switch record := gjson.Parse(asUTF8(string(s.raw))); {
	case record.Type == gjson.String:
		r.fields = []field{{name: "prompt", value: record}}
	case record.IsObject():
		r.fields = fieldsOf("", record)
	case record.Get("0.role").Exists():
		r.fields = []field{{name: "messages", value: record}}
	default:
		err = fmt.Errorf("%.40s is neither an object nor a prompt", record.Raw)
	}
	if err == nil {
		r.inherit(outer)
		err = s.visit(r)
	}
	if err != nil {
		return lineError{s.line(), err}
	}
	return nil
}
