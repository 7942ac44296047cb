package worker

import (
	"context"
	"slices"

	"github.com/hashicorp/go-hclog"

	"autotune/internal/record"
	"autotune/probe"
)

// Pool hands out a backend's workers to trials.
type Pool struct {
	backend Backend
	jobs    int
	// smallest asks for as little as any trial does.
	smallest Request

	held       []*Allocation
	failing    map[*Health]bool
	progressed bool // a trial has succeeded since a worker was last retired
}

// New configures a backend. The baseline says how many GPUs a trial needs at least, and which it would see.
func New(backend Backend, baseline Request) (*Pool, error) {
	jobs, err := backend.Configure(baseline)
	if err != nil {
		return nil, err
	}
	return &Pool{backend: backend, jobs: jobs, smallest: Request{Command: baseline.Command}, failing: map[*Health]bool{}}, nil
}

// Jobs is the most trials that run at once.
func (p *Pool) Jobs() int { return p.jobs }

// HasCapacity reports whether one more trial might start now.
func (p *Pool) HasCapacity() bool {
	a, _ := p.backend.Place(p.smallest, p.held) // it is not pinned
	return a != nil && len(p.held) < p.jobs
}

// Allocate reserves a worker, or returns nil if none is free now. Its only error is [ErrGone].
func (p *Pool) Allocate(request Request) (*Allocation, error) {
	request.Pinned = request.Pinned && request.Prefer != nil
	a, err := p.backend.Place(request, p.held)
	if a == nil || len(p.held) >= p.jobs || request.Alone && len(p.held) > 0 {
		return nil, err
	}
	for slices.ContainsFunc(p.held, func(other *Allocation) bool { return other.Slot == a.Slot }) {
		a.Slot++
	}
	p.held = append(p.held, a)
	return a, nil
}

// Release frees an allocation.
func (p *Pool) Release(a *Allocation) {
	p.held = slices.DeleteFunc(p.held, func(other *Allocation) bool { return other == a })
}

// Succeeded notes that a trial was measured.
func (p *Pool) Succeeded() { p.progressed = true }

// Retire stops using a worker: its GPUs or, if it names none, its host. It reports whether the study can go on.
func (p *Pool) Retire(where record.Where) bool {
	progressed := p.progressed
	p.progressed = false
	return p.backend.Retire(where, progressed)
}

// Refresh stops what earlier runs of the study left on its hosts, and reads their GPUs again.
func (p *Pool) Refresh(ctx context.Context, log hclog.Logger) error {
	return p.backend.Refresh(ctx, log)
}

// CheckGPUCount refuses a command that needs more GPUs than any host has to give.
func (p *Pool) CheckGPUCount(request Request) error {
	if needed, most := request.GPUsNeeded(0), p.backend.Capacity(request).MaxGPUs; most > 0 && needed > most {
		return tooFewGPUs(needed, most)
	}
	return nil
}

func tooFewGPUs(needed, available int) error {
	return Refusef("a trial needs %d GPUs, but only %d can be used", needed, available)
}

// Visible lists the most GPUs that a trial of a command could have.
func (p *Pool) Visible(request Request) []probe.GPU {
	return p.backend.Capacity(request).Visible
}

// GPUsFor lists GPUs like those that a trial would get.
func (p *Pool) GPUsFor(request Request) []probe.GPU { return p.backend.Capacity(request).Trial }

// InUse lists, by host, the GPUs that trials like this one may run on.
func (p *Pool) InUse(request Request) map[string][]probe.GPU {
	return p.backend.Capacity(request).ByHost
}

// Describe says where trials will run, in lines for the plan. It has none for one trial at a time on this machine.
func (p *Pool) Describe(baseline Request) []string {
	lines, _ := p.backend.Describe(baseline)
	return lines
}

// Warnings are what a user should know before trusting servers that run this way.
func (p *Pool) Warnings(baseline Request) []string {
	if baseline.Engine == nil {
		return nil
	}
	_, warnings := p.backend.Describe(baseline)
	return warnings
}
