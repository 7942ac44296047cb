package engine

import (
	"strings"
	"testing"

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

func TestTrialSeesOnlyItsGPUsAndCompilesApart(t *testing.T) {
	machine := []probe.GPU{{UUID: "GPU-a"}, {UUID: "GPU-b"}}
	for command, want := range map[string]string{
		"nice env CUDA_VISIBLE_DEVICES=0 llama-server": "CUDA_VISIBLE_DEVICES=GPU-b nice env llama-server",
		"SGLANG_CACHE_DIR=/c sglang serve m --base-gpu-id 3 --nccl-port 9": "CUDA_VISIBLE_DEVICES=1 CUDA_DEVICE_ORDER=PCI_BUS_ID SGLANG_CACHE_DIR=/c/own " +
			"TORCHINDUCTOR_CACHE_DIR=/home/.cache/autotune/torchinductor_cache_dir/own sglang serve m",
		"docker run --gpus all -e VLLM_CACHE_ROOT=/c vllm/vllm-openai m": "docker run --gpus all -e VLLM_CACHE_ROOT=/c/own " +
			"-e TORCHINDUCTOR_CACHE_DIR=/tmp/autotune/torchinductor_cache_dir/own vllm/vllm-openai m",
	} {
		space, a := install(t, "command: "+command+"\nparams: {a: [1]}", "")
		placed := a.WithOwnCaches(a.OnGPUs(space.Command, machine[1:], machine), []string{"HOME=/home"}, "own")
		if got := strings.Join(append(placed.Env, placed.Args...), " "); got != want {
			t.Errorf("%s runs as\n%s", command, got)
		}
	}
}
