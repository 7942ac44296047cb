package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
)

// The baseline is q8_0, as f16 answers five times more slowly on some processors.
func TestRealQualityAgreesWithLlamaPerplexity(t *testing.T) {
	u, dir := withEngine(t, "llamacpp")
	tool := func(name, args string) string {
		j := u.spawn(filepath.Join(dir, "bin", name), strings.Fields(args)...).expect(0)
		return j.stdout.String() + j.stderr.String()
	}
	check(t, os.Symlink(filepath.Join(dir, "model-f16.gguf"), filepath.Join(u.dir, "f16.gguf")))
	check(t, os.Symlink(filepath.Join(dir, "model.gguf"), filepath.Join(u.dir, "q8_0.gguf")))
	tool("llama-quantize", "f16.gguf q4_0.gguf q4_0 1")
	u.write("text.txt", string(must(os.ReadFile("../internal/quality/prompts.txt"))))
	const scoring = " -t 1 -c 256 --chunks 1 --kl-divergence-base base.kld" // it sums up only from 100 tokens on
	tool("llama-perplexity", "-m q8_0.gguf -f text.txt"+scoring)
	found := regexp.MustCompile(`Mean +KLD: +([\d.]+)`).FindStringSubmatch(tool("llama-perplexity", "--kl-divergence -m q4_0.gguf"+scoring))
	theirs := must(strconv.ParseFloat(found[1], 64))

	// With prompts of its own the check takes 16, not 48. With two objectives it covers every lossy trial, not only those that lead.
	u.write("prompts.jsonl", `{"prompt": "Why is the sea salty?"}`+"\n")
	u.write("space.yaml", `
command: llama-server -m q8_0.gguf -c 4096 -ub 512
params:
  model: {values: [q8_0.gguf, q4_0.gguf], lossy: [q4_0.gguf]}
  ubatch-size: {values: [512, 32], lossy: [32]}
constraints: ["model == 'q8_0.gguf' || ubatch_size == 512"]
workload: {file: prompts.jsonl, api: chat, concurrency: 1, requests: 2, warmup: 1, output-tokens: 16}
objective: p50-latency,throughput`)
	var best struct {
		Params map[string]any
		Checks []struct {
			Lossy []string
			qualityJSON
		} `json:"quality_checks"`
	}
	u.tune(3, "--no-output-check", "--no-early-stop", "--json").expect(0, "model=q4_0.gguf was kept from winning").decode(&best)
	ours := map[string]qualityJSON{}
	for _, c := range best.Checks {
		ours[c.Lossy[0]] = c.qualityJSON
	}
	batch, q4 := ours["ubatch-size=32"], ours["model=q4_0.gguf"]
	t.Logf("%+v; llama-perplexity's divergence is %v", ours, theirs)
	if batch.Status != "passed" || q4.Status != "failed" || best.Params["model"] != "q8_0.gguf" {
		t.Errorf("the best is %v", best.Params)
	}
	if batch.Divergence > q4.Divergence/10 || q4.Divergence < theirs/4 || q4.Divergence > 4*theirs {
		t.Error("the figures differ from llama-perplexity's")
	}
}
