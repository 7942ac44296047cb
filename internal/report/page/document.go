// Package page lays out a study's evidence as a document, and writes that as HTML or Markdown.
//
// A document holds plain text only. Each writer escapes all of it, so no section has to tell a user's text from ours.
package page

import (
	"cmp"
	"path/filepath"
	"slices"
	"strconv"

	"autotune/internal/report"
	"autotune/internal/report/chart"
	"autotune/internal/report/evidence"
)

// Document is a report, or the part of one that the dashboard shows.
type Document struct {
	Title, Subtitle string
	Verdict         Verdict
	Sections        []Section
	Footer          string
}

// Verdict is what comes first: what to do, on what grounds, and with which command.
type Verdict struct {
	Label    string
	Tone     chart.Tone
	Headline string
	Account  []report.Topic
	Figures  []Figure
	Blocks   []Block
}

// Figure is a number that is shown large.
type Figure struct {
	Label, Value, Basis string
	Tone                chart.Tone
}

// Section is a heading, and what stands under it.
type Section struct {
	ID, Title string
	Blocks    []Block
}

// addTables appends the tables that have rows.
func (s *Section) addTables(tables ...*Table) {
	for _, t := range tables {
		if len(t.Rows) > 0 {
			s.Blocks = append(s.Blocks, Block{Table: t})
		}
	}
}

// Block is one of a heading, a paragraph, a command, a list, charts, a table or facts.
type Block struct {
	Heading string
	Text    string
	Command string
	List    []string
	Plots   []chart.Plot
	Table   *Table
	Facts   []Fact
}

// Fact is a labelled text.
type Fact struct {
	Label, Text string
	Detail      string
	Code        bool
}

// Table is rows under columns. One with a Fold starts closed, behind that label.
type Table struct {
	Fold    string
	Columns []Column
	Rows    []Row
}

// Column is a table's column. One that is Drawn holds spans, and is left out where there is no room or no picture.
type Column struct {
	Title                string
	Numeric, Drawn, Wide bool
}

// Row is a table's row. One that Continues belongs with the row above.
type Row struct {
	ID                string
	Cells             []Cell
	Strong, Continues bool
}

// Cell is a text with a smaller one below it, or a span.
type Cell struct {
	Text, Detail string
	Tone         chart.Tone
	Code         bool
	Links        []Link // the dashboard's; a report links to nothing
	Span         *chart.Span
}

// Link leads to another of the daemon's pages.
type Link struct{ Text, Title, URL string }

func (t *Table) add(cells ...Cell) *Row {
	t.Rows = append(t.Rows, Row{Cells: cells})
	return &t.Rows[len(t.Rows)-1]
}

func (t *Table) alignSpans(ratios bool) {
	var spans []*chart.Span
	for _, row := range t.Rows {
		for _, cell := range row.Cells {
			if cell.Span != nil {
				spans = append(spans, cell.Span)
			}
		}
	}
	chart.Align(spans, ratios)
}

// Report lays out all of the evidence.
func Report(r *evidence.Report) Document {
	return compose(r, comparison, distributions, progress, predictions, tradeOff, flags, timelines, failures, findings, setup, trials)
}

// Overview lays out the sections that the dashboard shows.
func Overview(r *evidence.Report) Document {
	return compose(r, progress, tradeOff, comparison, distributions, timelines)
}

func compose(r *evidence.Report, parts ...func(*evidence.Report) Section) Document {
	status := r.Status
	d := Document{
		Title:    cmp.Or(ModelName(status.Model), studyName(status.Study)),
		Subtitle: join(" · ", status.Engine, gpuCounts(r.Setup.Identity["GPUs"]), goal(r), trialCount(r)),
		Verdict:  verdictOf(r),
		Footer:   "Written by autotune on " + r.Written.Format(timeLayout) + ".",
	}
	for _, part := range parts {
		if section := part(r); len(section.Blocks) > 0 {
			d.Sections = append(d.Sections, section)
		}
	}
	return d
}

// ModelName shortens a path, but not a name such as Qwen/Qwen3-8B.
func ModelName(model string) string {
	if filepath.IsAbs(model) {
		return filepath.Base(model)
	}
	return model
}

// studyName is a folder's name. The daemon's are mere numbers.
func studyName(dir string) string {
	name := filepath.Base(dir)
	if _, err := strconv.Atoi(name); err == nil {
		return "Study " + name
	}
	return name
}

func plots(all ...chart.Plot) Block { return Block{Plots: slices.DeleteFunc(all, chart.Plot.Empty)} }
