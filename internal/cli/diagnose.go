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
	command := &cobra.Command{Use: "diagnose LOG", Short: "Diagnose problems from a server's log (- for standard input)"}
	command.Args = func(_ *cobra.Command, args []string) error {
		if len(args) != 1 {
			return badInput("give one log file, or - for standard input")
		}
		return nil
	}
	command.RunE = func(command *cobra.Command, args []string) error {
		log, err := readLog(command.Context(), args[0], command.InOrStdin())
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
	o.register(command)
	return command
}

// readLog returns when ctx ends, even if it is waiting on a pipe or a terminal.
func readLog(ctx context.Context, path string, stdin io.Reader) (*diagnose.Log, error) {
	source, name := stdin, "standard input"
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return nil, badInput("%w", err)
		}
		defer file.Close()
		source, name = file, path
	}
	var log *diagnose.Log
	done := make(chan error, 1)
	go func() {
		var err error
		log, err = diagnose.ReadLog(ctx, source)
		done <- err
	}()
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case err := <-done:
		if err != nil {
			return nil, badInput("%s: %w", name, err)
		}
		return log, nil
	}
}
