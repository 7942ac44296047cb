package plan

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"autotune/internal/device"
	"autotune/internal/worker"
	"autotune/probe"
)

// workers is what the survey found.
type workers struct {
	uncontacted bool // they are other machines, which were not reached
	jobs        int
	description []string
	// baselineGPUs are those that the baseline gets or, where trials are spread, some like them.
	baselineGPUs  []probe.GPU
	firstHostGPUs []probe.GPU // that trials may run on
}

// checkGPUMetrics refuses a goal that the workers cannot measure.
func (p *Plan) checkGPUMetrics() error {
	if p.workers.uncontacted {
		return nil
	}
	gpus := p.workers.firstHostGPUs
	for _, metric := range []string{"throughput-per-gpu", "max-rate-per-gpu", "tokens-per-joule"} {
		if p.Goal.uses(metric) && len(gpus) == 0 {
			return InputErrorf("%s needs a GPU that NVML can see: %s", metric, cmp.Or(p.Machine.Notice, "none is visible"))
		}
	}
	noCounter := func(gpu probe.GPU) bool { return !slices.Contains(p.Machine.Metered, gpu.UUID) }
	if p.Goal.uses("tokens-per-joule") && slices.ContainsFunc(gpus, noCounter) {
		return InputErrorf("tokens-per-joule needs NVML's energy counter, which this GPU or its driver lacks")
	}
	return nil
}

// BusyGPUs lists the study's GPUs on which other processes hold memory.
func (p *Plan) BusyGPUs(pool *worker.Pool) (busy []probe.GPU) {
	inUse := pool.InUse(p.Baseline.Request())
	for _, host := range slices.Sorted(maps.Keys(inUse)) {
		busy = append(busy, slices.DeleteFunc(slices.Clone(inUse[host]), func(gpu probe.GPU) bool { return !device.MemoryBusy(gpu, device.IdleBytes) })...)
	}
	return busy
}

// gpuIdentity names the very GPUs of a study that stays on them, and otherwise their model.
func (p *Plan) gpuIdentity() string {
	var names []string
	for _, gpu := range p.workers.baselineGPUs {
		if p.Options.Workers.Spread() {
			names = append(names, gpu.Name)
		} else {
			names = append(names, fmt.Sprintf("%s (%s)", gpu.Name, gpu.UUID))
		}
	}
	return strings.Join(names, ", ")
}

var bracketedUUID = regexp.MustCompile(` \((GPU|MIG)-[^)]*\)`)

// mayResumeOn lets a study move between GPUs of one model, or of any if the user allows that.
func (p *Plan) mayResumeOn(stored string) bool {
	current, storedModels := p.gpuIdentity(), bracketedUUID.ReplaceAllString(stored, "")
	eitherSpread := p.Options.Workers.Spread() || stored == storedModels
	// The baseline takes more GPUs once its model has been downloaded, and is known not to fit.
	widened := p.Space.LoadPerGPU && strings.HasPrefix(current, stored+", ")
	return stored == current || widened || p.Options.Workers.MixedGPUs || eitherSpread && storedModels == bracketedUUID.ReplaceAllString(current, "")
}
