package daemon

import (
	"runtime"
	"runtime/debug"
	"sync/atomic"
	"time"
)

const janitorDelay = 2 * time.Second

// janitor hands memory back soon after a request. Go would keep for minutes what a long study took to read.
type janitor struct{ called atomic.Bool }

// call does not put off a visit that is due, or a page that asks every second would keep it away.
func (j *janitor) call() {
	if j.called.Swap(true) {
		return
	}
	time.AfterFunc(janitorDelay, func() {
		j.called.Store(false)
		runtime.GC() // pooled buffers outlast one collection
		debug.FreeOSMemory()
	})
}

// beFrugal keeps the heap's peak low, as the runtime's own tables never shrink from it. The daemon has time to spare.
func beFrugal() {
	const gcPercent = 30
	runtime.MemProfileRate = 0
	debug.SetGCPercent(gcPercent)
}
