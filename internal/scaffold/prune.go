package scaffold

import (
	"fmt"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"autotune/internal/device"
	"autotune/internal/engine"
	"autotune/probe"
	"autotune/spaces"
)

// prune leaves out what the model and the GPUs are known to rule out, and returns a line on each. The rest is for a
// study to judge, as the model may not have been downloaded, and this machine may not be the one with the GPUs.
func (t *tuning) prune(secrets spaces.Secrets, gpus []probe.GPU) (lines []string) {
	in := t.installed
	on := engine.Target{Capability: device.Capability(gpus)}
	if sizer := in.Sizer(&spaces.Space{Command: t.command}); sizer != nil {
		on.Model, _ = sizer.FindModel(secrets)
	}
	named, _ := device.Named(t.command)
	onOneGPU := (named == 1 || len(gpus) == 1) && in.GPUsNeeded(t.command) == 1
	for pair := range slices.Chunk(slices.Clone(t.params.Content), 2) {
		p, values := &spaces.Param{Name: pair[0].Value}, valuesOf(pair[1])
		if values == nil {
			continue
		}
		for _, node := range values.Content {
			p.Values = append(p.Values, valueOf(node))
		}
		reasons := in.RuledOut(p, t.command, on)
		if onOneGPU && in.SetsLayout(p) {
			reasons = slices.Repeat([]string{"the server has one GPU"}, len(reasons))
		}
		var kept []*yaml.Node
		var why []string
		for i, reason := range reasons {
			if reason == "" {
				kept = append(kept, values.Content[i])
			} else if !slices.Contains(why, reason) {
				why = append(why, reason)
			}
		}
		switch values.Content = kept; {
		case why == nil:
		case len(kept) < 2:
			t.drop(p.Name)
			lines = append(lines, fmt.Sprintf("Left out %s: %s.", p.Name, strings.Join(why, "; ")))
		default:
			lines = append(lines, fmt.Sprintf("Left out some values of %s: %s.", p.Name, strings.Join(why, "; ")))
		}
	}
	return lines
}
