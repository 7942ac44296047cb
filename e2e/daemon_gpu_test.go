//go:build linux && cgo

package e2e

import (
	"slices"
	"strings"
	"testing"
	"time"

	"autotune/internal/nvmlstub"
)

func idleGPUs() nvmlstub.State {
	state := twoGPUs(0, 0)
	state.GPUs[0].MemoryUsedBytes, state.GPUs[0].Utilization = 0, 0
	return state
}

func withOtherProcess() *nvmlstub.State {
	state := idleGPUs()
	state.GPUs[0].Utilization, state.GPUs[0].Processes = 90, []nvmlstub.Process{{PID: 4242, MemoryBytes: 1 << 20}}
	return &state
}

func TestDaemonSharesGPUsInOrder(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	check(t, nvmlstub.Write(u.withGPUs(), idleGPUs()))
	d := u.serve()
	submit := func(space string, claims ...string) string {
		d.write("space.yaml", space)
		id := d.submit(1)
		if got := d.study(id).Claims; !slices.Equal(got, claims) {
			t.Errorf("%s\nclaims %v, want %v", space, got, claims)
		}
		return id
	}
	const parallel = "command: vllm serve model\nparams: {tensor-parallel-size: {values: [1, 2], default: 1}}" + quickLoad
	on := func(devices string) string { return "env: {CUDA_VISIBLE_DEVICES: '" + devices + "'}\n" + gatedSpace }
	first, second := submit(on("0"), "GPU-aaaa"), submit(on("1"), "GPU-bbbb")
	both := submit(parallel, "GPU-aaaa", "GPU-bbbb")
	last := submit(on("1"), "GPU-bbbb")
	d.awaitStudy(first, "running", "")
	d.awaitStudy(second, "running", "")
	d.awaitStudy(submit(on(""), "host"), "running", "")
	var machine struct{ GPUs []struct{ Study string } }
	if d.get("/api/v1/gpus", &machine); machine.GPUs[0].Study != first || machine.GPUs[1].Study != second {
		t.Errorf("%+v", machine)
	}
	expectContains(t, d.ask("GET", "/metrics", "").body, `autotune_studies{state="running"} 3`, `autotune_studies{state="queued"} 2`, `autotune_gpu_claimed{uuid="GPU-bbbb"} 1`)

	d.start("cancel", second).expect(0)
	d.awaitStudy(last, "queued", "study "+both+" is ahead in the queue for GPU 1")
	d.awaitStudy(both, "queued", "study "+first+" is using GPU 0")
	d.write("open", "")
	if d.awaitStudy(last, "finished", "").Started.Before(d.awaitStudy(both, "finished", "").Ended) || d.study(both).Started.Before(d.study(first).Ended) {
		t.Error("two studies had one GPU")
	}

	submit("constraints: [tensor_parallel_size < 2]\n"+parallel, "GPU-aaaa")
	submit(strings.Replace(parallel, "values: [1, 2]", "min: 1, max: 2", 1), "GPU-aaaa", "GPU-bbbb")
	submit("command: vllm serve model\nparams: {env.CUDA_VISIBLE_DEVICES: {values: ['0', '1'], default: '0'}}"+quickLoad, "GPU-aaaa", "GPU-bbbb")
}

func TestDaemonWaitsForOtherGPUProcesses(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	state := u.withGPUs()
	d := u.serve()
	d.write("space.yaml", seqsSpace)
	d.script(rule{Launch: 2, Busy: withOtherProcess(), Say: "torch.OutOfMemoryError: CUDA out of memory", Exit: 1})
	id := d.submit(3)
	d.awaitStudy(id, "queued", "other processes use 70 GiB of GPU 0")
	if len(d.launches()) > 0 {
		t.Error("a server started beside the other process")
	}

	check(t, nvmlstub.Write(state, idleGPUs()))
	d.awaitStudy(id, "queued", "process 4242 computes on GPU 0")
	if count := len(d.launches()); count != 2 {
		t.Errorf("%d launches, though another process came during the second", count)
	}

	// A reboot, after which the driver is loaded later than the daemon.
	d.kill()
	check(t, nvmlstub.Write(state, nvmlstub.State{InitError: 9}))
	d.restart()
	d.awaitStudy(id, "queued", "NVML does not show GPU-aaaa")
	check(t, nvmlstub.Write(state, idleGPUs()))
	if study := d.awaitStudy(id, "finished", ""); study.Progress.Ended != 3 {
		t.Errorf("%+v", study)
	}
	trials := d.trialsOf(id)
	if len(trials) != 4 || trials[1].State != "interrupted" || trials[2].State != "ok" || trials[2].Command != trials[1].Command {
		t.Fatalf("a crash that another process caused was blamed on the settings: %+v", trials)
	}
	expectContains(t, strings.Join(trials[1].Warnings, "\n"), "process 4242")
}

func TestStudyProgressesDespiteRepeatedInterference(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	state := u.withGPUs()
	check(t, nvmlstub.Write(state, idleGPUs()))
	d := u.serve()
	d.write("space.yaml", seqsSpace)
	d.script(rule{Busy: withOtherProcess()})
	id := d.submit(1)
	for launches := 1; launches <= 3; launches++ {
		await(t, "the baseline is launched", time.Minute, func() bool { return len(d.launches()) == launches })
		d.awaitStudy(id, "queued", "process 4242")
		check(t, nvmlstub.Write(state, idleGPUs()))
	}
	d.awaitStudy(id, "finished", "")
	trials := d.trialsOf(id)
	if len(trials) != 3 || trials[2].State != "ok" {
		t.Fatalf("%+v", trials)
	}
	expectContains(t, strings.Join(trials[2].Warnings, "\n"), "process 4242")
}
