package probe

import (
	"context"
	"os"
	"runtime"
	"strings"

	"github.com/shirou/gopsutil/v3/cpu"
	"github.com/shirou/gopsutil/v3/load"
	"github.com/shirou/gopsutil/v3/mem"
	features "golang.org/x/sys/cpu"
)

// Host is the share of the machine that this process may use. What could not be
// read is left at its zero value, and is absent from JSON.
type Host struct {
	Hostname string `json:"hostname,omitempty"`
	// OS and Arch are spelled as in GOOS and GOARCH.
	OS       string `json:"os"`
	Arch     string `json:"arch"`
	CPUModel string `json:"cpu_model,omitempty"`
	// AVX512F is whether the CPU has AVX-512 Foundation and the system enables it.
	AVX512F bool `json:"avx512f,omitempty"`
	// Cores counts logical cores, within the affinity mask and any cgroup quota. It is at least 1.
	Cores int `json:"cores"`
	// PhysicalCores is the machine's count, but never more than Cores.
	PhysicalCores int `json:"physical_cores,omitempty"`
	// MemoryTotalBytes and MemoryAvailableBytes respect a cgroup's limit.
	MemoryTotalBytes     uint64 `json:"memory_total_bytes,omitempty"`
	MemoryAvailableBytes uint64 `json:"memory_available_bytes,omitempty"`
	// Load is the whole machine's load average over one minute.
	Load *float64 `json:"load,omitempty"`
}

// ReadHost reads the host without waiting for anything.
func ReadHost(ctx context.Context) Host {
	host := Host{OS: runtime.GOOS, Arch: runtime.GOARCH, AVX512F: features.X86.HasAVX512F, Cores: runtime.NumCPU()}
	host.Hostname, _ = os.Hostname()
	if cpus, err := cpu.InfoWithContext(ctx); err == nil && len(cpus) > 0 {
		host.CPUModel = strings.TrimSpace(cpus[0].ModelName)
	}
	if physical, err := cpu.CountsWithContext(ctx, false); err == nil {
		host.PhysicalCores = physical
	}
	if memory, err := mem.VirtualMemoryWithContext(ctx); err == nil {
		host.MemoryTotalBytes, host.MemoryAvailableBytes = memory.Total, memory.Available
	}
	if average, err := load.AvgWithContext(ctx); err == nil {
		host.Load = &average.Load1
	}
	applyCgroups(&host, os.DirFS("/"))
	host.PhysicalCores = min(host.PhysicalCores, host.Cores)
	return host
}
