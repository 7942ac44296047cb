package probe

import (
	"strings"
	"sync"
)

// driver is what a Reader holds of an opened NVML. Without one it holds only notices.
type driver struct {
	version  string
	notices  []string
	devices  []device
	shutdown func()
}

// device is a GPU or a MIG instance.
type device struct {
	uuid      string
	read      func() reading
	instances []device
}

// reading is a GPU's state plus its energy counter, which means something only as a difference.
type reading struct {
	GPU
	energyMillijoules *uint64
}

// Reader reads the machine's NVIDIA GPUs. It is safe for concurrent use.
type Reader struct {
	// mu keeps Close from shutting NVML down in the middle of a call.
	mu     sync.RWMutex
	driver driver
}

// Open connects to the NVIDIA driver. It never fails: where it cannot, the
// Reader sees no GPUs and its Notice says why.
func Open() *Reader {
	return &Reader{driver: openDriver()}
}

// Close releases the driver. The Reader sees no GPUs from then on.
func (r *Reader) Close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.driver.shutdown != nil {
		r.driver.shutdown()
	}
	r.driver.devices, r.driver.shutdown = nil, nil
}

// Notice says why there are no GPU readings, or fewer than usual. It is empty when all is well.
func (r *Reader) Notice() string {
	return strings.Join(r.driver.notices, "; ")
}

// DriverVersion returns the NVIDIA driver's version, or "" if it is unknown.
func (r *Reader) DriverVersion() string {
	return r.driver.version
}

// GPUs reads every GPU now, whatever CUDA_VISIBLE_DEVICES says. The slice is never nil.
func (r *Reader) GPUs() []GPU {
	r.mu.RLock()
	defer r.mu.RUnlock()
	gpus := make([]GPU, 0, len(r.driver.devices))
	for _, d := range r.driver.devices {
		gpu := d.read().GPU
		for _, instance := range d.instances {
			gpu.MIGInstances = append(gpu.MIGInstances, instance.read().GPU)
		}
		gpus = append(gpus, gpu)
	}
	return gpus
}

// CountsEnergy reports whether a GPU has an energy counter, from which a [Watch] takes [Usage.EnergyJoules].
func (r *Reader) CountsEnergy(uuid string) bool { return r.read(uuid).energyMillijoules != nil }

// read reads one GPU or MIG instance. An unknown one has no readings.
func (r *Reader) read(uuid string) reading {
	r.mu.RLock()
	defer r.mu.RUnlock()
	for _, d := range r.driver.devices {
		if d.uuid == uuid {
			return d.read()
		}
		for _, instance := range d.instances {
			if instance.uuid == uuid {
				return instance.read()
			}
		}
	}
	return reading{}
}
