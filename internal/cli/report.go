package cli

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"autotune/internal/record"
	"autotune/internal/report"
	"autotune/internal/report/evidence"
	"autotune/internal/report/page"
)

type reportFormat struct {
	file  string // in the study's folder, by default
	write func(page.Document, io.Writer) error
}

var (
	htmlReport     = reportFormat{"report.html", page.Document.WriteHTML}
	markdownReport = reportFormat{"report.md", page.Document.WriteMarkdown}
	// reportFormats is by name, or by a file's extension.
	reportFormats = map[string]reportFormat{"": htmlReport, "html": htmlReport, "htm": htmlReport, "markdown": markdownReport, "md": markdownReport}
)

func newReportCommand() *cobra.Command {
	var path, name string
	command := newResultCommand("report", "Write a study's report, as one HTML file or as Markdown", func(o *output, command *cobra.Command, s *record.Snapshot) error {
		format, known := reportFormats[strings.ToLower(cmp.Or(name, strings.TrimPrefix(filepath.Ext(path), ".")))]
		switch {
		case !known && name != "":
			return badInput("--format is html or markdown, not %q", name)
		case !known:
			return badInput("cannot tell the format of %s: end its name in .html or .md, or give --format", path)
		case o.json && (path == "-" || path == "" && name != ""):
			return badInput("--json and the report cannot both use standard output: give a file for the report with -o")
		}
		data := evidence.Of(s, time.Now())
		if o.json && path == "" {
			return report.WriteJSON(command.OutOrStdout(), data)
		}
		var text bytes.Buffer
		if err := format.write(page.Report(data), &text); err != nil {
			return err
		}
		if path == "-" {
			_, err := text.WriteTo(command.OutOrStdout())
			return err
		}
		if s.Study.Outcome.Reranked { // the study's own report stays
			format.file = "reranked-" + format.file
		}
		path = cmp.Or(path, filepath.Join(s.Dir, format.file))
		if err := os.WriteFile(path, text.Bytes(), 0o644); err != nil {
			return fmt.Errorf("writing the report: %w; choose another path with -o", err)
		}
		return o.write(command, data, func(w io.Writer) { fmt.Fprintln(w, path) })
	})
	command.Flags().StringVarP(&path, "output", "o", "", "the `file` to write, or - for standard output (default: report.html or report.md in the study's folder)")
	command.Flags().StringVar(&name, "format", "", "html or markdown (default: by the file's extension, else html)")
	return command
}
