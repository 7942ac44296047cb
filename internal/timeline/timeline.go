// Package timeline keeps a bounded, evenly spaced subset of a series of samples.
// It assumes that they arrive at a steady rate.
package timeline

import "slices"

// MaxSamples is enough for a chart, and small enough to store with every trial.
const MaxSamples = 128

// Timeline keeps every 2^n-th sample, and the newest. The zero value is empty and ready to use.
type Timeline[T any] struct {
	kept     []T
	newest   *T // nil when it is the last of kept
	seen     int
	halvings int
}

// Add appends a sample, and drops every second one when the timeline is full.
func (t *Timeline[T]) Add(sample T) {
	due := t.seen%(1<<t.halvings) == 0
	t.seen++
	t.newest = &sample
	if !due {
		return
	}
	t.kept = append(t.kept, sample)
	if len(t.kept) < MaxSamples {
		t.newest = nil
		return
	}
	for i := range MaxSamples / 2 {
		t.kept[i] = t.kept[2*i]
	}
	t.kept = t.kept[:MaxSamples/2]
	t.halvings++
}

// Samples returns at most MaxSamples, in order, from the first to the newest.
func (t *Timeline[T]) Samples() []T {
	samples := slices.Clone(t.kept)
	if t.newest != nil {
		samples = append(samples, *t.newest)
	}
	return samples
}
