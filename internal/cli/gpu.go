package cli

import (
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"autotune/internal/perfmodel"
	"autotune/internal/plan"
)

// gpuFlags describe GPUs to plan for, in place of this machine's.
type gpuFlags struct{ name, memory string }

func (g *gpuFlags) register(command *cobra.Command) {
	command.Flags().StringVar(&g.name, "gpu", "", "plan for GPUs of this `model`, such as H100, instead of this machine's")
	command.Flags().StringVar(&g.memory, "gpu-memory", "", "plan for GPUs of this `size`, such as 80GiB, instead of this machine's")
}

func (g *gpuFlags) assume(command *cobra.Command, options *plan.Options) error {
	const least, most = 1 << 20, 1 << 50
	bytes, err := humanize.ParseBytes(g.memory)
	sized := command.Flags().Changed("gpu-memory")
	if sized && (err != nil || bytes < least || bytes > most) {
		return badInput("--gpu-memory: %q is not a valid GPU memory size; write it with its unit, as in 80GiB", g.memory)
	}
	options.AssumedGPUBytes, options.AssumedGPUName = bytes, g.name
	switch gpu, known := perfmodel.FindGPU(g.name); {
	case known && sized:
		options.AssumedGPUName = gpu.Name
	case known:
		options.AssumedGPUName, options.AssumedGPUBytes = gpu.Name, gpu.Bytes()
	case command.Flags().Changed("gpu") && !sized:
		return badInput("--gpu: autotune has no data sheet of %q; give its size with --gpu-memory, or choose from %s", g.name, strings.Join(perfmodel.GPUNames(), ", "))
	}
	return nil
}
