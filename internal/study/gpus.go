package study

import (
	"cmp"
	"maps"
	"regexp"
	"slices"

	"github.com/dustin/go-humanize"

	"autotune/internal/worker"
	"autotune/probe"
	"autotune/spaces"
)

func (s *Study) baselineWant() worker.Request {
	command, _ := s.space.Baseline(s.dialect())
	return worker.Request{Engine: s.engine, Command: command}
}

// baselineGPUs are those that the baseline gets, or where trials are spread, some like them.
func (s *Study) baselineGPUs() []probe.GPU { return s.pool.GPUsFor(s.baselineWant()) }

// checkGPUMetrics refuses a goal that this machine cannot measure.
func (s *Study) checkGPUMetrics() error {
	if s.unvisited {
		return nil
	}
	uuids := uuidsOf(s.pool.InUse(s.baselineWant())[s.firstHost])
	for _, metric := range []string{"throughput-per-gpu", "max-rate-per-gpu", "tokens-per-joule"} {
		if s.goal.uses(metric) && len(uuids) == 0 {
			return inputErrorf("%s needs a GPU that NVML can see: %s", metric, cmp.Or(s.machine.Notice, "none is visible"))
		}
	}
	noCounter := func(uuid string) bool { return !slices.Contains(s.machine.Metered, uuid) }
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

// sharedGPUs are those of the study's on which others hold memory.
func (s *Study) sharedGPUs() (shared []probe.GPU) {
	inUse := s.pool.InUse(s.baselineWant())
	for _, host := range slices.Sorted(maps.Keys(inUse)) {
		shared = append(shared, slices.DeleteFunc(slices.Clone(inUse[host]), func(gpu probe.GPU) bool { return !worker.IsShared(gpu) })...)
	}
	return shared
}

// warnOfGPUs is called once an earlier run's server is surely gone, so that all memory in use is a stranger's.
func (s *Study) warnOfGPUs() {
	for _, gpu := range s.sharedGPUs() {
		s.log.Warn("others are using this GPU, so trials may run out of memory and timings may vary", "gpu", gpu.Index, "uuid", gpu.UUID, "in_use", humanize.IBytes(*gpu.MemoryUsedBytes))
	}
	gpus := s.machine.GPUs
	order, _ := spaces.Command{Env: slices.Concat(s.space.Command.Env, s.machine.Environ)}.Getenv("CUDA_DEVICE_ORDER")
	if order != "PCI_BUS_ID" && s.options.Workers.GPUs == "" && slices.ContainsFunc(gpus, func(gpu probe.GPU) bool { return gpu.Name != gpus[0].Name }) {
		s.log.Warn("this machine has unlike GPUs, which CUDA may number differently; set CUDA_DEVICE_ORDER=PCI_BUS_ID so that the right ones are read")
	}
}

// gpuIdentity names the very GPUs of a study that keeps to them, and else their kind.
func (s *Study) gpuIdentity() string {
	named := describeGPUs(s.baselineGPUs())
	if s.options.Workers.Spread() {
		return withoutUUIDs(named)
	}
	return named
}

var bracketedUUID = regexp.MustCompile(` \((GPU|MIG)-[^)]*\)`)

func withoutUUIDs(identity string) string { return bracketedUUID.ReplaceAllString(identity, "") }

// sameGPUs lets a study move between workers of one kind, or of any if the user allows that.
func (s *Study) sameGPUs(stored, wanted string) bool {
	eitherSpread := s.options.Workers.Spread() || stored == withoutUUIDs(stored)
	return stored == wanted || s.options.Workers.MixedGPUs || eitherSpread && withoutUUIDs(stored) == withoutUUIDs(wanted)
}
