//go:build linux && cgo

package e2e

import (
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"autotune/internal/nvmlstub"
)

func twoGPUs(secondUsed uint64, secondBusy int) nvmlstub.State {
	return nvmlstub.State{DriverVersion: "580.1", GPUs: []nvmlstub.GPU{
		{UUID: "GPU-aaaa", Name: "Stub", MemoryTotalBytes: 80 << 30, MemoryUsedBytes: 70 << 30, Utilization: 99},
		{UUID: "GPU-bbbb", Name: "Stub", MemoryTotalBytes: 80 << 30, MemoryUsedBytes: secondUsed, Utilization: secondBusy},
	}}
}

// withGPUs gives the user two GPUs, the first of them busy, and returns the file that holds its readings.
func (u *user) withGPUs() string {
	state := u.withStubDriver()
	check(u, nvmlstub.Write(state, twoGPUs(0, 0)))
	return state
}

func TestTrialReadsItsOwnGPUAndWaitsUntilItIsFree(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	state := u.withGPUs()
	idle := u.read("gpus.state")
	u.write("space.yaml", "env: {CUDA_VISIBLE_DEVICES: 1}\n"+seqsSpace)
	u.script(rule{Launch: 1, Busy: new(twoGPUs(40<<30, 60))})
	tuner := u.tune(2)
	u.awaitRequestIn(1)
	await(t, "the first server has gone", time.Minute, func() bool { return !slices.Contains(processesIn(u.dir), u.launches()[0].PID) })
	if trials := u.trials(); len(trials) != 1 || trials[0].State != "running" {
		t.Errorf("the study went on while the memory was held: %+v", trials)
	}
	check(t, nvmlstub.Write(state, twoGPUs(0, 0)))
	tuner.expect(0)

	gpus := u.trials()[0].GPUs
	if len(gpus) != 1 || gpus[0].UUID != "GPU-bbbb" || gpus[0].PeakMemoryBytes != 40<<30 || gpus[0].MeanUtilization != 60 {
		t.Errorf("the trial's GPUs are %+v", gpus)
	}
	if u.launches()[1].GPUState != idle {
		t.Error("the second server started on a GPU that was not free")
	}

	other := twoGPUs(0, 0)
	other.GPUs[1].Name = "Newer"
	check(t, nvmlstub.Write(state, other))
	u.tune(3).expect(2, "GPUs: was Stub (GPU-bbbb), is now Newer (GPU-bbbb)")
}

func TestTwoStudiesTakeTurnsOnAGPU(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.withGPUs()
	u.write("space.yaml", seqsSpace)
	u.script(rule{Launch: 1, HangAfter: -1})
	first := u.tune(1)
	u.awaitRequestIn(1)
	second := u.tune(1, "--study", "second")
	await(t, "the second study waits", time.Minute, func() bool { return strings.Contains(second.stderr.String(), "wait for a GPU") })
	first.signal(syscall.SIGKILL)
	first.wait()
	second.expect(0, "other processes are using this GPU")
	if left := u.launches()[1].Leftovers; len(left) > 0 {
		t.Errorf("the second study's server met %v", left)
	}
}

func TestProbe(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.withGPUs()
	var machine struct {
		GPUs []map[string]any
		Host map[string]any
	}
	u.start("probe", "--json").expect(0).decode(&machine)
	want := map[string]any{"index": 0.0, "uuid": "GPU-aaaa", "name": "Stub", "memory_total_bytes": float64(80 << 30), "memory_used_bytes": float64(70 << 30), "utilization": 99.0}
	for key, value := range want {
		if got := machine.GPUs[0][key]; got != value {
			t.Errorf("%s is %v, want %v", key, got, value)
		}
	}
	expectContains(t, u.start("probe").expect(0).stdout.String(), "GPU-bbbb", "70 GiB", "99%", "580.1")
}

func TestTokensPerJouleComesFromTheEnergyCounter(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.write("space.yaml", "env: {CUDA_VISIBLE_DEVICES: 1}\n"+seqsSpace)
	u.tune(1, "--objective", "tokens-per-joule").expect(2, "needs a GPU")

	u.withGPUs()
	after := twoGPUs(0, 0)
	after.GPUs[0].EnergyMillijoules, after.GPUs[1].EnergyMillijoules = 999_000, 8_000
	u.script(rule{Loaded: &after, LoadedAt: 3}) // after the two probes of length
	u.tune(1, "--objective", "tokens-per-joule").expect(0)
	if metrics := u.best().Metrics; metrics["tokens-per-joule"] != 4*4/8 || metrics["throughput-per-gpu"] != metrics["throughput"] {
		t.Errorf("metrics %v", metrics)
	}
}
