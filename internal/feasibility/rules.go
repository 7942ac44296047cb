package feasibility

import (
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"

	"autotune/internal/device"
	"autotune/internal/engine"
	"autotune/internal/memory"
	"autotune/spaces"
)

// rule says why a configuration surely cannot start, or returns "".
type rule func(config spaces.Config, needs engine.Requirements) string

func (c *Checker) applicableRules() (rules []rule) {
	if c.in.Sizer == nil {
		return nil
	}
	if c.in.Model != nil {
		rules = append(rules, c.unevenHeads, c.imageTooLarge)
	}
	if c.gpuCount > 0 {
		rules = append(rules, c.tooFewGPUs)
	}
	if c.capability() > 0 {
		rules = append(rules, c.noFP8)
	}
	if len(c.in.GPUs) > 0 {
		rules = append(rules, c.shareTaken)
	}
	if c.in.Model != nil {
		rules = append(rules, c.outOfMemory)
	}
	return rules
}

func (c *Checker) unevenHeads(_ spaces.Config, needs engine.Requirements) string {
	heads := c.in.Model.Heads
	if needs.Tensor <= 1 || needs.Opaque || needs.OnCPU || heads%needs.Tensor == 0 {
		return ""
	}
	return fmt.Sprintf("the model's %d attention heads cannot be divided among %d GPUs", heads, needs.Tensor)
}

func (c *Checker) imageTooLarge(_ spaces.Config, needs engine.Requirements) string {
	if !needs.WholeImages || needs.OnCPU || needs.StepTokens >= c.in.Model.WholeImageTokens {
		return ""
	}
	return fmt.Sprintf("a step must hold one whole image or video of this model, which takes %d tokens", c.in.Model.WholeImageTokens)
}

// noReserve is about a server that would start, and fail under load.
func (c *Checker) noReserve(_ spaces.Config, needs engine.Requirements) string {
	if needs.ReserveBytes == 0 || (1-needs.Share)*c.gpuFor(needs).Total >= needs.ReserveBytes {
		return ""
	}
	return "too little memory would be left for a prefill chunk and the CUDA graphs"
}

func (c *Checker) tooFewGPUs(_ spaces.Config, needs engine.Requirements) string {
	if needs.OnCPU || needs.GPUs <= c.gpuCount {
		return ""
	}
	return fmt.Sprintf("it needs %d GPUs, and sees %d", needs.GPUs, c.gpuCount)
}

// takesBusyGPU keeps a wider layout of ours off the GPUs that somebody else is using.
func (c *Checker) takesBusyGPU(_ spaces.Config, needs engine.Requirements) string {
	for _, gpu := range c.in.GPUs[1:min(max(needs.GPUs, 1), len(c.in.GPUs))] {
		if device.MemoryBusy(gpu, device.IdleBytes) {
			return fmt.Sprintf("it would take GPU %d, which other processes are using", gpu.Index)
		}
	}
	return ""
}

func (c *Checker) noFP8(_ spaces.Config, needs engine.Requirements) string {
	needed := device.ConvertedFP8
	if c.in.Space.Adapt {
		if needed = device.NativeFP8; strings.HasSuffix(needs.FP8, "e5m2") {
			needed = device.ConvertedE5M2
		}
	}
	if has := c.capability(); needs.FP8 != "" && !needs.OnCPU && has > 0 && has < needed {
		return fmt.Sprintf("%s needs compute capability %.1f, and this GPU has %.1f", needs.FP8, needed, has)
	}
	return ""
}

func (c *Checker) shareTaken(_ spaces.Config, needs engine.Requirements) string {
	const driverReserve = 512 * memory.MiB // old drivers count it as used
	gpu := c.gpuFor(needs)
	if !needs.ClaimsShare || needs.Share*gpu.Total <= gpu.Free()+driverReserve {
		return ""
	}
	return fmt.Sprintf("other processes use %s of the GPU's %s, which leaves less than the server asks for", size(gpu.Used), size(gpu.Total))
}

func (c *Checker) outOfMemory(config spaces.Config, needs engine.Requirements) string {
	estimate := c.estimate(config, needs)
	if needs.Opaque || c.gpuFor(needs).Total == 0 || !estimate.SurelyFails() {
		return ""
	}
	return describeShortfall(estimate)
}

func describeShortfall(estimate memory.Estimate) string {
	if estimate.AvailableCacheBytes <= 0 {
		return fmt.Sprintf("%s of weights on a GPU leave no memory for the KV cache", size(estimate.WeightsPerGPU))
	}
	return "the KV cache would not hold one full-length request"
}

func size(bytes float64) string { return humanize.IBytes(uint64(max(bytes, 0))) }
