package report

import (
	"fmt"
	"io"

	"github.com/jedib0t/go-pretty/v6/table"

	"autotune/internal/engine"
)

// WriteRows writes texts as a table, whose header is the first row.
func WriteRows(w io.Writer, rows [][]string) {
	cells := make([]table.Row, len(rows))
	for i, row := range rows {
		for _, text := range row {
			cells[i] = append(cells[i], engine.Printable(text))
		}
	}
	t := newTable(cells[0])
	t.AppendRows(cells[1:])
	fmt.Fprintln(w, t.Render())
}
