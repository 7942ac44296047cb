package worker

import (
	"context"
	"fmt"
	"strings"
	"time"

	"autotune/internal/engine"
	"autotune/internal/record"
	"autotune/internal/trial"
	"autotune/probe"
	"autotune/spaces"
)

// Request is what a trial asks of its place.
type Request struct {
	Engine  *engine.Installed // nil where none is launched
	Command spaces.Command
	// Alone is for a trial with no neighbour on its host. It gets all the cores, as the user's own launch will.
	Alone bool
	// MinHostGPUs is how many GPUs its host must have for the launch that follows it there.
	MinHostGPUs int
	// Prefer is the worker to prefer. With Pinned, no other will do.
	Prefer *record.Where
	Pinned bool
	// Avoid names hosts to keep away from, where we do not choose the host ourselves.
	Avoid []string
}

// Allocation is a worker that is set aside for one trial.
type Allocation struct {
	want    Request
	host    *host
	slot    int // the lowest number that no other place in the pool has
	lane    int // which share of its machine's cores it has, where GPUs do not tell
	gpus    []probe.GPU
	cores   []int
	request request // of Slurm
	asked   time.Time

	// Copies of the pool's state, which may change while another goroutine has the place.
	spread, sideBySide, scheduled, sized, dealt bool
}

// Connect starts the trial's process. It tells of a long wait.
func (p *Allocation) Connect(ctx context.Context, tell func(string)) (Session, error) {
	return p.host.Connect(ctx, p, tell)
}

// takes is how many of a job's GPUs the trial uses.
func (p *Allocation) takes(granted int) int {
	if p.sized {
		return min(p.request.gpus, granted)
	}
	return p.want.Engine.GPUCount(p.want.Command, granted)
}

// fit gives a trial the place's devices, cores and caches.
func (p *Allocation) fit(spec trial.Spec, where record.Where) trial.Spec {
	server, machine := p.want.Engine, p.host.Machine
	spec.Cores, spec.Preemptible, spec.Alone = p.cores, p.scheduled, p.want.Alone && p.spread && !p.scheduled
	if granted, isLimited := engine.GPUsGranted(spec.Command, machine.GPUs); p.scheduled && (granted > 0 || !isLimited) {
		spec.Command = server.OnAnyGPUs(spec.Command)
	} else if p.dealt {
		spec.Command = server.OnGPUs(spec.Command, p.gpus, machine.GPUs)
	}
	if p.sideBySide { // on other hosts too, which may share a home
		owner := fmt.Sprint(where.Host, "-", p.slot)
		if len(where.GPUs) > 0 {
			owner = where.GPUs[0].UUID
		}
		spec.Command = server.WithOwnCaches(spec.Command, machine.Environ, strings.ReplaceAll(owner, "/", "-"))
	}
	return spec
}
