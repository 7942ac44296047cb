package nvmlstub

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// NotAvailable is NVML's answer for a process whose memory it does not know.
const NotAvailable = math.MaxUint64

// State is everything that the stub answers.
type State struct {
	DriverVersion string
	// InitError is the NVML status with which nvmlInit fails; 0 is success.
	InitError int
	GPUs      []GPU
}

// GPU holds one device's answers, in NVML's units.
type GPU struct {
	UUID, Name                       string
	CapabilityMajor, CapabilityMinor int

	MemoryTotalBytes, MemoryUsedBytes, MemoryReservedBytes uint64

	Utilization       int
	PowerMilliwatts   int
	EnergyMillijoules uint64
	ThrottleBits      uint64
	Processes         []Process
	MIGInstances      []GPU
	IsNUMANode        bool

	// HandleError is the NVML status with which opening the device fails; 0 is success.
	HandleError int
	// Unsupported lists the readings that answer NOT_SUPPORTED: "name", "capability",
	// "memory", "utilization", "power", "energy", "throttling" or "processes".
	Unsupported []string
}

// Process is a compute process on a GPU.
type Process struct {
	PID         int
	MemoryBytes uint64
}

// Write replaces the state file in one step, so that no call sees half of it.
func Write(path string, state State) error {
	file, err := os.CreateTemp(filepath.Dir(path), ".nvml-state-*")
	if err != nil {
		return err
	}
	_, err = file.WriteString(state.text())
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}

func (s State) text() string {
	var b strings.Builder
	fmt.Fprintf(&b, "-1 version %s\n-1 init_error %d\n-1 count %d\n", s.DriverVersion, s.InitError, len(s.GPUs))
	// MIG instances are devices too, numbered after the GPUs.
	next := len(s.GPUs)
	for index, gpu := range s.GPUs {
		b.WriteString(gpu.text(index))
		for slot, instance := range gpu.MIGInstances {
			fmt.Fprintf(&b, "%d mig%d %d\n%s", index, slot, next, instance.text(next))
			next++
		}
	}
	return b.String()
}

func (g GPU) text(device int) string {
	var b, processes strings.Builder
	line := func(key string, values ...any) {
		if !slices.Contains(g.Unsupported, key) {
			fmt.Fprintln(&b, append([]any{device, key}, values...)...)
		}
	}
	for _, p := range g.Processes {
		fmt.Fprintf(&processes, "%d %d ", p.PID, p.MemoryBytes)
	}
	line("handle_error", g.HandleError)
	line("uuid", g.UUID)
	line("name", g.Name)
	line("capability", g.CapabilityMajor, g.CapabilityMinor)
	line("memory", g.MemoryTotalBytes, g.MemoryUsedBytes, g.MemoryReservedBytes)
	line("utilization", g.Utilization)
	line("power", g.PowerMilliwatts)
	line("energy", g.EnergyMillijoules)
	line("throttling", g.ThrottleBits)
	line("processes", processes.String())
	if g.IsNUMANode {
		line("numa_node", 1)
	}
	return b.String()
}
