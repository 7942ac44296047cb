package queue

import (
	"fmt"
	"slices"

	"github.com/dustin/go-humanize"

	"autotune/probe"
)

// busyPercent is the utilization at which even a small process would disturb a measurement.
const busyPercent = 10

// GPU is a GPU's reading, and who has it.
type GPU struct {
	probe.GPU
	Study string `json:"study,omitempty"`
	// Others says how it is used, where no study has it and it is not free.
	Others string `json:"others,omitempty"`
}

// GPUs reads every GPU now. The notice says why there are no readings, or fewer than usual.
func (q *Queue) GPUs() (gpus []GPU, notice string) {
	readings := q.gpus.GPUs()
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
	return gpus, q.gpus.Notice()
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
