//go:build linux && cgo

package probe

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"autotune/internal/nvmlstub"
)

const childVariable = "PROBE_TEST_CHILD"

// inChild reruns the test in a process that finds a stub driver as it would a real
// one. It reports whether this is that process, where the test's body belongs.
func inChild(t *testing.T, symbols ...string) bool {
	t.Helper()
	if os.Getenv(childVariable) != "" {
		return true
	}
	rerun(t, nvmlstub.Build(t, symbols...))
	return false
}

func rerun(t *testing.T, libDir string) {
	t.Helper()
	child := exec.Command(os.Args[0], "-test.v", "-test.timeout=2m", "-test.run=^"+strings.ReplaceAll(t.Name(), "/", "$/^")+"$")
	child.Env = append(os.Environ(), childVariable+"=1")
	child.Env = append(child.Env, nvmlstub.Env(libDir, filepath.Join(t.TempDir(), "state"))...)
	output, err := child.CombinedOutput()
	if err != nil || !strings.Contains(string(output), "--- PASS: "+t.Name()+" ") {
		t.Fatalf("under the stub driver: %v\n%s", err, output)
	}
}

func setState(t *testing.T, state nvmlstub.State) {
	t.Helper()
	if err := nvmlstub.Write(os.Getenv(nvmlstub.StateVariable), state); err != nil {
		t.Fatal(err)
	}
}

func setGPUs(t *testing.T, gpus ...nvmlstub.GPU) {
	t.Helper()
	setState(t, nvmlstub.State{DriverVersion: "580.65", GPUs: gpus})
}

func open(t *testing.T) *Reader {
	r := Open()
	t.Cleanup(r.Close)
	return r
}

func busyGPU() nvmlstub.GPU {
	return nvmlstub.GPU{
		UUID: "GPU-a", Name: "Stub H100", CapabilityMajor: 9,
		MemoryTotalBytes: 8000, MemoryUsedBytes: 3000, MemoryReservedBytes: 500,
		Utilization: 73, PowerMilliwatts: 250500, EnergyMillijoules: 1000,
		ThrottleBits: 1 | 4 | 64, // idle, power cap, hardware thermal
		Processes:    []nvmlstub.Process{{PID: 7, MemoryBytes: 2000}, {PID: 8, MemoryBytes: nvmlstub.NotAvailable}},
	}
}

func TestDrivers(t *testing.T) {
	changed := func(change func(*nvmlstub.GPU)) []nvmlstub.GPU {
		gpu := busyGPU()
		change(&gpu)
		return []nvmlstub.GPU{gpu}
	}
	one := []nvmlstub.GPU{busyGPU()}
	const processes = `"processes":[{"pid":7,"memory_bytes":2000},{"pid":8}]`
	const minimal = `"name":"Stub H100","memory_total_bytes":8000,"memory_used_bytes":3500,"utilization":73`
	for name, c := range map[string]struct {
		symbols               []string
		state                 nvmlstub.State
		gpus, notice, version string
	}{
		"full": {
			state: nvmlstub.State{DriverVersion: "580.65", GPUs: one}, version: "580.65",
			gpus: `[{"index":0,"uuid":"GPU-a","name":"Stub H100","compute_capability":"9.0","memory_total_bytes":8000,
				"memory_used_bytes":3000,"utilization":73,"power_watts":250.5,"throttling":["power-cap","thermal"],` + processes + `}]`,
		},
		"old": {
			symbols: nvmlstub.Old, state: nvmlstub.State{DriverVersion: "384.81", GPUs: one}, version: "384.81",
			gpus:   `[{"index":0,"uuid":"GPU-a",` + minimal + `,"power_watts":250.5,"throttling":["power-cap","thermal"],` + processes + `}]`,
			notice: "too old to report energy",
		},
		"minimal": {
			symbols: nvmlstub.Minimal, state: nvmlstub.State{GPUs: one},
			gpus: `[{"index":0,"uuid":"GPU-a",` + minimal + `}]`, notice: "energy, power, processes, throttling",
		},
		"identity-alone": {
			symbols: []string{"nvmlInit_v2", "nvmlDeviceGetCount_v2", "nvmlDeviceGetHandleByIndex_v2", "nvmlDeviceGetUUID"},
			state:   nvmlstub.State{GPUs: one}, gpus: `[{"index":0,"uuid":"GPU-a"}]`, notice: "memory",
		},
		"no-init":     {symbols: nvmlstub.Minimal[1:], state: nvmlstub.State{GPUs: one}, gpus: `[]`, notice: "lacks the functions"},
		"init-alone":  {symbols: nvmlstub.Minimal[:1], state: nvmlstub.State{GPUs: one}, gpus: `[]`, notice: "lacks the functions"},
		"not-loaded":  {state: nvmlstub.State{InitError: 9, GPUs: one}, gpus: `[]`, notice: "kernel driver is not loaded"},
		"mismatch":    {state: nvmlstub.State{InitError: 18, GPUs: one}, gpus: `[]`, notice: "reboot"},
		"other-error": {state: nvmlstub.State{InitError: 999}, gpus: `[]`, notice: "Stub Failure (NVML error 999)"},
		"error-without-words": {
			symbols: nvmlstub.Minimal, state: nvmlstub.State{InitError: 999}, gpus: `[]`, notice: "start: NVML error 999",
		},
		"no-gpu": {gpus: `[]`, notice: "sees no GPU"},
		"unified-memory": {
			state: nvmlstub.State{GPUs: changed(func(g *nvmlstub.GPU) {
				g.Unsupported = []string{"name", "capability", "memory", "utilization", "throttling", "processes"}
			})},
			gpus: `[{"index":0,"uuid":"GPU-a","power_watts":250.5}]`, notice: "GPU 0 does not report its memory",
		},
		"idle-is-a-true-zero": {
			state: nvmlstub.State{GPUs: []nvmlstub.GPU{{UUID: "GPU-a", MemoryTotalBytes: 8000, Unsupported: []string{"capability", "power"}}}},
			gpus:  `[{"index":0,"uuid":"GPU-a","memory_total_bytes":8000,"memory_used_bytes":0,"utilization":0}]`,
		},
		"one-forbidden": {
			symbols: nvmlstub.Minimal, state: nvmlstub.State{GPUs: []nvmlstub.GPU{{HandleError: 4}, busyGPU()}},
			gpus: `[{"index":1,"uuid":"GPU-a",` + minimal + `}]`, notice: "GPU 0 cannot be read: permission denied",
		},
	} {
		t.Run(name, func(t *testing.T) {
			if !inChild(t, c.symbols...) {
				return
			}
			setState(t, c.state)
			r := open(t)
			wantJSON(t, r.GPUs(), c.gpus)
			if got := r.Notice(); !strings.Contains(got, c.notice) || (got == "") != (c.notice == "") {
				t.Errorf("notice %q, want %q in it", got, c.notice)
			}
			if got := r.DriverVersion(); got != c.version {
				t.Errorf("driver version %q, want %q", got, c.version)
			}
		})
	}
}

func TestNoDriver(t *testing.T) {
	if _, err := loadLibrary(); err == nil {
		t.Skip("this machine has an NVIDIA driver")
	}
	r := open(t)
	if !strings.Contains(r.Notice(), "no NVIDIA driver was found") {
		t.Errorf("notice %q", r.Notice())
	}
	wantJSON(t, r.GPUs(), `[]`)
}

func TestDamagedLibrary(t *testing.T) {
	if os.Getenv(childVariable) == "" {
		dir := t.TempDir()
		if err := os.WriteFile(filepath.Join(dir, libraryName), nil, 0o644); err != nil {
			t.Fatal(err)
		}
		rerun(t, dir)
		return
	}
	if notice := open(t).Notice(); !strings.Contains(notice, "does not load") {
		t.Errorf("notice %q", notice)
	}
}

func TestReadersCloseIndependently(t *testing.T) {
	if !inChild(t) {
		return
	}
	setGPUs(t, busyGPU())
	first, second := Open(), Open()
	first.Close()
	first.Close()
	wantJSON(t, first.GPUs(), `[]`)
	wantJSON(t, second.GPUs()[0].Utilization, `73`)
	second.Close()
	wantJSON(t, open(t).GPUs()[0].Utilization, `73`)
}

func TestMIGInstanceIsWatchedByItsOwnUUID(t *testing.T) {
	if !inChild(t) {
		return
	}
	parent := busyGPU()
	parent.MIGInstances = []nvmlstub.GPU{
		{UUID: "MIG-1", MemoryUsedBytes: 100, Unsupported: []string{"utilization"}},
		{UUID: "MIG-2", MemoryUsedBytes: 200, Unsupported: []string{"utilization"}},
	}
	setGPUs(t, parent)
	r := open(t)
	instance := Visible(r.GPUs(), "MIG-2", true)[0]
	usage := r.Watch([]string{instance.UUID}, time.Hour, nil).Stop()[0]
	wantJSON(t, []any{usage.UUID, usage.PeakMemoryBytes, usage.MeanUtilization}, `["MIG-2",200,null]`)
}

func TestWatchMeasuresFromTheMark(t *testing.T) {
	if !inChild(t) {
		return
	}
	gpu, unwatched := busyGPU(), nvmlstub.GPU{UUID: "GPU-b", MemoryUsedBytes: 9999}
	setGPUs(t, unwatched, gpu)
	w := open(t).Watch([]string{"GPU-a"}, time.Hour, func(pid int) bool { return pid == 20 })

	gpu.MemoryUsedBytes, gpu.EnergyMillijoules = 7000, 5000
	gpu.Processes = append(gpu.Processes, nvmlstub.Process{PID: 20, MemoryBytes: 3000}, nvmlstub.Process{PID: 21, MemoryBytes: 1000})
	setGPUs(t, unwatched, gpu)
	w.Mark()

	gpu.MemoryUsedBytes, gpu.EnergyMillijoules = 6000, 17500
	gpu.Utilization, gpu.PowerMilliwatts, gpu.ThrottleBits = 90, 300000, 128
	setGPUs(t, unwatched, gpu)
	usages := w.Stop()

	const want = `[{"uuid":"GPU-a","peak_memory_bytes":7000,"mean_utilization":90,"mean_power_watts":300,"energy_joules":12.5,
		"throttling":["power-brake"],"others_peak_memory_bytes":2000,"unattributed_peak_memory_bytes":1000}]`
	if n := len(usages[0].Timeline); n != 3 {
		t.Errorf("%d samples, want those of Watch, Mark and Stop", n)
	}
	usages[0].Timeline = nil
	wantJSON(t, usages, want)

	w.Mark()
	usages = w.Stop()
	usages[0].Timeline = nil
	wantJSON(t, usages, want)
}

func TestWatchSeesAPassingPeak(t *testing.T) {
	if !inChild(t) {
		return
	}
	setGPUs(t, busyGPU())
	// Memory is read before processes, so only the second sighting is surely of a sample with the peak.
	sightings, sampled := 0, make(chan struct{})
	w := open(t).Watch([]string{"GPU-a"}, time.Millisecond, func(pid int) bool {
		if pid == 99 {
			if sightings++; sightings == 2 {
				close(sampled)
			}
		}
		return false
	})
	peak := busyGPU()
	peak.MemoryUsedBytes, peak.Processes = 7400, []nvmlstub.Process{{PID: 99}}
	setGPUs(t, peak)
	<-sampled
	setGPUs(t, busyGPU())
	wantJSON(t, w.Stop()[0].PeakMemoryBytes, `7400`)
}

func TestWaitFreeNamesTheHolder(t *testing.T) {
	if !inChild(t) {
		return
	}
	gpus := []nvmlstub.GPU{{UUID: "GPU-a", MemoryUsedBytes: 1 << 30}, {UUID: "GPU-b", MemoryUsedBytes: 1 << 30}}
	setGPUs(t, gpus...)
	r := open(t)
	before := r.GPUs()
	ended, cancel := context.WithCancel(t.Context())
	cancel()

	gpus[0].MemoryUsedBytes += 10 << 20
	gpus[1].MemoryUsedBytes += 20 << 30
	setGPUs(t, gpus...)
	err := r.WaitFree(ended, before)
	if !errors.Is(err, context.Canceled) || !strings.HasPrefix(err.Error(), "GPU 1 (GPU-b) still holds 20 GiB") {
		t.Errorf("with memory held: %v", err)
	}
	if err := r.WaitFree(ended, before[:1]); err != nil {
		t.Errorf("with only jitter: %v", err)
	}
}

func TestMemoryThatNoProcessHoldsIsFreeOnANUMANode(t *testing.T) {
	if !inChild(t) {
		return
	}
	gh200 := nvmlstub.GPU{UUID: "GPU-a", MemoryTotalBytes: 96 << 30, MemoryUsedBytes: 80 << 30, IsNUMANode: true}
	held, unlisted, h100 := gh200, gh200, gh200
	held.Processes, unlisted.Unsupported, h100.IsNUMANode = []nvmlstub.Process{{PID: 7, MemoryBytes: 2 << 30}}, []string{"processes"}, false
	setGPUs(t, gh200, held, unlisted, h100)
	gpus := open(t).GPUs()
	for i, want := range []uint64{0, 2 << 30, 80 << 30, 80 << 30} {
		if got := *gpus[i].MemoryUsedBytes; got != want {
			t.Errorf("GPU %d has %d bytes in use, want %d", i, got, want)
		}
	}
}
