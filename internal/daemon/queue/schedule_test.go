package queue

import (
	"slices"
	"strconv"
	"testing"
	"time"

	"pgregory.net/rapid"

	_ "autotune/internal/seeded"
)

// Studies arrive and end in any order. None may share a resource or overtake one that it conflicts with, and none may wait for nothing.
func TestStartsAreExclusiveInOrderAndLeaveNothingIdle(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var entries []*entry
		conflict := func(a, b *entry) bool {
			return a != b && slices.ContainsFunc(a.Resources, func(resource string) bool { return slices.Contains(b.Resources, resource) })
		}
		t.Repeat(map[string]func(*rapid.T){
			"submit": func(t *rapid.T) {
				resources := rapid.SliceOfDistinct(rapid.SampledFrom([]string{"a", "b", "c", "d"}), rapid.ID).Draw(t, "resources")
				entries = append(entries, &entry{storedStudy: storedStudy{Study: Study{ID: strconv.Itoa(len(entries)), State: Queued, Resources: resources}}})
			},
			"end": func(t *rapid.T) {
				if len(entries) > 0 {
					e := rapid.SampledFrom(entries).Draw(t, "study")
					e.State, e.run = Cancelled, nil
				}
			},
			"": func(t *rapid.T) {
				for _, d := range decide(entries, nil, 0, time.Now()) {
					ahead := entries[:slices.Index(entries, d.entry)]
					blocked := slices.ContainsFunc(entries, func(e *entry) bool { return e.run != nil && conflict(e, d.entry) }) ||
						slices.ContainsFunc(ahead, func(e *entry) bool { return e.State == Queued && conflict(e, d.entry) })
					if blocked != (d.wait != "") {
						t.Fatalf("study %s: %q", d.ID, d.wait)
					}
					if !blocked {
						d.State, d.run = Running, &run{}
					}
				}
			},
		})
	})
}
