package queue

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/dustin/go-humanize"

	"autotune/probe"
)

const (
	// busyPercent is the utilization at which even a small process would disturb a measurement.
	busyPercent    = 10
	driverPatience = 5 * time.Minute
	// NVML's utilization covers up to the last second, so for that long it may still be our own server's.
	utilizationLag = 2 * time.Second
)

// driver is NVML, which may have been loaded or reconfigured since the daemon started.
type driver struct {
	mu     sync.Mutex
	reader *probe.Reader
}

// read opens the driver afresh if it does not show a GPU that is claimed.
func (d *driver) read(claims []string) (gpus []probe.GPU, notice string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if gpus = d.reader.GPUs(); missingGPU(claims, gpus) != "" {
		d.reader.Close()
		d.reader = probe.Open()
		gpus = d.reader.GPUs()
	}
	return gpus, d.reader.Notice()
}

// missingGPU returns a claim that names a GPU which is not among gpus, or "".
func missingGPU(claims []string, gpus []probe.GPU) string {
	for _, claim := range claims {
		if (strings.HasPrefix(claim, "GPU-") || strings.HasPrefix(claim, "MIG-")) && len(probe.Visible(gpus, claim, true)) == 0 {
			return claim
		}
	}
	return ""
}

// GPU is a GPU's reading, and who has it.
type GPU struct {
	probe.GPU
	Study string `json:"study,omitempty"`
	// Others says how it is used, where no study has it and it is not free.
	Others string `json:"others,omitempty"`
}

// GPUs reads every GPU now. The notice says why there are no readings, or fewer than usual.
func (q *Queue) GPUs() (gpus []GPU, notice string) {
	readings, notice := q.driver.read(nil)
	busy := strangers(readings, q.options.Tolerance)
	q.mu.Lock()
	defer q.mu.Unlock()
	gpus = make([]GPU, len(readings))
	for i, reading := range readings {
		gpus[i] = GPU{GPU: reading, Others: busy[reading.UUID]}
		for _, e := range q.entries {
			if e.run != nil && slices.Contains(e.Claims, reading.UUID) {
				gpus[i].Study, gpus[i].Others = e.ID, ""
			}
		}
	}
	return gpus, notice
}

// strangers says, by UUID, how each GPU or MIG instance that is not free is used. It takes all use for a stranger's.
func strangers(gpus []probe.GPU, tolerance uint64) map[string]string {
	busy := map[string]string{}
	for _, whole := range gpus {
		for _, gpu := range append([]probe.GPU{whole}, whole.MIGInstances...) {
			switch used, computing := gpu.MemoryUsedBytes, len(gpu.Processes) > 0; {
			case used != nil && *used > tolerance:
				busy[gpu.UUID] = fmt.Sprintf("others hold %s of GPU %d", humanize.IBytes(*used), gpu.Index)
			case computing && (used == nil || gpu.Utilization != nil && *gpu.Utilization >= busyPercent):
				busy[gpu.UUID] = fmt.Sprintf("process %d computes on GPU %d", gpu.Processes[0].PID, gpu.Index)
			}
		}
	}
	return busy
}
