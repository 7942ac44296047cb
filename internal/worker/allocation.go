package worker

import (
	"context"

	"autotune/internal/engine"
	"autotune/internal/record"
	"autotune/internal/trial"
	"autotune/probe"
	"autotune/spaces"
)

// Request is the resources that a trial asks for.
type Request struct {
	Engine  *engine.Installed // nil where none is launched
	Command spaces.Command
	// Alone is for a trial that shares its host with no other. It gets all the cores, as the user's own launch will.
	Alone bool
	// MinHostGPUs is how many GPUs its host must have for the launch that follows it there.
	MinHostGPUs int
	// Prefer is the worker to prefer. With Pinned, no other will do.
	Prefer *record.Where
	Pinned bool
	// Avoid names hosts to keep away from, where we do not choose the host ourselves.
	Avoid []string
}

// GPUsNeeded is how many GPUs to reserve for the request, if every trial gets at least perTrial.
func (r Request) GPUsNeeded(perTrial int) int { return max(perTrial, r.Engine.GPUsNeeded(r.Command)) }

// Allocation is a worker that is reserved for one trial. It does not change once the pool has handed it out.
type Allocation struct {
	Request
	Host   Host
	Health *Health // of the host; only for the pool's goroutine
	// GPUs and Cores are empty where a cluster's scheduler chooses them. GPUCount is then how many to ask it for.
	GPUs     []probe.GPU
	Cores    []int
	GPUCount int
	// Bind adapts a trial's spec to the worker, chiefly by pointing its command at the GPUs.
	Bind func(*trial.Spec)
	// Slot is the lowest number that no other allocation has. It names the trial's lock file.
	Slot int

	machine  *machine // set by [Machines], as is the next
	corePart int      // which share of its machine's cores it has, where GPUs do not decide that
}

// Connect starts the trial's process, and calls notify if that means a long wait.
func (a *Allocation) Connect(ctx context.Context, notify func(string)) (Session, error) {
	return a.Host.Connect(ctx, a, notify)
}

// Apply gives a trial the devices, cores and caches of the worker on which it has started.
func (a *Allocation) Apply(spec trial.Spec, where record.Where) trial.Spec {
	spec.Cores, spec.GPUs = a.Cores, nil
	for _, gpu := range where.GPUs {
		spec.GPUs = append(spec.GPUs, gpu.UUID)
	}
	a.Bind(&spec)
	spec.Command, _ = a.Engine.WithWarmCaches(spec.Command, a.Host.Machine.Environ)
	return spec
}
