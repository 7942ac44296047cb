package engine

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	_ "autotune/internal/seeded"
	"autotune/probe"
	"autotune/spaces"
)

func splitWords(text string) spaces.Command { return spaces.Command{Args: strings.Fields(text)} }

func TestContainerCommandsForATrial(t *testing.T) {
	for _, c := range []struct{ command, engine, want string }{
		{"sudo docker run -itp 80:8000 -m 8g --name llama-server vllm/vllm-openai m", "vllm",
			"sudo docker run -m 8g -e PYTHONUNBUFFERED=1 -p 127.0.0.1:{port}:{port} vllm/vllm-openai m --host 0.0.0.0 --port {port}"},
		{"podman run --net=host -dv /a:/b img python3 -m sglang.launch_server --port 1", "sglang",
			"podman run --net=host -v /a:/b -e PYTHONUNBUFFERED=1 img python3 -m sglang.launch_server --port {port} --host 127.0.0.1"},
		{"docker container run --rm -P x/llama.cpp:server-cuda -m a.gguf", "llamacpp",
			"docker container run -e LLAMA_ARG_ENDPOINT_METRICS=1 -e PYTHONUNBUFFERED=1 -p 127.0.0.1:{port}:{port} x/llama.cpp:server-cuda -m a.gguf --host 0.0.0.0 --port {port}"},
		{"docker run --entrypoint vllm mine serve m", "vllm",
			"docker run --entrypoint vllm -e PYTHONUNBUFFERED=1 -p 127.0.0.1:{port}:{port} mine serve m --host 0.0.0.0 --port {port}"},
		{"docker run -p8080:80 other --model-id m", "openai", "docker run -e PYTHONUNBUFFERED=1 -p 127.0.0.1:{port}:80 other --model-id m"},
	} {
		space := &spaces.Space{Command: splitWords(c.command)}
		e, err := Of(space)
		if err != nil {
			t.Fatal(err)
		}
		if got := strings.Join(e.Uninspected(nil).ForTrial(space.Command).Args, " "); e.Name != c.engine || got != c.want {
			t.Errorf("%s\nis %s, and runs as\n%s", c.command, e.Name, got)
		}
	}
}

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
		for _, gpu := range VisibleGPUs(command, []string{"CUDA_VISIBLE_DEVICES=1"}, gpus) {
			uuids = append(uuids, gpu.UUID)
		}
		c, _ := ContainerOf(command.Args)
		if got := c.OnGPUs(uuids).Args(); !slices.Equal(got, splitWords("docker run "+want+" image").Args) {
			t.Errorf("%s became %s", options, got)
		}
	}
}

func TestHostPathFollowsMounts(t *testing.T) {
	command := splitWords("docker run -v /srv/m:/models:ro -v cache:/cache --mount type=bind,src=/fast,dst=/models/big image")
	for inside, want := range map[string]string{"/models/a": "/srv/m/a", "/models/big/b": "/fast/b", "/modelsx": "", "/cache/c": ""} {
		if got := HostPath(command, inside); got != want {
			t.Errorf("%s is at %q, want %q", inside, got, want)
		}
	}
}

func TestAnyContainerCommandIsPutTogetherAsItWas(t *testing.T) {
	words := rapid.SampledFrom([]string{"-", "--", "", "-it", "-dp", "-p1:2", "-e", "-e=A", "A=b", "--rm", "--name=x", "--gpus", "--entrypoint", "image", "vllm", "serve"})
	rapid.Check(t, func(t *rapid.T) {
		args := append([]string{"docker", "run"}, rapid.SliceOf(words).Draw(t, "words")...)
		c, ok := ContainerOf(args)
		if !ok || c.image != "" && !slices.Equal(c.Args(), args) {
			t.Fatalf("got %q", c.Args())
		}
		if start := vllm.Uninspected(nil).FlagsStart(args); c.image != "" && (start < len(args)-len(c.args) || start > len(args)) {
			t.Fatalf("the engine's flags begin at %d", start)
		}
	})
}
