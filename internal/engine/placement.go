package engine

import (
	"cmp"
	"path"
	"slices"
	"strconv"
	"strings"

	"autotune/probe"
	"autotune/spaces"
)

// DevicesVariable limits the GPUs that a process sees.
const DevicesVariable = "CUDA_VISIBLE_DEVICES"

// commonGPUFactors are how servers that we know nothing else of tend to spell their parallelism.
var commonGPUFactors = []string{"tensor-parallel-size", "tp-size", "tp", "pipeline-parallel-size", "num-shard"}

// GPUCount is how many of the visible GPUs the command's server takes, from the first on.
func (in *Installed) GPUCount(command spaces.Command, visible int) int {
	if in == nil || in.TakesAllGPUs() {
		return visible
	}
	return min(in.parallelism(command, in.gpuFactors), visible)
}

// TakesAllGPUs reports whether the server may spread over whatever GPUs it sees.
func (e *Engine) TakesAllGPUs() bool { return e.gpuFactors == nil }

// GPUsNeeded is how many GPUs to set aside for a command. With no server, that is one.
func (in *Installed) GPUsNeeded(command spaces.Command) int {
	switch {
	case in == nil:
		return 1
	case !in.TakesAllGPUs():
		return in.parallelism(command, in.gpuFactors)
	}
	if split, isSet := command.Flag(in, "tensor-split"); isSet {
		return max(len(strings.FieldsFunc(split.String(), func(r rune) bool { return r == ',' || r == '/' })), 1)
	}
	if count := in.parallelism(command, commonGPUFactors); count > 1 {
		return count
	}
	named, _ := namedDevices(command)
	return max(named, 1)
}

func (in *Installed) parallelism(command spaces.Command, factors []string) int {
	const beyondAnyMachine = 1 << 16
	// With this SGLang switch, the replicas share the tensor-parallel GPUs.
	shared, _ := in.setting(command, "enable-dp-attention")
	replicasShare, _ := shared.Bool()
	count := 1.0
	for _, flag := range factors {
		value, _ := in.setting(command, flag)
		if factor, ok := value.Float(); ok && factor >= 1 && (flag != "dp-size" || !replicasShare) {
			count *= factor
		}
	}
	return int(min(count, beyondAnyMachine))
}

func isDevicesAssignment(word string) bool { return strings.HasPrefix(word, DevicesVariable+"=") }

// namedDevices counts the GPUs in a command's own CUDA_VISIBLE_DEVICES, also where it is an argument of env.
func namedDevices(command spaces.Command) (count int, isSet bool) {
	list, isSet := spaces.Command{Env: slices.Concat(command.Args, command.Env)}.Getenv(DevicesVariable)
	if list = strings.TrimSpace(list); list == "" || list == "-1" {
		return 0, isSet
	}
	return strings.Count(list, ",") + 1, true
}

// GPUsGranted is the most GPUs that a command lets its server see, if it sets a limit. A trial gets no more, or
// the winner's command would not start as it is emitted.
func GPUsGranted(command spaces.Command, machine []probe.GPU) (count int, isLimited bool) {
	if _, inContainer := ContainerOf(command.Args); inContainer {
		count = len(VisibleGPUs(command, nil, machine))
		return count, count < len(machine)
	}
	return namedDevices(command)
}

// OnAnyGPUs removes a command's own choice of devices, and ports that a neighbour would want too.
func (in *Installed) OnAnyGPUs(command spaces.Command) spaces.Command {
	command.Env = slices.DeleteFunc(slices.Clone(command.Env), isDevicesAssignment)
	if _, inContainer := ContainerOf(command.Args); !inContainer { // the trial gives a container its devices
		command.Args = slices.DeleteFunc(slices.Clone(command.Args), isDevicesAssignment)
	}
	if in != nil {
		for _, flag := range in.placementFlags {
			command = command.WithoutFlag(in, flag)
		}
	}
	return command
}

// OnGPUs shows a command these of a machine's GPUs, and no others.
func (in *Installed) OnGPUs(command spaces.Command, gpus, machine []probe.GPU) spaces.Command {
	command = in.OnAnyGPUs(command)
	if _, inContainer := ContainerOf(command.Args); inContainer {
		return command
	}
	var uuids, positions []string
	for _, gpu := range gpus {
		uuids = append(uuids, gpu.UUID)
		if i := slices.IndexFunc(machine, func(other probe.GPU) bool { return other.UUID == gpu.UUID }); i >= 0 {
			positions = append(positions, strconv.Itoa(i))
		}
	}
	isMIG := len(positions) < len(uuids)
	if in == nil || in.readsUUIDs == nil || in.readsUUIDs(in.Version) || isMIG {
		return command.WithEnv(DevicesVariable, strings.Join(uuids, ","))
	}
	return command.WithEnv(DevicesVariable, strings.Join(positions, ",")).WithEnv("CUDA_DEVICE_ORDER", "PCI_BUS_ID")
}

// WithOwnCaches moves the folders that the server compiles into, as two servers that write one entry spoil it.
// The same name gets the same folders, so that only its first launch is cold.
func (in *Installed) WithOwnCaches(command spaces.Command, environ []string, name string) spaces.Command {
	if in == nil {
		return command
	}
	env := slices.Concat(command.Env, environ)
	container, inContainer := ContainerOf(command.Args)
	if inContainer {
		env = container.Environ(env)
	}
	getenv := func(variable string) string { value, _ := spaces.Command{Env: env}.Getenv(variable); return value }
	cache := getenv("XDG_CACHE_HOME")
	if home := getenv("HOME"); cache == "" && home != "" {
		cache = path.Join(home, ".cache")
	}
	for _, variable := range in.cacheVariables {
		root := cmp.Or(getenv(variable), path.Join(cmp.Or(cache, "/tmp"), "autotune", strings.ToLower(variable)))
		if folder := path.Join(root, name); inContainer {
			container = container.withoutEnv(variable).withEnv(variable + "=" + folder)
			command.Args = container.Args()
		} else {
			command = command.WithEnv(variable, folder)
		}
	}
	return command
}

// OnCores keeps a container to these CPU cores, unless its command names some. It inherits nothing from the trial.
func (c Container) OnCores(cores []int) Container {
	if len(cores) == 0 || c.value("cpuset-cpus") != "" {
		return c
	}
	var list []string
	for _, core := range cores {
		list = append(list, strconv.Itoa(core))
	}
	return c.with("--cpuset-cpus", strings.Join(list, ","))
}
