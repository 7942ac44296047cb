package daemon

import (
	"runtime"
	"runtime/debug"
	"sync/atomic"
	"time"
)

const releaseDelay = 2 * time.Second

// memoryReleaser returns memory to the system soon after a request. Go would keep for minutes what a long study took to read.
type memoryReleaser struct{ scheduled atomic.Bool }

// schedule does not postpone a pending release, or a page that polls every second would prevent it.
func (m *memoryReleaser) schedule() {
	if m.scheduled.Swap(true) {
		return
	}
	time.AfterFunc(releaseDelay, func() {
		m.scheduled.Store(false)
		runtime.GC() // pooled buffers outlast one collection
		debug.FreeOSMemory()
	})
}

// limitHeap keeps the heap's peak low, as the runtime's own tables never shrink from it. The daemon has CPU time to spare.
func limitHeap() {
	const gcPercent = 30
	runtime.MemProfileRate = 0
	debug.SetGCPercent(gcPercent)
}
