// Package feasibility says which configurations cannot start, and what to try after one runs out of memory.
//
// It is pure: the caller supplies a snapshot of the GPUs. It never changes the space, so resuming a study does not
// depend on free memory, or on whether the model had been downloaded.
package feasibility

import (
	"maps"
	"slices"

	"autotune/internal/device"
	"autotune/internal/engine"
	"autotune/internal/memory"
	"autotune/internal/perfmodel"
	"autotune/internal/record"
	"autotune/probe"
	"autotune/spaces"
)

// Input is what is known of a study's model and machine at one moment.
type Input struct {
	Space    *spaces.Space
	Engine   *engine.Installed
	Sizer    *engine.Sizer // nil where the engine's use of memory is unknown; everything is then allowed
	Model    *memory.Model
	ModelErr error // why there is no Model

	GPUs []probe.GPU // that the command may use, with the memory that other processes hold
	// AssumedGPUBytes, if positive, replaces GPUs by as many of this size as are needed.
	AssumedGPUBytes uint64
	AssumedGPUName  string // if they are of a known model

	Context  int           // the lowered context length, or 0
	Baseline *record.Trial // nil until one is measured

	// Shipped says that the values are ours, so that those are left out which may not suit the model or the GPUs.
	Shipped bool
	// Variants has an Input for each of the space's Variants. They take the fields that change from this one.
	Variants []Input
}

// Checker judges configurations against an Input.
type Checker struct {
	in       Input
	gpuCount int // 0 if it is not known
	rules    []rule
	ruledOut map[string][]string // by parameter, the reason against each of its values
	variants []*Checker
	// anyContext assumes a context short enough to fit.
	anyContext bool
}

// New keeps the rules that the study's evidence does not contradict.
func New(in Input) *Checker {
	c := &Checker{in: in}
	if in.Variants != nil {
		c.variants = newVariants(in)
		return c
	}
	switch {
	case in.Space.Param("env."+device.VisibleVariable) != nil:
		c.in.GPUs = nil
	case in.AssumedGPUBytes > 0:
		c.in.GPUs = nil
		c.gpuCount, _ = device.Limit(in.Space.Command, nil)
	default:
		c.gpuCount = len(in.GPUs)
	}
	c.ruledOut = c.ruleOutValues()
	// A rule that leaves nothing to try is left for a launch to test, unless there is a baseline to keep and a finite
	// space to call exhausted.
	mayExhaust := in.Baseline != nil && !slices.ContainsFunc(in.Space.Params, func(p *spaces.Param) bool { return p.Range != nil })
	rules := c.applicableRules()
	if in.Sizer != nil && in.Space.Adapt && c.gpuFor(engine.Requirements{}).Total > 0 { // the user's own values are tried
		rules = append(rules, c.noReserve)
	}
	if in.Sizer != nil && in.Space.Adapt && in.Space.LoadPerGPU && len(c.in.GPUs) > 1 {
		rules = append(rules, c.takesBusyGPU)
	}
	for _, r := range rules {
		if in.Baseline != nil && c.violation(in.Baseline.Params, r) != "" {
			continue // the baseline ran, so the rule is wrong
		}
		if c.rules = append(c.rules, r); !mayExhaust && !c.anyStarts(spaces.Config{}) {
			c.rules = c.rules[:len(c.rules)-1]
		}
	}
	return c
}

// Restricts reports whether any rule is in force.
func (c *Checker) Restricts() bool { return len(c.rules)+len(c.ruledOut)+len(c.variants) > 0 }

// Allows reports whether a configuration may start.
func (c *Checker) Allows(config spaces.Config) bool {
	c, config = c.of(config)
	return !c.hasRuledOut(config) && c.starts(config)
}

func (c *Checker) starts(config spaces.Config) bool {
	return len(c.rules) == 0 || c.violation(config, c.rules...) == ""
}

func (c *Checker) violation(config spaces.Config, rules ...rule) string {
	needs := c.requirements(config)
	for _, r := range rules {
		if why := r(config, needs); why != "" {
			return why
		}
	}
	return ""
}

// anyStarts reports whether some values of the other parameters let a configuration start. In doubt, they do.
func (c *Checker) anyStarts(fixed spaces.Config) bool {
	const maxCombinations = 20_000
	open := slices.DeleteFunc(slices.Clone(c.in.Space.Params), func(p *spaces.Param) bool {
		_, isFixed := fixed[p.Name]
		return isFixed || !c.in.Sizer.Reads(p)
	})
	choices := map[*spaces.Param][]spaces.Value{}
	for _, p := range open {
		choices[p] = slices.DeleteFunc(choicesOf(p), func(v spaces.Value) bool { return c.hasRuledOut(spaces.Config{p.Name: v}) })
	}
	config, tried := maps.Clone(fixed), 0
	var try func(open []*spaces.Param) bool
	try = func(open []*spaces.Param) bool {
		if len(open) == 0 {
			tried++
			return tried > maxCombinations || c.starts(config)
		}
		return slices.ContainsFunc(choices[open[0]], func(value spaces.Value) bool {
			config[open[0].Name] = value
			return try(open[1:])
		})
	}
	return try(open)
}

// choicesOf lists a parameter's values, or a range's levels. A conditional one may also be absent.
func choicesOf(p *spaces.Param) []spaces.Value {
	choices := slices.Clone(p.Values)
	if p.Range != nil {
		for _, level := range levelsOf(p) {
			choices = append(choices, spaces.Number(level))
		}
	}
	if p.IsConditional() {
		choices = append(choices, spaces.Value{})
	}
	return choices
}

func (c *Checker) requirements(config spaces.Config) engine.Requirements {
	needs := c.in.Sizer.Requirements(config, c.in.Context, c.in.Model, c.gpuFor(engine.Requirements{GPUs: 1}))
	needs.ContextMustFit = needs.ContextMustFit && !c.anyContext
	return needs
}

// capability is the GPUs' compute capability, or 0.
func (c *Checker) capability() float64 {
	if assumed, known := perfmodel.FindGPU(c.in.AssumedGPUName); known {
		return assumed.Capability
	}
	return device.Capability(c.in.GPUs)
}

// gpuFor is the fullest of the GPUs that a launch takes, or their sum where it spreads over them all.
func (c *Checker) gpuFor(needs engine.Requirements) (chosen engine.GPU) {
	if c.in.AssumedGPUBytes > 0 {
		return engine.GPU{GPU: memory.GPU{Total: float64(c.in.AssumedGPUBytes)}, Name: c.in.AssumedGPUName, Assumed: true}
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
			chosen.Total, chosen.Used, chosen.Name = chosen.Total+this.Total, chosen.Used+this.Used, gpu.Name
		case i == 0 || i < needs.GPUs && this.Free() < chosen.Free():
			chosen = engine.GPU{GPU: this, Name: gpu.Name}
		}
	}
	return chosen
}

// Predicted is a configuration's memory by the formulas alone. It is zero where the model is unknown.
func (c *Checker) Predicted(config spaces.Config) memory.Estimate {
	if c, config = c.of(config); c.in.Model == nil {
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
