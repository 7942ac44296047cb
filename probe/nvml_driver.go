//go:build linux && cgo

package probe

import (
	"fmt"
	"strings"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
)

func openDriver() driver {
	var d driver
	has, err := loadLibrary()
	if err != nil {
		if reason := err.Error(); strings.HasPrefix(reason, libraryName+": cannot open") {
			d.notef("no GPU readings: no NVIDIA driver was found (%s)", libraryName)
		} else {
			d.notef("no GPU readings: the NVIDIA driver's library does not load: %s", reason)
		}
		return d
	}
	if !has.init || !has.count || !has.handle || !has.uuid {
		d.notef("no GPU readings: this %s lacks the functions that list GPUs; update the NVIDIA driver", libraryName)
		return d
	}
	if status := nvml.Init(); status != nvml.SUCCESS {
		d.notef("no GPU readings: NVML did not start: %s", has.explain(status))
		return d
	}
	if has.shutdown {
		// Nothing is left to do about a shutdown that fails.
		d.shutdown = func() { _ = nvml.Shutdown() }
	}
	if has.version {
		if version, status := nvml.SystemGetDriverVersion(); status == nvml.SUCCESS {
			d.version = version
		}
	}
	d.findDevices(has)
	if missing := has.missing(); len(missing) > 0 && len(d.devices) > 0 {
		d.notef("the NVIDIA driver is too old to report %s", strings.Join(missing, ", "))
	}
	return d
}

func (d *driver) notef(format string, args ...any) {
	d.notices = append(d.notices, fmt.Sprintf(format, args...))
}

func (d *driver) findDevices(has symbols) {
	count, status := nvml.DeviceGetCount()
	if status != nvml.SUCCESS {
		d.notef("no GPU readings: the GPUs cannot be listed: %s", has.explain(status))
		return
	}
	if count == 0 {
		d.notef("no GPU readings: the NVIDIA driver sees no GPU")
	}
	for index := range count {
		handle, status := nvml.DeviceGetHandleByIndex(index)
		var found device
		if status == nvml.SUCCESS {
			found, status = openDevice(has, handle, index)
		}
		if status != nvml.SUCCESS {
			d.notef("GPU %d cannot be read: %s", index, has.explain(status))
			continue
		}
		found.instances = findInstances(has, handle, index)
		if len(found.instances) > 0 {
			d.notef("GPU %d is split by MIG, under which NVML reports no utilization", index)
		} else if (has.memoryV1 || has.memoryV2) && found.read().MemoryUsedBytes == nil {
			d.notef("GPU %d does not report its memory, as is usual where it shares the host's", index)
		}
		d.devices = append(d.devices, found)
	}
}

func findInstances(has symbols, parent nvml.Device, index int) []device {
	if !has.mig {
		return nil
	}
	slots, status := parent.GetMaxMigDeviceCount()
	if status != nvml.SUCCESS {
		return nil
	}
	var instances []device
	for slot := range slots {
		handle, status := parent.GetMigDeviceHandleByIndex(slot)
		if status != nvml.SUCCESS {
			continue // an empty slot, or MIG is off
		}
		if instance, status := openDevice(has, handle, index); status == nvml.SUCCESS {
			instances = append(instances, instance)
		}
	}
	return instances
}
