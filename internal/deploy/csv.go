package deploy

import (
	"bytes"
	"cmp"
	"encoding/csv"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"autotune/internal/record"
)

var leadingColumns = []string{"number", "phase", "state"}

// column is one of the CSV's, after the leading ones. What a trial lacks is empty.
type column struct {
	name string
	cell func(t *record.Trial) string
}

var trailingColumns = []column{
	{"failure_code", func(t *record.Trial) string { return string(cmp.Or(t.Failure, &record.Failure{}).Code) }},
	{"failure_message", func(t *record.Trial) string { return cmp.Or(t.Failure, &record.Failure{}).Message }},
	{"role", func(t *record.Trial) string { return cmp.Or(t.Role, &record.Role{}).Label() }},
	{"pair", func(t *record.Trial) string { return ifPositive(float64(cmp.Or(t.Role, &record.Role{}).Pair)) }},
	{"lossy", func(t *record.Trial) string { return strings.Join(t.Lossy, " ") }},
	{"where", func(t *record.Trial) string { return t.Where.String() }},
	{"started", func(t *record.Trial) string { return t.Started.UTC().Format(time.RFC3339) }},
	{"seconds", func(t *record.Trial) string { return ifPositive(t.Seconds) }},
	{"start_seconds", func(t *record.Trial) string { return ifPositive(t.StartSeconds) }},
	{"command", func(t *record.Trial) string { return t.Command }},
}

func decimal(value float64) string { return strconv.FormatFloat(value, 'f', -1, 64) }

func ifPositive(value float64) string {
	if value <= 0 {
		return ""
	}
	return decimal(value)
}

// Trials writes a row for each trial.
func Trials(s *record.Snapshot) (File, error) {
	columns, header := columnsOf(s), slices.Clone(leadingColumns)
	for _, c := range columns {
		header = append(header, asText(c.name))
	}
	rows := [][]string{header}
	for i := range s.Trials {
		t := &s.Trials[i]
		row := []string{strconv.Itoa(t.Number), string(t.Phase), string(t.State)}
		for _, c := range columns {
			row = append(row, asText(c.cell(t)))
		}
		rows = append(rows, row)
	}
	var text bytes.Buffer
	err := csv.NewWriter(&text).WriteAll(rows)
	return File{Text: text.Bytes()}, err
}

// columnsOf gives parameters and metrics their own names, with a prefix only where two columns would share one.
func columnsOf(s *record.Snapshot) (columns []column) {
	params, metrics, taken := map[string]bool{}, map[string]bool{}, map[string]bool{}
	for _, t := range s.Trials {
		for name := range t.Params {
			params[name] = true
		}
		for name := range t.Metrics {
			metrics[name] = true
		}
	}
	for _, objective := range s.Study.Objectives() {
		metrics[objective.Metric] = true
	}
	for _, name := range leadingColumns {
		taken[name] = true
	}
	for _, c := range trailingColumns {
		taken[c.name] = true
	}
	add := func(prefix, name string, cell func(*record.Trial) string) {
		for taken[name] {
			name = prefix + name
		}
		taken[name], columns = true, append(columns, column{name, cell})
	}
	for _, name := range slices.Sorted(maps.Keys(params)) {
		add("param.", name, func(t *record.Trial) string {
			if value := t.Params[name]; !value.IsNull() {
				return value.String()
			}
			return ""
		})
	}
	for _, name := range slices.Sorted(maps.Keys(metrics)) {
		add("metric.", name, func(t *record.Trial) string {
			if value, measured := t.Metrics[name]; measured {
				return decimal(value)
			}
			return ""
		})
	}
	return append(columns, trailingColumns...)
}

var (
	formulaStart   = regexp.MustCompile(`^([\t\r\n]|[\s\p{Zs}]*[=+\-@＝＋－＠])`)
	negativeNumber = regexp.MustCompile(`^-(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$`)
)

// asText puts an apostrophe before what a spreadsheet would run as a formula.
func asText(cell string) string {
	if formulaStart.MatchString(cell) && !negativeNumber.MatchString(cell) {
		return "'" + cell
	}
	return cell
}
