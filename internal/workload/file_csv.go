package workload

import (
	"bufio"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"
)

// Titles and comments may take this many lines before a table's header.
const maxTitleLines = 30

type table struct {
	skip      int // lines before the header
	delimiter rune
	header    []string
}

func newCSVReader(text io.Reader, delimiter rune) *csv.Reader {
	r := csv.NewReader(text)
	r.Comma, r.FieldsPerRecord, r.ReuseRecord = delimiter, -1, true
	r.TrimLeadingSpace = delimiter != '\t'
	return r
}

var numericCell = regexp.MustCompile(`^[0-9][0-9.:/+TZ -]*$`)

// findTable looks for a header among the first lines. It returns nil for a file that is not a table.
func findTable(head string, named map[string]string, namedAsTable bool) (*table, error) {
	lines := strings.SplitN(head, "\n", maxTitleLines+1)
	var widest []string
	widestLine, numericLines, filled := 0, 0, 0
	for i, line := range lines[:min(len(lines), maxTitleLines)] {
		if strings.TrimSpace(line) == "" {
			continue
		}
		filled++
		numeric := false
		for _, delimiter := range ",;\t|" {
			cells, _ := newCSVReader(strings.NewReader(asUTF8(line)), delimiter).Read()
			c := matchHeader(cells, lines[i+1:], delimiter, named)
			// A line of prose may hold the word "text" or "question" by chance, but not "prompt_tokens".
			if c.err == nil && (namedAsTable || named != nil || c.has(rolePromptTokens) || (filled == 1 && len(cells) > 1 && allShort(cells))) {
				return &table{skip: i, delimiter: delimiter, header: slices.Clone(cells)}, nil
			}
			if len(cells) > len(widest) {
				widest, widestLine = slices.Clone(cells), i+1
			}
			words := slices.DeleteFunc(slices.Clone(cells), numericCell.MatchString)
			numeric = numeric || (len(cells)-len(words) >= 2 && allShort(words))
		}
		if numeric {
			numericLines++
		}
	}
	if filled == 0 || (!namedAsTable && named == nil && 2*numericLines < filled) {
		return nil, nil
	}
	err := matchColumns(widest, named).err
	if err == nil {
		err = errors.New("this looks like a table, but its header could not be detected: specify its columns")
	}
	return nil, lineError{max(widestLine, 1), err}
}

// matchHeader also looks into the rows below, whose cells may hold the fields as JSON.
func matchHeader(header, below []string, delimiter rune, named map[string]string) *columns {
	c := matchColumns(header, named)
	rows := newCSVReader(strings.NewReader(strings.Join(below, "\n")), delimiter)
	for n := 0; c.err != nil && len(header) > 1 && n < maxTitleLines; n++ {
		if cells, err := rows.Read(); err == nil && len(cells) == len(header) {
			if within := matchColumns(namesOf(flatten(tableFields(header, cells), named)), named); within.err == nil {
				return within
			}
		}
	}
	return c
}

func tableFields(header, cells []string) []field {
	fields := make([]field, len(header))
	for i, name := range header {
		if fields[i].name = name; i < len(cells) {
			fields[i].value = textValue(cells[i])
		}
	}
	return fields
}

func allShort(cells []string) bool {
	return !slices.ContainsFunc(cells, func(cell string) bool { return len(strings.Fields(cell)) > 2 })
}

func (t *table) scan(text *bufio.Reader, visit func(*row) error) error {
	for range t.skip {
		if _, err := text.ReadString('\n'); err != nil {
			return err
		}
	}
	m := &recordReader{source: text}
	reader := newCSVReader(m, t.delimiter)
	line := func() int {
		line, _ := reader.FieldPos(0)
		return t.skip + line
	}
	for {
		cells, err := reader.Read()
		m.inRecord = 0
		if parse, ok := errors.AsType[*csv.ParseError](err); ok {
			return lineError{t.skip + parse.StartLine, parse.Err}
		} else if err == io.EOF {
			return nil
		} else if err != nil {
			return lineError{t.skip + m.lines + 1, err}
		}
		if err := t.visitCells(cells, line, visit); err != nil {
			return lineError{line(), err}
		}
	}
}

func (t *table) visitCells(cells []string, line func() int, visit func(*row) error) error {
	used, recoded := 0, false
	for i, cell := range cells {
		recoded = recoded || !utf8.ValidString(cell)
		if cells[i] = asUTF8(cell); strings.TrimSpace(cell) != "" {
			used = i + 1
		}
	}
	switch {
	case used == 0, slices.Equal(cells, t.header): // files that were joined repeat their header
		return nil
	case used > len(t.header):
		return fmt.Errorf("the row has %d fields and the header %d; a value that holds %q needs quotes", used, len(t.header), t.delimiter)
	}
	return visit(&row{format: "CSV", fields: tableFields(t.header, cells), line: line, recoded: recoded})
}
