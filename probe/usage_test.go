package probe

import (
	"bytes"
	"encoding/json"
	"testing"
	"time"
)

func wantJSON(t *testing.T, value any, want string) {
	t.Helper()
	got, err := json.Marshal(value)
	if err != nil {
		t.Fatal(err)
	}
	var compact bytes.Buffer
	if err := json.Compact(&compact, []byte(want)); err != nil {
		t.Fatal(err)
	}
	if string(got) != compact.String() {
		t.Errorf("got  %s\nwant %s", got, &compact)
	}
}

func nobody(int) bool { return false }

func TestMeansAreWeightedByTimeAndSkipGaps(t *testing.T) {
	busy := func(percent float64) reading { return reading{GPU: GPU{Utilization: &percent}} }
	accumulator := newAccumulator("GPU-a", nobody, busy(5))
	accumulator.add(3*time.Second, busy(100))
	accumulator.add(9*time.Second, reading{})
	accumulator.add(10*time.Second, busy(20))
	wantJSON(t, accumulator.usage().MeanUtilization, `80`)
}

func TestEnergyNeedsACounterThatAdvanced(t *testing.T) {
	counter := func(millijoules uint64) reading { return reading{energyMillijoules: &millijoules} }
	for name, c := range map[string]struct {
		first, last reading
		want        string
	}{
		"advanced":    {counter(1000), counter(3500), `2.5`},
		"stood still": {counter(1000), counter(1000), `null`},
		"reset":       {counter(1000), counter(10), `null`},
		"no start":    {reading{}, counter(3500), `null`},
		"no end":      {counter(1000), reading{}, `null`},
	} {
		t.Run(name, func(t *testing.T) {
			accumulator := newAccumulator("GPU-a", nobody, c.first)
			accumulator.add(time.Second, counter(2000))
			accumulator.add(2*time.Second, c.last)
			wantJSON(t, accumulator.usage().EnergyJoules, c.want)
		})
	}
}

func TestOwnProcessesAreNotCountedAsOthers(t *testing.T) {
	server := reading{GPU: GPU{Processes: []Process{{PID: 4242, MemoryBytes: new(uint64(900))}}}}

	inContainer := newAccumulator("GPU-a", nobody, reading{})
	inContainer.add(time.Second, server)
	wantJSON(t, inContainer.usage(), `{"uuid":"GPU-a","unattributed_peak_memory_bytes":900}`)

	alive := true
	exiting := newAccumulator("GPU-a", func(int) bool { return alive }, server)
	alive = false
	exiting.add(time.Second, server)
	wantJSON(t, exiting.usage(), `{"uuid":"GPU-a"}`)
}

func TestWatchWithoutGPUs(t *testing.T) {
	r := &Reader{}
	wantJSON(t, r.Watch(nil, 0, nil).Stop(), `[]`)
	wantJSON(t, r.Watch([]string{"GPU-gone"}, 0, nil).Stop(), `[{"uuid":"GPU-gone"}]`)
}
