package engine

import (
	"cmp"
	"path"
	"strings"

	"autotune/internal/container"
	"autotune/internal/device"
	"autotune/probe"
	"autotune/spaces"
)

// Parallelism is how a server divides its work among GPUs. A degree of 0 is 1.
type Parallelism struct {
	Tensor, Pipeline, Data int
	SharedReplicas         bool // the data-parallel replicas run on the tensor-parallel GPUs
}

// GPUs is how many the server takes.
func (p Parallelism) GPUs() int {
	count := degree(p.Tensor) * degree(p.Pipeline)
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

// WithOwnCaches moves the folders that the server compiles into, as two servers that write one entry spoil it.
// The same name gets the same folders, so that only its first launch is cold.
func (in *Installed) WithOwnCaches(command spaces.Command, environ []string, name string) spaces.Command {
	if in == nil {
		return command
	}
	getenv := in.Defaults(environ).Read(command).Getenv
	cache := getenv("XDG_CACHE_HOME")
	if home := getenv("HOME"); cache == "" && home != "" {
		cache = path.Join(home, ".cache")
	}
	for _, variable := range in.Placement.CacheVariables {
		root := cmp.Or(getenv(variable), path.Join(cmp.Or(cache, "/tmp"), "autotune", strings.ToLower(variable)))
		if run, inContainer := container.Parse(command.Args); inContainer {
			command.Args = run.WithEnv(variable + "=" + path.Join(root, name)).Argv()
		} else {
			command = command.WithEnv(variable, path.Join(root, name))
		}
	}
	return command
}
