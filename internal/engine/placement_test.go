package engine

import (
	"strings"
	"testing"

	"autotune/internal/container"
	"autotune/internal/device"
	"autotune/probe"
)

func TestGPUsNeeded(t *testing.T) {
	for command, want := range map[string]int{
		"vllm serve m -tp 2 -pp 2":                           4,
		"CUDA_VISIBLE_DEVICES=0,1 vllm serve m":              1,
		"sglang serve m --tp 8 --dp 2":                       16,
		"sglang serve m --tp 8 --dp 8 --enable-dp-attention": 8,
		"llama-server":                                      1,
		"llama-server --tensor-split 3,1,1":                 3,
		"CUDA_VISIBLE_DEVICES=2,3 llama-server":             2,
		"./serve.sh --port {port} --tensor-parallel-size 4": 4,

		// An unknown server's replicas may share their GPUs, or run on other machines.
		"./serve.sh --port {port} --tp 8 --dp 8 --enable-dp-attention":                  8,
		"./serve.sh --port {port} --data-parallel-size 16 --data-parallel-size-local 1": 1,
		"CUDA_VISIBLE_DEVICES=0,1,2,3 ./serve.sh --port {port} --data-parallel-size 2":  4,
	} {
		space, a := install(t, "command: "+command+"\nparams: {a: [1]}", "")
		if got := a.GPUsNeeded(space.Command); got != want {
			t.Errorf("%s needs %d, want %d", command, got, want)
		}
	}
}

func TestTrialSeesOnlyItsGPUs(t *testing.T) {
	machine := []probe.GPU{{UUID: "GPU-a"}, {UUID: "GPU-b"}}
	const sglang = " image sglang serve m"
	for command, want := range map[string]string{
		"nice env CUDA_VISIBLE_DEVICES=0 llama-server":                                          "CUDA_VISIBLE_DEVICES=GPU-b nice env llama-server",
		"sglang serve m --base-gpu-id 3 --nccl-port 9":                                          "CUDA_VISIBLE_DEVICES=1 CUDA_DEVICE_ORDER=PCI_BUS_ID sglang serve m",
		"vllm serve m --device-ids 3":                                                           "CUDA_VISIBLE_DEVICES=1 CUDA_DEVICE_ORDER=PCI_BUS_ID vllm serve m",
		"docker run --gpus all" + sglang + " --base-gpu-id 1":                                   `docker run --gpus "device=GPU-b"` + sglang,
		"docker run --privileged --gpus all" + sglang:                                           `docker run --privileged -e CUDA_VISIBLE_DEVICES=1 -e CUDA_DEVICE_ORDER=PCI_BUS_ID --gpus "device=GPU-b"` + sglang,
		"docker run --privileged --gpus all -e CUDA_DEVICE_ORDER=PCI_BUS_ID image llama-server": `docker run --privileged -e CUDA_VISIBLE_DEVICES=GPU-b --gpus "device=GPU-b" image llama-server`,
	} {
		space, a := install(t, "command: "+command+"\nparams: {a: [1]}", "")
		placed := a.OnGPUs(space.Command, machine[1:], machine)
		if run, ok := container.Parse(placed.Args); ok {
			placed.Args = device.RestrictContainer(run, []string{"GPU-b"}).Argv()
		}
		if got := strings.Join(append(placed.Env, placed.Args...), " "); got != want {
			t.Errorf("%s runs as\n%s", command, got)
		}
	}
}

func TestGPUsThatTheServerReallyUses(t *testing.T) {
	machine := []probe.GPU{{UUID: "GPU-0"}, {Index: 1, UUID: "GPU-1"}, {Index: 2, UUID: "GPU-2"}, {Index: 3, UUID: "GPU-3"},
		{Index: 4, UUID: "GPU-4", MIGInstances: []probe.GPU{{UUID: "MIG-a"}, {UUID: "MIG-b"}}}}
	for command, want := range map[string]string{
		"vllm serve m --device-ids 2":                                                          "GPU-2",
		"vllm serve m --device-ids GPU-3,GPU-1 -tp 2":                                          "GPU-3 GPU-1",
		"CUDA_VISIBLE_DEVICES=2,3 vllm serve m --device-ids 1":                                 "GPU-3",
		"vllm serve m --prefill-context-parallel-size 2":                                       "GPU-0 GPU-1",
		"sglang serve m --base-gpu-id 2":                                                       "GPU-2",
		"sglang serve m --base-gpu-id 1 --gpu-id-step 2 --tp 2":                                "GPU-1 GPU-3",
		"CUDA_VISIBLE_DEVICES=4 vllm serve m":                                                  "MIG-a",
		"CUDA_VISIBLE_DEVICES=MIG-b vllm serve m":                                              "MIG-b",
		"docker run --gpus capabilities=compute image llama-server":                            "GPU-0",
		"docker run --privileged --gpus device=2 -e CUDA_VISIBLE_DEVICES=2 image llama-server": "GPU-2",
	} {
		space, a := install(t, "command: "+command+"\nparams: {a: [1]}", "")
		visible := a.Visible(space.Command, nil, machine)
		var used []string
		for _, gpu := range visible[:a.GPUCount(space.Command, len(visible))] {
			used = append(used, gpu.UUID)
		}
		if got := strings.Join(used, " "); got != want {
			t.Errorf("%s uses %s, want %s", command, got, want)
		}
	}
}

func TestTrialsKeepTheirCachesWarm(t *testing.T) {
	const image, triton = " vllm/vllm-openai m", " -v VOLUME:/var/tmp -e TRITON_CACHE_DIR=/var/tmp/triton"
	for command, want := range map[string]string{
		"vllm serve m":                                        "TRITON_CACHE_DIR=/home/.cache/vllm/triton_cache vllm serve m",
		"VLLM_CACHE_ROOT=/c vllm serve m":                     "VLLM_CACHE_ROOT=/c TRITON_CACHE_DIR=/c/triton_cache vllm serve m",
		"TRITON_CACHE_DIR=/t vllm serve m":                    "TRITON_CACHE_DIR=/t vllm serve m",
		"sglang serve m":                                      "sglang serve m",
		"docker run" + image:                                  "docker run -v VOLUME:/root/.cache" + triton + image,
		"docker run -v /h:/root/.cache/huggingface" + image:   "docker run -v /h:/root/.cache/huggingface -v VOLUME:/root/.cache" + triton + image,
		"docker run -v /h:/root/ --tmpfs /var/tmp:rw" + image: "docker run -v /h:/root/ --tmpfs /var/tmp:rw" + image,
		"podman run image sglang serve m":                     "podman run -v VOLUME:/root/.cache image sglang serve m",
	} {
		space, a := install(t, "command: "+command+"\nparams: {a: [1]}", "")
		warm, volumes := a.WithWarmCaches(space.Command, []string{"HOME=/home"})
		got := strings.Join(append(warm.Env, warm.Args...), " ")
		for _, volume := range volumes {
			got = strings.Replace(got, volume, "VOLUME", 1)
		}
		if got != want {
			t.Errorf("%s runs as\n%s", command, got)
		}
	}
}
