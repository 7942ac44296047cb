package cli

import (
	"io"
	"time"

	"github.com/spf13/cobra"

	"autotune/internal/plan"
	"autotune/internal/report"
)

func newCheckCommand() *cobra.Command {
	f := &studyFlags{}
	var gpu gpuFlags
	command := &cobra.Command{
		Use:   "check --space FILE",
		Short: "Validate a space, and print the plan and the memory estimate, without launching a server",
		Example: "  autotune check --space my.yaml\n" +
			"  autotune check --space vllm.yaml --model /models/Qwen3-8B --gpu H100 --json",
		RunE: func(command *cobra.Command, _ []string) error {
			if err := f.check(command, time.Now()); err != nil {
				return err
			}
			if err := gpu.assume(command, &f.Options); err != nil {
				return err
			}
			checked, err := plan.Check(command.Context(), f.Options, newLogger(command.ErrOrStderr(), f.verbose))
			if err != nil {
				return err
			}
			return f.write(command, checked, func(w io.Writer) { report.WriteLabelled(w, checked.Plan) })
		},
	}
	flags := command.Flags()
	flags.StringVar(&f.Space, "space", "", "a space `file`, or the name of a shipped one")
	flags.StringVar(&f.Model, "model", "", "the `model` to serve (overrides the space's)")
	gpu.register(command)
	flags.IntVar(&f.Trials, "trials", 0, "plan for this many trials")
	flags.DurationVar(&f.duration, "time", 0, "plan to end within this time, such as 8h")
	flags.StringVar(&f.until, "until", "", "plan to end by this `time` of day, such as 07:00")
	flags.BoolVar(&f.Lossless, "lossless", false, "leave out settings that may change the model's answers")
	flags.StringVar(&f.Sampler, "sampler", "", "how to search")
	flags.BoolVar(&f.KeepFlags, "keep-flags", false, "plan without ablation of the winner's flags")
	f.registerShared(command)
	return command
}
