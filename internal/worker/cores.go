package worker

import (
	"slices"

	"autotune/internal/trial"
	"autotune/probe"
)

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
