package queue

import (
	"slices"
	"strings"
	"sync"
	"time"

	"autotune/internal/device"
	"autotune/probe"
)

// driverWait is how long a new daemon waits for NVML to show a study's GPUs: after a reboot the driver may load later.
const driverWait = 5 * time.Minute

// driver is NVML, which may have been loaded or reconfigured since the daemon started.
type driver struct {
	mu     sync.Mutex
	reader *probe.Reader
}

// read opens the driver afresh if it does not show a GPU among the resources.
func (d *driver) read(resources []string) (gpus []probe.GPU, notice string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if gpus = d.reader.GPUs(); missingGPU(resources, gpus) != "" {
		d.reader.Close()
		d.reader = probe.Open()
		gpus = d.reader.GPUs()
	}
	return gpus, d.reader.Notice()
}

// missingGPU returns a resource that names a GPU which is not among gpus, or "".
func missingGPU(resources []string, gpus []probe.GPU) string {
	for _, resource := range resources {
		if isGPU(resource) && len(probe.Visible(gpus, resource, true)) == 0 {
			return resource
		}
	}
	return ""
}

func isGPU(resource string) bool {
	return strings.HasPrefix(resource, "GPU-") || strings.HasPrefix(resource, "MIG-")
}

// GPU is a GPU's reading, and the study that holds it.
type GPU struct {
	probe.GPU
	Study string `json:"study,omitempty"`
	// BusyReason says how other processes use it, if no study holds it.
	BusyReason string `json:"others,omitempty"`
}

// GPUs reads every GPU now. The notice says why there are no readings, or fewer than usual.
func (q *Queue) GPUs() (gpus []GPU, notice string) {
	readings, notice := q.driver.read(nil)
	busy := device.Busy(readings, q.options.Tolerance)
	q.mu.Lock()
	defer q.mu.Unlock()
	gpus = make([]GPU, len(readings))
	for i, reading := range readings {
		gpus[i] = GPU{GPU: reading, BusyReason: busy[reading.UUID]}
		isPart := func(resource string) bool {
			return isGPU(resource) && len(probe.Visible(readings[i:i+1], resource, true)) > 0
		}
		for _, e := range q.entries {
			if e.run != nil && slices.ContainsFunc(e.Resources, isPart) {
				gpus[i].Study, gpus[i].BusyReason = e.ID, ""
			}
		}
	}
	return gpus, notice
}
