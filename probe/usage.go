package probe

import (
	"slices"
	"time"

	"autotune/internal/timeline"
)

// Usage is what a Watch saw of one GPU. The figures are the whole GPU's, other processes included.
type Usage struct {
	UUID            string  `json:"uuid"`
	PeakMemoryBytes *uint64 `json:"peak_memory_bytes,omitempty"`

	// MeanUtilization is in percent. Both means are weighted by time.
	MeanUtilization *float64 `json:"mean_utilization,omitempty"`
	MeanPowerWatts  *float64 `json:"mean_power_watts,omitempty"`
	// EnergyJoules comes from the GPU's own counter, not from the samples.
	EnergyJoules *float64 `json:"energy_joules,omitempty"`
	// Throttling holds every reason seen, named as in GPU.
	Throttling []string `json:"throttling,omitempty"`

	// OthersPeakMemoryBytes is the most held by processes that were there when
	// the watch began and are not ours.
	OthersPeakMemoryBytes *uint64 `json:"others_peak_memory_bytes,omitempty"`
	// UnattributedPeakMemoryBytes is the most held by unrecognised processes that
	// came later. They may be ours: in a container, NVML gives the host's pids.
	UnattributedPeakMemoryBytes *uint64 `json:"unattributed_peak_memory_bytes,omitempty"`

	// Timeline spans the whole watch in a bounded number of samples.
	Timeline []Sample `json:"timeline,omitempty"`
}

// Sample is one point of a timeline.
type Sample struct {
	// Seconds counts from the start of the watch.
	Seconds         float64  `json:"seconds"`
	MemoryUsedBytes *uint64  `json:"memory_used_bytes,omitempty"`
	Utilization     *float64 `json:"utilization,omitempty"`
	PowerWatts      *float64 `json:"power_watts,omitempty"`
}

// accumulator folds one GPU's readings into a Usage. The caller supplies the times.
type accumulator struct {
	uuid           string
	peakMemory     *uint64
	otherProcesses otherProcesses
	timeline       timeline.Timeline[Sample]
	lastAt         time.Duration
	window         window
}

// window holds the figures that a mark starts afresh.
type window struct {
	utilization, power      mean
	firstEnergy, lastEnergy *uint64
	throttling              []string
}

func newAccumulator(uuid string, ours func(pid int) bool, first reading) *accumulator {
	t := &accumulator{uuid: uuid, otherProcesses: otherProcesses{ours: ours, recognised: map[int]bool{}, earlier: map[int]bool{}}}
	for _, p := range first.Processes {
		t.otherProcesses.earlier[p.PID] = true
	}
	t.mark(0, first)
	return t
}

// mark opens a new window. NVML's rates describe the moments before a reading,
// so this one gives the window nothing but its energy baseline.
func (t *accumulator) mark(at time.Duration, r reading) {
	t.add(at, r)
	t.window = window{firstEnergy: r.energyMillijoules}
}

func (t *accumulator) add(at time.Duration, r reading) {
	t.peakMemory = larger(t.peakMemory, r.MemoryUsedBytes)
	t.otherProcesses.add(r.Processes)
	if r.MemoryUsedBytes != nil || r.Utilization != nil || r.PowerWatts != nil {
		t.timeline.Add(Sample{
			Seconds:         at.Round(time.Millisecond).Seconds(),
			MemoryUsedBytes: r.MemoryUsedBytes,
			Utilization:     r.Utilization,
			PowerWatts:      r.PowerWatts,
		})
	}
	t.window.add(at-t.lastAt, r)
	t.lastAt = at
}

func (t *accumulator) usage() Usage {
	return Usage{
		UUID:                        t.uuid,
		PeakMemoryBytes:             t.peakMemory,
		MeanUtilization:             t.window.utilization.result(),
		MeanPowerWatts:              t.window.power.result(),
		EnergyJoules:                t.window.joules(),
		Throttling:                  slices.Clone(t.window.throttling),
		OthersPeakMemoryBytes:       t.otherProcesses.othersPeak,
		UnattributedPeakMemoryBytes: t.otherProcesses.unattributedPeak,
		Timeline:                    t.timeline.Samples(),
	}
}

func (w *window) add(span time.Duration, r reading) {
	w.utilization.add(r.Utilization, span)
	w.power.add(r.PowerWatts, span)
	w.lastEnergy = r.energyMillijoules
	for _, reason := range r.Throttling {
		if !slices.Contains(w.throttling, reason) {
			w.throttling = append(w.throttling, reason)
		}
	}
}

// joules needs both ends of the window. A counter that stood still or was reset measured nothing.
func (w *window) joules() *float64 {
	if w.firstEnergy == nil || w.lastEnergy == nil || *w.lastEnergy <= *w.firstEnergy {
		return nil
	}
	return new(float64(*w.lastEnergy-*w.firstEnergy) / 1000)
}

// mean is weighted by time, and updated in the form that keeps a constant exact.
type mean struct {
	value float64
	span  time.Duration
}

func (m *mean) add(value *float64, span time.Duration) {
	if value == nil || span <= 0 {
		return
	}
	m.span += span
	m.value += (*value - m.value) * (float64(span) / float64(m.span))
}

func (m *mean) result() *float64 {
	if m.span == 0 {
		return nil
	}
	return new(m.value)
}

func larger(a, b *uint64) *uint64 {
	if a == nil || b != nil && *b > *a {
		return b
	}
	return a
}

// otherProcesses tracks the GPU memory held by processes that are not known to be ours.
type otherProcesses struct {
	ours func(pid int) bool
	// recognised outlasts ours, because NVML still lists a process that is exiting.
	recognised map[int]bool
	earlier    map[int]bool

	othersPeak, unattributedPeak *uint64
}

func (t *otherProcesses) add(processes []Process) {
	var others, unattributed *uint64
	for _, p := range processes {
		switch {
		case t.recognised[p.PID] || t.ours(p.PID):
			t.recognised[p.PID] = true
		case t.earlier[p.PID]:
			others = sum(others, p.MemoryBytes)
		default:
			unattributed = sum(unattributed, p.MemoryBytes)
		}
	}
	t.othersPeak = larger(t.othersPeak, others)
	t.unattributedPeak = larger(t.unattributedPeak, unattributed)
}

func sum(a, b *uint64) *uint64 {
	switch {
	case a == nil:
		return b
	case b == nil:
		return a
	}
	return new(*a + *b)
}
