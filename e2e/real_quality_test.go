package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
)

func TestRealQualityRanksQuantizationsAsLlamaPerplexityDoes(t *testing.T) {
	u, dir := withEngine(t, "llamacpp")
	tool := func(name, args string) string {
		j := u.spawn(filepath.Join(dir, "bin", name), strings.Fields(args)...).expect(0)
		return j.stdout.String() + j.stderr.String()
	}
	check(t, os.Symlink(filepath.Join(dir, "model-f16.gguf"), filepath.Join(u.dir, "f16.gguf")))
	check(t, os.Symlink(filepath.Join(dir, "model.gguf"), filepath.Join(u.dir, "q8_0.gguf")))
	tool("llama-quantize", "f16.gguf q4_0.gguf q4_0 1")
	u.write("text.txt", string(must(os.ReadFile("../internal/quality/prompts.txt"))))
	const scoring = " -t 1 -c 128 --chunks 1 --kl-divergence-base base.kld"
	tool("llama-perplexity", "-m f16.gguf -f text.txt"+scoring)
	theirs := func(model string) float64 {
		found := regexp.MustCompile(`Mean +KLD: +([\d.]+)`).FindStringSubmatch(tool("llama-perplexity", "--kl-divergence -m "+model+scoring))
		return must(strconv.ParseFloat(found[1], 64))
	}

	// With prompts of its own the check takes 16, not 48. With two objectives it covers every lossy trial, not only those that lead.
	u.write("prompts.jsonl", `{"prompt": "Why is the sea salty?"}`+"\n")
	u.write("space.yaml", `
command: llama-server -m f16.gguf -c 4096 -ub 512 -t 1
params:
  model: {values: [f16.gguf, q8_0.gguf, q4_0.gguf], lossy: [q8_0.gguf, q4_0.gguf]}
  ubatch-size: {values: [512, 32], lossy: [32]}
constraints: ["model == 'f16.gguf' || ubatch_size == 512"]
workload: {file: prompts.jsonl, api: chat, concurrency: 1, requests: 2, warmup: 1, output-tokens: 16}
objective: p50-latency,throughput`)
	var best struct {
		Params map[string]any
		Checks []struct {
			Lossy []string
			qualityJSON
		} `json:"quality_checks"`
	}
	u.tune(4, "--no-output-check", "--no-early-stop", "--json").expect(0, "model=q4_0.gguf was kept from winning").decode(&best)
	ours := map[string]qualityJSON{}
	for _, c := range best.Checks {
		ours[c.Lossy[0]] = c.qualityJSON
	}
	batch, q8, q4 := ours["ubatch-size=32"], ours["model=q8_0.gguf"], ours["model=q4_0.gguf"]
	theirs8, theirs4 := theirs("q8_0.gguf"), theirs("q4_0.gguf")
	t.Logf("%+v; llama-perplexity's divergences are %v and %v", ours, theirs8, theirs4)
	if got := fmt.Sprint(batch.Status, " ", q8.Status, " ", q4.Status); got != "passed passed failed" || best.Params["model"] == "q4_0.gguf" {
		t.Errorf("%s, and the best is %v", got, best.Params)
	}
	near := func(a, b float64) bool { return a > b/4 && a < 4*b }
	if batch.Divergence >= q8.Divergence || q8.Agreement <= q4.Agreement || !near(q8.Divergence, theirs8) || !near(q4.Divergence, theirs4) {
		t.Error("the figures differ from llama-perplexity's")
	}
}
