//go:build linux && cgo

package e2e

import (
	"slices"
	"testing"
	"time"

	"autotune/internal/nvmlstub"
)

func TestMIGInstanceIsReadAndWaitedForWithoutTheGPUsFlag(t *testing.T) {
	t.Parallel()
	split := func(used uint64) nvmlstub.State {
		return nvmlstub.State{GPUs: []nvmlstub.GPU{{UUID: "GPU-a", Name: "Stub", MemoryTotalBytes: 80 << 30, MIGInstances: []nvmlstub.GPU{
			{UUID: "MIG-a", Name: "Stub 2g", MemoryTotalBytes: 20 << 30, MemoryUsedBytes: used},
		}}}}
	}
	u := newUser(t)
	state := u.withStubDriver()
	check(t, nvmlstub.Write(state, split(0)))
	u.write("space.yaml", seqsSpace)
	u.script(rule{Launch: 1, Busy: new(split(18 << 30))})
	tuner := u.tune(1)
	u.awaitRequestIn(1)
	await(t, "the server has gone", time.Minute, func() bool { return !slices.Contains(processesIn(u.dir), u.launches()[0].PID) })
	if trials := u.trials(); trials[0].State != "running" {
		t.Errorf("the trial ended while the memory was held: %+v", trials)
	}
	check(t, nvmlstub.Write(state, split(0)))
	tuner.expect(0, "Stub 2g (MIG-a)")
	if gpus := u.trials()[0].GPUs; len(gpus) != 1 || gpus[0].UUID != "MIG-a" || gpus[0].PeakMemoryBytes != 18<<30 {
		t.Errorf("the trial's GPUs are %+v", gpus)
	}
}
