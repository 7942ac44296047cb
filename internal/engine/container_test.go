package engine

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"autotune/internal/container"
	_ "autotune/internal/seeded"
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
		e, space, err := ForSpace(space)
		if err != nil {
			t.Fatal(err)
		}
		if got := strings.Join(e.Defaults(nil).ForTrial(space.Command).Args, " "); e.Name != c.engine || got != c.want {
			t.Errorf("%s\nis %s, and runs as\n%s", c.command, e.Name, got)
		}
	}
}

func TestAnyContainerCommandIsPutTogetherAsItWas(t *testing.T) {
	words := rapid.SampledFrom([]string{"-", "--", "", "-it", "-dp", "-p1:2", "-e", "-e=A", "A=b", "--rm", "--name=x", "--gpus", "--entrypoint", "image", "vllm", "serve"})
	rapid.Check(t, func(t *rapid.T) {
		args := append([]string{"docker", "run"}, rapid.SliceOf(words).Draw(t, "words")...)
		c, ok := container.Parse(args)
		if !ok || c.Image != "" && !slices.Equal(c.Argv(), args) {
			t.Fatalf("got %q", c.Argv())
		}
		if start := Recorded("vllm", spaces.Command{}).FlagsStart(args); c.Image != "" && (start < len(args)-len(c.Args) || start > len(args)) {
			t.Fatalf("the engine's flags begin at %d", start)
		}
	})
}
