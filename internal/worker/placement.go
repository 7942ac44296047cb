package worker

import (
	"slices"

	"autotune/internal/container"
	"autotune/internal/record"
	"autotune/internal/trial"
	"autotune/probe"
)

// Place waits for the preferred worker while that is usable, and otherwise takes the host with the fewest trials.
func (m *Machines) Place(request Request, held []*Allocation) (*Allocation, error) {
	capacity := m.Capacity(request)
	count := len(capacity.Trial)
	hosts := slices.DeleteFunc(slices.Clone(m.hosts), func(h *machine) bool { return !slices.Contains(capacity.Candidates, &h.health) })
	if preferred := slices.DeleteFunc(slices.Clone(hosts), func(h *machine) bool { return !h.offers(request.Prefer, count) }); len(preferred) > 0 {
		hosts = preferred
	} else if request.Pinned {
		return nil, ErrGone
	} else {
		request.Prefer = nil
	}
	load := map[*machine]int{}
	for _, a := range held {
		load[a.machine]++
	}
	slices.SortStableFunc(hosts, func(a, b *machine) int { return load[a] - load[b] })
	for _, h := range hosts {
		if !h.health.Ready() || load[h] >= h.slots {
			continue
		}
		if gpus, found := h.freeGPUs(request, count, held); found {
			return m.allocation(h, request, gpus, held), nil
		}
	}
	return nil, nil
}

// offers reports whether an earlier trial's worker is on this host, and is worth waiting for.
func (h *machine) offers(earlier *record.Where, count int) bool {
	if earlier == nil || earlier.Host != h.Name || h.health.failures >= failuresUntilGone {
		return false
	}
	return h.managed == nil || slices.ContainsFunc(blocks(h.managed, count), func(block []probe.GPU) bool { return includes(block, earlier) })
}

func (h *machine) freeGPUs(request Request, count int, held []*Allocation) (gpus []probe.GPU, found bool) {
	if h.managed == nil {
		visible := h.visible(request)
		return visible[:request.Engine.GPUCount(request.Command, len(visible))], true
	}
	isHeld := func(gpu probe.GPU) bool { // on any host, as one machine may go by two names
		return slices.ContainsFunc(held, func(a *Allocation) bool {
			return a.machine.managed != nil && slices.ContainsFunc(a.GPUs, hasUUID(gpu.UUID))
		})
	}
	for _, block := range blocks(h.managed, count) {
		if includes(block, request.Prefer) && !slices.ContainsFunc(block, isHeld) {
			return block, true
		}
	}
	return nil, false
}

func (m *Machines) allocation(h *machine, request Request, gpus []probe.GPU, held []*Allocation) *Allocation {
	a := &Allocation{Request: request, Host: h.Host, Health: &h.health, GPUs: gpus, machine: h}
	alone, managed := request.Alone && m.options.Spread(), h.managed != nil
	a.Bind = func(spec *trial.Spec) {
		// A container gets only the trial's GPUs, so the command's own numbers no longer name them.
		_, inContainer := container.Parse(spec.Command.Args)
		if spec.Alone = alone; managed || inContainer && len(gpus) > 0 {
			spec.Command = a.Engine.OnGPUs(spec.Command, a.GPUs, a.Host.Machine.GPUs)
		}
	}
	if !request.Alone && m.jobs > 1 {
		m.assignCores(a, held)
	}
	return a
}

// includes reports whether a block has the first GPU of an earlier trial, if that had any.
func includes(block []probe.GPU, earlier *record.Where) bool {
	return earlier == nil || len(earlier.GPUs) == 0 || slices.ContainsFunc(block, hasUUID(earlier.GPUs[0].UUID))
}

// blocks lists the sets of count GPUs that a trial may get. They are aligned, as NVLink pairs and PCIe switches
// are, so that trials of one size have the same topology. The last may overlap, so that every GPU is in one.
func blocks(gpus []probe.GPU, count int) (sets [][]probe.GPU) {
	if count == 0 {
		return [][]probe.GPU{nil}
	}
	for start := 0; start < len(gpus) && count <= len(gpus); start += count {
		sets = append(sets, gpus[min(start, len(gpus)-count):][:count])
	}
	return sets
}

// MinServerCores is what a trial needs: a core each for the server's front end, scheduler and worker, and one for the
// load generator.
const MinServerCores = 4

// assignCores gives a trial its share of the machine's cores, or none if there are too few to divide.
func (m *Machines) assignCores(a *Allocation, held []*Allocation) {
	h, minCores := a.machine, MinServerCores
	if a.Engine == nil {
		minCores = 1
	}
	if h.managed != nil {
		// Dividing by all the machine's GPUs is best: cores then lie near their GPU, and another study on the other
		// GPUs gets other cores.
		for _, gpus := range [][]probe.GPU{h.Machine.GPUs, h.managed} {
			var own []int
			for _, gpu := range a.GPUs {
				own = append(own, slices.IndexFunc(gpus, hasUUID(gpu.UUID)))
			}
			if a.Cores == nil && !slices.Contains(own, -1) {
				a.Cores = coreShare(h.Machine, len(gpus), minCores, own...)
			}
		}
		return
	}
	sameMachine := func(other *machine) bool { return other.Machine.Host.Hostname == h.Machine.Host.Hostname } // under two names
	slots := 0
	for _, other := range m.hosts {
		if sameMachine(other) {
			slots += other.slots
		}
	}
	for slices.ContainsFunc(held, func(other *Allocation) bool { return sameMachine(other.machine) && other.corePart == a.corePart }) {
		a.corePart++
	}
	a.Cores = coreShare(h.Machine, slots, minCores, a.corePart)
}

// coreShare returns the cores of some of a machine's equal parts, or nil if a part would have fewer than minCores.
func coreShare(m trial.Machine, parts, minCores int, own ...int) (cores []int) {
	each := len(m.Cores) / parts
	if parts < 2 || min(each, m.Host.Cores/parts) < minCores {
		return nil
	}
	for _, part := range own {
		cores = append(cores, m.Cores[part*each:][:each]...)
	}
	slices.Sort(cores)
	return cores
}
