package engine

import (
	"path/filepath"

	"autotune/internal/container"
	"autotune/internal/device"
	"autotune/probe"
	"autotune/spaces"
)

// Parallelism is how a server divides its work among GPUs. A degree of 0 is 1.
type Parallelism struct {
	Tensor, Pipeline, Data int
	PrefillContext         int
	SharedReplicas         bool // the data-parallel replicas run on the tensor-parallel GPUs
}

// GPUs is how many the server takes.
func (p Parallelism) GPUs() int {
	count := degree(p.Tensor) * degree(p.Pipeline) * degree(p.PrefillContext)
	if !p.SharedReplicas {
		count *= degree(p.Data)
	}
	return degree(count)
}

func degree(n int) int {
	const beyondAnyMachine = 1 << 16
	return min(max(n, 1), beyondAnyMachine)
}

// Parallelism is what the flags ask for.
func (f Flags) Parallelism() Parallelism {
	if f.Placement.Parallelism == nil {
		return Parallelism{}
	}
	return f.Placement.Parallelism(f)
}

// TakesAllGPUs reports whether the server may spread over whatever GPUs it sees.
func (e *Engine) TakesAllGPUs() bool {
	return e.Placement.UsesAllGPUs || e.Placement.Parallelism == nil
}

// Visible lists those of a machine's GPUs that the command's server may take, in the order in which it takes them.
func (in *Installed) Visible(command spaces.Command, environ []string, gpus []probe.GPU) []probe.GPU {
	gpus = device.Visible(command, environ, gpus)
	if in == nil || in.Placement.Choose == nil {
		return gpus
	}
	return in.Placement.Choose(in.Read(command), gpus)
}

// GPUCount is how many of the visible GPUs the command's server takes, from the first on.
func (in *Installed) GPUCount(command spaces.Command, visible int) int {
	if in == nil || in.TakesAllGPUs() {
		return visible
	}
	return min(in.GPUsNeeded(command), visible)
}

// GPUsNeeded is how many GPUs to set aside for a command. With no server, that is one.
func (in *Installed) GPUsNeeded(command spaces.Command) int {
	count := 1
	if in == nil {
		return count
	}
	for _, c := range in.candidates() {
		p := c.Read(command).Parallelism()
		p.SharedReplicas = p.SharedReplicas || !in.IsKnown() // we cannot tell where an unknown server's replicas run
		count = max(count, p.GPUs())
	}
	if named, _ := device.Named(command); count == 1 && in.TakesAllGPUs() {
		return max(named, 1)
	}
	return count
}

// OnAnyGPUs removes a command's own choice of devices, and ports that a trial beside it would want too.
func (in *Installed) OnAnyGPUs(command spaces.Command) spaces.Command {
	command = device.Unrestrict(command)
	if in != nil {
		for _, flag := range in.Placement.Flags {
			command = command.WithoutFlag(in, flag)
		}
	}
	return command
}

// OnGPUs shows a command these of a machine's GPUs, and no others.
func (in *Installed) OnGPUs(command spaces.Command, gpus, machine []probe.GPU) spaces.Command {
	byUUID := in == nil || in.Placement.ReadsUUIDs == nil || in.Placement.ReadsUUIDs(in.Version)
	return device.Restrict(in.OnAnyGPUs(command), gpus, machine, byUUID)
}

// WithWarmCaches lets a trial use what earlier ones downloaded and compiled. It returns the volumes that this takes.
// Trials side by side share the folders too: Triton and PyTorch write each entry under another name, and then rename it.
func (in *Installed) WithWarmCaches(command spaces.Command, environ []string) (_ spaces.Command, volumes []string) {
	const tritonVariable = "TRITON_CACHE_DIR"
	if in == nil {
		return command, nil
	}
	f := in.Defaults(environ).Read(command)
	setsTriton := in.Placement.TritonCache != nil && f.Getenv(tritonVariable) == ""
	run, inContainer := container.Parse(command.Args)
	if !inContainer {
		if setsTriton && filepath.IsAbs(in.Placement.TritonCache(f)) {
			command = command.WithEnv(tritonVariable, in.Placement.TritonCache(f))
		}
		return command, nil
	}
	keep := func(dir string) (mounted bool) {
		var volume string
		if run, volume = run.Keeping(dir); volume != "" {
			volumes = append(volumes, volume)
		}
		return volume != ""
	}
	keep(container.HomeCache)
	if setsTriton && keep("/var/tmp") { // the image's user is not known, and any may write here
		run = run.WithEnv(tritonVariable + "=/var/tmp/triton")
	}
	command.Args = run.Argv()
	return command, volumes
}
