package cli

import (
	"github.com/spf13/cobra"

	"autotune/internal/worker"
)

// registerWorkers adds the flags that say where trials run.
func registerWorkers(command *cobra.Command, options *worker.Options) {
	flags := command.Flags()
	flags.StringVar(&options.GPUs, "gpus", "", "run trials in parallel on these GPUs of each host: a `list` such as 0,1,2,3, or all")
	flags.StringArrayVar(&options.SSH, "ssh", nil, "run trials on this `host`, through ssh (repeatable)")
	flags.Func("slurm", "run each trial as a Slurm job, with these `options` of srun; {gpus} is the number that it needs", func(text string) error {
		options.Slurm = &text
		return nil
	})
	flags.IntVar(&options.Jobs, "jobs", 0, "trials at once (default: one for each GPU of --gpus, else for each host)")
	flags.IntVar(&options.GPUsPerTrial, "gpus-per-trial", 0, "the minimum `number` of GPUs per trial, if the command's flags do not set it")
	flags.BoolVar(&options.MixedGPUs, "mixed-gpus", false, "allow different GPU models in one study")
}

func checkWorkers(command *cobra.Command, options worker.Options) error {
	switch given := command.Flags().Changed; {
	case given("jobs") && options.Jobs < 1:
		return badInput("--jobs must be at least 1")
	case given("gpus-per-trial") && options.GPUsPerTrial < 1:
		return badInput("--gpus-per-trial must be at least 1")
	case given("gpus") && options.GPUs == "":
		return badInput("--gpus needs a list, as in 0,1,2,3, or all")
	}
	return options.Validate()
}
