package device

import (
	"testing"

	"autotune/probe"
)

func TestBusy(t *testing.T) {
	const tolerance = 1 << 30
	small, large, process := new(uint64(tolerance)), new(uint64(2*tolerance)), []probe.Process{{PID: 7}}
	for _, c := range []struct {
		gpu  probe.GPU
		want string
	}{
		{probe.GPU{}, ""},
		{probe.GPU{MemoryUsedBytes: small, Processes: process, Utilization: new(0.0)}, ""},
		{probe.GPU{MemoryUsedBytes: small, Utilization: new(90.0)}, ""}, // the reading lags behind our own server
		{probe.GPU{MemoryUsedBytes: small, Processes: process, Utilization: new(90.0)}, "process 7 computes on GPU 0"},
		{probe.GPU{Processes: process}, "process 7 computes on GPU 0"},
		{probe.GPU{MemoryUsedBytes: large}, "other processes use 2.0 GiB of GPU 0"},
		{probe.GPU{UUID: "whole", MIGInstances: []probe.GPU{{MemoryUsedBytes: large}}}, "other processes use 2.0 GiB of GPU 0"},
	} {
		if got := Busy([]probe.GPU{c.gpu}, tolerance)[""]; got != c.want {
			t.Errorf("%+v: %q", c.gpu, got)
		}
	}
}
