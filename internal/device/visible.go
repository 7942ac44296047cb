// Package device says which GPUs a command sees, restricts it to some, and tells whether one is busy.
// It assumes NVIDIA's driver, and is the one place that names that vendor's variables.
package device

import (
	"slices"
	"strconv"
	"strings"

	"autotune/internal/container"
	"autotune/probe"
	"autotune/spaces"
)

const (
	// VisibleVariable limits the GPUs that a process sees.
	VisibleVariable = "CUDA_VISIBLE_DEVICES"
	// RuntimeVariable limits the GPUs that NVIDIA's runtime gives a container.
	RuntimeVariable = "NVIDIA_VISIBLE_DEVICES"
	// OrderVariable, set to BusOrder, makes CUDA number GPUs as NVML does.
	OrderVariable, BusOrder = "CUDA_DEVICE_ORDER", "PCI_BUS_ID"
)

// Visible returns those of the machine's GPUs that a command's server sees. A GPU that MIG splits stands for its
// first instance, which is the one that CUDA gives a process.
func Visible(command spaces.Command, environ []string, gpus []probe.GPU) []probe.GPU {
	server := spaces.Command{Env: container.ServerEnviron(command, environ)}
	list, isSet := server.Getenv(VisibleVariable)
	if run, ok := container.Parse(command.Args); ok && (!isSet || !seesAll(run)) {
		gpus = inContainer(run, server, gpus)
	}
	gpus = probe.Visible(gpus, list, isSet)
	for i, gpu := range gpus {
		if len(gpu.MIGInstances) > 0 {
			gpus[i] = gpu.MIGInstances[0]
			gpus[i].ComputeCapability = gpu.ComputeCapability
		}
	}
	return gpus
}

// seesAll reports whether a container has every device of its machine, whichever it asks for.
func seesAll(run container.Run) bool {
	return slices.Contains(run.Options(), container.Option{Name: "privileged", Value: "true"})
}

// SharesHostMemory reports whether a GPU has no memory of its own, as a GB10 has none.
func SharesHostMemory(gpu probe.GPU) bool {
	return gpu.MemoryTotalBytes == nil && len(gpu.MIGInstances) == 0
}

func inContainer(run container.Run, server spaces.Command, gpus []probe.GPU) []probe.GPU {
	list, isSet := server.Getenv(RuntimeVariable)
	switch request, given := run.GPUs(); {
	case request.All, !given && !isSet && run.Value("runtime") == "nvidia": // CUDA images ask for all
		return gpus
	case request.IDs != nil:
		list = strings.Join(request.IDs, ",")
	case given:
		return gpus[:min(request.Count, len(gpus))]
	}
	granted := probe.Visible(gpus, list, list != "all")
	slices.SortStableFunc(granted, func(a, b probe.GPU) int { return a.Index - b.Index }) // as they are numbered inside
	return granted
}

// Named counts the GPUs in a command's own [VisibleVariable], also where it is an argument of env.
func Named(command spaces.Command) (count int, isSet bool) {
	list, isSet := spaces.Command{Env: slices.Concat(command.Args, command.Env)}.Getenv(VisibleVariable)
	if list = strings.TrimSpace(list); list == "" || list == "-1" {
		return 0, isSet
	}
	return strings.Count(list, ",") + 1, true
}

// Limit is the most GPUs that a command lets its server see, if it sets a limit. A trial gets no more, or the
// winner's command would not start as it is emitted.
func Limit(command spaces.Command, machine []probe.GPU) (count int, isLimited bool) {
	if _, ok := container.Parse(command.Args); ok {
		count = len(Visible(command, nil, machine))
		return count, count < len(machine)
	}
	return Named(command)
}

// Unrestrict removes a command's own choice of GPUs. A container's choice stays for [RestrictContainer].
func Unrestrict(command spaces.Command) spaces.Command {
	isChoice := func(word string) bool { return strings.HasPrefix(word, VisibleVariable+"=") }
	command.Env = slices.DeleteFunc(slices.Clone(command.Env), isChoice)
	if run, ok := container.Parse(command.Args); ok {
		command.Args = run.WithoutEnv(OrderVariable).Argv()
	} else {
		command.Args = slices.DeleteFunc(slices.Clone(command.Args), isChoice)
	}
	return command
}

// Restrict shows a command these of a machine's GPUs, by UUID or by number. A container is left to
// [RestrictContainer], unless it needs the machine's numbers.
func Restrict(command spaces.Command, gpus, machine []probe.GPU, byUUID bool) spaces.Command {
	var uuids, positions []string
	for _, gpu := range gpus {
		uuids = append(uuids, gpu.UUID)
		if i := slices.IndexFunc(machine, func(other probe.GPU) bool { return other.UUID == gpu.UUID }); i >= 0 {
			positions = append(positions, strconv.Itoa(i))
		}
	}
	byUUID = byUUID || len(positions) < len(uuids) // a MIG instance has no number
	if run, ok := container.Parse(command.Args); ok {
		if seesAll(run) && !byUUID {
			command.Args = run.WithEnv(VisibleVariable+"="+strings.Join(positions, ","), OrderVariable+"="+BusOrder).Argv()
		}
		return command
	}
	if byUUID {
		return command.WithEnv(VisibleVariable, strings.Join(uuids, ","))
	}
	return command.WithEnv(VisibleVariable, strings.Join(positions, ",")).WithEnv(OrderVariable, BusOrder)
}

// RestrictContainer gives a container these GPUs and no others. With none known, it keeps what its command says.
func RestrictContainer(run container.Run, uuids []string) container.Run {
	if len(uuids) == 0 {
		return run
	}
	list := strings.Join(uuids, ",")
	switch run = run.WithoutEnv(RuntimeVariable); {
	case !seesAll(run):
		run = run.WithoutEnv(VisibleVariable)
		if _, isSet := (spaces.Command{Env: run.Environ(nil)}).Getenv(VisibleVariable); isSet { // by an env file
			var numbers []string
			for i := range uuids {
				numbers = append(numbers, strconv.Itoa(i))
			}
			run = run.WithEnv(VisibleVariable + "=" + strings.Join(numbers, ","))
		}
	case !slices.Contains(run.Values("env"), OrderVariable+"="+BusOrder): // which [Restrict] sets with its numbers
		run = run.WithEnv(VisibleVariable + "=" + list)
	}
	if _, given := run.GPUs(); given {
		return run.WithGPUs(uuids)
	}
	return run.WithEnv(RuntimeVariable + "=" + list)
}
