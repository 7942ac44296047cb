package page

import (
	"fmt"
	"io"
	"regexp"
	"strings"

	"autotune/internal/termtext"
)

// WriteMarkdown writes the document in GitHub's Markdown. It has no charts; their tables hold the numbers.
func (d Document) WriteMarkdown(w io.Writer) error {
	var m markdown
	m.block("# " + escape(d.Title) + ": autotune report")
	m.block(paragraph(d.Subtitle))
	m.block("## Verdict: " + escape(d.Verdict.Label))
	m.block("**" + escape(d.Verdict.Headline) + ".**")
	var account, figures []string
	for _, topic := range d.Verdict.Account {
		account = append(account, "- **"+topic.Label+"**")
		for _, line := range topic.Lines {
			account = append(account, "  - "+paragraph(line.Text("→")))
		}
	}
	for _, f := range d.Verdict.Figures {
		figures = append(figures, fmt.Sprintf("- %s: **%s** (%s)", paragraph(f.Label), escape(f.Value), escape(f.Basis)))
	}
	m.block(append(account, figures...)...)
	m.blocks(d.Verdict.Blocks)
	for _, section := range d.Sections {
		m.block("## " + escape(section.Title))
		m.blocks(section.Blocks)
	}
	m.block(paragraph(d.Footer))
	_, err := io.WriteString(w, strings.TrimSuffix(m.String(), "\n"))
	return err
}

type markdown struct{ strings.Builder }

func (m *markdown) block(lines ...string) {
	if text := strings.Join(lines, "\n"); text != "" {
		m.WriteString(text + "\n\n")
	}
}

func (m *markdown) blocks(blocks []Block) {
	for _, b := range blocks {
		if b.Heading != "" {
			m.block("### " + escape(b.Heading))
		}
		m.block(paragraph(b.Text))
		if b.Command != "" {
			fence := fenceFor(b.Command, 3)
			m.block(fence+"sh", b.Command, fence)
		}
		var items []string
		for _, item := range b.List {
			items = append(items, "- "+paragraph(item))
		}
		for _, f := range b.Facts {
			items = append(items, fmt.Sprintf("- **%s:** %s", escape(f.Label), inline(f.Text, f.Detail, f.Code)))
		}
		m.block(items...)
		if b.Table != nil {
			m.table(b.Table)
		}
	}
}

func (m *markdown) table(t *Table) {
	lines := make([]string, 2+len(t.Rows))
	for i, column := range t.Columns {
		if column.Drawn {
			continue
		}
		lines[0] += "| " + escape(column.Title) + " "
		lines[1] += map[bool]string{false: "|---", true: "|---:"}[column.Numeric]
		for n, row := range t.Rows {
			cell := row.Cells[i]
			// A pipe ends a cell even in a code span.
			lines[2+n] += "| " + inline(cell.Text, cell.Detail, cell.Code && !strings.Contains(cell.Text, "|")) + " "
		}
	}
	m.block(strings.Join(lines, "|\n") + "|")
}

func inline(text, detail string, isCode bool) string {
	switch text = strings.TrimSpace(termtext.Printable(text)); {
	case !isCode || text == "":
		text = escape(text)
	case strings.Contains(text, "`"):
		fence := fenceFor(text, 1)
		text = fence + " " + text + " " + fence
	default:
		text = "`" + text + "`"
	}
	if detail == "" {
		return text
	}
	return text + " (" + escape(detail) + ")"
}

// fenceFor is a run of backticks that the text does not hold.
func fenceFor(text string, least int) string {
	fence := strings.Repeat("`", least)
	for strings.Contains(text, fence) {
		fence += "`"
	}
	return fence
}

var (
	// An address or a mention becomes a link even if it is escaped, and so does #1 on GitHub; code does not.
	markup     = regexp.MustCompile(`[\w.+@#-]*(?:@|#\d)[\w.+@#-]*|://|(?i:www)\.|[\\*_\[\]<>|&#~$` + "`]")
	listMarker = regexp.MustCompile(`^(\d*)([-+.)=])`)
)

func escape(text string) string {
	return markup.ReplaceAllStringFunc(strings.TrimSpace(termtext.Printable(text)), func(match string) string {
		switch {
		case len(match) > 1 && strings.Contains(match, "#") || strings.Contains(match, "@"):
			return "`" + match + "`"
		case strings.HasSuffix(match, "."):
			return match[:3] + `\.`
		}
		return `\` + match
	})
}

// paragraph also escapes what means something only at the start of a line.
func paragraph(text string) string { return listMarker.ReplaceAllString(escape(text), `$1\$2`) }
