package e2e

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// The forward pass and NVML are emulated. vLLM's parser, H100 defaults, scheduler, logs and metrics are its own.
func TestRealVLLMOnAnEmulatedH100(t *testing.T) {
	t.Parallel()
	u, dir := withEngine(t, "emulated-h100")
	u.env = slices.DeleteFunc(u.env, func(assignment string) bool { return strings.HasPrefix(assignment, "CUDA_VISIBLE_DEVICES=") })
	u.env = append(u.env, "LD_LIBRARY_PATH="+filepath.Join(dir, "lib"))
	// A small token budget shortens the steps that hold prompts about eightfold.
	tuner := u.start("--space", "vllm.yaml", "--model", filepath.Join(dir, "model"), "--objective", "p99-itl", "--study", "study",
		"--trials", "2", "--try", "max-num-batched-tokens=512,max-num-seqs=64",
		"--confirm", "2", "--keep-flags", "--no-guard-rails", "--prompt-tokens", "2048", "--output-tokens", "32", "--concurrency", "8", "--requests", "24").expect(0)
	u.expectHealthyStudy(tuner, 6)
	if said := tuner.stderr.String(); strings.Contains(said, "CPU build") {
		t.Error("vLLM was taken for a CPU build")
	} else if count := strings.Count(said, "the model has no MTP head"); count != 1 {
		t.Errorf("a dropped value was named %d times", count)
	}
	// The interval from two pairs is so wide that a busy machine can leave even this gain unconfirmed.
	best := u.best()
	if inconclusive := best.Verdict == "keep-baseline" && best.Gain.Low < 1.1; best.Verdict != "improved" && !inconclusive || best.Gain.Pairs != 2 || best.Gain.Estimate < 1.5 {
		t.Errorf("best %+v", best)
	}
	for _, trial := range u.trials() {
		// By default vLLM takes 92% of the 80 GiB. After the weights, that leaves room for about 280,000 tokens.
		if gpus := trial.GPUs; len(gpus) != 1 || gpus[0].PeakMemoryBytes < 70<<30 || gpus[0].MeanUtilization < 10 {
			t.Errorf("trial %d read %+v from NVML", trial.Number, gpus)
		}
		if e := trial.Engine; e.KVCapacityTokens < 250_000 || e.KVCapacityTokens > 320_000 || e.PeakRunning < 2 || e.Preemptions == nil {
			t.Errorf("trial %d read %+v from the engine", trial.Number, e)
		}
	}
}
