package plan

import (
	"fmt"
	"slices"
	"strings"

	"autotune/internal/device"
	"autotune/internal/feasibility"
	"autotune/internal/record"
	"autotune/internal/worker"
	"autotune/probe"
	"autotune/spaces"
)

// fitToGPUs narrows a space's layouts to the GPUs that a trial can have, and gives its baseline as many as the model needs.
func (b planner) fitToGPUs(p *Plan, pool *worker.Pool, uncontacted bool) error {
	visible := pool.Visible(worker.Request{Engine: p.Engine, Command: p.Space.Command})
	if p.adapted != nil {
		before := len(p.adapted.Notes)
		if err := p.adapted.FitLayouts(b.usableGPUs(p.Space.Command, visible, uncontacted), p.Space.Measure != ""); err != nil {
			return p.Space.Errorf(0, "%w", err)
		}
		p.addNotes(p.adapted.Notes[before:])
	}
	p.Baseline, p.Sizing = p.baseline(), sizingOf(p, visible)
	if p.Engine == nil {
		return nil
	}
	if wider := feasibility.New(p.Sizing).OnEnoughGPUs(p.Baseline.Config); wider != nil {
		tensor := p.Engine.ParamFor(p.Space, p.Engine.Tuning.TensorFlag).Name
		p.Baseline.Config, p.Baseline.Command = wider, p.Baseline.Command.WithFlag(p.Engine, tensor, wider[tensor].String())
		p.changes = append(p.changes, fmt.Sprintf("added --%s %s to the command: the model does not fit on fewer GPUs", tensor, wider[tensor]))
	}
	return nil
}

// usableGPUs is the most that one server can span.
func (b planner) usableGPUs(command spaces.Command, visible []probe.GPU, uncontacted bool) int {
	const usualNode = 8
	count := len(visible)
	// Tensor parallelism needs whole GPUs of one model.
	if i := slices.IndexFunc(visible, func(gpu probe.GPU) bool {
		return strings.HasPrefix(gpu.UUID, "MIG-") || !worker.AllSameModel([]probe.GPU{gpu}, visible[0])
	}); i >= 0 {
		count = max(i, 1)
	}
	if uncontacted || b.options.AssumedGPUBytes > 0 {
		count = usualNode
	}
	if named, isSet := device.Named(command); isSet {
		count = min(count, named)
	}
	if perTrial := b.options.Workers.GPUsPerTrial; perTrial > 0 {
		count = min(count, perTrial)
	}
	return count
}

// scalesLoad reports whether each configuration is sent a load in proportion to its GPUs. Throughput for each GPU
// calls for that, as a load that saturates the baseline would leave a wider layout idle; but a load that the user
// has named stands, and so does the way in which a study began.
func (p *Plan) scalesLoad() bool {
	earlier := p.Options.stored
	if earlier == nil {
		earlier = p.Options.resumed
	}
	switch {
	case p.Space.Measure != "" || p.Engine == nil:
		return false
	case p.Space.LoadPerGPU:
		return true
	case earlier != nil:
		return earlier.Study.Identity[loadKey] != ""
	}
	return p.Goal.First().Metric == "throughput-per-gpu" && !p.Workload.HasLoad() && !p.Workload.Timed() && p.gpuCountVaries()
}

// gpuCountVaries reports whether some parameter changes how many GPUs a launch takes.
func (p *Plan) gpuCountVaries() bool {
	usual := p.GPUs(p.Baseline)
	return slices.ContainsFunc(p.placedLaunches(), func(launch Launch) bool { return p.GPUs(launch) != usual })
}

// GPUs is how many a launch takes. One that takes none counts as one.
func (p *Plan) GPUs(launch Launch) int {
	if launch.Engine != nil && launch.Engine.TakesAllGPUs() && !p.Options.Workers.Spread() {
		return max(len(launch.Engine.Visible(launch.Command, p.Machine.Environ, p.Machine.GPUs)), 1)
	}
	return launch.Engine.GPUsNeeded(launch.Command)
}

// ShareOf is the load that a launch is sent, as a multiple of the baseline's.
func (p *Plan) ShareOf(baseline, launch Launch) float64 {
	if !p.perGPU {
		return 1
	}
	return float64(p.GPUs(launch)) / float64(p.GPUs(baseline))
}

// LoadShare is [Plan.ShareOf] for two configurations.
func (p *Plan) LoadShare(baseline, config spaces.Config) float64 {
	if !p.perGPU {
		return 1
	}
	return p.ShareOf(p.Launch(record.PhaseBaseline, baseline, 0), p.Launch(record.PhaseSearch, config, 0))
}

// describeScaling is the plan's line on what configurations with other GPUs than the baseline's are sent.
func (p *Plan) describeScaling() string {
	switch {
	case p.Space.Measure != "" || p.Engine == nil || !p.gpuCountVaries():
		return ""
	case p.perGPU:
		return "that is the baseline's load; a configuration on more or fewer GPUs is sent as much for each GPU"
	}
	return "every configuration is sent this load, however many GPUs it takes; load-per-gpu: true sends each GPU the same"
}
