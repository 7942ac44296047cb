package worker

import (
	"slices"

	"autotune/internal/trial"
	"autotune/probe"
)

// A server needs cores for its front end, its scheduler and its worker, and the load generator needs one.
const leastServerCores = 4

// giveCores divides a machine by all of its GPUs where that leaves enough: cores then lie near their GPU, and
// another study on the other GPUs gets other cores.
func (p *Pool) giveCores(place *Allocation) {
	h, least := place.host, leastServerCores
	if place.want.Engine == nil {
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
	place.lane = p.lowestFree(func(other *Allocation) int {
		if !sameMachine(other.host) {
			return -1
		}
		return other.lane
	})
	place.cores = share(h.Machine, lanes, least, place.lane)
}

// share returns the cores of some of a machine's equal parts, or nil if a part would be too small to work with.
func share(m trial.Machine, parts, least int, own ...int) (cores []int) {
	each := len(m.Cores) / parts
	if parts < 2 || min(each, m.Host.Cores/parts) < least {
		return nil
	}
	for _, part := range own {
		cores = append(cores, m.Cores[part*each:][:each]...)
	}
	slices.Sort(cores)
	return cores
}
