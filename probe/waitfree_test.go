package probe

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestWaitFreeWaitsForTheReleaseAndNoLonger(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		release := time.Now().Add(3 * time.Second)
		r := &Reader{driver: driver{devices: []device{{uuid: "GPU-a", read: func() reading {
			used := uint64(0)
			if time.Now().Before(release) {
				used = 1 << 30
			}
			return reading{GPU: GPU{MemoryUsedBytes: &used}}
		}}}}}
		before := []GPU{{UUID: "GPU-a", MemoryUsedBytes: new(uint64(0))}}

		short, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		for _, unknown := range [][]GPU{nil, {{UUID: "GPU-a"}}, {{UUID: "GPU-gone", MemoryUsedBytes: new(uint64(0))}}} {
			if err := r.WaitFree(short, unknown); err != nil {
				t.Errorf("with nothing to compare: %v", err)
			}
		}
		if err := r.WaitFree(short, before); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("before the release: %v", err)
		}
		if err := r.WaitFree(t.Context(), before); err != nil {
			t.Fatal(err)
		}
		if late := time.Since(release); late < 0 || late > freePoll {
			t.Errorf("returned %v after the release", late)
		}
	})
}
