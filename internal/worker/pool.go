package worker

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"autotune/internal/record"
	"autotune/probe"
)

// Pool hands out places, never one GPU twice.
type Pool struct {
	options Options
	hosts   []*host
	jobs    int
	taken   []*Allocation
	// leastGPUs is what the baseline needs.
	leastGPUs int
	cluster   *cluster // nil but under Slurm
}

type host struct {
	Host
	dealt []probe.GPU // the GPUs that trials are given; nil where a command takes what it sees
	lanes int         // trials at once
	health
}

// cluster is what we have learned of Slurm's nodes.
type cluster struct {
	sized    bool // the options ask for as many GPUs as a trial needs
	mostGPUs int
	excluded []string
	narrow   map[string]int // by node, a number of GPUs that it was found to lack
	inARow   int            // nodes excluded since a trial last ran well
}

// NewPool deals out the hosts. The baseline says how many GPUs a trial needs at least, and which it would see.
func NewPool(options Options, baseline Request, hosts []Host) (*Pool, error) {
	p := &Pool{options: options, jobs: cmp.Or(options.Jobs, len(hosts))}
	for _, h := range hosts {
		p.hosts = append(p.hosts, &host{Host: h, lanes: (p.jobs + len(hosts) - 1) / len(hosts)})
	}
	p.leastGPUs = max(options.GPUsPerTrial, baseline.Engine.GPUsNeeded(baseline.Command))
	if options.Slurm != nil {
		words, err := readSrunOptions(*options.Slurm)
		p.cluster = &cluster{sized: words.sized(), mostGPUs: 64, narrow: map[string]int{}}
		return p, err
	}
	uuids := map[string]bool{}
	for _, h := range p.hosts {
		if err := p.deal(h, baseline); err != nil && options.Remote() {
			return nil, fmt.Errorf("%s: %w", h.Name, err)
		} else if err != nil {
			return nil, err
		}
		for _, gpu := range h.dealt {
			uuids[gpu.UUID] = true
		}
	}
	if len(uuids) > 0 {
		p.jobs = min(cmp.Or(options.Jobs, MaxJobs), len(uuids))
	}
	return p, p.checkAlike(p.InUse(baseline))
}

// Jobs is the most trials that run at once.
func (p *Pool) Jobs() int { return p.jobs }

// HasCapacity reports whether one more trial might start now.
func (p *Pool) HasCapacity() bool {
	return len(p.taken) < p.jobs && slices.ContainsFunc(p.hosts, func(h *host) bool {
		return p.admits(h) && (h.dealt == nil || slices.ContainsFunc(h.dealt, p.isFree))
	})
}

func (p *Pool) admits(h *host) bool {
	return !h.retired && !time.Now().Before(h.restsUntil) && p.load(h) < h.lanes
}

func (p *Pool) load(h *host) (places int) {
	for _, place := range p.taken {
		if place.host == h {
			places++
		}
	}
	return places
}

func (p *Pool) isFree(gpu probe.GPU) bool {
	return !slices.ContainsFunc(p.taken, func(place *Allocation) bool {
		return place.host.dealt != nil && slices.ContainsFunc(place.gpus, sameAs(gpu.UUID))
	})
}

// Allocate sets a place aside, or returns nil if none is free now. Its error is [ErrGone].
func (p *Pool) Allocate(want Request) (*Allocation, error) {
	if want.Prefer == nil {
		want.Pinned = false
	}
	hosts := slices.Clone(p.hosts)
	isNear := func(h *host) bool { return want.Prefer != nil && (p.cluster != nil || h.Name == want.Prefer.Host) }
	if near := slices.DeleteFunc(slices.Clone(hosts), func(h *host) bool { return !isNear(h) || !p.stillServes(h, want) }); len(near) > 0 {
		hosts = near
	} else if want.Pinned {
		return nil, ErrGone
	} else {
		want.Prefer = nil
	}
	if len(p.taken) >= p.jobs || want.Alone && len(p.taken) > 0 {
		return nil, nil
	}
	slices.SortStableFunc(hosts, func(a, b *host) int { return p.load(a) - p.load(b) })
	for _, h := range hosts {
		if place := p.placeOn(h, want); place != nil {
			p.taken = append(p.taken, place)
			return place, nil
		}
	}
	return nil, nil
}

// stillServes reports whether the worker that a trial wants is worth waiting for.
func (p *Pool) stillServes(h *host, want Request) bool {
	switch {
	case p.cluster != nil: // a trial with no job ran before the study came to Slurm, which does not know its host
		return want.Prefer.Job != "" && !slices.Contains(p.cluster.excluded, want.Prefer.Host)
	case h.retired || h.failures >= failuresUntilGone || !p.isWideEnough(h, want):
		return false
	case h.dealt == nil:
		return true
	}
	return slices.ContainsFunc(blocks(h.dealt, len(p.GPUsFor(want))), func(block []probe.GPU) bool { return holds(block, want.Prefer) })
}

// holds reports whether a set has the first GPU of an earlier trial, if that had any.
func holds(block []probe.GPU, earlier *record.Where) bool {
	return earlier == nil || len(earlier.GPUs) == 0 || slices.ContainsFunc(block, sameAs(earlier.GPUs[0].UUID))
}

func (p *Pool) placeOn(h *host, want Request) *Allocation {
	if !p.admits(h) || !p.isWideEnough(h, want) {
		return nil
	}
	place := &Allocation{want: want, host: h, asked: time.Now(), spread: p.options.Spread(), sideBySide: p.jobs > 1, dealt: h.dealt != nil}
	place.slot = p.lowestFree(func(other *Allocation) int { return other.slot })
	switch {
	case p.cluster != nil:
		place.scheduled, place.sized, place.request = true, p.cluster.sized, p.requestFor(want)
		return place
	case h.dealt == nil:
		visible := p.visibleOn(h, want.Command)
		place.gpus = visible[:want.Engine.GPUCount(want.Command, len(visible))]
	default:
		sets := blocks(h.dealt, len(p.GPUsFor(want)))
		i := slices.IndexFunc(sets, func(block []probe.GPU) bool {
			return holds(block, want.Prefer) && !slices.ContainsFunc(block, func(gpu probe.GPU) bool { return !p.isFree(gpu) })
		})
		if i < 0 {
			return nil
		}
		place.gpus = sets[i]
	}
	if !want.Alone && p.jobs > 1 {
		p.giveCores(place)
	}
	return place
}

func (p *Pool) lowestFree(numberOf func(*Allocation) int) (number int) {
	for slices.ContainsFunc(p.taken, func(other *Allocation) bool { return numberOf(other) == number }) {
		number++
	}
	return number
}

func (p *Pool) requestFor(want Request) request {
	r := request{gpus: p.count(want, p.mostToGive(want.Command)), excluded: slices.Concat(p.cluster.excluded, want.Avoid)}
	for _, node := range slices.Sorted(maps.Keys(p.cluster.narrow)) {
		if p.cluster.narrow[node] <= want.MinHostGPUs {
			r.excluded = append(r.excluded, node)
		}
	}
	if want.Pinned { // a mere preference is not worth the longer wait
		r.node = want.Prefer.Host
	}
	return r
}

// Release frees the place of a trial that started.
func (p *Pool) Release(place *Allocation) {
	p.taken = slices.DeleteFunc(p.taken, func(other *Allocation) bool { return other == place })
}
