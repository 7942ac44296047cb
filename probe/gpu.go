// Package probe reads NVIDIA GPUs and the host, once or over time.
//
// It assumes nothing of the machine: the driver may be absent or old, and any
// reading may be refused. A reading that was not taken is a nil pointer, absent
// from JSON, and never a zero.
package probe

// GPU is the state of one GPU, or of one MIG instance, at one moment.
type GPU struct {
	// Index is NVML's, in PCI bus order. A MIG instance has its parent's.
	Index int    `json:"index"`
	UUID  string `json:"uuid"`
	Name  string `json:"name,omitempty"`
	// ComputeCapability is written as in "9.0".
	ComputeCapability string `json:"compute_capability,omitempty"`

	MemoryTotalBytes *uint64 `json:"memory_total_bytes,omitempty"`
	MemoryUsedBytes  *uint64 `json:"memory_used_bytes,omitempty"`
	// Utilization is the percentage of the last second or less in which a kernel ran.
	Utilization *float64 `json:"utilization,omitempty"`
	PowerWatts  *float64 `json:"power_watts,omitempty"`
	// Throttling names what limits the clocks: "power-cap", "thermal",
	// "hardware-slowdown" or "power-brake".
	Throttling []string  `json:"throttling,omitempty"`
	Processes  []Process `json:"processes,omitempty"`

	MIGInstances []GPU `json:"mig_instances,omitempty"`
}

// Process is a compute process on a GPU.
type Process struct {
	// PID is the driver's, which inside a container is usually the host's.
	PID         int     `json:"pid"`
	MemoryBytes *uint64 `json:"memory_bytes,omitempty"`
}
