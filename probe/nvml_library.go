//go:build linux && cgo

package probe

import (
	"fmt"
	"slices"
	"sync"

	"github.com/NVIDIA/go-nvml/pkg/dl"
	"github.com/NVIDIA/go-nvml/pkg/nvml"
)

const libraryName = "libnvidia-ml.so.1"

// symbols says which NVML functions the installed driver exports. Calling one that
// it lacks ends the process with status 127, so every call is guarded by a field here.
type symbols struct {
	init, shutdown, version, errorString bool
	count, handle, uuid, name            bool
	capability, mig, numaNode            bool
	memoryV1, memoryV2                   bool
	utilization, power, energy           bool
	eventReasons, throttleReasons        bool
	processes                            bool
}

// loadLibrary opens the library apart from go-nvml, whose Init calls into it
// before anything can be looked up. It stays loaded, so the answers stay true.
var loadLibrary = sync.OnceValues(func() (symbols, error) {
	library := dl.New(libraryName, dl.RTLD_LAZY|dl.RTLD_GLOBAL)
	if err := library.Open(); err != nil {
		return symbols{}, err
	}
	// Several names are versions of one function, among which go-nvml chooses by itself.
	has := func(names ...string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return library.Lookup(name) == nil })
	}
	return symbols{
		init:            has("nvmlInit_v2", "nvmlInit"),
		shutdown:        has("nvmlShutdown"),
		version:         has("nvmlSystemGetDriverVersion"),
		errorString:     has("nvmlErrorString"),
		count:           has("nvmlDeviceGetCount_v2", "nvmlDeviceGetCount"),
		handle:          has("nvmlDeviceGetHandleByIndex_v2", "nvmlDeviceGetHandleByIndex"),
		uuid:            has("nvmlDeviceGetUUID"),
		name:            has("nvmlDeviceGetName"),
		capability:      has("nvmlDeviceGetCudaComputeCapability"),
		mig:             has("nvmlDeviceGetMaxMigDeviceCount") && has("nvmlDeviceGetMigDeviceHandleByIndex"),
		numaNode:        has("nvmlDeviceGetNumaNodeId"),
		memoryV1:        has("nvmlDeviceGetMemoryInfo"),
		memoryV2:        has("nvmlDeviceGetMemoryInfo_v2"),
		utilization:     has("nvmlDeviceGetUtilizationRates"),
		power:           has("nvmlDeviceGetPowerUsage"),
		energy:          has("nvmlDeviceGetTotalEnergyConsumption"),
		eventReasons:    has("nvmlDeviceGetCurrentClocksEventReasons"),
		throttleReasons: has("nvmlDeviceGetCurrentClocksThrottleReasons"),
		processes: has("nvmlDeviceGetComputeRunningProcesses_v3", "nvmlDeviceGetComputeRunningProcesses_v2",
			"nvmlDeviceGetComputeRunningProcesses"),
	}, nil
})

// missing names the readings for which the driver has no function at all.
func (c symbols) missing() []string {
	var names []string
	for name, present := range map[string]bool{
		"memory":      c.memoryV1 || c.memoryV2,
		"utilization": c.utilization,
		"power":       c.power,
		"energy":      c.energy,
		"throttling":  c.eventReasons || c.throttleReasons,
		"processes":   c.processes,
	} {
		if !present {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// explain describes a status. A Return must not be printed directly:
// its Error method is itself a call into the library.
func (c symbols) explain(status nvml.Return) string {
	switch {
	case status == nvml.ERROR_DRIVER_NOT_LOADED:
		return "the NVIDIA kernel driver is not loaded"
	case status == nvml.ERROR_LIB_RM_VERSION_MISMATCH:
		return "the NVIDIA library and kernel driver differ in version, as after an upgrade without a reboot"
	case status == nvml.ERROR_NO_PERMISSION:
		return "permission denied"
	case c.errorString:
		return fmt.Sprintf("%s (NVML error %d)", status.Error(), int(status))
	default:
		return fmt.Sprintf("NVML error %d", int(status))
	}
}
