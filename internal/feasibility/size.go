package feasibility

import (
	"autotune/internal/engine"
	"autotune/internal/memory"
	"autotune/spaces"
)

// Size is what a configuration asks of the machine, and what it gets.
type Size struct {
	engine.Requirements
	GPU      engine.GPU
	Estimate memory.Estimate
}

// SizeOf needs an Input that has a model.
func SizeOf(in Input, config spaces.Config) Size {
	c := &Checker{in: in}
	needs := c.requirements(config)
	return Size{needs, c.gpuFor(needs), c.estimate(config, needs)}
}
