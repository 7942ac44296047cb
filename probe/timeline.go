package probe

import "slices"

// maxSamples is enough for a chart, and small enough to store with every trial.
const maxSamples = 128

// timeline keeps every 2^halvings-th sample, and the newest.
type timeline struct {
	kept     []Sample
	newest   *Sample // nil when it is the last of kept
	seen     int
	halvings int
}

func (t *timeline) add(s Sample) {
	due := t.seen%(1<<t.halvings) == 0
	t.seen++
	t.newest = &s
	if !due {
		return
	}
	t.kept = append(t.kept, s)
	if len(t.kept) < maxSamples {
		t.newest = nil
		return
	}
	for i := range maxSamples / 2 {
		t.kept[i] = t.kept[2*i]
	}
	t.kept = t.kept[:maxSamples/2]
	t.halvings++
}

func (t *timeline) samples() []Sample {
	samples := slices.Clone(t.kept)
	if t.newest != nil {
		samples = append(samples, *t.newest)
	}
	return samples
}
