//go:build linux && cgo

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"autotune/internal/nvmlstub"
)

// These follow docs/troubleshooting.md, from a pasted command to a study.

func (u *user) initFrom(pasted string, flags ...string) {
	u.Helper()
	u.write("pasted.txt", pasted)
	u.spawn("sh", "-c", filepath.Join(binDir, "autotune")+" init --force -o space.yaml "+strings.Join(flags, " ")+" - <pasted.txt").expect(0)
}

// withScriptedPython makes "python -m ENGINE" the scripted server, with a help that lists these flags.
func (u *user) withScriptedPython(version string, flags ...string) {
	bin := filepath.Join(u.dir, "bin")
	check(u, os.MkdirAll(bin, 0o755))
	_ = os.Symlink(must(os.Executable()), filepath.Join(bin, "python")) // it is there on a second call
	u.write("help.txt", "options:\n  --"+strings.Join(append(flags, "host HOST", "port PORT"), "\n  --")+"\n")
	u.env = append(u.env, "PATH="+bin+":"+binDir+":"+os.Getenv("PATH"), "SCRIPTED_VERSION="+version)
}

func TestCaseSlowServerThatResetsConnections(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.withGPUs()
	u.script(rule{Whole: true, ResetEvery: 5, FirstTokenMS: 600, Busy: new(twoGPUs(0, 35))})
	u.initFrom("CUDA_VISIBLE_DEVICES=1 server --port 8000 --batch-size 4")
	load := strings.Fields("--language cjk --prompt-tokens 3000 --output-tokens 2048 --concurrency 4 --requests 20 --warmup 0 --no-guard-rails")
	u.tune(1, append(load, "--objective", "throughput")...).expect(0, "no-streaming", "gpu-underused")
	trial := u.trials()[0]
	if _, hasTTFT := trial.Metrics["p50-ttft"]; hasTTFT || trial.Errors["connection-reset"] != 4 || trial.Metrics["p50-latency"] < 600 {
		t.Errorf("trial %+v", trial)
	}
	expectContains(t, u.read("bodies.log"), `"max_tokens":2048`, `"ignore_eos":true`, "的")
}

func TestCaseLoRAIsSlowOnLongPrompts(t *testing.T) {
	t.Parallel()
	const pasted = "CUDA_VISIBLE_DEVICES=1 python -m vllm.entrypoints.openai.api_server --model /models/glm/ --enable-lora --lora-modules summary=/models/sft/ " +
		"--enable_chunked_prefill --max_num_seqs 32 --max_num_batched_tokens 2048"
	shared := []string{
		"model MODEL", "enable-lora", "lora-modules LORA [LORA ...]", "enable-chunked-prefill [ENABLE]", "max-num-seqs N", "max-num-batched-tokens N",
	}
	u := newUser(t)
	u.withGPUs()
	u.withScriptedPython("0.6.5", append(shared, "max-seq-len-to-capture N")...)
	u.initFrom(pasted)
	u.script(rule{When: `capture (16384|32768|65536)`}, rule{FirstTokenMS: 400, Say: "INFO Initializing an LLM engine (v0.6.5) with config: max_seq_len_to_capture=8192"})
	load := strings.Fields(`--objective p50-latency --prompt-tokens 10000 --output-tokens 4 --concurrency 1 --requests 2 --warmup 0 --no-guard-rails --extra-body {"stop_token_ids":[151329]}`)
	u.env = append(u.env, "SCRIPTED_CONTEXT=32768")
	emitted := u.tune(5, load...).expect(0, "graphs-missed").stdout.String()
	expectContains(t, emitted, "CUDA_VISIBLE_DEVICES=1 python -m vllm.entrypoints.openai.api_server", "--max-seq-len-to-capture")
	expectContains(t, u.read("bodies.log"), `"model":"summary"`, `"stop_token_ids":[151329]`)
	if trials := u.trials(); trials[0].Command != pasted || strings.Contains(emitted, "capture 8192") {
		t.Errorf("the baseline was %s, and the winner %s", trials[0].Command, emitted)
	}

	u.withScriptedPython("0.32.0", append(shared, "max-cudagraph-capture-size N")...)
	plan := u.start("check", "--space", "space.yaml").expect(0)
	expectContains(t, plan.stdout.String()+plan.stderr.String(), "max-cudagraph-capture-size: ")
}

func TestCaseSpeculationThatDoesNothing(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.withScriptedPython("0.5.5", "model-path P", "speculative-draft-model-path P", "speculative-algorithm {EAGLE3,NGRAM}", "speculative-num-steps N",
		"speculative-eagle-topk N", "speculative-num-draft-tokens N", "tp-size N")
	u.initFrom(`python -m sglang.launch_server --model-path /models/Qwen3-VL-2B-Instruct \
    --speculative-draft-model-path /models/Eagle3 --speculative-algorithm EAGLE3 \
    --speculative-num-steps 4 --speculative-eagle-topk 6 --speculative-num-draft-tokens 24 --tp 1 --host 0.0.0.0 --port 8080`)
	load := strings.Fields("--objective p50-latency --output-tokens 4 --concurrency 1 --requests 3 --warmup 0 --no-guard-rails")

	u.script(rule{Exit: 137, Say: "[2026-01-01 10:00:00] Scheduler hit an exception: Traceback (most recent call last):\nAttributeError: no attribute 'set_eagle3_layers'\nReceived sigquit from a child process."})
	u.tune(1, load...).expect(3, "(crashed)", "AttributeError: no attribute 'set_eagle3_layers'")

	u.script(rule{When: "EAGLE3", FirstTokenMS: 400, SayUnderLoad: "[2026-01-01 10:00:05] Decode batch, #running-req: 1, #token: 900, token usage: 0.01, accept len: 1.01, cuda graph: True, gen throughput (token/s): 60.00, #queue-req: 0"})
	emitted := u.tune(6, load...).expect(0, "speculation-ineffective").stdout.String()
	if strings.Contains(emitted, "--speculative") || !strings.Contains(emitted, "--port 8080") {
		t.Errorf("speculation should be off, whole: %s", emitted)
	}
	expectContains(t, u.read("bodies.log"), "data:image/")

	u.initFrom(`vllm serve /models/m -tp 1 --speculative-config '{"method": "eagle3", "model": "/models/draft", "num_speculative_tokens": 3}'`)
	expectContains(t, u.read("space.yaml"), "speculative-config.num_speculative_tokens", "null")
}

func TestRealCaseFlagValueInTheWrongCase(t *testing.T) {
	t.Parallel()
	u, _ := withEngine(t, "sglang")
	u.initFrom("python -m sglang.launch_server --model-path /models/m --tp 8 --mem-fraction-static 0.9 --context-length 512 --kv-cache-dtype FP8_E5M2")
	u.start("check", "--space", "space.yaml").expect(2, `did you mean "fp8_e5m2"?`)
	u.tune(1).expect(2, `did you mean "fp8_e5m2"?`)
}

func TestCaseTrialGetsTheGPUsThatItsParallelismNeeds(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	var eight nvmlstub.State
	for i := range 8 {
		eight.GPUs = append(eight.GPUs, nvmlstub.GPU{UUID: fmt.Sprint("GPU-", i), Name: "Stub", MemoryTotalBytes: 80 << 30})
	}
	check(t, nvmlstub.Write(u.withGPUs(), eight))
	u.withScriptedPython("1.0.1", "model-path P", "tp-size N")
	u.write("space.yaml", "command: python -m sglang.launch_server --model-path m --tp 8\nparams: {tp-size: [2, 8, 16]}"+quickLoad)
	u.tune(5).expect(0, "exhausted")
	if trials := u.trials(); len(trials) != 2 || len(trials[0].GPUs) != 8 || len(trials[1].GPUs) != 2 {
		t.Errorf("trials %+v", trials)
	}
}

// The findings in such a server's journal, and its cache's size, are in TestDiagnoseAJournal and in package memory.
func TestRealCaseCodingAgentsStallEachOther(t *testing.T) {
	u, dir := withEngine(t, "llamacpp")
	u.initFrom("llama-server -m "+filepath.Join(dir, "model.gguf")+" --alias gpt --port 8000 -c 8192 -ub 2048", "--workload agent")
	load := strings.Fields("--api messages --objective p99-itl --concurrency 2 --requests 6 --warmup 0 --prompt-tokens 1200 --output-tokens 48 --no-guard-rails --no-quality-check")
	t.Log(u.tune(1, load...).expect(0).stderr.String())
	metrics := u.trials()[0].Metrics
	if metrics["error-rate"] != 0 || metrics["p99-itl"] <= metrics["p50-itl"] || metrics["p50-itl"] <= 0 {
		t.Errorf("metrics %v", metrics)
	}
}
