package engine

import (
	"cmp"
	"errors"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"autotune/internal/memory"
	"autotune/spaces"
)

// sizingRules say how an engine's flags become a [memory.Launch].
type sizingRules struct {
	modelFlag string
	flags     []string // all that demand reads
	opaque    []string // change the memory in ways that the formulas do not follow
	demand    func(f flagValues, model *memory.Model, gpu Device) Demand
	usualLoad time.Duration // a start, less the reading of the weights
}

// Device is the GPU that a launch is sized for.
type Device struct {
	memory.GPU
	Name string
	// Supposed says that the user described it, and that it is not this machine's.
	Supposed bool
}

// Demand is what a configuration asks of the machine.
type Demand struct {
	memory.Launch
	GPUs     int  // on this machine; 0 if that is not known
	Replicas int  // each with a cache of its own
	OnCPU    bool // it uses no GPU
	// ClaimsShare says that the server refuses to start unless its whole share of the GPU is free.
	ClaimsShare bool
	// Opaque says that some flag may free more memory than the estimate knows.
	Opaque bool
	FP8    string // the 8-bit float type that its cache or its weights are given, if any
}

// Sizer reads the demands of a space's configurations. It renders no command, as a search asks thousands of times.
type Sizer struct {
	installed *Installed
	command   spaces.Command
	fixed     map[string]spaces.Value // by flag, what the command or its --config file sets
	tunedBy   map[string]string       // by flag, the parameter's name
	unsized   []string                // parameters that take memory which the formulas leave out
	opaque    bool
}

var takesUnsizedMemory = regexp.MustCompile(`(?i)spec|lora|offload|quantiz|^dtype|parallel|^[tpde]p(.size)?$|mm.|language|eager|compil|backend|^env\.`)

// Sizer returns nil for an engine whose use of memory is unknown.
func (in *Installed) Sizer(space *spaces.Space) *Sizer {
	if in.sizing == nil {
		return nil
	}
	z := &Sizer{installed: in, command: space.Command, fixed: map[string]spaces.Value{}, tunedBy: map[string]string{}}
	untuned := space.Render(in, nil)
	for _, flag := range slices.Concat(in.sizing.flags, in.sizing.opaque) {
		if in.lacks(flag) && in.Flag(flag).ID != in.unknownFlag(flag).ID { // in this version it abbreviates another
			continue
		}
		value, isSet := in.setting(untuned, flag)
		if isSet {
			z.fixed[flag] = value
		}
		for _, p := range space.Params {
			if p.Flag() != "" && in.Flag(p.Flag()).ID == in.Flag(flag).ID {
				z.tunedBy[flag], isSet = p.Name, true
			}
		}
		z.opaque = z.opaque || isSet && slices.Contains(in.sizing.opaque, flag)
	}
	for _, p := range space.Params {
		if takesUnsizedMemory.MatchString(p.Name) {
			z.unsized = append(z.unsized, p.Name)
		}
	}
	return z
}

// Reads reports whether a parameter bears on a [Demand].
func (z *Sizer) Reads(p *spaces.Param) bool {
	return slices.ContainsFunc(z.installed.sizing.flags, func(flag string) bool { return z.tunedBy[flag] == p.Name })
}

// Alike reports whether an estimate's error for one configuration should hold for the other.
func (z *Sizer) Alike(a, b spaces.Config) bool {
	return !slices.ContainsFunc(z.unsized, func(name string) bool { return !a[name].Equal(b[name]) })
}

// Demand reads a configuration. The model may be nil. A context above 0 replaces the command's.
func (z *Sizer) Demand(config spaces.Config, context int, model *memory.Model, gpu Device) Demand {
	demand := z.installed.sizing.demand(flagValues{z, config, context}, cmp.Or(model, &memory.Model{}), gpu)
	demand.Opaque = demand.Opaque || z.opaque
	return demand
}

// UsualStart is a guess at how long the engine takes to start, apart from reading the weights.
func (in *Installed) UsualStart() time.Duration {
	if in.sizing == nil {
		return 30 * time.Second
	}
	return in.sizing.usualLoad
}

// FindModel reads the command's model from this machine's disk.
func (z *Sizer) FindModel(secrets spaces.Secrets) (*memory.Model, error) {
	in, command := z.installed, z.command.Reveal(secrets)
	text := func(flag string) string {
		if value, isSet := in.setting(command, flag); isSet {
			return value.String()
		}
		return ""
	}
	name := cmp.Or(text(in.sizing.modelFlag), in.positional(command))
	if name == "" || strings.Contains(name, ModelPlaceholder) {
		return nil, errors.New("the command names no local model")
	}
	if filepath.IsAbs(name) {
		if name = HostPath(command, name); name == "" {
			return nil, errors.New("the model lies inside the image")
		}
	}
	_, inContainer := ContainerOf(command.Args)
	getenv := func(variable string) string {
		value := in.getenv(command, variable)
		if inContainer && variable == "HOME" {
			return cmp.Or(value, "/root")
		}
		return value
	}
	onHost := func(folder string) string { return HostPath(command, folder) }
	model, err := memory.Find(memory.Location{Name: name, Revision: text("revision"), CacheDir: text("download-dir"), Getenv: getenv, OnHost: onHost})
	if err != nil {
		return nil, errors.New(secrets.Masker(nil).Replace(err.Error()))
	}
	return model, nil
}

// flagValues is the flags of one configuration's command.
type flagValues struct {
	*Sizer
	config  spaces.Config
	context int
}

// text is empty for a flag that is not set.
func (f flagValues) text(flag string) string {
	value := f.config[f.tunedBy[flag]]
	if value.IsNull() {
		value = f.fixed[flag]
	}
	if value.IsNull() {
		return ""
	}
	return value.String()
}

var binarySuffix = regexp.MustCompile(`[KMG]$`)

// number is 0 for a flag that is not set to a positive one. As in vLLM, 8k is 8000 and 8K is 8192.
func (f flagValues) number(flag string) float64 {
	text := f.text(flag)
	var value spaces.Value
	if text == "" {
		return 0
	} else if value.UnmarshalJSON([]byte(text)) == nil {
		number, _ := value.Float()
		return max(number, 0)
	}
	number, _ := humanize.ParseBytes(binarySuffix.ReplaceAllString(text, "${0}i"))
	return float64(number)
}

func (f flagValues) count(flag string) int { return int(min(f.number(flag), 1<<31)) }

// factor is a flag's degree of parallelism.
func (f flagValues) factor(flag string) int { return min(max(f.count(flag), 1), 1<<16) }

func (f flagValues) contextLength() int { return cmp.Or(f.context, f.count(f.installed.contextFlag)) }

// torchDemand reads the flags that vLLM and SGLang share.
func (f flagValues) torchDemand() Demand {
	factors, cache, weights := f.installed.gpuFactors, f.text("kv-cache-dtype"), f.text("quantization")
	d := Demand{Replicas: f.factor(factors[2])}
	d.Tensor, d.Pipeline, d.Context = f.factor(factors[0]), f.factor(factors[1]), f.contextLength()
	if f.count("nnodes") <= 1 {
		d.GPUs = d.Tensor * d.Pipeline * d.Replicas
	}
	d.OffloadBytes = f.number("cpu-offload-gb") * memory.GiB
	if dtype := f.text("dtype"); dtype == "float32" || dtype == "float" {
		d.ElementBytes = 4
	}
	d.KeyBytes, d.WeightBytes = quantizedBytes(cache), quantizedBytes(weights)
	d.ValueBytes = d.KeyBytes
	for _, kind := range []string{weights, cache} {
		if strings.Contains(kind, "fp8") {
			d.FP8 = kind
		}
	}
	return d
}

var fourBits = regexp.MustCompile(`fp4|int4|w4|bit|k3|v4|awq|gptq`)

// quantizedBytes is the size of an element under a quantization or a cache type, or 0 for the model's own.
func quantizedBytes(kind string) float64 {
	switch {
	case fourBits.MatchString(kind):
		return 0.5625 // with the scales
	case strings.Contains(kind, "8"):
		return 1
	}
	return 0
}
