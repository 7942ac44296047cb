package cli

import (
	"context"
	"io"
	"os"

	"github.com/spf13/cobra"

	"autotune/internal/diagnose"
	"autotune/internal/report"
	"autotune/spaces"
)

func newDiagnoseCommand() *cobra.Command {
	var o output
	var metrics metricsDiagnosis
	command := &cobra.Command{Use: "diagnose LOG | URL", Short: "Diagnose problems from a server's log (- for standard input), or from its metrics"}
	command.Args = func(_ *cobra.Command, args []string) error {
		if len(args) != 1 {
			return badInput("give one log file, - for standard input, or a server's URL")
		}
		return nil
	}
	command.RunE = func(command *cobra.Command, args []string) error {
		if hasMetrics(args[0]) {
			findings, err := metrics.findings(command, args[0])
			if err != nil {
				return err
			}
			return o.write(command, report.Diagnosis{Findings: findings}, func(w io.Writer) { report.WriteFindings(w, findings) })
		}
		var log *diagnose.Log
		err := readSource(command.Context(), args[0], command.InOrStdin(), func(_ string, source io.Reader) (err error) {
			log, err = diagnose.ReadLog(command.Context(), source)
			return err
		})
		if err != nil {
			return err
		}
		findings, mask := log.Findings(), spaces.Secrets{}.Masker(os.Environ())
		for i := range findings {
			findings[i].Evidence = mask.Replace(findings[i].Evidence)
		}
		if len(findings) == 0 && !log.HasStatistics() {
			newLogger(command.ErrOrStderr(), false).Info("this log has no statistics of a server under load, so it can show few causes of slowness; a study measures them")
		}
		return o.write(command, report.Diagnosis{Findings: findings}, func(w io.Writer) { report.WriteFindings(w, findings) })
	}
	metrics.register(command)
	o.register(command)
	return command
}

// readSource returns when ctx ends, even if read is waiting on a pipe or a terminal.
func readSource(ctx context.Context, path string, stdin io.Reader, read func(name string, source io.Reader) error) error {
	source, name := stdin, "standard input"
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return badInput("%w", err)
		}
		defer file.Close()
		source, name = file, path
	}
	done := make(chan error, 1)
	go func() { done <- readUnlessScrape(name, source, read) }()
	select {
	case <-ctx.Done():
		return ctx.Err()
	case err := <-done:
		if err != nil {
			return badInput("%s: %w", name, err)
		}
		return nil
	}
}
