package worker

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"autotune/internal/engine"
	"autotune/internal/store"
	"autotune/probe"
	"autotune/spaces"
)

// A server needs cores for its front end, its scheduler and its worker, and the load generator needs one.
const leastServerCores = 4

// Pool hands out places, never one GPU twice.
type Pool struct {
	options Options
	hosts   []*host
	jobs    int
	taken   []*Place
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
func NewPool(options Options, baseline Want, hosts []Host) (*Pool, error) {
	p := &Pool{options: options, jobs: cmp.Or(options.Jobs, len(hosts))}
	for _, h := range hosts {
		p.hosts = append(p.hosts, &host{Host: h, lanes: (p.jobs + len(hosts) - 1) / len(hosts)})
	}
	p.leastGPUs = max(options.GPUsPerTrial, baseline.Server.GPUsNeeded(baseline.Command))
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

// deal chooses a host's GPUs. More servers than one on a host get GPUs of their own without being asked.
func (p *Pool) deal(h *host, baseline Want) (err error) {
	switch granted, isLimited := engine.GPUsGranted(baseline.Command, h.Machine.GPUs); {
	case p.options.GPUs != "":
		if h.dealt, err = ChooseGPUs(p.options.GPUs, h.Machine); err != nil {
			return err
		} else if isLimited && granted == 0 {
			return refusef("--gpus has no effect, as the command lets its server see no GPU")
		}
	case h.lanes > 1 && baseline.Server != nil && len(p.visibleOn(h, baseline.Command)) > 0:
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

// CheckWidth refuses a command that needs more GPUs than any host has to give.
func (p *Pool) CheckWidth(want Want) error {
	if needed, most := want.Server.GPUsNeeded(want.Command), len(p.Visible(want.Command)); p.hosts[0].dealt != nil && needed > most {
		return refusef("a trial needs %d GPUs, and there are %d to give", needed, most)
	}
	return nil
}

// Jobs is the most trials that run at once.
func (p *Pool) Jobs() int { return p.jobs }

// HasRoom reports whether one more trial might start now.
func (p *Pool) HasRoom() bool {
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
	return !slices.ContainsFunc(p.taken, func(place *Place) bool {
		return place.host.dealt != nil && slices.ContainsFunc(place.gpus, sameAs(gpu.UUID))
	})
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
func (p *Pool) GPUsFor(want Want) []probe.GPU {
	visible := p.Visible(want.Command)
	return visible[:p.count(want, len(visible))]
}

// count gives a trial all there are where it needs more: its server will say what it lacks.
func (p *Pool) count(want Want, visible int) int {
	if p.hosts[0].dealt == nil && (p.cluster == nil || !p.cluster.sized) {
		return want.Server.GPUCount(want.Command, visible)
	}
	return min(max(p.options.GPUsPerTrial, want.Server.GPUsNeeded(want.Command)), visible)
}

// Take sets a place aside, or returns nil if none is free now. Its error is [ErrGone].
func (p *Pool) Take(want Want) (*Place, error) {
	if want.Near == nil {
		want.Only = false
	}
	hosts := slices.Clone(p.hosts)
	isNear := func(h *host) bool { return want.Near != nil && (p.cluster != nil || h.Name == want.Near.Host) }
	if near := slices.DeleteFunc(slices.Clone(hosts), func(h *host) bool { return !isNear(h) || !p.stillServes(h, want) }); len(near) > 0 {
		hosts = near
	} else if want.Only {
		return nil, ErrGone
	} else {
		want.Near = nil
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
func (p *Pool) stillServes(h *host, want Want) bool {
	switch {
	case p.cluster != nil: // a trial with no job ran before the study came to Slurm, which does not know its host
		return want.Near.Job != "" && !slices.Contains(p.cluster.excluded, want.Near.Host)
	case h.retired || h.failures >= failuresUntilGone || !p.isWideEnough(h, want):
		return false
	case h.dealt == nil:
		return true
	}
	return slices.ContainsFunc(blocks(h.dealt, len(p.GPUsFor(want))), func(block []probe.GPU) bool { return holds(block, want.Near) })
}

// isWideEnough reports whether a host has the GPUs that a trial needs, or as many as any has.
func (p *Pool) isWideEnough(h *host, want Want) bool {
	needed := max(want.Server.GPUsNeeded(want.Command), want.Room)
	return needed == 1 || len(p.visibleOn(h, want.Command)) >= min(needed, len(p.Visible(want.Command)))
}

// holds reports whether a set has the first GPU of an earlier trial, if that had any.
func holds(block []probe.GPU, earlier *store.Where) bool {
	return earlier == nil || len(earlier.GPUs) == 0 || slices.ContainsFunc(block, sameAs(earlier.GPUs[0].UUID))
}

func (p *Pool) placeOn(h *host, want Want) *Place {
	if !p.admits(h) || !p.isWideEnough(h, want) {
		return nil
	}
	place := &Place{want: want, host: h, asked: time.Now(), spread: p.options.Spread(), sideBySide: p.jobs > 1, dealt: h.dealt != nil}
	place.slot = p.lowestFree(func(other *Place) int { return other.slot })
	switch {
	case p.cluster != nil:
		place.scheduled, place.sized, place.request = true, p.cluster.sized, p.requestFor(want)
		return place
	case h.dealt == nil:
		visible := p.visibleOn(h, want.Command)
		place.gpus = visible[:want.Server.GPUCount(want.Command, len(visible))]
	default:
		sets := blocks(h.dealt, len(p.GPUsFor(want)))
		i := slices.IndexFunc(sets, func(block []probe.GPU) bool {
			return holds(block, want.Near) && !slices.ContainsFunc(block, func(gpu probe.GPU) bool { return !p.isFree(gpu) })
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

func (p *Pool) lowestFree(numberOf func(*Place) int) (number int) {
	for slices.ContainsFunc(p.taken, func(other *Place) bool { return numberOf(other) == number }) {
		number++
	}
	return number
}

func (p *Pool) requestFor(want Want) request {
	most := p.cluster.mostGPUs
	if granted, isLimited := engine.GPUsGranted(want.Command, p.hosts[0].Machine.GPUs); isLimited {
		most = max(min(most, granted), 1)
	}
	r := request{gpus: p.count(want, most), excluded: slices.Concat(p.cluster.excluded, want.Avoid)}
	for _, node := range slices.Sorted(maps.Keys(p.cluster.narrow)) {
		if p.cluster.narrow[node] <= want.Room {
			r.excluded = append(r.excluded, node)
		}
	}
	if want.Only { // a mere preference is not worth the longer wait
		r.node = want.Near.Host
	}
	return r
}

// giveCores divides a machine by all of its GPUs where that leaves enough: cores then lie near their GPU, and
// another study on the other GPUs gets other cores.
func (p *Pool) giveCores(place *Place) {
	h, least := place.host, leastServerCores
	if place.want.Server == nil {
		least = 1
	}
	for _, gpus := range [][]probe.GPU{h.Machine.GPUs, h.dealt} {
		var own []int
		for _, gpu := range place.gpus {
			own = append(own, slices.IndexFunc(gpus, sameAs(gpu.UUID)))
		}
		if h.dealt != nil && place.cores == nil && !slices.Contains(own, -1) {
			place.cores = share(h.Machine, len(gpus), least, own...)
		}
	}
	if h.dealt != nil {
		return
	}
	sameMachine := func(other *host) bool { return other.Machine.Host.Hostname == h.Machine.Host.Hostname } // under two names
	lanes := 0
	for _, other := range p.hosts {
		if sameMachine(other) {
			lanes += other.lanes
		}
	}
	place.lane = p.lowestFree(func(other *Place) int {
		if !sameMachine(other.host) {
			return -1
		}
		return other.lane
	})
	place.cores = share(h.Machine, lanes, least, place.lane)
}

// Release frees the place of a trial that started.
func (p *Pool) Release(place *Place) {
	p.taken = slices.DeleteFunc(p.taken, func(other *Place) bool { return other == place })
}
