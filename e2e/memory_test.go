//go:build linux && cgo

package e2e

import (
	"slices"
	"strings"
	"testing"

	"autotune/internal/nvmlstub"
)

// withIdleGPUs gives the user two GPUs of 80 GiB and a model of 32 GiB.
func (u *user) withIdleGPUs() (setGPUs func(used uint64, capabilityMajor int)) {
	u.writeModel()
	path := u.withGPUs()
	setGPUs = func(used uint64, capabilityMajor int) {
		state := twoGPUs(0, 0)
		state.GPUs[0].MemoryUsedBytes, state.GPUs[0].CapabilityMajor = used, capabilityMajor
		check(u, nvmlstub.Write(path, state))
	}
	setGPUs(0, 9)
	return setGPUs
}

func (u *user) expectLaunched(flag string, want ...string) {
	u.Helper()
	var values []string
	for _, l := range u.launches() {
		values = append(values, flagOf(l.Args, flag))
	}
	if slices.Sort(values); !slices.Equal(slices.Compact(values), want) {
		u.Errorf("%s was launched at %v, want %v", flag, slices.Compact(values), want)
	}
}

func TestSearchSkipsInfeasibleAndLaunchesBorderlineConfigurations(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.withIdleGPUs()
	u.write("space.yaml", "command: vllm serve model --gpu-memory-utilization 0.9\nparams: {gpu-memory-utilization: [0.2, 0.43, 0.9]}"+quickLoad)
	u.tune(9).expect(0, "skips gpu-memory-utilization at 0.2", "exhausted")
	u.expectLaunched("--gpu-memory-utilization", "0.43", "0.9")
}

func TestBaselinesCapacityCorrectsTheEstimate(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.withIdleGPUs()
	u.write("space.yaml", "command: vllm serve model --gpu-memory-utilization 0.9\nparams: {gpu-memory-utilization: [0.6, 0.85, 0.9]}"+quickLoad)
	u.script(rule{Say: "GPU KV cache size: 40,960 tokens"}) // 10 GiB, where 38 were expected
	u.tune(9).expect(0, "reported=40960", "skips gpu-memory-utilization at 0.6")
	u.expectLaunched("--gpu-memory-utilization", "0.85", "0.9")
}

func TestOtherGPUProcessesNarrowASpaceUntilTheyLeave(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	setGPUs := u.withIdleGPUs()
	setGPUs(20<<30, 9)
	u.write("space.yaml", "adapt: true\ncommand: vllm serve model --gpu-memory-utilization 0.6\nparams: {gpu-memory-utilization: [0.6, 0.7, 0.9]}"+quickLoad)
	u.tune(9).expect(0, "dropped 0.9 from gpu-memory-utilization: other processes use 20 GiB", "gpu-memory-utilization: 0.6, 0.7\n")
	u.expectLaunched("--gpu-memory-utilization", "0.6", "0.7")
	setGPUs(0, 9)
	u.tune(9).expect(0, "resuming after trial 2")
	u.expectLaunched("--gpu-memory-utilization", "0.6", "0.7", "0.9")
}

func TestComputeCapabilityGatesFP8(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	setGPUs := u.withIdleGPUs()
	for major, gated := range map[int]bool{8: true, 9: false} {
		setGPUs(0, major)
		if said := strings.Join(u.checkSpace("vllm.yaml", "--model", "model").Warnings, "\n"); strings.Contains(said, "dropped fp8 from kv-cache-dtype") != gated {
			t.Errorf("at %d.0:\n%s", major, said)
		}
	}
}
