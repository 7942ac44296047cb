package study

import (
	"cmp"
	"os"
	"slices"

	"github.com/dustin/go-humanize"

	"autotune/internal/engine"
	"autotune/probe"
	"autotune/spaces"
)

// gpusFor returns the GPUs that a command will use.
func (s *Study) gpusFor(server *engine.Installed, command spaces.Command) []probe.GPU {
	visible := engine.VisibleGPUs(command, os.Environ(), s.gpus)
	if server == nil {
		return visible
	}
	return visible[:server.GPUCount(command, len(visible))]
}

func (s *Study) baselineGPUs() []probe.GPU {
	command, _ := s.space.Baseline(s.dialect())
	return s.gpusFor(s.engine, command)
}

// checkGPUMetrics refuses a goal that this machine cannot measure.
func (s *Study) checkGPUMetrics() error {
	uuids := uuidsOf(s.baselineGPUs())
	for _, metric := range []string{"throughput-per-gpu", "max-rate-per-gpu", "tokens-per-joule"} {
		if s.goal.uses(metric) && len(uuids) == 0 {
			return inputErrorf("%s needs a GPU that NVML can see: %s", metric, cmp.Or(s.reader.Notice(), "none is visible"))
		}
	}
	noCounter := func(uuid string) bool { return !s.reader.CountsEnergy(uuid) }
	if s.goal.uses("tokens-per-joule") && slices.ContainsFunc(uuids, noCounter) {
		return inputErrorf("tokens-per-joule needs NVML's energy counter, which this GPU or its driver lacks")
	}
	return nil
}

func uuidsOf(gpus []probe.GPU) []string {
	var uuids []string
	for _, gpu := range gpus {
		uuids = append(uuids, gpu.UUID)
	}
	return uuids
}

// sharedGPUs are those of the baseline's on which others hold memory.
func (s *Study) sharedGPUs() []probe.GPU {
	const idleBytes = 1 << 30 // a driver and a display take less
	return slices.DeleteFunc(s.baselineGPUs(), func(gpu probe.GPU) bool { return gpu.MemoryUsedBytes == nil || *gpu.MemoryUsedBytes <= idleBytes })
}

// warnOfGPUs is called once an earlier run's server is surely gone, so that all memory in use is a stranger's.
func (s *Study) warnOfGPUs() {
	s.gpus = s.reader.GPUs()
	for _, gpu := range s.sharedGPUs() {
		s.log.Warn("others are using this GPU, so trials may run out of memory and timings may vary", "gpu", gpu.Index, "in_use", humanize.IBytes(*gpu.MemoryUsedBytes))
	}
	order, _ := spaces.Command{Env: slices.Concat(s.space.Command.Env, os.Environ())}.Getenv("CUDA_DEVICE_ORDER")
	if order != "PCI_BUS_ID" && slices.ContainsFunc(s.gpus, func(gpu probe.GPU) bool { return gpu.Name != s.gpus[0].Name }) {
		s.log.Warn("this machine has unlike GPUs, which CUDA may number differently; set CUDA_DEVICE_ORDER=PCI_BUS_ID so that the right ones are read")
	}
}
