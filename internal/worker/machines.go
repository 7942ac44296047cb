package worker

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/dustin/go-humanize"
	"github.com/hashicorp/go-hclog"

	"autotune/internal/device"
	"autotune/internal/record"
	"autotune/probe"
)

// Machines is the [Backend] for a fixed list of hosts, whose GPUs and cores we divide among trials ourselves.
// Packages local and ssh supply the hosts.
type Machines struct {
	options Options
	hosts   []*machine
	jobs    int
	minGPUs int // what the baseline needs
}

type machine struct {
	Host
	health Health
	// managed are the GPUs that we allocate, each to one trial at a time. It is nil where a command takes what it sees.
	managed []probe.GPU
	slots   int // trials at once
	retired bool
}

// NewMachines takes at least one host.
func NewMachines(options Options, hosts []Host) *Machines {
	m := &Machines{options: options, jobs: cmp.Or(options.Jobs, len(hosts))}
	for _, h := range hosts {
		m.hosts = append(m.hosts, &machine{Host: h, health: Health{Name: h.Name}, slots: (m.jobs + len(hosts) - 1) / len(hosts)})
	}
	return m
}

// Configure chooses the GPUs of each host, and checks that their trials would be comparable.
func (m *Machines) Configure(baseline Request) (jobs int, err error) {
	m.minGPUs = baseline.GPUsNeeded(m.options.GPUsPerTrial)
	uuids := map[string]bool{}
	for _, h := range m.hosts {
		if err := m.manageGPUs(h, baseline); err != nil {
			return 0, h.wrap(err)
		}
		for _, gpu := range h.managed {
			uuids[gpu.UUID] = true
		}
	}
	if len(uuids) > 0 {
		m.jobs = min(cmp.Or(m.options.Jobs, MaxJobs), len(uuids))
	}
	return m.jobs, m.checkSameModel(m.Capacity(baseline).ByHost)
}

// wrap names the host in an error, unless it is this machine.
func (h *machine) wrap(err error) error {
	if !h.Remote {
		return err
	}
	return fmt.Errorf("%s: %w", h.Name, err)
}

// manageGPUs takes the GPUs of --gpus. Without that, several servers on one host still get GPUs of their own.
func (m *Machines) manageGPUs(h *machine, baseline Request) (err error) {
	switch granted, isLimited := device.Limit(baseline.Command, h.Machine.GPUs); {
	case m.options.GPUs != "":
		if h.managed, err = chooseGPUs(m.options.GPUs, h.Host); err != nil {
			return err
		} else if isLimited && granted == 0 {
			return Refusef("--gpus has no effect, as the command lets its server see no GPU")
		}
	case h.slots > 1 && baseline.Engine != nil && len(h.visible(baseline)) > 0:
		h.managed = h.visible(baseline)
	default:
		return nil
	}
	if h.slots = len(h.managed); len(h.managed) < m.minGPUs {
		return tooFewGPUs(m.minGPUs, len(h.managed))
	}
	return nil
}

func (m *Machines) checkSameModel(byHost map[string][]probe.GPU) error {
	var used []probe.GPU
	for _, h := range m.hosts {
		used = append(used, byHost[h.Name]...)
	}
	if !m.options.Spread() || m.options.MixedGPUs || len(used) == 0 {
		return nil
	}
	const advice = "so their trials would not be comparable; choose GPUs of one model, or give --mixed-gpus"
	if !AllSameModel(used, used[0]) {
		return Refusef("the GPU models differ (%s), %s", Models(used...), advice)
	}
	for _, h := range m.hosts {
		if len(byHost[h.Name]) == 0 {
			return Refusef("%s shows no GPU and other hosts have %s, %s", h.Name, Models(used...), advice)
		}
	}
	return nil
}

// visible lists the GPUs from which a trial's are taken.
func (h *machine) visible(request Request) []probe.GPU {
	if h.managed == nil {
		return request.Engine.Visible(request.Command, h.Machine.Environ, h.Machine.GPUs)
	}
	return h.managed[:h.LimitGPUs(request.Command, len(h.managed))]
}

// Capacity is that of the host with the most GPUs.
func (m *Machines) Capacity(request Request) Capacity {
	c := Capacity{ByHost: map[string][]probe.GPU{}}
	managed := m.hosts[0].managed != nil
	take := func(visible []probe.GPU) []probe.GPU {
		if !managed {
			return visible[:request.Engine.GPUCount(request.Command, len(visible))]
		}
		// A trial that needs more gets all there are: its server will say what it lacks.
		return visible[:min(request.GPUsNeeded(m.options.GPUsPerTrial), len(visible))]
	}
	for _, h := range m.hosts {
		visible := h.visible(request)
		if !h.retired && len(visible) > len(c.Visible) {
			c.Visible = visible
		}
		if c.ByHost[h.Name] = h.managed; h.managed == nil {
			c.ByHost[h.Name] = take(visible)
		}
	}
	if c.Trial = take(c.Visible); managed {
		c.MaxGPUs = max(len(c.Visible), 1)
	}
	// A host will do if it has the GPUs that the trial needs, or as many as any has.
	needed := request.GPUsNeeded(request.MinHostGPUs)
	for _, h := range m.hosts {
		if !h.retired && (needed == 1 || len(h.visible(request)) >= min(needed, len(c.Visible))) {
			c.Candidates = append(c.Candidates, &h.health)
		}
	}
	return c
}

// Refresh also drops busy GPUs, unless the user listed them: with our leftovers gone, others must be using them.
func (m *Machines) Refresh(ctx context.Context, log hclog.Logger) error {
	return ForEachHost(len(m.hosts), func(i int) error {
		h := m.hosts[i]
		if h.Refresh != nil {
			fresh, err := h.Refresh(ctx)
			if err != nil {
				return h.wrap(err)
			}
			h.Machine = fresh
		}
		all := slices.Clone(h.Machine.GPUs)
		for _, gpu := range h.Machine.GPUs {
			all = append(all, gpu.MIGInstances...)
		}
		for i, gpu := range h.managed {
			if now := slices.IndexFunc(all, hasUUID(gpu.UUID)); now >= 0 {
				h.managed[i] = all[now]
			}
		}
		if m.options.GPUs == "" || isAll(m.options.GPUs) {
			h.dropBusyGPUs(m.minGPUs, log)
		}
		return nil
	})
}

// dropBusyGPUs drops none if too few would be left.
func (h *machine) dropBusyGPUs(minGPUs int, log hclog.Logger) {
	busy := func(gpu probe.GPU) bool { return device.MemoryBusy(gpu, device.IdleBytes) }
	idle := slices.DeleteFunc(slices.Clone(h.managed), busy)
	if len(idle) < minGPUs {
		return
	}
	for _, gpu := range h.managed {
		if busy(gpu) {
			log.Warn("other processes are using this GPU, so it is skipped", "host", h.Name, "gpu", gpu.Index, "in_use", humanize.IBytes(*gpu.MemoryUsedBytes))
		}
	}
	h.managed = idle
}

// Retire drops the worker's GPUs where we manage them, and else its host.
func (m *Machines) Retire(where record.Where, _ bool) (anyLeft bool) {
	for _, h := range m.hosts {
		if h.managed != nil && len(where.GPUs) > 0 {
			h.managed = slices.DeleteFunc(slices.Clone(h.managed), func(gpu probe.GPU) bool {
				return slices.ContainsFunc(where.GPUs, func(named record.GPU) bool { return named.UUID == gpu.UUID })
			})
			h.retired = h.retired || len(h.managed) < m.minGPUs
		} else if h.Name == where.Host {
			h.retired = true
		}
		anyLeft = anyLeft || !h.retired
	}
	return anyLeft
}
