package llamacpp

import (
	"cmp"
	"math"

	"autotune/internal/engine"
	"autotune/internal/perfmodel"
)

var speedRules = engine.Speed{
	Scheduler:  scheduler,
	Exact:      []string{"batch-size", "parallel"},
	Rough:      []string{"ubatch-size", "cache-prompt"},
	Unmodelled: []string{"spec-type", "model-draft", "n-cpu-moe", "cpu-moe", "override-tensor", "rpc"},
}

// scheduler gives each slot a decode, and the rest of the batch to prompts.
func scheduler(f engine.Flags, r engine.Requirements, _ engine.GPU) (perfmodel.Scheduler, error) {
	const batch, slots = 2048, 4
	return perfmodel.Scheduler{
		StepTokens: cmp.Or(f.Count("batch-size"), batch), Sequences: cmp.Or(f.Count("parallel"), slots), MicroBatch: r.StepTokens,
		PrefixCaching: !f.IsOff("cache-prompt"), GraphTokens: math.MaxInt32, OwnKernels: true,
	}, nil
}
