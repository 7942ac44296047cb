package feasibility

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"autotune/internal/device"
	"autotune/spaces"
)

// Narrow returns the parameters as the search will see them, and says which values it will skip and why.
func (c *Checker) Narrow(baseline spaces.Config) (params []*spaces.Param, notes []string) {
	if c.variants != nil {
		return c.narrowVariants(baseline)
	}
	space := c.in.Space
	if !c.Restricts() {
		return space.Params, nil
	}
	if c.in.Baseline == nil && c.Predicted(baseline).MissingBytes() > 0 {
		lenient := *c
		lenient.anyContext, c = true, &lenient // the context will be lowered until the baseline starts
	}
	for _, p := range space.Params {
		var skipped []spaces.Value
		var reasons []string
		for _, value := range choicesOf(p) {
			if why := c.reasonAgainst(p, value); why != "" {
				if skipped = append(skipped, value); !slices.Contains(reasons, why) {
					reasons = append(reasons, why)
				}
			}
		}
		isSkipped := func(value spaces.Value) bool { return slices.Contains(skipped, value) }
		narrow, values, why := *p, (&spaces.Param{Values: skipped}).String(), strings.Join(reasons, "; ")
		switch dropping := space.Adapt && p.Range == nil && len(skipped) < len(p.Values); {
		case c.needsRuledOut(p, baseline):
			continue
		case len(skipped) == 0:
		case dropping && len(skipped) == len(p.Values)-1 && c.ruledOut[p.Name] != nil:
			notes = append(notes, fmt.Sprintf("dropped %s: %s", p.Name, why))
			continue
		case dropping:
			narrow.Values, narrow.Lossy = slices.DeleteFunc(slices.Clone(p.Values), isSkipped), slices.DeleteFunc(slices.Clone(p.Lossy), isSkipped)
			notes = append(notes, fmt.Sprintf("dropped %s from %s: %s", values, p.Name, why))
		default:
			notes = append(notes, fmt.Sprintf("the search skips %s at %s: %s", p.Name, values, why))
		}
		params = append(params, &narrow)
	}
	return params, notes
}

// reasonAgainst quotes the first rule that leaves a value no configuration, or returns "".
func (c *Checker) reasonAgainst(p *spaces.Param, value spaces.Value) string {
	config, fewer := spaces.Config{p.Name: value}, *c
	if why := c.whyRuledOut(p, value); why != "" || value.IsNull() || len(c.rules) == 0 || !c.in.Sizer.Reads(p) || c.anyStarts(config) {
		return why
	}
	for i, r := range c.rules {
		if fewer.rules = c.rules[:i+1]; !fewer.anyStarts(config) {
			return cmp.Or(c.violation(config, r), "it would not fit in the GPU's memory")
		}
	}
	return ""
}

// Warnings are the reasons to expect that the user's command will not start. It is launched all the same.
func (c *Checker) Warnings(baseline spaces.Config) (warnings []string) {
	if c, baseline = c.of(baseline); c.in.Sizer == nil || c.in.Baseline != nil {
		return nil
	}
	needs := c.requirements(baseline)
	for _, r := range c.applicableRules() {
		if why := r(baseline, needs); why != "" {
			warnings = append(warnings, "the baseline is not expected to start: "+why)
		}
	}
	if estimate := c.Predicted(baseline); len(warnings) == 0 && c.gpuFor(needs).Total > 0 && estimate.MissingBytes() > 0 {
		warnings = append(warnings, "the baseline may not start: "+describeShortfall(estimate))
	}
	usesFP8 := needs.FP8 != ""
	for _, p := range c.in.Space.Params {
		usesFP8 = usesFP8 || slices.ContainsFunc(p.Values, func(v spaces.Value) bool { return c.requirements(spaces.Config{p.Name: v}).FP8 != "" })
	}
	if has := device.Capability(c.in.GPUs); usesFP8 && !c.in.Space.Adapt && has >= device.ConvertedFP8 && has < device.NativeFP8 {
		warnings = append(warnings, fmt.Sprintf("fp8 is native from compute capability %.1f, and this GPU has %.1f: it may be slow, or refused", device.NativeFP8, has))
	}
	return warnings
}

// Describe gives the baseline's memory, in lines for the plan.
func (c *Checker) Describe(baseline spaces.Config) []string {
	switch c, baseline = c.of(baseline); {
	case c.in.Sizer == nil:
		return nil
	case c.in.Model == nil:
		return []string{"no estimate: " + c.in.ModelErr.Error()}
	}
	needs := c.requirements(baseline)
	estimate, gpu := c.estimate(baseline, needs), c.gpuFor(needs)
	weights := size(estimate.Weights) + " of weights"
	if needs.Tensor*needs.Pipeline > 1 {
		weights += fmt.Sprintf(" (%s on each GPU)", size(estimate.WeightsPerGPU))
	}
	lines := []string{fmt.Sprintf("%s, and %s of KV cache for each token", weights, size(estimate.BytesPerToken))}
	if !estimate.Sized {
		return lines
	}
	capacity := fmt.Sprintf("the baseline's cache holds about %s tokens (%s)", humanize.Comma(int64(estimate.Tokens())), size(float64(estimate.Tokens())*estimate.BytesPerToken))
	if gpu.Total > 0 {
		capacity += fmt.Sprintf(", with %s free of %s", size(gpu.Free()), size(gpu.Total))
	}
	return append(lines, capacity)
}
