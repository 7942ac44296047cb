package trial

import (
	"context"
	"testing"
	"testing/synctest"

	"autotune/probe"
)

func TestStressEndsWhenTheHostRunsLowOnMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		host := probe.Host{MemoryTotalBytes: 100, MemoryAvailableBytes: 10}
		ctx, stop := whileHostHasMemory(t.Context(), func(context.Context) probe.Host {
			host.MemoryAvailableBytes--
			return host
		})
		<-ctx.Done()
		if stop(); host.MemoryAvailableBytes != 4 {
			t.Errorf("it ended with %d%% left", host.MemoryAvailableBytes)
		}
	})
}
