package cli

import (
	"io"

	"github.com/hashicorp/go-hclog"
	"github.com/spf13/cobra"

	"autotune/internal/capacity"
	"autotune/internal/perfmodel"
	"autotune/internal/plan"
	"autotune/internal/predict"
	"autotune/internal/report"
	"autotune/internal/store"
	"autotune/internal/worker/backend"
)

type predictFlags struct {
	plan.Options
	output
	load        loadFlags
	gpu         gpuFlags
	demand      capacity.Demand
	study, runs string
}

func newPredictCommand() *cobra.Command {
	f := &predictFlags{}
	command := &cobra.Command{
		Use:   "predict --space FILE",
		Short: "Predict a command's metrics, or rank a space, without an engine or a GPU",
		Example: "  autotune predict --space vllm.yaml --model Qwen/Qwen3-8B --gpu H100 --rate 10\n" +
			"  autotune predict --space my.yaml --study FOLDER --workload rag --objective p99-ttft",
		RunE: f.predict,
	}
	flags := command.Flags()
	flags.StringVar(&f.Space, "space", "", "a space `file`, or the name of a shipped one")
	flags.StringVar(&f.Model, "model", "", "the `model` to serve (overrides the space's); only its config.json is read")
	f.gpu.register(command)
	flags.StringVar(&f.study, "study", "", "calibrate on the study in this `folder`")
	flags.StringVar(&f.runs, "runs", "", "calibrate on this `file` of measurements: JSON lines of {command, workload, metrics}")
	flags.StringVar(&f.Objective, "objective", "", "also rank the space by this `metric`")
	flags.StringArrayVar(&f.SLOs, "slo", nil, "a `limit` for the ranking and the capacity, such as 'p99-ttft<2s' (repeatable)")
	flags.BoolVar(&f.NoGuardRails, "no-guard-rails", false, "rank with no limits besides the SLOs")
	flags.BoolVar(&f.Lossless, "lossless", false, "rank only settings that leave the model's answers as they are")
	registerDemand(command, &f.demand)
	f.load.register(command)
	f.register(command)
	return command
}

func (f *predictFlags) predict(command *cobra.Command, _ []string) (err error) {
	if f.Space == "" {
		return badInput("--space is required, as in --space vllm.yaml (see autotune predict --help)")
	}
	if f.Workload, err = f.load.spec(); err != nil {
		return err
	}
	if err := f.gpu.assume(command, &f.Options); err != nil {
		return err
	}
	evidence := predict.Evidence{RunsFile: f.runs}
	if f.study != "" {
		if evidence.Study, err = store.Read(f.study); err != nil {
			return err
		}
		if gpu, known := perfmodel.FindGPU(predict.GPUOf(evidence.Study)); known && f.AssumedGPUBytes == 0 {
			f.AssumedGPUName, f.AssumedGPUBytes = gpu.Name, gpu.Bytes()
		}
	}
	if f.Objective == "" && f.SLOs != nil && f.demand != (capacity.Demand{}) {
		f.Objective = "max-rate-per-gpu"
	}
	f.OpenBackend = backend.Open
	draft, err := plan.Draft(command.Context(), f.Options, hclog.NewNullLogger())
	if err != nil {
		return err
	}
	forecast, err := predict.Make(draft, evidence, f.demand)
	if err != nil {
		return err
	}
	goal := draft.Goal.Metrics()
	if !draft.HasObjective() { // the first only stands in for one
		goal = goal[1:]
	}
	return f.write(command, forecast, func(w io.Writer) { report.WriteForecast(w, forecast, draft.Baseline.Config, goal) })
}
