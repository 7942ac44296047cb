package worker

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/hashicorp/go-hclog"

	"autotune/internal/record"
	"autotune/probe"
)

const (
	// outagePatience is how long a study waits when none of its hosts can be reached.
	outagePatience = 30 * time.Minute
	// An srun that lasted so long was in the queue, so Slurm was there.
	surelyQueued = 5 * time.Minute
	// After so many failures to reach a host, a pair no longer waits for it.
	failuresUntilGone = 3
	// A fault that follows a study to so many nodes is not the nodes'.
	maxExcludedInARow = 4
)

// health is what a host's recent connections showed.
type health struct {
	retired    bool
	failures   int
	downSince  time.Time
	restsUntil time.Time
}

// backoff doubles from a second to about a minute.
func backoff(failures int) time.Duration { return time.Second << min(failures-1, 6) }

// Refresh ends what earlier runs of the study left on its hosts. All GPU memory in use is then a stranger's, so
// where the user named no list, such GPUs are left out.
func (p *Pool) Refresh(ctx context.Context, log hclog.Logger) error {
	errs := make([]error, len(p.hosts))
	atOnce(len(p.hosts), func(i int) {
		if h := p.hosts[i]; h.refresh != nil {
			if machine, err := h.refresh(ctx); err != nil && p.options.Remote() {
				errs[i] = fmt.Errorf("%s: %w", h.Name, err)
			} else if errs[i] = err; err == nil {
				h.Machine = machine
			}
		}
	})
	if err := errors.Join(errs...); err != nil {
		return err
	}
	for _, h := range p.hosts {
		all := slices.Clone(h.Machine.GPUs)
		for _, gpu := range h.Machine.GPUs {
			all = append(all, gpu.MIGInstances...)
		}
		for i, gpu := range h.dealt {
			if now := slices.IndexFunc(all, sameAs(gpu.UUID)); now >= 0 {
				h.dealt[i] = all[now]
			}
		}
		idle := slices.DeleteFunc(slices.Clone(h.dealt), IsShared)
		if p.options.GPUs != "" && !isAll(p.options.GPUs) || len(idle) < p.leastGPUs {
			continue
		}
		for _, gpu := range h.dealt {
			if IsShared(gpu) {
				log.Warn("others are using this GPU, so it is left out", "host", h.Name, "gpu", gpu.Index, "in_use", humanize.IBytes(*gpu.MemoryUsedBytes))
			}
		}
		h.dealt = idle
	}
	return nil
}

// Connected notes that a place's process has started.
func (p *Pool) Connected(place *Allocation) { place.host.health = health{retired: place.host.retired} }

// ConnectFailed frees a place whose process did not start, and learns from that. The trial may ask for another place,
// unless an error is returned: [ErrGone], or why no place will be had.
func (p *Pool) ConnectFailed(place *Allocation, cause error, log hclog.Logger) error {
	p.Release(place)
	h, now := place.host, time.Now()
	unlike, isUnlike := errors.AsType[unlikeNode](cause)
	switch refused := errors.As(cause, new(ungrantable)); {
	case isUnlike:
		log.Warn("a node is left out", "node", unlike.name, "why", cause)
		p.cluster.excluded = append(p.cluster.excluded, unlike.name)
		return nil
	case refused && place.request.node != "":
		if place.sized && place.request.gpus > 1 {
			p.cluster.narrow[place.request.node] = place.request.gpus
		}
		return fmt.Errorf("%w: %w", ErrGone, cause)
	case refused && place.sized && place.request.gpus > p.leastGPUs:
		log.Warn(fmt.Sprintf("Slurm grants no job of %d GPUs, so the search skips what needs as many", place.request.gpus), "why", cause)
		p.cluster.mostGPUs = min(p.cluster.mostGPUs, place.request.gpus-1)
		return nil
	case refused, !p.options.Remote(), errors.Is(cause, ErrGone), errors.As(cause, new(Refusal)):
		return cause
	case now.Before(h.restsUntil): // the same outage, seen by a neighbour
		return nil
	}
	if p.cluster != nil && now.Sub(place.asked) > surelyQueued {
		h.health = health{}
	}
	if h.failures++; h.downSince.IsZero() {
		h.downSince = now
	}
	h.restsUntil = now.Add(backoff(h.failures))
	hopeful := func(h *host) bool {
		return !h.retired && p.isWideEnough(h, place.want) && (h.downSince.IsZero() || now.Sub(h.downSince) < outagePatience)
	}
	if len(p.taken) == 0 && !slices.ContainsFunc(p.hosts, hopeful) {
		return fmt.Errorf("no worker could be reached for %v; run the same command again to go on: %w", outagePatience, cause)
	}
	const quietAfter = 8
	if name := map[bool]string{true: "Slurm", false: h.Name}[p.cluster != nil]; h.failures <= quietAfter {
		log.Warn("a trial could not be started, and will be asked for again", "on", name, "why", cause)
	}
	return nil
}

// NextRetry fires when a host that rests may be tried again. With none, it never does.
func (p *Pool) NextRetry() <-chan time.Time {
	var soonest time.Duration
	for _, h := range p.hosts {
		if left := time.Until(h.restsUntil); !h.restsUntil.IsZero() && (soonest == 0 || left < soonest) {
			soonest = max(left, backoff(1)/10) // also for a rest that ended an instant ago
		}
	}
	if soonest == 0 {
		return nil
	}
	return time.After(soonest)
}

// Retire stops using a worker: its GPUs or, if it names none, its host. It reports whether enough is left to go on.
func (p *Pool) Retire(where record.Where) bool {
	if c := p.cluster; c != nil {
		if where.Job != "" && !slices.Contains(c.excluded, where.Host) {
			c.excluded, c.inARow = append(c.excluded, where.Host), c.inARow+1
		}
		return c.inARow < maxExcludedInARow
	}
	left := false
	for _, h := range p.hosts {
		if h.dealt != nil && len(where.GPUs) > 0 {
			h.dealt = slices.DeleteFunc(slices.Clone(h.dealt), func(gpu probe.GPU) bool {
				return slices.ContainsFunc(where.GPUs, func(named record.GPU) bool { return named.UUID == gpu.UUID })
			})
			h.retired = h.retired || len(h.dealt) < p.leastGPUs
		} else if h.Name == where.Host {
			h.retired = true
		}
		left = left || !h.retired
	}
	return left
}

// Succeeded notes that a trial was measured.
func (p *Pool) Succeeded() {
	if p.cluster != nil {
		p.cluster.inARow = 0
	}
}
