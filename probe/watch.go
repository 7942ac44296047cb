package probe

import (
	"sync"
	"time"
)

const defaultInterval = 500 * time.Millisecond

// Watch samples some GPUs in the background. It is safe for concurrent use.
type Watch struct {
	reader   *Reader
	began    time.Time
	stop     chan struct{}
	stopOnce sync.Once
	sampler  sync.WaitGroup

	mu           sync.Mutex
	accumulators []*accumulator
	stopped      bool
}

// Watch samples the GPUs or MIG instances with these UUIDs at once, and then at
// every interval (half a second if it is not positive) until Stop.
//
// Begin it before launching the program to be measured: what is on a GPU by then
// counts as another process. ours, which may be nil, recognises that program's
// processes; it is called from other goroutines, one call at a time.
func (r *Reader) Watch(uuids []string, interval time.Duration, ours func(pid int) bool) *Watch {
	w := &Watch{reader: r, began: time.Now(), stop: make(chan struct{})}
	if ours == nil {
		ours = func(int) bool { return false }
	}
	if interval <= 0 {
		interval = defaultInterval
	}
	for _, uuid := range uuids {
		w.accumulators = append(w.accumulators, newAccumulator(uuid, ours, r.read(uuid)))
	}
	if len(uuids) > 0 {
		w.sampler.Go(func() { w.sampleEvery(interval) })
	}
	return w
}

// Mark says that the measurement begins. Means, energy and throttling count from
// the last Mark, or from the start without one; peaks and the timeline cover the whole watch.
func (w *Watch) Mark() {
	w.sample((*accumulator).mark)
}

// Stop takes a last sample and returns one Usage for each UUID, in the order
// given. The slice is never nil. A second call returns the same figures.
func (w *Watch) Stop() []Usage {
	w.stopOnce.Do(func() {
		close(w.stop)
		w.sampler.Wait()
		w.sample((*accumulator).add)
	})
	w.mu.Lock()
	defer w.mu.Unlock()
	w.stopped = true
	usages := make([]Usage, 0, len(w.accumulators))
	for _, t := range w.accumulators {
		usages = append(usages, t.usage())
	}
	return usages
}

func (w *Watch) sampleEvery(interval time.Duration) {
	tick := time.Tick(interval)
	for {
		select {
		case <-w.stop:
			return
		case <-tick:
			w.sample((*accumulator).add)
		}
	}
}

func (w *Watch) sample(record func(*accumulator, time.Duration, reading)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.stopped {
		return
	}
	for _, t := range w.accumulators {
		record(t, time.Since(w.began), w.reader.read(t.uuid))
	}
}
