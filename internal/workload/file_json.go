package workload

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/tidwall/gjson"
)

// scanJSON streams the elements of one array, or else values that follow each other, as in JSONL.
func scanJSON(text io.Reader, array bool, named map[string]string, visit func(*row) error) error {
	m := &recordReader{source: text}
	decoder := json.NewDecoder(m)
	// nextLine is where the first value that the decoder has not finished begins.
	nextLine := func(skip string) int {
		rest, _ := io.ReadAll(decoder.Buffered())
		return 1 + m.lines - bytes.Count(bytes.TrimLeft(rest, skip), []byte{'\n'})
	}
	parseError := func(err error) error {
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			err = errors.New("the file ends in the middle of a JSON value")
		} else if _, syntax := errors.AsType[*json.SyntaxError](err); syntax {
			err = fmt.Errorf("the record that starts here is not valid JSON: %w", err)
		}
		return lineError{nextLine(" \t\r\n,"), err}
	}
	if array {
		if _, err := decoder.Token(); err != nil {
			return parseError(err)
		}
	}
	var raw json.RawMessage
	for decoder.More() {
		if err := decoder.Decode(&raw); err != nil {
			return parseError(err)
		}
		m.inRecord = 0
		r, err := jsonRow(gjson.Parse(asUTF8(string(raw))), named)
		if err == nil {
			err = visit(r)
		}
		if err != nil {
			return lineError{nextLine("") - bytes.Count(raw, []byte{'\n'}), err}
		}
	}
	if array {
		if _, err := decoder.Token(); err != nil {
			return parseError(err)
		}
	}
	if _, err := decoder.Token(); err == nil {
		return lineError{nextLine(""), errors.New("unexpected data after the JSON array")}
	} else if err != io.EOF {
		return parseError(err)
	}
	return nil
}

func jsonRow(record gjson.Result, named map[string]string) (*row, error) {
	r := &row{format: "JSON"}
	if record.Type == gjson.String {
		r.cells[rolePrompt] = record.Str
		return r, nil
	}
	if !record.IsObject() {
		return nil, fmt.Errorf("%.40s is neither an object nor a prompt", record.Raw)
	}
	var names, values []string
	record.ForEach(func(key, value gjson.Result) bool {
		names, values = append(names, key.Str), append(values, cellText(value))
		return true
	})
	for _, name := range named {
		if value := record.Get(name); strings.Contains(name, ".") && value.Exists() {
			names, values = append(names, name), append(values, cellText(value))
		}
	}
	c, err := matchColumns(names, named)
	if err != nil {
		return nil, err
	}
	c.fill(r, values)
	return r, nil
}

// cellText is a value as a table would hold it. A number keeps all of its digits.
func cellText(value gjson.Result) string {
	if value.Type == gjson.String || value.Type == gjson.Null {
		return value.Str
	}
	return value.Raw
}
