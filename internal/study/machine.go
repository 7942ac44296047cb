package study

import (
	"context"
	"slices"

	"github.com/dustin/go-humanize"
	"github.com/hashicorp/go-hclog"

	"autotune/internal/device"
	"autotune/internal/feasibility"
	"autotune/internal/plan"
	"autotune/internal/worker"
	"autotune/probe"
	"autotune/spaces"
)

// machine tracks what changes about the workers and the model while a study runs.
type machine struct {
	plan   *plan.Plan
	pool   *worker.Pool
	reader *probe.Reader // this machine's, if trials run here
	sizing feasibility.Input
	// leastUsed is, by UUID, the least memory seen in use. A process that comes and goes rules nothing out.
	leastUsed        map[string]uint64
	soughtModelAfter int // so many trials
}

func newMachine(p *plan.Plan, pool *worker.Pool) *machine {
	sizing := p.Sizing
	sizing.Variants = slices.Clone(sizing.Variants)
	return &machine{plan: p, pool: pool, reader: &probe.Reader{}, sizing: sizing, leastUsed: map[string]uint64{}}
}

// prepare ends what earlier runs left on the workers. All GPU memory then in use is another program's.
func (m *machine) prepare(ctx context.Context, log hclog.Logger) error {
	if err := m.pool.Refresh(ctx, log); err != nil {
		return err
	}
	for _, gpu := range m.plan.BusyGPUs(m.pool) {
		log.Warn("other processes are using this GPU, so trials may run out of memory and timings may vary", "gpu", gpu.Index, "uuid", gpu.UUID, "in_use", humanize.IBytes(*gpu.MemoryUsedBytes))
	}
	gpus := m.plan.Machine.GPUs
	order, _ := spaces.Command{Env: slices.Concat(m.plan.Space.Command.Env, m.plan.Machine.Environ)}.Getenv(device.OrderVariable)
	if order != "PCI_BUS_ID" && m.plan.Options.Workers.GPUs == "" && slices.ContainsFunc(gpus, func(gpu probe.GPU) bool { return gpu.Name != gpus[0].Name }) {
		log.Warn("this machine has different GPU models, which CUDA may number differently; set CUDA_DEVICE_ORDER=PCI_BUS_ID so that the right ones are read")
	}
	return nil
}

// refresh reads the GPUs, and tells the history what can start on them now. It is the search's only I/O.
func (m *machine) refresh(h *history) *feasibility.Checker {
	in := &m.sizing
	in.Context, in.Baseline = h.context(), h.Baseline()
	if in.Sizer != nil || in.Variants != nil {
		in.GPUs = m.snapshot()
	}
	if ended := len(h.Ended()); ended > m.soughtModelAfter { // a launch may have downloaded a model
		m.soughtModelAfter = ended
		seekModel(in)
		for i := range in.Variants {
			seekModel(&in.Variants[i])
		}
	}
	h.feasible, h.model.sizing = feasibility.New(*in), *in
	return h.feasible
}

func seekModel(in *feasibility.Input) {
	if in.Sizer != nil && in.Model == nil {
		in.Model, in.ModelErr = in.Sizer.FindModel(in.Space.Secrets)
	}
}

// snapshot lists the GPUs that the command may use, each with the least memory seen in use.
func (m *machine) snapshot() []probe.GPU {
	gpus := slices.Clone(m.pool.Visible(worker.Request{Engine: m.plan.Engine, Command: m.plan.Space.Command}))
	for _, gpu := range slices.Concat(gpus, m.reader.GPUs()) {
		for _, part := range append(gpu.MIGInstances, gpu) {
			if least, seen := m.leastUsed[part.UUID]; part.MemoryUsedBytes != nil && (!seen || *part.MemoryUsedBytes < least) {
				m.leastUsed[part.UUID] = *part.MemoryUsedBytes
			}
		}
	}
	for i := range gpus {
		gpus[i].MemoryUsedBytes = new(m.leastUsed[gpus[i].UUID])
	}
	return gpus
}
