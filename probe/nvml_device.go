//go:build linux && cgo

package probe

import (
	"cmp"
	"fmt"
	"math"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
)

// nvmlDevice takes the readings of one GPU or MIG instance.
type nvmlDevice struct {
	has      symbols
	handle   nvml.Device
	identity GPU
	// isNUMANode says that the operating system manages its memory, as on a GH200.
	isNUMANode bool
}

func openDevice(has symbols, handle nvml.Device, index int) (device, nvml.Return) {
	uuid, status := handle.GetUUID()
	if status != nvml.SUCCESS {
		return device{}, status
	}
	d := nvmlDevice{has: has, handle: handle, identity: GPU{Index: index, UUID: uuid}}
	if has.name {
		if name, status := handle.GetName(); status == nvml.SUCCESS {
			d.identity.Name = name
		}
	}
	if has.capability {
		if major, minor, status := handle.GetCudaComputeCapability(); status == nvml.SUCCESS {
			d.identity.ComputeCapability = fmt.Sprintf("%d.%d", major, minor)
		}
	}
	if has.numaNode {
		_, status := handle.GetNumaNodeId()
		d.isNUMANode = status == nvml.SUCCESS
	}
	// Version 1 counts the driver's reserve as used and version 2 does not, so
	// one of them is chosen once: readings are compared with each other.
	if has.memoryV1 && has.memoryV2 {
		_, status := handle.GetMemoryInfo_v2()
		d.has.memoryV2 = status == nvml.SUCCESS
	}
	return device{uuid: uuid, read: d.read}, nvml.SUCCESS
}

func (d nvmlDevice) read() reading {
	r := reading{GPU: d.identity}
	r.MemoryTotalBytes, r.MemoryUsedBytes = d.memory()
	r.Throttling = d.throttling()
	var listed bool
	if r.Processes, listed = d.processes(); listed && d.isNUMANode && r.MemoryUsedBytes != nil {
		// NVML counts the pages that the system keeps after a process ends, and its file cache. Both give way to a server.
		var held uint64
		for _, process := range r.Processes {
			held += *cmp.Or(process.MemoryBytes, r.MemoryUsedBytes)
		}
		r.MemoryUsedBytes = new(min(held, *r.MemoryUsedBytes))
	}
	if d.has.utilization {
		if rates, status := d.handle.GetUtilizationRates(); status == nvml.SUCCESS {
			r.Utilization = new(float64(rates.Gpu))
		}
	}
	if d.has.power {
		if milliwatts, status := d.handle.GetPowerUsage(); status == nvml.SUCCESS {
			r.PowerWatts = new(float64(milliwatts) / 1000)
		}
	}
	if d.has.energy {
		if millijoules, status := d.handle.GetTotalEnergyConsumption(); status == nvml.SUCCESS {
			r.energyMillijoules = &millijoules
		}
	}
	return r
}

func (d nvmlDevice) memory() (total, used *uint64) {
	switch {
	case d.has.memoryV2:
		if memory, status := d.handle.GetMemoryInfo_v2(); status == nvml.SUCCESS {
			return &memory.Total, &memory.Used
		}
	case d.has.memoryV1:
		if memory, status := d.handle.GetMemoryInfo(); status == nvml.SUCCESS {
			return &memory.Total, &memory.Used
		}
	}
	return nil, nil
}

// throttleReasons leaves out the harmless reasons, such as idleness and clocks set by the owner.
var throttleReasons = []struct {
	bits uint64
	name string
}{
	{nvml.ClocksEventReasonSwPowerCap, "power-cap"},
	{nvml.ClocksEventReasonSwThermalSlowdown | nvml.ClocksThrottleReasonHwThermalSlowdown, "thermal"},
	{nvml.ClocksThrottleReasonHwSlowdown, "hardware-slowdown"},
	{nvml.ClocksThrottleReasonHwPowerBrakeSlowdown, "power-brake"},
}

func (d nvmlDevice) throttling() []string {
	bits, status := uint64(0), nvml.ERROR_FUNCTION_NOT_FOUND
	switch {
	case d.has.eventReasons:
		bits, status = d.handle.GetCurrentClocksEventReasons()
	case d.has.throttleReasons:
		bits, status = d.handle.GetCurrentClocksThrottleReasons()
	}
	if status != nvml.SUCCESS {
		return nil
	}
	var names []string
	for _, reason := range throttleReasons {
		if bits&reason.bits != 0 {
			names = append(names, reason.name)
		}
	}
	return names
}

func (d nvmlDevice) processes() (processes []Process, listed bool) {
	if !d.has.processes {
		return nil, false
	}
	infos, status := d.handle.GetComputeRunningProcesses()
	if status != nvml.SUCCESS {
		return nil, false
	}
	for _, info := range infos {
		process := Process{PID: int(info.Pid)}
		if info.UsedGpuMemory != math.MaxUint64 { // NVML_VALUE_NOT_AVAILABLE
			process.MemoryBytes = new(info.UsedGpuMemory)
		}
		processes = append(processes, process)
	}
	return processes, true
}
