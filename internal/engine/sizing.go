package engine

import (
	"cmp"
	"errors"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"autotune/internal/container"
	"autotune/internal/memory"
	"autotune/spaces"
)

// GPU is the device that a launch is sized for.
type GPU struct {
	memory.GPU
	Name    string
	Assumed bool // the user described it, and it is not this machine's
}

// Requirements are what a configuration asks of the machine.
type Requirements struct {
	memory.Launch
	GPUs     int  // on this machine; 0 if that is not known
	Replicas int  // each with a cache of its own
	OnCPU    bool // it uses no GPU
	// ClaimsShare says that the server refuses to start unless its whole share of the GPU is free.
	ClaimsShare bool
	// ReserveBytes is what the engine's own formula would keep outside a share that the command sets.
	ReserveBytes float64
	// WholeImages says that the server refuses to start unless a step holds an image that cannot be split.
	WholeImages bool
	// Opaque says that some flag may free more memory than the estimate knows.
	Opaque bool
	FP8    string // the 8-bit float type that its cache or its weights are given, if any
}

// BaseRequirements are those that follow from the parallelism and the context length.
func (f Flags) BaseRequirements() Requirements {
	p := f.Parallelism()
	r := Requirements{GPUs: p.GPUs(), Replicas: degree(p.Data)}
	r.Tensor, r.Pipeline, r.Context = degree(p.Tensor), degree(p.Pipeline), f.Count(f.Memory.ContextFlag)
	return r
}

// SetPrecision takes PyTorch's name for the model's type, and the quantization of its weights and its KV cache.
func (r *Requirements) SetPrecision(dtype, weights, cache string) {
	if dtype == "float32" || dtype == "float" {
		r.ElementBytes = 4
	}
	r.KeyBytes, r.ValueBytes, r.WeightBytes = quantizedBytes(cache), quantizedBytes(cache), quantizedBytes(weights)
	for _, kind := range []string{cache, weights} { // the weights ask more of a GPU
		if strings.Contains(kind, "fp8") {
			r.FP8 = kind
		}
	}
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

// Sizer reads the requirements of a space's configurations. It renders no command, as a search asks thousands of times.
type Sizer struct {
	installed *Installed
	command   spaces.Command
	model     string
	fixed     map[string]spaces.Value // by flag, what the command or its config file sets
	tunedBy   map[string]string       // by flag, the parameter's name
	unsized   []string                // parameters that take memory which the formulas leave out
	opaque    bool
}

var takesUnsizedMemory = regexp.MustCompile(`(?i)spec|lora|offload|quantiz|^dtype|parallel|^[tpde]p(.size)?$|mm.|language|eager|compil|backend|^env\.`)

// Sizer returns nil for an engine whose use of memory is unknown.
func (in *Installed) Sizer(space *spaces.Space) *Sizer {
	if in.Memory.Requirements == nil {
		return nil
	}
	z := &Sizer{installed: in, command: space.Command, model: space.Model, fixed: map[string]spaces.Value{}, tunedBy: map[string]string{}}
	untuned := space.Render(in, nil)
	for _, flag := range slices.Concat(in.Memory.SizingFlags, in.Memory.OpaqueFlags) {
		if in.Lacks(flag) && in.Flag(flag).ID != in.CLI.UnknownFlag(flag).ID { // in this version it abbreviates another
			continue
		}
		value, isSet := in.Setting(untuned, flag)
		if isSet {
			z.fixed[flag] = value
		}
		for _, p := range space.Params {
			if p.Flag() != "" && in.Flag(p.Flag()).ID == in.Flag(flag).ID {
				z.tunedBy[flag], isSet = p.Name, true
			}
		}
		z.opaque = z.opaque || isSet && slices.Contains(in.Memory.OpaqueFlags, flag)
	}
	for _, p := range space.Params {
		if takesUnsizedMemory.MatchString(p.Name) {
			z.unsized = append(z.unsized, p.Name)
		}
	}
	return z
}

// Reads reports whether a parameter bears on the [Requirements].
func (z *Sizer) Reads(p *spaces.Param) bool {
	return slices.ContainsFunc(z.installed.Memory.SizingFlags, func(flag string) bool { return z.tunedBy[flag] == p.Name })
}

// SameOverhead reports whether an estimate's error for one configuration should hold for the other.
func (z *Sizer) SameOverhead(a, b spaces.Config) bool {
	return !slices.ContainsFunc(z.unsized, func(name string) bool { return !a[name].Equal(b[name]) })
}

// Requirements reads a configuration. The model may be nil. A context above 0 replaces the command's.
func (z *Sizer) Requirements(config spaces.Config, context int, model *memory.Model, gpu GPU) Requirements {
	in := z.installed
	flags := Flags{in, z.command, func(flag string) spaces.Value {
		if context > 0 && flag == in.Memory.ContextFlag {
			return spaces.Number(float64(context))
		}
		return cmp.Or(config[z.tunedBy[flag]], z.fixed[flag])
	}}
	r := in.Memory.Requirements(flags, cmp.Or(model, &memory.Model{}), gpu)
	r.Opaque = r.Opaque || z.opaque
	return r
}

// FindModel reads the command's model from this machine's disk.
func (z *Sizer) FindModel(secrets spaces.Secrets) (*memory.Model, error) {
	f := z.installed.Read(z.command.Reveal(secrets))
	name := cmp.Or(f.Text(f.CLI.ModelFlags[:min(1, len(f.CLI.ModelFlags))]...), f.positional(f.Command))
	if f.CLI.PositionalModel {
		name = f.Model()
	}
	if name == "" && z.model != "" && z.command.Holds(z.model) { // a script takes it in a way of its own
		name = secrets.Expand(z.model)
	}
	if name == "" || strings.Contains(name, ModelPlaceholder) {
		return nil, errors.New("the command has no local model")
	}
	onHost := func(path string) string { return container.HostPath(f.Command, path) }
	if filepath.IsAbs(name) {
		if name = onHost(name); name == "" {
			return nil, errors.New("the model is inside the image")
		}
	}
	_, inContainer := container.Parse(f.Command.Args)
	getenv := func(variable string) string {
		if inContainer && variable == "HOME" {
			return cmp.Or(f.Getenv(variable), "/root")
		}
		return f.Getenv(variable)
	}
	model, err := memory.Find(memory.Location{Name: name, Revision: f.Text(f.CLI.RevisionFlag), CacheDir: f.Text(f.CLI.DownloadFlag), Getenv: getenv, OnHost: onHost})
	if err != nil {
		return nil, errors.New(secrets.Masker(nil).Replace(err.Error()))
	}
	return model, nil
}
