package study

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"

	"autotune/internal/engine"
	"autotune/internal/memory"
	"autotune/internal/record"
	"autotune/probe"
	"autotune/spaces"
)

// sizing is what a study knows of its model and its GPUs. None of it changes the space, so a resume does not depend
// on free memory, or on whether the model had been downloaded.
type sizing struct {
	sizer        *engine.Sizer
	model        *memory.Model
	noModel      error
	soughtAgain  bool
	supposedSize uint64 // of a GPU that is not here
	// leastUsed is, by UUID, the least memory seen in use between trials. A tenant that comes and goes rules nothing out.
	leastUsed map[string]uint64
}

func (s *Study) readModel() {
	if s.engine == nil {
		return
	}
	if s.sizing.sizer = s.engine.Sizer(s.space); s.sizing.sizer != nil {
		s.sizing.model, s.sizing.noModel = s.sizing.sizer.FindModel(s.space.Secrets)
		s.sizing.leastUsed = map[string]uint64{}
	}
}

// fit judges configurations against the machine, as far as it is known now.
type fit struct {
	*sizing
	space    *spaces.Space
	gpus     []probe.GPU // those that the command may use
	gpuCount int         // of those, or of supposed ones; 0 if it is not known
	context  int
	baseline *record.Trial // nil until one is measured
	rules    []rule
	// anyContext supposes a context short enough to fit.
	anyContext bool
}

// rule says why a configuration surely cannot start, or returns "".
type rule func(config spaces.Config, demand engine.Demand) string

// fit returns nil where nothing is known of the engine's use of memory.
func (s *Study) fit() *fit {
	if s.sizing.sizer == nil {
		return nil
	}
	f := &fit{sizing: &s.sizing, space: s.space}
	switch {
	case s.space.Param("env."+engine.DevicesVariable) != nil:
	case f.supposedSize > 0:
		f.gpuCount, _ = engine.GPUsGranted(s.space.Command, nil)
	default:
		f.gpus = s.pool.Visible(s.space.Command)
		f.gpuCount = len(f.gpus)
		for _, gpu := range slices.Concat(f.gpus, s.reader.GPUs()) {
			for _, device := range append(gpu.MIGInstances, gpu) {
				if least, seen := f.leastUsed[device.UUID]; device.MemoryUsedBytes != nil && (!seen || *device.MemoryUsedBytes < least) {
					f.leastUsed[device.UUID] = *device.MemoryUsedBytes
				}
			}
		}
	}
	if s.state != nil {
		f.context, f.baseline = s.context(), s.state.Trial(s.state.Study.Outcome.Baseline)
	}
	if f.baseline != nil && f.model == nil && !f.soughtAgain { // its launch may have downloaded the model
		f.model, f.noModel = f.sizer.FindModel(s.space.Secrets)
		f.soughtAgain = true
	}
	// A rule that the baseline has proved wrong is wrong. One that leaves nothing to try is left to a launch, unless
	// there is a baseline to keep and a list of values to call exhausted.
	mayExhaust := f.baseline != nil && !slices.ContainsFunc(s.space.Params, func(p *spaces.Param) bool { return p.Range != nil })
	for _, r := range f.allRules() {
		if f.baseline != nil && f.refusal(f.baseline.Params, r) != "" {
			continue
		}
		if f.rules = append(f.rules, r); !mayExhaust && !f.anyStarts(spaces.Config{}) {
			f.rules = f.rules[:len(f.rules)-1]
		}
	}
	return f
}

func (f *fit) allRules() []rule {
	var rules []rule
	if f.model != nil {
		rules = append(rules, f.unevenHeads)
	}
	if f.gpuCount > 0 {
		rules = append(rules, f.tooFewGPUs)
	}
	if len(f.gpus) > 0 {
		rules = append(rules, f.noFP8, f.shareTaken)
	}
	if f.model != nil {
		rules = append(rules, f.noRoom)
	}
	return rules
}

// allows is true of whatever may start. A nil fit allows everything.
func (f *fit) allows(config spaces.Config) bool {
	return f == nil || len(f.rules) == 0 || f.refusal(config, f.rules...) == ""
}

func (f *fit) refusal(config spaces.Config, rules ...rule) string {
	demand := f.demand(config)
	for _, r := range rules {
		if why := r(config, demand); why != "" {
			return why
		}
	}
	return ""
}

func (f *fit) demand(config spaces.Config) engine.Demand {
	demand := f.sizer.Demand(config, f.context, f.model, f.device(engine.Demand{GPUs: 1}))
	demand.ContextMustFit = demand.ContextMustFit && !f.anyContext
	return demand
}

// device is the tightest of the GPUs that a launch takes, or their sum where it spreads over them all.
func (f *fit) device(demand engine.Demand) (device engine.Device) {
	if f.supposedSize > 0 {
		return engine.Device{GPU: memory.GPU{Total: float64(f.supposedSize)}, Supposed: true}
	}
	spreads := demand.Policy == memory.WholeContext
	for i, gpu := range f.gpus {
		if demand.OnCPU || gpu.MemoryTotalBytes == nil {
			return engine.Device{}
		}
		switch this := (memory.GPU{Total: float64(*gpu.MemoryTotalBytes), Used: float64(f.leastUsed[gpu.UUID])}); {
		case spreads:
			device.Total, device.Used = device.Total+this.Total, device.Used+this.Used
		case i == 0 || i < demand.GPUs && this.Free() < device.Free():
			device = engine.Device{GPU: this, Name: gpu.Name}
		}
	}
	return device
}

// estimate needs a model. It is corrected by the capacity that the baseline reported.
func (f *fit) estimate(config spaces.Config, demand engine.Demand) memory.Estimate {
	estimate := f.model.Estimate(demand.Launch, f.device(demand).GPU)
	if f.baseline == nil || f.baseline.Engine == nil {
		return estimate
	}
	measured := f.demand(f.baseline.Params)
	if measured.Replicas > 1 { // engines differ in whether they add up their replicas
		return estimate
	}
	expected := f.model.Estimate(measured.Launch, f.device(measured).GPU)
	return estimate.Corrected(expected, f.baseline.Engine.KVCapacityTokens, f.sizer.Alike(config, f.baseline.Params))
}

func (f *fit) unevenHeads(_ spaces.Config, demand engine.Demand) string {
	if demand.Tensor <= 1 || demand.Opaque || demand.OnCPU || f.model.Heads%demand.Tensor == 0 {
		return ""
	}
	return fmt.Sprintf("the model's %d attention heads cannot be divided among %d GPUs", f.model.Heads, demand.Tensor)
}

func (f *fit) tooFewGPUs(_ spaces.Config, demand engine.Demand) string {
	if demand.OnCPU || demand.GPUs <= f.gpuCount {
		return ""
	}
	return fmt.Sprintf("it needs %d GPUs, and sees %d", demand.GPUs, f.gpuCount)
}

// Compute capabilities: FP8 is native from Ada on. Some kernels convert it from Turing on, e5m2 most readily.
const nativeFP8, usualE5M2, convertedFP8 = 8.9, 8.0, 7.5

// capability is 0 if it is not known.
func (f *fit) capability() float64 {
	if len(f.gpus) == 0 {
		return 0
	}
	capability, _ := strconv.ParseFloat(f.gpus[0].ComputeCapability, 64)
	return capability
}

func (f *fit) noFP8(_ spaces.Config, demand engine.Demand) string {
	needed := convertedFP8
	if f.space.Adapt {
		if needed = nativeFP8; strings.HasSuffix(demand.FP8, "e5m2") {
			needed = usualE5M2
		}
	}
	if has := f.capability(); demand.FP8 != "" && !demand.OnCPU && has > 0 && has < needed {
		return fmt.Sprintf("%s needs compute capability %.1f, and this GPU has %.1f", demand.FP8, needed, has)
	}
	return ""
}

func (f *fit) shareTaken(_ spaces.Config, demand engine.Demand) string {
	const driverReserve = 512 * memory.MiB // old drivers count it as used
	gpu := f.device(demand)
	if !demand.ClaimsShare || demand.Share*gpu.Total <= gpu.Free()+driverReserve {
		return ""
	}
	return fmt.Sprintf("others hold %s of the GPU's %s, which leaves less than the server's share", size(gpu.Used), size(gpu.Total))
}

func (f *fit) noRoom(config spaces.Config, demand engine.Demand) string {
	estimate := f.estimate(config, demand)
	if demand.Opaque || f.device(demand).Total == 0 || !estimate.SurelyFails() {
		return ""
	}
	return describeShortfall(estimate)
}

func describeShortfall(estimate memory.Estimate) string {
	if estimate.Room <= 0 {
		return fmt.Sprintf("%s of weights on a GPU leave no memory for the KV cache", size(estimate.WeightsPerGPU))
	}
	return "the KV cache would not hold one request of full length"
}

func size(bytes float64) string { return humanize.IBytes(uint64(max(bytes, 0))) }

// anyStarts reports whether some values of the other parameters let a configuration start. In doubt, they do.
func (f *fit) anyStarts(fixed spaces.Config) bool {
	const maxLooks = 20_000
	open := slices.DeleteFunc(slices.Clone(f.space.Params), func(p *spaces.Param) bool {
		_, isFixed := fixed[p.Name]
		return isFixed || !f.sizer.Reads(p)
	})
	config, looks := maps.Clone(fixed), 0
	var try func(open []*spaces.Param) bool
	try = func(open []*spaces.Param) bool {
		if len(open) == 0 {
			looks++
			return looks > maxLooks || f.allows(config)
		}
		return slices.ContainsFunc(choicesOf(open[0]), func(value spaces.Value) bool {
			config[open[0].Name] = value
			return try(open[1:])
		})
	}
	return try(open)
}

// choicesOf lists a parameter's values, or a range's levels. A conditional one may also be absent.
func choicesOf(p *spaces.Param) []spaces.Value {
	choices := slices.Clone(p.Values)
	if p.Range != nil {
		for _, level := range levelsOf(p) {
			choices = append(choices, spaces.Number(level))
		}
	}
	if p.IsConditional() {
		choices = append(choices, spaces.Value{})
	}
	return choices
}
