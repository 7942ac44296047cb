//go:build linux && cgo

package e2e

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"autotune/internal/nvmlstub"
)

// gpusNamed has the UUIDs GPU-0, GPU-1 and so on.
func gpusNamed(names ...string) (state nvmlstub.State) {
	for i, name := range names {
		state.GPUs = append(state.GPUs, nvmlstub.GPU{UUID: fmt.Sprint("GPU-", i), Name: name, MemoryTotalBytes: 80 << 30})
	}
	return state
}

func (u *user) withGPUCount(gpus int) (stateFile string) {
	stateFile = u.withGPUs()
	check(u, nvmlstub.Write(stateFile, gpusNamed(slices.Repeat([]string{"Stub"}, gpus)...)))
	return stateFile
}

func TestEachTrialHasItsOwnGPUAndPortAndTheUsersCache(t *testing.T) {
	t.Parallel()
	u := newGatedUser(t)
	u.withGPUCount(6)
	u.env = append(u.env, "CUDA_VISIBLE_DEVICES=5,4,3,2", "VLLM_CACHE_ROOT=/c")
	u.write("space.yaml", "env: {CUDA_VISIBLE_DEVICES: 0}\n"+gatedServerSpace)
	u.tune(2, "--gpus", "0,4").expect(2, "numbers from 0 to 3 within CUDA_VISIBLE_DEVICES=5,4,3,2")
	u.tune(2, "--gpus", "GPU-1").expect(2, "is not a GPU")
	tuner := u.tune(4, "--gpus", "0-1,GPU-2", "--confirm", "2")
	u.awaitMeasuring(4)
	u.openGate()
	expectContains(t, tuner.expect(0, "up to 3 trials at once", "GPU 5,4,2").stdout.String(), "CUDA_VISIBLE_DEVICES=0 vllm serve")

	devices, own := []string{}, map[string]bool{}
	for _, l := range u.launches()[1:4] {
		devices = append(devices, l.getenv("CUDA_VISIBLE_DEVICES"))
		own[flagOf(l.Args, "--port")], own[l.getenv("VLLM_CACHE_ROOT")+" "+l.getenv("TRITON_CACHE_DIR")] = true, true
	}
	if slices.Sort(devices); !slices.Equal(devices, []string{"GPU-2", "GPU-4", "GPU-5"}) || len(own) != 4 || !own["/c /c/triton_cache"] {
		t.Errorf("the servers saw %v, with the ports and caches %v", devices, own)
	}
	for _, trial := range u.expectMeasured(8, 0) {
		if len(trial.GPUs) != 1 || trial.GPUs[0].UUID != trial.Where.GPUs[0].UUID || trial.Phase == "confirm" && trial.GPUs[0].UUID != "GPU-5" {
			t.Errorf("%+v", trial)
		}
	}
}

func TestTensorParallelSizeIsTunedForThroughputPerGPU(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.withGPUCount(4)
	u.env = append(u.env, "SCRIPTED_VERSION=0.10.2") // it takes no UUIDs
	u.write("space.yaml", "command: vllm serve m -tp 4\nparams: {tensor-parallel-size: [1, 2, 4, 8], max-num-seqs: [8, 16]}"+quickLoad)
	u.script(rule{FirstTokenMS: 300})
	u.tune(20, "--gpus", "all", "--objective", "throughput-per-gpu", "--no-early-stop").expect(0, "it needs 8 GPUs, and sees 4", "exhausted")
	trials := u.trials()
	for _, trial := range trials {
		width := int(trial.Params["tensor-parallel-size"].(float64))
		if len(trial.GPUs) != width || trial.Metrics["throughput-per-gpu"] != trial.Metrics["throughput"]/float64(width) {
			t.Errorf("%+v", trial)
		}
		for _, other := range trials {
			if trial.overlaps(other) && slices.ContainsFunc(other.Where.GPUs, func(gpu struct{ UUID string }) bool { return slices.Contains(trial.Where.GPUs, gpu) }) {
				t.Errorf("trials %d and %d shared a GPU", trial.Number, other.Number)
			}
		}
	}
	for _, l := range u.launches() {
		width := must(strconv.Atoi(cmp.Or(flagOf(l.Args, "--tensor-parallel-size"), flagOf(l.Args, "-tp"))))
		aligned := map[int][]string{1: {"0", "1", "2", "3"}, 2: {"0,1", "2,3"}, 4: {"0,1,2,3"}}[width]
		if !slices.Contains(aligned, l.getenv("CUDA_VISIBLE_DEVICES")) || l.getenv("CUDA_DEVICE_ORDER") != "PCI_BUS_ID" {
			t.Errorf("%v saw the devices %q", l.Args, l.getenv("CUDA_VISIBLE_DEVICES"))
		}
	}
	if best := u.best(); len(trials) != 7 || best.Params["tensor-parallel-size"] != 1.0 {
		t.Errorf("after %d trials: %+v", len(trials), best)
	}
}

func TestMixedGPUModelsAreRefusedUnlessAskedFor(t *testing.T) {
	t.Parallel()
	u := newGatedUser(t)
	u.openGate()
	check(t, nvmlstub.Write(u.withGPUs(), gpusNamed("Old", "Old", "New")))
	u.tune(1).expect(0)
	u.tune(3, "--gpus", "all").expect(2, "Old (80 GiB) and New (80 GiB)", "--mixed-gpus")
	u.tune(3, "--gpus", "2").expect(2, "GPUs: was Old (GPU-0), is now New")
	u.tune(3, "--gpus", "0,1").expect(0)
	u.tune(6, "--gpus", "all", "--mixed-gpus").expect(0, "up to 3 trials")
	u.tune(7).expect(0)
}

func TestBusyGPUIsLeftOutOfAll(t *testing.T) {
	t.Parallel()
	u := newGatedUser(t)
	u.openGate()
	u.withGPUs()
	u.tune(3, "--gpus", "all").expect(0, "so it is skipped")
	for _, trial := range u.expectMeasured(3, 0) {
		if trial.GPUs[0].UUID != "GPU-bbbb" {
			t.Errorf("%+v", trial)
		}
	}
}

func TestBrokenGPUIsExcludedAndItsFailuresInvalidated(t *testing.T) {
	t.Parallel()
	u := newGatedUser(t)
	u.withGPUCount(2)
	script := "#!/bin/sh\ncase $CUDA_VISIBLE_DEVICES in GPU-1) echo 'RuntimeError: uncorrectable ECC error'; exit 1;; esac\nexec server \"$@\"\n"
	check(t, os.WriteFile(filepath.Join(u.dir, "serve"), []byte(script), 0o755))
	u.write("space.yaml", "command: ./serve --port {port}\nparams: {a: {min: 1, max: 1000, default: 1}}\n"+gatedMeasure)
	tuner := u.tune(7, "--gpus", "all")
	await(t, "the GPU is excluded", time.Minute, func() bool { return strings.Contains(tuner.stderr.String(), "a worker is excluded") })
	u.openGate()
	tuner.expect(0, "GPU 1", "ECC error")
	if trials := ended(u.trials()); len(trials) != 7 || slices.ContainsFunc(trials, func(t trialJSON) bool { return t.State != "ok" }) {
		t.Errorf("%+v", trials)
	}
}

func TestConfirmationWaitsForAnotherStudyOnTheHost(t *testing.T) {
	t.Parallel()
	u := newGatedUser(t)
	u.withGPUCount(2)
	u.write("free", "0")
	other := u.tune(1, "--gpus", "1", "--study", "other")
	u.awaitMeasuring(1)
	u.write("free", "100")
	tuner := u.tune(2, "--gpus", "0", "--confirm", "2")
	await(t, "the confirmation waits", time.Minute, func() bool {
		return strings.Contains(tuner.stderr.String(), "confirm 1, baseline: wait for another study")
	})
	if launches := len(u.launches()); launches != 3 {
		t.Errorf("%d launches", launches)
	}
	u.openGate()
	other.expect(0)
	tuner.expect(0)
}

func TestSlurmNodeWithOtherGPUsIsLeftOut(t *testing.T) {
	t.Parallel()
	u := newGatedUser(t)
	u.withSlurm()
	check(t, nvmlstub.Write(u.withGPUs(), gpusNamed("Old", "New")))
	// The nodes share one driver here, so each is shown its own device.
	prolog := "#!/bin/sh\ncase $SLURMD_NODENAME in east) echo export CUDA_VISIBLE_DEVICES=0;; *) echo export CUDA_VISIBLE_DEVICES=1;; esac\necho print a greeting\n"
	check(t, os.WriteFile(filepath.Join(u.dir, "prolog"), []byte(prolog), 0o755))
	tuner := u.tune(3, "--slurm", "--task-prolog="+u.dir+"/prolog", "--jobs", "2")
	await(t, "excluding a node", time.Minute, func() bool { return strings.Contains(tuner.stderr.String(), "excluding a node") })
	u.openGate()
	tuner.expect(0, "--mixed-gpus")
	trials := u.expectMeasured(3, 0)
	for _, trial := range trials {
		if trial.Where.Host != trials[0].Where.Host || trial.GPUs[0].UUID != trials[0].GPUs[0].UUID {
			t.Errorf("%+v", trials)
		}
	}
}

func TestEveryGPUOfEverySSHHost(t *testing.T) {
	t.Parallel()
	u := newGatedUser(t)
	state := filepath.Join(u.dir, "gpus.state")
	check(t, nvmlstub.Write(state, gpusNamed("Stub", "Stub", "Stub")))
	driver := strings.Join(nvmlstub.Env(nvmlstub.Build(u), state), " ")
	u.withSSH(map[string]string{"big": driver + " CUDA_VISIBLE_DEVICES=0,1", "small": driver + " CUDA_VISIBLE_DEVICES=2"}, "big", "small", "none")
	u.tune(4, "--ssh", "big", "--ssh", "none").expect(2, "none shows no GPU")
	tuner := u.tune(4, "--ssh", "big", "--ssh", "small", "--gpus", "all")
	u.awaitMeasuring(4)
	u.openGate()
	tuner.expect(0, "on big GPU 0", "on big GPU 1", "on small GPU 2")
}

func TestPairsAndMultiGPUTrialsGoToAHostWithEnoughGPUs(t *testing.T) {
	t.Parallel()
	for _, flags := range [][]string{{"--gpus", "all"}, nil} {
		u := newGatedUser(t)
		state := filepath.Join(u.dir, "gpus.state")
		check(t, nvmlstub.Write(state, gpusNamed("Stub", "Stub", "Stub")))
		driver := strings.Join(nvmlstub.Env(nvmlstub.Build(u), state), " ")
		u.withSSH(map[string]string{"big": driver + " CUDA_VISIBLE_DEVICES=0,1", "small": driver + " CUDA_VISIBLE_DEVICES=2"}, "big", "small")
		u.openGate()
		u.write("space.yaml", widerIsBetterSpace)
		u.tune(2, append(flags, "--ssh", "small", "--ssh", "big", "--confirm", "2")...).expect(0)
		for _, trial := range u.expectMeasured(6, 0)[1:] {
			if trial.Where.Host != "big" {
				t.Errorf("with %v: %+v", flags, trial)
			}
		}
	}
}

func TestDaemonUsesEveryKindOfWorker(t *testing.T) {
	onEveryKindOfWorker(t, func(u *user, flags []string, expectNoJob func()) {
		if flags[0] == "--jobs" {
			u.withGPUCount(2)
			flags = []string{"--gpus", "all"}
		}
		d := u.serve()
		id := d.submit(4, flags...)
		u.awaitMeasuring(3)
		d.start("pause", id).expect(0)
		d.awaitStudy(id, "paused", "")
		expectNoJob()
		d.start("resume", id).expect(0)
		u.awaitMeasuring(5)
		d.kill()
		u.expectNothingRunning()
		expectNoJob()
		d.restart()
		u.awaitMeasuring(7)
		u.openGate()
		d.awaitStudy(id, "finished", "the trial budget is used up")
		expectNoJob()
		trials := d.trialsOf(id)
		if len(trials) != 8 || len(ended(trials)) != 4 {
			u.Fatalf("%+v", trials)
		}
		if a, b := trials[5].Where, trials[6].Where; a.Host == b.Host && slices.Equal(a.GPUs, b.GPUs) {
			u.Errorf("two trials at once ran at %+v", a)
		}
	})
}

func TestEachMIGInstanceIsAWorker(t *testing.T) {
	t.Parallel()
	u := newGatedUser(t)
	box := gpusNamed("Stub")
	for _, uuid := range []string{"MIG-aaaaaa-1", "MIG-bbbbbb-1"} {
		box.GPUs[0].MIGInstances = append(box.GPUs[0].MIGInstances, nvmlstub.GPU{UUID: uuid, Name: "Stub MIG", MemoryTotalBytes: 40 << 30})
	}
	check(t, nvmlstub.Write(u.withGPUs(), box))
	tuner := u.tune(3, "--gpus", "all")
	u.awaitMeasuring(3)
	u.openGate()
	tuner.expect(0, "GPU 0/MIG-aaaaaa,0/MIG-bbbbbb", "GPU 0/MIG-bbbbbb: cost")
}

func TestComparisonThatNeedsMoreGPUsIsRefused(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.withGPUCount(4)
	u.start("compare", "--gpus", "2,3", "--objective", "p50-ttft", "vllm serve m", "vllm serve m -tp 4").expect(2, "the second command: a trial needs 4 GPUs, but only 2 can be used")
}

const slowGPUSpace = `params: {a: {min: 1, max: 1000, default: 1}}
objective: min:cost
measure: |
  [ $CUDA_VISIBLE_DEVICES = GPU-0 ] && factor=3 || factor=2
  echo "{\"cost\": $((factor * (2000 - $(echo "$AUTOTUNE_PARAMS" | tr -dc 0-9))))}"`

func TestSlowGPUIsFoundAndConfirmationRunsElsewhere(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.withGPUCount(3)
	u.write("space.yaml", slowGPUSpace)
	u.tune(30, "--gpus", "all", "--sampler", "random", "--confirm", "2").expect(0, "GPU 0 is slow")
	for _, trial := range u.expectMeasured(34, 0)[30:] {
		if trial.Where.GPUs[0].UUID == "GPU-0" {
			t.Errorf("%+v", trial)
		}
	}
}

func TestEachContainerHasItsOwnGPU(t *testing.T) {
	t.Parallel()
	d := newDockerUser(newUser(t))
	d.withGPUCount(2)
	d.write("space.yaml", dockerSpace("--gpus all", ""))
	d.together = 2
	d.tune(3, "--gpus", "all").expect(0)
	var given []string
	for _, c := range d.started()[1:] {
		given = append(given, c.gpus)
	}
	if slices.Sort(given); !slices.Equal(given, []string{`"device=GPU-0"`, `"device=GPU-1"`}) {
		t.Errorf("the containers got %v", given)
	}
}

func TestWinnerIsNotFailedForGPUsThatHaveGone(t *testing.T) {
	t.Parallel()
	u := newGatedUser(t)
	u.withGPUCount(2)
	u.openGate()
	u.write("space.yaml", widerIsBetterSpace)
	u.tune(2, "--gpus", "all").expect(0)
	u.tune(2, "--gpus", "0", "--confirm", "2").expect(1, "needs 2 GPUs, but only 1 can be used", "run the same command again")
	u.tune(2, "--gpus", "all", "--confirm", "2").expect(0)
	if u.expectMeasured(6, 0); u.best().Params["tensor-parallel-size"] != 2.0 {
		t.Errorf("%+v", u.best())
	}
}

func TestTrialTooLargeForSlurmIsSkippedNotFailed(t *testing.T) {
	t.Parallel()
	u := newGatedUser(t)
	u.withSlurm()
	u.withGPUCount(2)
	u.openGate()
	u.write("space.yaml", "command: vllm serve m\nparams: {tensor-parallel-size: {values: [1, 8], default: 1}}\n"+gatedMeasure)
	u.tune(2, "--slurm", "--gres=gpu:{gpus}").expect(0, "Slurm grants no job of 8 GPUs", "exhausted")
	u.expectMeasured(1, 0)
}
