package queue

import (
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"autotune/probe"
)

func TestInterferenceChecksDoNotWaitForEachOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		begun, used := time.Now(), new(uint64(2<<30))
		c := &Controller{readGPUs: func() []probe.GPU {
			gpus := []probe.GPU{{UUID: "idle"}, {UUID: "taken", MemoryUsedBytes: used}, {UUID: "lagging"}}
			if time.Since(begun) < utilizationLag {
				gpus[2].MemoryUsedBytes = used
			}
			return gpus
		}}
		var checks sync.WaitGroup
		for uuid, want := range map[string]struct {
			reason string
			after  time.Duration
		}{"idle": {}, "taken": {"other processes use 2.0 GiB of GPU 0", utilizationLag}, "lagging": {"", utilizationLag}} {
			checks.Go(func() {
				if got := c.Interference([]probe.Usage{{UUID: uuid}}); got != want.reason || time.Since(begun) != want.after {
					t.Errorf("%s: %q after %v", uuid, got, time.Since(begun))
				}
			})
		}
		if checks.Wait(); !c.interfered {
			t.Error("the study would go on")
		}
	})
}
