package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/hashicorp/go-hclog"
	"github.com/spf13/cobra"

	"autotune/internal/plan"
	"autotune/internal/report"
	"autotune/internal/worker"
)

func newCompareCommand() *cobra.Command {
	f := &studyFlags{}
	var old string
	var failOn gate
	command := &cobra.Command{
		Use:   "compare 'COMMAND' 'COMMAND' --objective METRIC",
		Short: "Say whether the second of two launch commands is better, worse or no different",
		Example: "  autotune compare 'vllm serve M' 'vllm serve M --max-num-seqs 64' --objective p99-ttft\n" +
			"  autotune compare --study FOLDER    # is that study's winner still ahead?",
		Args: cobra.ArbitraryArgs,
		RunE: func(command *cobra.Command, commands []string) error {
			switch {
			case old == "" && len(commands) != 2 || old != "" && len(commands) > 0:
				return badInput("give two commands, each in quotes, or --study FOLDER")
			case command.Flags().Changed("confirm") && f.Confirm < 2:
				return badInput("--confirm must be at least 2: an interval needs two pairs")
			}
			if err := cmp.Or(f.checkShared(command), failOn.check(command)); err != nil {
				return err
			}
			snapshot, err := f.run(command, func(ctx context.Context, log hclog.Logger) (p *plan.Plan, pool *worker.Pool, err error) {
				if old != "" {
					p, pool, err = plan.NewRecheck(ctx, old, f.Options, log)
				} else {
					p, pool, err = plan.NewComparison(ctx, [2]string(commands), f.Options, log)
				}
				if err != nil {
					return nil, nil, err
				}
				return p, pool, failOn.checkSLOs(p.Goal.SLOs)
			})
			if err != nil {
				return err
			}
			err = f.writeResult(command, snapshot, func(w io.Writer, best report.Best) { fmt.Fprintln(w, report.Conclusion(best)) })
			if err != nil && !errors.Is(err, errInfeasible) {
				return err
			}
			if c := snapshot.Study.Outcome.Confirmation; c != nil && c.Unmet != nil && c.BaselineUnmet != nil {
				err = errInfeasible
			}
			return cmp.Or(failOn.judge(onSLO, whySLOMissed(snapshot.Study)), failOn.judge(onRegressed, whyRegressed(snapshot.Study)), err)
		},
	}
	command.Flags().StringVar(&old, "study", "", "compare the baseline and the winner of the study in this `folder`")
	failOn.register(command, onRegressed, onSLO)
	f.registerShared(command)
	return command
}
