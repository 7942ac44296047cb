package device

import (
	"slices"
	"strings"
	"testing"

	"autotune/internal/container"
	"autotune/probe"
	"autotune/spaces"
)

func splitWords(text string) spaces.Command { return spaces.Command{Args: strings.Fields(text)} }

func TestContainersGPUs(t *testing.T) {
	gpus := []probe.GPU{{Index: 0, UUID: "GPU-a"}, {Index: 1, UUID: "GPU-b"}, {Index: 2, UUID: "GPU-c"}}
	for options, want := range map[string]string{
		``:                    ``,
		`--gpus all`:          `--gpus "device=GPU-a,GPU-b,GPU-c"`,
		`--gpus=2`:            `--gpus "device=GPU-a,GPU-b"`,
		`--gpus "device=2,1"`: `--gpus "device=GPU-b,GPU-c"`,
		`--gpus "device=1,2" -e CUDA_VISIBLE_DEVICES=1`: `--gpus "device=GPU-c"`,
		`--gpus all -e CUDA_VISIBLE_DEVICES`:            `--gpus "device=GPU-b"`,
		`--runtime nvidia -e NVIDIA_VISIBLE_DEVICES=2`:  `--runtime nvidia -e NVIDIA_VISIBLE_DEVICES=GPU-c`,
		`--device nvidia.com/gpu=1`:                     `--device nvidia.com/gpu=GPU-b`,
		`--privileged --gpus device=0`:                  `--privileged -e CUDA_VISIBLE_DEVICES=GPU-a --gpus "device=GPU-a"`,
	} {
		command := splitWords("docker run " + options + " image")
		var uuids []string
		for _, gpu := range Visible(command, []string{"CUDA_VISIBLE_DEVICES=1"}, gpus) {
			uuids = append(uuids, gpu.UUID)
		}
		run, _ := container.Parse(command.Args)
		if got := RestrictContainer(run, uuids).Argv(); !slices.Equal(got, splitWords("docker run "+want+" image").Args) {
			t.Errorf("%s became %s", options, got)
		}
	}
}
