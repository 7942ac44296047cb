package feasibility

import (
	"autotune/internal/engine"
	"autotune/internal/memory"
	"autotune/spaces"
)

func (c *Checker) requirements(config spaces.Config) engine.Requirements {
	needs := c.in.Sizer.Requirements(config, c.in.Context, c.in.Model, c.gpuFor(engine.Requirements{GPUs: 1}))
	needs.ContextMustFit = needs.ContextMustFit && !c.anyContext
	return needs
}

// gpuFor is the fullest of the GPUs that a launch takes, or their sum where it spreads over them all.
func (c *Checker) gpuFor(needs engine.Requirements) (chosen engine.GPU) {
	if c.in.AssumedGPUBytes > 0 {
		return engine.GPU{GPU: memory.GPU{Total: float64(c.in.AssumedGPUBytes)}, Assumed: true}
	}
	for i, gpu := range c.in.GPUs {
		if needs.OnCPU || gpu.MemoryTotalBytes == nil {
			return engine.GPU{}
		}
		this := memory.GPU{Total: float64(*gpu.MemoryTotalBytes)}
		if gpu.MemoryUsedBytes != nil {
			this.Used = float64(*gpu.MemoryUsedBytes)
		}
		switch {
		case needs.Policy == memory.WholeContext:
			chosen.Total, chosen.Used = chosen.Total+this.Total, chosen.Used+this.Used
		case i == 0 || i < needs.GPUs && this.Free() < chosen.Free():
			chosen = engine.GPU{GPU: this, Name: gpu.Name}
		}
	}
	return chosen
}

// Predicted is a configuration's memory by the formulas alone. It is zero where the model is unknown.
func (c *Checker) Predicted(config spaces.Config) memory.Estimate {
	if c.in.Model == nil {
		return memory.Estimate{}
	}
	needs := c.requirements(config)
	return c.in.Model.Estimate(needs.Launch, c.gpuFor(needs).GPU)
}

// estimate is corrected by the capacity that the baseline reported. It needs a model.
func (c *Checker) estimate(config spaces.Config, needs engine.Requirements) memory.Estimate {
	estimate, baseline := c.in.Model.Estimate(needs.Launch, c.gpuFor(needs).GPU), c.in.Baseline
	// Engines differ in whether they add up their replicas.
	if baseline == nil || baseline.Engine == nil || c.requirements(baseline.Params).Replicas > 1 {
		return estimate
	}
	return estimate.Corrected(c.Predicted(baseline.Params), baseline.Engine.KVCapacityTokens, c.in.Sizer.SameOverhead(config, baseline.Params))
}
