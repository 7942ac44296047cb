package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestOneStudyChoosesBetweenEnginesAndCheckpoints(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.write("space.yaml", `
engines:
  vllm:
    model: [bf16, awq]
    params: {}
  other:
    engine: openai
    model: bf16
    command: vllm other {model} --port {port} --slots 1
    params: {slots: [1, 2]}`+quickLoad)
	u.script(rule{When: "--slots 2", FirstTokenMS: 1}, rule{FirstTokenMS: 200})
	tuner := u.tune(9, "--confirm", "1", "--no-guard-rails", "--no-early-stop").expect(0, "vllm 0.32.0, openai", "exhausted")
	if emitted := strings.TrimSpace(tuner.stdout.String()); emitted != "vllm other bf16 --port 8000 --slots 2" {
		t.Errorf("emitted %q", emitted)
	}
	if trials := u.trials(); trials[0].Command != "vllm serve bf16" || trials[1].Command != "vllm serve awq" || !strings.HasSuffix(trials[2].Command, "--slots 1") {
		t.Errorf("%+v", trials)
	}
	launches := len(u.launches())
	if u.tune(9, "--confirm", "1", "--no-guard-rails", "--no-early-stop").expect(0, "resuming"); len(u.launches()) != launches {
		t.Error("a finished study launched again")
	}
}

func TestRealStudyChoosesBetweenTwoCheckpoints(t *testing.T) {
	u, dir := withEngine(t, "llamacpp")
	u.env = append(u.env, "LLAMA_ARG_THREADS=1")
	models := filepath.Join(dir, "model-f16.gguf") + "," + filepath.Join(dir, "model.gguf")
	tuner := u.tuneShipped("llamacpp.yaml", models, 2, "--no-output-check").expect(0, "(lossy: "+filepath.Join(dir, "model.gguf"))
	u.expectHealthyStudy(tuner, 2)
	for i, file := range []string{"model-f16.gguf", "model.gguf"} {
		expectContains(t, string(must(os.ReadFile(filepath.Join(u.dir, u.trials()[i].Logs, "server.log")))), "/"+file)
	}
}

func TestRealStudyChoosesBetweenVLLMAndLlamaCpp(t *testing.T) {
	t.Parallel()
	u, dir := withEngine(t, "vllm")
	u.env = append(u.env, "ENGINES="+filepath.Dir(dir))
	u.write("space.yaml", `
engines:
  vllm:
    command: vllm serve {model} --enforce-eager
    model: $ENGINES/model
  llamacpp:
    command: $ENGINES/llamacpp/bin/llama-server --model {model} --threads 1
    model: $ENGINES/llamacpp/model-f16.gguf
workload: {concurrency: 1}`)
	tuner := u.tuneShipped("space.yaml", "", 2, "--no-output-check").expect(0, "vllm 0.32.0+cpu, llamacpp ")
	u.expectHealthyStudy(tuner, 2)
	trials := u.trials()
	faster := trials[0]
	if expectContains(t, trials[1].Command, "llama-server"); trials[1].Metrics["p99-ttft"] < faster.Metrics["p99-ttft"] {
		faster = trials[1]
	}
	if best := u.best(); best.Command != faster.Command {
		t.Errorf("chose %s over %s", best.Command, faster.Command)
	}
}
