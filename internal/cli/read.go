package cli

import (
	"cmp"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"autotune/internal/capacity"
	"autotune/internal/plan"
	"autotune/internal/record"
	"autotune/internal/report"
	"autotune/internal/store"
	"autotune/internal/study"
)

func newBestCommand() *cobra.Command {
	return newResultCommand("best", "Print a study's best command so far", (*output).writeBest)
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

// newRankCommand is a read command whose flags may rank the stored trials under another goal.
func newRankCommand(name, summary string, show func(*output, *cobra.Command, *record.Snapshot) error) *cobra.Command {
	var goal plan.Options
	command := newReadCommand(name, summary, func(o *output, command *cobra.Command, s *record.Snapshot) (err error) {
		if goal.Objective != "" || goal.SLOs != nil || goal.NoGuardRails {
			if s, err = study.Rerank(s, goal); err != nil {
				return err
			}
		}
		return show(o, command, s)
	})
	flags := command.Flags()
	flags.StringVar(&goal.Objective, "objective", "", "rank the stored trials by this `metric` instead; launches nothing")
	flags.StringArrayVar(&goal.SLOs, "slo", nil, "add this `limit`, or replace the study's on the same metric (repeatable)")
	flags.BoolVar(&goal.NoGuardRails, "no-guard-rails", false, "rank with no limits besides the SLOs")
	return command
}

// newResultCommand is a rank command whose flags may also size a deployment, in place of the study's own.
func newResultCommand(name, summary string, show func(*output, *cobra.Command, *record.Snapshot) error) *cobra.Command {
	var given capacity.Demand
	command := newRankCommand(name, summary, func(o *output, command *cobra.Command, s *record.Snapshot) error {
		demand := &s.Study.Demand
		demand.TargetRate, demand.GPUPrice = cmp.Or(given.TargetRate, demand.TargetRate), cmp.Or(given.GPUPrice, demand.GPUPrice)
		return show(o, command, s)
	})
	registerDemand(command, &given)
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
