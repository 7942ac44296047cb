package deploy

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"autotune/internal/engine"
	"autotune/probe"
)

const dockerCommand = `DOCKER_HOST=x HF_TOKEN="${HF_TOKEN}" sudo docker run -ditp 80:8000 --name mine --restart always --gpus '"device=2,3"' --shm-size 16g ` +
	`-v /data:/data:ro -v hf_cache:/root/.cache --mount type=bind,src=/a,dst=/b -e HF_TOKEN -e PASSED -e A=1 --ulimit memlock=-1 -u 1:2 ` +
	`--cap-add SYS_NICE --network backend --log-driver none vllm/vllm-openai:v0.9.0 org/m -tp 2 --host 127.0.0.1`

// flat puts a YAML file on one line, so that a test can name a key with its value.
func flat(file File) string { return strings.Join(strings.Fields(withoutComments(file)), " ") }

// dryRunOnCluster reads a variable of its own, so that no test reaches the cluster that a developer happens to use.
func dryRunOnCluster(t *testing.T, file File) {
	config := os.Getenv("AUTOTUNE_KUBECONFIG")
	if config == "" {
		t.Skip("AUTOTUNE_KUBECONFIG names no cluster")
	}
	apply := exec.Command("kubectl", "--kubeconfig", config, "--cache-dir", t.TempDir(), "apply", "--dry-run=server", "--validate=strict", "--warnings-as-errors", "-f", "-")
	apply.Stdin = bytes.NewReader(file.Text)
	if out, err := apply.CombinedOutput(); err != nil {
		t.Errorf("%v: %s\n%s", err, out, file.Text)
	}
}

func TestContainers(t *testing.T) {
	dir := t.TempDir()
	if err := os.Mkdir(filepath.Join(dir, "weights"), 0o755); err != nil {
		t.Fatal(err)
	}
	for name, c := range map[string]struct {
		engine, command, image string
		gpus                   int
		compose, pod, notes    []string
	}{
		"docker run": {
			engine: "vllm 0.9.0", command: dockerCommand,
			compose: []string{
				`image: vllm/vllm-openai:v0.9.0 command: - org/m - -tp - "2" - --host - "0.0.0.0"`, `HF_TOKEN: "${HF_TOKEN:?}" PASSED: null A: "1"`,
				"- /data:/data:ro - hf_cache:/root/.cache - /a:/b", "hf_cache: name: hf_cache", `ports: - "80:8000"`, "container_name: mine restart: always",
				`device_ids: - "2" - "3"`, `shm_size: "16g"`, "memlock: soft: -1 hard: -1", `user: "1:2"`, "backend: external: true", "stdin_open: true tty: true",
			},
			pod: []string{
				"nvidia.com/gpu: 2", `sizeLimit: "16Gi"`, "mountPath: /data readOnly: true", "claimName: hf-cache", "containerPort: 8000", "not command:",
				"name: HF_TOKEN valueFrom: secretKeyRef: name: vllm-server key: HF_TOKEN -", "key: PASSED optional: true", "runAsUser: 1 runAsGroup: 2", "add: - SYS_NICE",
			},
			notes: []string{"--log-driver none", "--detach", "DOCKER_HOST", "sudo docker run", "set --host 0.0.0.0"},
		},
		"bare vLLM": {
			engine: "vllm 0.32.0", command: "PATH=/opt/bin CUDA_VISIBLE_DEVICES=4,5 taskset -c 0 /opt/bin/vllm serve weights -tp 2 --port 9000 --root-path /v1 --lora-modules a=/loras/a",
			compose: []string{
				"image: vllm/vllm-openai:v0.32.0 entrypoint: - vllm command: - serve - weights", `CUDA_VISIBLE_DEVICES: "4,5"`, "count: all", `"9000:9000"`, "ipc: host",
				dir + "/weights:" + dir + "/weights", "working_dir: " + dir, "/loras/a:/loras/a", "not /v1:", "not PATH", "not --host",
			},
			pod:   []string{"nvidia.com/gpu: 2", "not CUDA_VISIBLE", "containerPort: 9000", "mountPath: /dev/shm", "workingDir: " + dir, "path: /health"},
			notes: []string{"left out PATH", "taskset -c 0", "not downloads"},
		},
		"vLLM on a CPU": {
			engine: "vllm 0.32.0+cpu", command: "vllm serve org/m",
			compose: []string{"vllm-openai-cpu:v0.32.0", "not nvidia", "not volumes"}, pod: []string{"not nvidia"}, notes: []string{"downloads org/m"},
		},
		"SGLang": {
			engine: "sglang 1.0.1.dev3", command: "/venv/bin/python -u -m sglang.launch_server --model-path org/m --tp 4",
			compose: []string{"sglang:latest entrypoint: - python3 command: - -u - -m - sglang.launch_server", `--host - "0.0.0.0"`, `"127.0.0.1:30000:30000"`, "count: 4"},
			pod:     []string{"nvidia.com/gpu: 4"}, notes: []string{"--image", "set --host 0.0.0.0"},
		},
		"llama.cpp": {
			engine: "llamacpp 9222 (3c585b3)", command: "llama-server -m models/m-00001-of-00002.gguf --host 0.0.0.0", gpus: 1,
			compose: []string{"server-cuda-b9222 entrypoint: - /app/llama-server", dir + "/models:/app/models", `"8080:8080"`, "count: 1"},
			pod:     []string{"path: " + dir + "/models"}, notes: []string{"not --host"},
		},
		"paths in variables": {
			engine: "llamacpp 9222", command: "LLAMA_ARG_MODEL=/a/m.gguf LLAMA_ARG_MMPROJ=/b/p.gguf llama-server",
			compose: []string{"/a/m.gguf:/a/m.gguf", "/b/p.gguf:/b/p.gguf"}, pod: []string{"path: /b/p.gguf"},
		},
		"another server": {
			engine: "openai", command: "python serve.py --port 8000", image: "mine:1",
			compose: []string{"image: mine:1 entrypoint: - python command: - serve.py", dir + "/serve.py:"}, pod: []string{"tcpSocket"}, notes: []string{"must listen on 0.0.0.0"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := studyOf(c.engine, c.command)
			s.Trials[0].GPUs = make([]probe.Usage, c.gpus)
			for format, want := range map[Format][]string{Compose: c.compose, Kubernetes: c.pod} {
				file := written(t, s, format, Options{Dir: dir, Image: c.image})
				expectHolds(t, flat(file), want...)
				expectHolds(t, strings.Join(file.Notes, "\n"), c.notes...)
				t.Run(string(format)+" takes it", func(t *testing.T) {
					if format == Compose {
						composeConfig(t, file)
					} else {
						dryRunOnCluster(t, file)
					}
				})
			}
		})
	}
}

func TestAServiceKeepsItsContainerInTheForeground(t *testing.T) {
	file := written(t, studyOf("vllm", dockerCommand), Systemd, Options{})
	args, _ := readUnit(t, file)
	expectHolds(t, strings.Join(args, " "), `docker run -p 80:8000 --name mine --gpus "device=2,3"`, "none --rm vllm/vllm-openai:v0.9.0 org/m")
	expectHolds(t, strings.Join(file.Notes, "\n"), "--detach, --interactive, --tty, --restart", "added --rm", "HF_TOKEN=... in /etc/vllm-server.env")
}

func TestAnEngineWithNoImageNeedsOneNamed(t *testing.T) {
	engine.Register(engine.Engine{
		Name: "imageless", Server: engine.Server{Port: 1},
		CLI: engine.CLI{Find: func(args []string) (int, bool) { return engine.AfterWords(args, "imageless") }},
	})
	s := studyOf("imageless 1.0.0", "imageless --size 1")
	launch, err := Choose(s, Choice{})
	if err != nil {
		t.Fatal(err)
	}
	for _, format := range []Format{Compose, Kubernetes} {
		_, err := launch.Write(format, Options{})
		expectHolds(t, fmt.Sprint(err), "no image is known for imageless; give one with --image")
		expectHolds(t, flat(written(t, s, format, Options{Image: "mine:1"})), "image: mine:1")
	}
}
