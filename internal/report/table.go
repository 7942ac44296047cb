package report

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/jedib0t/go-pretty/v6/table"
	"github.com/jedib0t/go-pretty/v6/text"

	"autotune/internal/termtext"
	"autotune/objectives"
)

// newTable makes a table with the given columns, counted from 1, aligned as numbers.
func newTable(header table.Row, numeric ...int) table.Writer {
	t := table.NewWriter()
	t.SetStyle(table.StyleLight)
	t.Style().Format.Header = text.FormatDefault
	t.Style().Options.DrawBorder, t.Style().Options.SeparateColumns = false, false
	t.SuppressTrailingSpaces()
	t.AppendHeader(header)
	var columns []table.ColumnConfig
	for _, number := range numeric {
		columns = append(columns, table.ColumnConfig{Number: number, Align: text.AlignRight, AlignHeader: text.AlignRight})
	}
	t.SetColumnConfigs(columns)
	return t
}

// WriteLabelled writes lines after their labels, aligned.
func WriteLabelled(w io.Writer, lines [][2]string) {
	for _, line := range lines {
		if line[1] != "" {
			fmt.Fprintf(w, "%-10s %s\n", line[0], termtext.Printable(line[1]))
		}
	}
}

func reading(metrics objectives.Metrics, name string) string {
	if value, measured := metrics[name]; measured {
		return objectives.Format(name, value)
	}
	return "-"
}

func change(before, after objectives.Metrics, name string) string {
	if _, measured := after[name]; !measured || before[name] <= 0 {
		return ""
	}
	return fmt.Sprintf("%+.1f%%", 100*(after[name]/before[name]-1))
}

func formatDuration(d time.Duration) string {
	switch {
	case d >= time.Hour:
		return strings.TrimSuffix(d.Round(time.Minute).String(), "0s")
	case d >= 10*time.Second:
		return d.Round(time.Second).String()
	}
	return fmt.Sprintf("%.1fs", max(d, 0).Seconds())
}

// WriteRows writes texts as a table, whose header is the first row.
func WriteRows(w io.Writer, rows [][]string) {
	cells := make([]table.Row, len(rows))
	for i, row := range rows {
		for _, text := range row {
			cells[i] = append(cells[i], termtext.Printable(text))
		}
	}
	t := newTable(cells[0])
	t.AppendRows(cells[1:])
	fmt.Fprintln(w, t.Render())
}

// Duration formats a number of seconds.
func Duration(s float64) string { return formatDuration(time.Duration(s * float64(time.Second))) }
