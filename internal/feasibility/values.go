package feasibility

import (
	"maps"
	"slices"

	"autotune/internal/engine"
	"autotune/spaces"
)

// ruleOutValues finds the values that the model or the GPUs rule out, whatever the other parameters are.
func (c *Checker) ruleOutValues() map[string][]string {
	if c.in.Engine == nil || !c.in.Space.Adapt {
		return nil
	}
	on := engine.Target{Model: c.in.Model, Capability: c.capability(), Cautious: c.in.Shipped}
	ruledOut := map[string][]string{}
	for _, p := range c.in.Space.Params {
		reasons := c.in.Engine.RuledOut(p, c.in.Space.Command, on)
		if slices.Contains(reasons, "") && slices.Max(reasons) != "" { // a parameter needs some value
			ruledOut[p.Name] = reasons
		}
	}
	return ruledOut
}

func (c *Checker) whyRuledOut(p *spaces.Param, value spaces.Value) string {
	for i, why := range c.ruledOut[p.Name] {
		if why != "" && p.Values[i].Equal(value) {
			return why
		}
	}
	return ""
}

func (c *Checker) hasRuledOut(config spaces.Config) bool {
	for name := range c.ruledOut {
		if c.whyRuledOut(c.in.Space.Param(name), config[name]) != "" {
			return true
		}
	}
	return false
}

// needsRuledOut reports whether only values that are ruled out would make a parameter active.
func (c *Checker) needsRuledOut(p *spaces.Param, baseline spaces.Config) (needs bool) {
	if len(c.ruledOut) == 0 || !p.IsConditional() {
		return false
	}
	for _, other := range c.in.Space.Params {
		for _, value := range other.Values {
			config := spaces.Config{}
			maps.Copy(config, baseline)
			config[other.Name], config[p.Name] = value, choicesOf(p)[0]
			active, _ := c.in.Space.Resolve(config)
			if _, isActive := active[p.Name]; isActive && c.whyRuledOut(other, value) == "" {
				return false
			} else if isActive {
				needs = true
			}
		}
	}
	return needs
}

// OnEnoughGPUs returns a configuration that surely lacks memory with the least tensor parallelism that holds it or,
// failing that, its weights. It returns nil if there is no need or no way, or the command has chosen its own.
func (c *Checker) OnEnoughGPUs(config spaces.Config) spaces.Config {
	if c.variants != nil {
		i, own := c.in.Space.Select(config)
		if wider := c.variants[i].OnEnoughGPUs(own); wider != nil {
			return c.in.Space.Joined(i, wider)
		}
		return nil
	}
	if c.in.Sizer == nil || !c.in.Space.Adapt || !c.in.Space.LoadPerGPU || !c.Predicted(config).SurelyFails() || c.requirements(config).Opaque {
		return nil
	}
	tensor := c.in.Engine.ParamFor(c.in.Space, c.in.Engine.Tuning.TensorFlag)
	if _, chosen := c.in.Engine.Setting(c.in.Space.Command, c.in.Engine.Tuning.TensorFlag); tensor == nil || chosen {
		return nil
	}
	lenient := *c
	lenient.anyContext = true // it will be lowered until the server starts
	for _, judge := range []*Checker{c, &lenient} {
		for _, count := range tensor.Numbers() {
			wider := maps.Clone(config)
			wider[tensor.Name] = spaces.Number(count)
			if judge.Predicted(wider).MissingBytes() > 0 || !judge.starts(wider) {
				continue
			}
			if int(count) <= c.requirements(config).Tensor {
				return nil
			}
			return wider
		}
	}
	return nil
}
