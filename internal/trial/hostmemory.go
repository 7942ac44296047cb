package trial

import (
	"context"
	"sync"
	"time"

	"autotune/probe"
)

// whileHostHasMemory returns a context that ends when under a twentieth of the host's memory is left. Where that is
// the GPU's memory too, running out freezes the host instead of failing the server.
func whileHostHasMemory(ctx context.Context, read func(context.Context) probe.Host) (_ context.Context, stop func()) {
	const poll = 100 * time.Millisecond
	ctx, cancel := context.WithCancel(ctx)
	var watching sync.WaitGroup
	watching.Go(func() {
		defer cancel()
		for host := read(ctx); ctx.Err() == nil && host.MemoryAvailableBytes >= host.MemoryTotalBytes/20; host = read(ctx) {
			select {
			case <-ctx.Done():
			case <-time.After(poll):
			}
		}
	})
	return ctx, func() {
		cancel()
		watching.Wait()
	}
}
