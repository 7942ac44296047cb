package worker

import (
	"slices"

	"autotune/internal/engine"
	"autotune/probe"
	"autotune/spaces"
)

// deal chooses a host's GPUs. More servers than one on a host get GPUs of their own without being asked.
func (p *Pool) deal(h *host, baseline Request) (err error) {
	switch granted, isLimited := engine.GPUsGranted(baseline.Command, h.Machine.GPUs); {
	case p.options.GPUs != "":
		if h.dealt, err = ChooseGPUs(p.options.GPUs, h.Machine); err != nil {
			return err
		} else if isLimited && granted == 0 {
			return refusef("--gpus has no effect, as the command lets its server see no GPU")
		}
	case h.lanes > 1 && baseline.Engine != nil && len(p.visibleOn(h, baseline.Command)) > 0:
		h.dealt = p.visibleOn(h, baseline.Command)
	default:
		return nil
	}
	if h.lanes = len(h.dealt); len(h.dealt) < p.leastGPUs {
		return refusef("a trial needs %d GPUs, and there are %d to give", p.leastGPUs, len(h.dealt))
	}
	return nil
}

func (p *Pool) checkAlike(inUse map[string][]probe.GPU) error {
	var used []probe.GPU
	for _, h := range p.hosts {
		used = append(used, inUse[h.Name]...)
	}
	if !p.options.Spread() || p.options.MixedGPUs || len(used) == 0 {
		return nil
	}
	const advice = "so their trials would not be comparable; choose alike ones, or give --mixed-gpus"
	if slices.ContainsFunc(used, func(gpu probe.GPU) bool { return !alike(gpu, used[0]) }) {
		return refusef("the GPUs are unlike (%s), %s", kindsOf(used), advice)
	}
	for _, h := range p.hosts {
		if len(inUse[h.Name]) == 0 {
			return refusef("%s shows no GPU and other hosts have %s, %s", h.Name, kindsOf(used), advice)
		}
	}
	return nil
}

// sizesTrials reports whether we choose how many GPUs a trial gets.
func (p *Pool) sizesTrials() bool {
	return p.hosts[0].dealt != nil || p.cluster != nil && p.cluster.sized
}

// mostToGive is the width of the widest trial. Slurm counts a job's GPUs even where we cannot read them.
func (p *Pool) mostToGive(command spaces.Command) int {
	if p.cluster == nil {
		return max(len(p.Visible(command)), 1)
	}
	if granted, isLimited := engine.GPUsGranted(command, p.hosts[0].Machine.GPUs); isLimited {
		return max(min(p.cluster.mostGPUs, granted), 1)
	}
	return p.cluster.mostGPUs
}

// CheckGPUCount refuses a command that needs more GPUs than any host has to give.
func (p *Pool) CheckGPUCount(want Request) error {
	if needed, most := want.Engine.GPUsNeeded(want.Command), p.mostToGive(want.Command); p.sizesTrials() && needed > most {
		return refusef("a trial needs %d GPUs, and there are %d to give", needed, most)
	}
	return nil
}

// visibleOn lists the GPUs of a host among which a trial's are taken.
func (p *Pool) visibleOn(h *host, command spaces.Command) []probe.GPU {
	gpus := h.dealt
	if p.cluster != nil {
		if gpus = jobGPUs(h.Machine); p.cluster.sized && len(gpus) > 0 {
			gpus = slices.Repeat(gpus[:1], p.cluster.mostGPUs)
		}
	} else if gpus == nil {
		return engine.VisibleGPUs(command, h.Machine.Environ, h.Machine.GPUs)
	}
	if granted, isLimited := engine.GPUsGranted(command, h.Machine.GPUs); isLimited {
		return gpus[:min(granted, len(gpus))]
	}
	return gpus
}

// Visible lists the most GPUs that a trial of a command could have.
func (p *Pool) Visible(command spaces.Command) (widest []probe.GPU) {
	for _, h := range p.hosts {
		if gpus := p.visibleOn(h, command); !h.retired && len(gpus) > len(widest) {
			widest = gpus
		}
	}
	return widest
}

// GPUsFor lists GPUs like those that a trial would get.
func (p *Pool) GPUsFor(want Request) []probe.GPU {
	visible := p.Visible(want.Command)
	return visible[:p.count(want, len(visible))]
}

// count gives a trial all there are where it needs more: its server will say what it lacks.
func (p *Pool) count(want Request, visible int) int {
	if !p.sizesTrials() {
		return want.Engine.GPUCount(want.Command, visible)
	}
	return min(max(p.options.GPUsPerTrial, want.Engine.GPUsNeeded(want.Command)), visible)
}

// isWideEnough reports whether a host has the GPUs that a trial needs, or as many as any has.
func (p *Pool) isWideEnough(h *host, want Request) bool {
	needed := max(want.Engine.GPUsNeeded(want.Command), want.MinHostGPUs)
	return needed == 1 || len(p.visibleOn(h, want.Command)) >= min(needed, len(p.Visible(want.Command)))
}

// InUse lists the GPUs that trials like this one may run on, by host.
func (p *Pool) InUse(want Request) map[string][]probe.GPU {
	gpus := map[string][]probe.GPU{}
	for _, h := range p.hosts {
		if gpus[h.Name] = h.dealt; h.dealt == nil {
			visible := p.visibleOn(h, want.Command)
			gpus[h.Name] = visible[:p.count(want, len(visible))]
		}
	}
	return gpus
}
