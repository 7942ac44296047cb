package cli

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"autotune/internal/plan"
	"autotune/internal/record"
	"autotune/internal/report"
	"autotune/internal/store"
)

func newBestCommand() *cobra.Command {
	return newReadCommand("best", "Print a study's best command so far", (*output).writeBest)
}

func newTrialsCommand() *cobra.Command {
	return newReadCommand("trials", "List a study's trials", func(o *output, command *cobra.Command, s *record.Snapshot) error {
		return o.write(command, report.TrialsOf(s), func(w io.Writer) { report.WriteTrials(w, s) })
	})
}

func newStatusCommand() *cobra.Command {
	return alsoAskDaemon(newReadCommand("status", "Show a study's progress, or list the daemon's queue", func(o *output, command *cobra.Command, s *record.Snapshot) error {
		now := time.Now()
		return o.write(command, report.StatusOf(s, now), func(w io.Writer) { report.WriteStatus(w, s, now) })
	}))
}

func newReadCommand(name, summary string, show func(*output, *cobra.Command, *record.Snapshot) error) *cobra.Command {
	var dir string
	var o output
	command := &cobra.Command{Use: name + " --study FOLDER", Short: summary, RunE: func(command *cobra.Command, _ []string) (err error) {
		if dir == "" {
			if dir, err = onlyStudy(); err != nil {
				return err
			}
		}
		snapshot, err := store.Read(dir)
		if err != nil {
			return err
		}
		return show(&o, command, snapshot)
	}}
	command.Flags().StringVar(&dir, "study", "", "the study's `folder` (default: the only one under "+plan.DefaultRoot+")")
	o.register(command)
	return command
}

func onlyStudy() (string, error) {
	entries, _ := os.ReadDir(plan.DefaultRoot) // no such folder means no studies
	var dirs []string
	for _, entry := range entries {
		if entry.IsDir() && !strings.HasPrefix(entry.Name(), plan.ComparisonPrefix) {
			dirs = append(dirs, filepath.Join(plan.DefaultRoot, entry.Name()))
		}
	}
	switch len(dirs) {
	case 0:
		return "", badInput("give the study's folder with --study")
	case 1:
		return dirs[0], nil
	}
	return "", badInput("choose one of these with --study:\n  %s", strings.Join(dirs, "\n  "))
}
