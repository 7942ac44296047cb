package worker

import (
	"autotune/internal/device"
	"autotune/probe"
)

// NewPool is replaced by New(NewMachines(options, hosts), baseline) in tests, and elsewhere by New on backend.Open's.
func NewPool(options Options, baseline Request, hosts []Host) (*Pool, error) {
	return New(NewMachines(options, hosts), baseline)
}

// IsShared is replaced by device.MemoryBusy(gpu, device.IdleBytes).
func IsShared(gpu probe.GPU) bool { return device.MemoryBusy(gpu, device.IdleBytes) }
