package queue

import (
	"slices"
	"strconv"
	"testing"
	"time"

	"pgregory.net/rapid"

	_ "autotune/internal/seeded"
	"autotune/probe"
)

// Studies arrive and end in any order. None may share a claim or overtake a rival, and none may wait for nothing.
func TestTurnsAreExclusiveInOrderAndLeaveNothingIdle(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var entries []*entry
		rivals := func(a, b *entry) bool {
			return a != b && slices.ContainsFunc(a.Claims, func(claim string) bool { return slices.Contains(b.Claims, claim) })
		}
		t.Repeat(map[string]func(*rapid.T){
			"submit": func(t *rapid.T) {
				claims := rapid.SliceOfDistinct(rapid.SampledFrom([]string{"a", "b", "c", "d"}), rapid.ID).Draw(t, "claims")
				entries = append(entries, &entry{storedStudy: storedStudy{Study: Study{ID: strconv.Itoa(len(entries)), State: Queued, Claims: claims}}})
			},
			"end": func(t *rapid.T) {
				if len(entries) > 0 {
					e := rapid.SampledFrom(entries).Draw(t, "study")
					e.State, e.run = Cancelled, nil
				}
			},
			"": func(t *rapid.T) {
				for _, turn := range turns(entries, nil, 0, time.Now()) {
					ahead := entries[:slices.Index(entries, turn.entry)]
					blocked := slices.ContainsFunc(entries, func(e *entry) bool { return e.run != nil && rivals(e, turn.entry) }) ||
						slices.ContainsFunc(ahead, func(e *entry) bool { return e.State == Queued && rivals(e, turn.entry) })
					if blocked != (turn.wait != "") {
						t.Fatalf("study %s: %q", turn.ID, turn.wait)
					}
					if !blocked {
						turn.State, turn.run = Running, &run{}
					}
				}
			},
		})
	})
}

func TestStrangers(t *testing.T) {
	const tolerance = 1 << 30
	small, large, process := new(uint64(tolerance)), new(uint64(2*tolerance)), []probe.Process{{PID: 7}}
	for _, c := range []struct {
		gpu  probe.GPU
		want string
	}{
		{probe.GPU{}, ""},
		{probe.GPU{MemoryUsedBytes: small, Processes: process, Utilization: new(0.0)}, ""},
		{probe.GPU{MemoryUsedBytes: small, Utilization: new(90.0)}, ""}, // the reading lags behind our own server
		{probe.GPU{MemoryUsedBytes: small, Processes: process, Utilization: new(90.0)}, "process 7 computes on GPU 0"},
		{probe.GPU{Processes: process}, "process 7 computes on GPU 0"},
		{probe.GPU{MemoryUsedBytes: large}, "others hold 2.0 GiB of GPU 0"},
		{probe.GPU{UUID: "whole", MIGInstances: []probe.GPU{{MemoryUsedBytes: large}}}, "others hold 2.0 GiB of GPU 0"},
	} {
		if got := strangers([]probe.GPU{c.gpu}, tolerance)[""]; got != c.want {
			t.Errorf("%+v: %q", c.gpu, got)
		}
	}
}
