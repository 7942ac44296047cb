package device

import (
	"fmt"

	"github.com/dustin/go-humanize"

	"autotune/probe"
)

const (
	// IdleBytes is the most memory that is in use on an idle GPU: a driver and a display take less.
	IdleBytes = 1 << 30
	// busyPercent is the utilization at which even a small process would disturb a measurement.
	busyPercent = 10
)

// MemoryBusy reports whether more than tolerance bytes of a GPU are in use. It is the part of [Busy] that a single
// reading settles: utilization lags, and a process may compute for only a moment.
func MemoryBusy(gpu probe.GPU, tolerance uint64) bool {
	return gpu.MemoryUsedBytes != nil && *gpu.MemoryUsedBytes > tolerance
}

// Busy says, by UUID, why each busy GPU or MIG instance is busy: its memory is in use, or a process computes on it.
// It cannot tell our processes from others', so ask only about GPUs on which no trial runs.
func Busy(gpus []probe.GPU, tolerance uint64) map[string]string {
	reasons := map[string]string{}
	for _, whole := range gpus {
		for _, gpu := range append([]probe.GPU{whole}, whole.MIGInstances...) {
			switch {
			case MemoryBusy(gpu, tolerance):
				reasons[gpu.UUID] = fmt.Sprintf("other processes use %s of GPU %d", humanize.IBytes(*gpu.MemoryUsedBytes), gpu.Index)
			case len(gpu.Processes) > 0 && (gpu.MemoryUsedBytes == nil || gpu.Utilization != nil && *gpu.Utilization >= busyPercent):
				reasons[gpu.UUID] = fmt.Sprintf("process %d computes on GPU %d", gpu.Processes[0].PID, gpu.Index)
			}
		}
	}
	return reasons
}
