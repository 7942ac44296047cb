package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"autotune/launcher"
)

const realModel = "HuggingFaceTB/SmolLM2-135M-Instruct"

var realLoad = []string{"--prompt-tokens", "64", "--output-tokens", "8", "--requests", "6", "--no-guard-rails", "--no-early-stop", "--no-quality-check"}

// withEngine puts a real engine first on the user's PATH, and returns its folder.
// Tests that mostly wait for Python to start run side by side. Those of llama.cpp do not, as its threads spin on a shared core.
func withEngine(t testing.TB, name string) (*user, string) {
	engines := os.Getenv("AUTOTUNE_ENGINES")
	if engines == "" {
		t.Skip("AUTOTUNE_ENGINES is not set; `make test-engines` installs the engines and runs this")
	}
	u, dir := newUser(t), filepath.Join(engines, name)
	// The engines' own caches stay where they are, and their sockets need a short path.
	u.env = append(os.Environ(), "PATH="+filepath.Join(dir, "bin")+":"+os.Getenv("PATH"))
	return u, dir
}

func (u *user) tuneShipped(space, model string, trials int, flags ...string) *job {
	args := []string{"--space", space, "--objective", "p99-ttft", "--model", model, "--study", "study", "--confirm", "0", "--trials", strconv.Itoa(trials)}
	return u.start(slices.Concat(args, realLoad, flags)...)
}

// expectServes starts an emitted command as a user would, and sends it requests.
func (u *user) expectServes(emitted string) {
	port := must(launcher.FreePort())
	server := u.spawn("sh", "-c", fmt.Sprintf("%s --host 127.0.0.1 --port %d", strings.TrimSpace(emitted), port))
	url := fmt.Sprintf("http://127.0.0.1:%d", port)
	await(u, "the emitted command serves", 8*time.Minute, func() bool {
		time.Sleep(200 * time.Millisecond)
		if len(processesIn(u.dir)) == 0 {
			u.Fatalf("%s ended:\n%s%s", emitted, server.stdout.String(), server.stderr.String())
		}
		response, err := http.Get(url + "/health")
		return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
	})
	for _, api := range []string{"chat", "completions", "messages"} {
		bench := u.start("bench", "--url", url, "--api", api, "--requests", "2", "--warmup", "0", "--prompt-tokens", "64", "--output-tokens", "8")
		expectContains(u, bench.expect(0).stdout.String(), "2 sent, 2 ok")
	}
	for _, preset := range []string{"rag", "long-context", "batch", "agent"} {
		bench := u.start("bench", "--url", url, "--workload", preset, "--requests", "2", "--concurrency", "1", "--warmup", "0", "--prompt-tokens", "256", "--output-tokens", "4")
		expectContains(u, bench.expect(0).stdout.String(), "2 sent, 2 ok")
	}
	server.signal(syscall.SIGTERM)
	server.wait()
}

// expectHealthyStudy checks that every trial measured, and left a healthy log and nothing running.
func (u *user) expectHealthyStudy(tuner *job, count int) {
	u.Log(tuner.stderr.String())
	trials := u.trials()
	for _, trial := range trials {
		if trial.State != "ok" || trial.Metrics["p99-ttft"] <= 0 || trial.Metrics["error-rate"] != 0 || trial.Engine.KVCapacityTokens < 8192 {
			u.Errorf("trial %+v", trial)
		}
	}
	if len(trials) != count {
		u.Errorf("%d trials, want %d", len(trials), count)
	}
	u.expectHealthyLogs()
	u.expectNothingRunning()
}

func TestRealLlamaCpp(t *testing.T) {
	u, dir := withEngine(t, "llamacpp")
	tuner := u.tuneShipped("llamacpp.yaml", filepath.Join(dir, "model.gguf"), 4).expect(0, "dropped n-gpu-layers")
	u.expectHealthyStudy(tuner, 4)
	u.expectServes(tuner.stdout.String())
}

func TestRealLlamaCppFailures(t *testing.T) {
	u, dir := withEngine(t, "llamacpp")
	u.tuneShipped("llamacpp.yaml", "/no/such/model.gguf", 1000).expect(3, "failed to open GGUF file")
	if count := len(u.trials()); count != 1 {
		t.Errorf("a wrong model took %d launches", count)
	}

	u.write("space.yaml", "command: llama-server -m {model} -fa on -ctv q8_0 --api-key real-key-123\nparams: {flash-attn: [true, false]}\nworkload: {concurrency: 1}")
	u.tuneShipped("space.yaml", filepath.Join(dir, "model.gguf"), 5).expect(0, "exhausted")
	trials := u.trials()
	expectContains(t, trials[2].Command+trials[2].Failure.Code+trials[2].Failure.Message, "--flash-attn off", "bad-flag", "requires flash_attn")
}

func TestRealVLLM(t *testing.T) {
	t.Parallel()
	u, dir := withEngine(t, "vllm")
	// The shipped space, without compilation, which takes a minute a launch on two cores.
	shipped := string(must(os.ReadFile("../spaces/vllm.yaml")))
	u.write("vllm.yaml", strings.Replace(shipped, "vllm serve {model}", "vllm serve {model} --enforce-eager", 1))
	tuner := u.tuneShipped("vllm.yaml", filepath.Join(dir, "..", "model"), 2, "--concurrency", "2").expect(0, "dropped max-seq-len-to-capture", "CPU build")
	u.expectHealthyStudy(tuner, 2)
	_, withConfig, _ := strings.Cut(u.export("--format", "vllm", "-o", "best.yaml").expect(0, "vllm serve --config best.yaml\n").stderr.String(), "Run: ")
	u.expectServes(withConfig)
}

// SGLang cannot serve without a GPU, so this goes as far as its parser.
func TestRealSGLangTakesTheShippedSpace(t *testing.T) {
	t.Parallel()
	u, dir := withEngine(t, "sglang")
	const parseOnly = `#!/bin/sh
case "$*" in
*--port*) shift 2; exec %[1]s -c 'import argparse; from sglang.srt.server_args import ServerArgs
parser = argparse.ArgumentParser(); ServerArgs.add_cli_args(parser); parser.parse_args(); exit("RuntimeError: parsed")' "$@" ;;
*) exec %[1]s "$@" ;;
esac`
	check(t, os.WriteFile(filepath.Join(u.dir, "python"), fmt.Appendf(nil, parseOnly, filepath.Join(dir, "bin", "python")), 0o755))
	u.env = append(u.env, "PATH="+u.dir+":"+os.Getenv("PATH"))
	u.tuneShipped("sglang.yaml", realModel, 5).expect(3, "sglang 1.0.1", "renamed cuda-graph-max-bs to cuda-graph-max-bs-decode")
	tuned := u.trials()[1]
	expectContains(t, tuned.Command+tuned.Failure.Message, "--cuda-graph-max-bs-decode", "--schedule-policy", "RuntimeError: parsed")
}

func TestRealOutputCheckPassesHarmlessChangesAndFailsABrokenModel(t *testing.T) {
	u, dir := withEngine(t, "llamacpp")
	// A wrong base for the rotary positions leaves a model that starts and streams, but answers nonsense.
	u.write("space.yaml", `
command: llama-server -m {model} -ub 512 -fa on
params:
  ubatch-size: [64, 512]
  flash-attn: [true, false]
  rope-freq-base: [null, 2]
constraints: ["rope_freq_base == nil || ubatch_size == 512 && flash_attn"]
workload: {concurrency: 1}`)
	u.tuneShipped("space.yaml", filepath.Join(dir, "model.gguf"), 9).expect(0, "exhausted")
	trials := u.trials()
	for _, trial := range trials {
		if broken := trial.Params["rope-freq-base"] != nil; broken != (trial.Failure.Code == "bad-output") || !broken && trial.State != "ok" {
			t.Errorf("trial %+v", trial)
		}
		t.Log(trial.Params, trial.State, trial.Failure.Message)
	}
	if len(trials) != 5 {
		t.Errorf("%d trials", len(trials))
	}
}
