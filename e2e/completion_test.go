package e2e

import (
	"os/exec"
	"strings"
	"testing"
)

func TestCompletion(t *testing.T) {
	t.Parallel()
	d := newUser(t).serve()
	d.write("space.yaml", gatedSpace)
	d.write("vllm-mine.yaml", "")
	d.write("vllm-notes.txt", "")
	d.submit(1)
	d.start("pause", d.submit(1)).expect(0)
	// The last line is cobra's directive: 0 lets the shell offer files, 4 does not, and 16 has it offer folders.
	for typed, want := range map[string]string{
		"--objective ":                   "p99-ttft\n",
		"submit --objective throughput,": "throughput,p99-ttft\n",
		"check --sampler ":               "tpe\n",
		"--space vllm":                   "vllm-mine.yaml\nvllm-speculative.yaml\nvllm.yaml\n",
		"submit --space ../":             ":0",
		"bench --workload ra":            "rag\n:4",
		"export --format ":               "compose\n",
		"best --study ":                  ":16",
		"report --format ":               "html\nmarkdown\n:4",
		"serve --dir ":                   ":16",
		"--trials ":                      ":4",
		"resume ":                        "2\n:4",
		"cancel ":                        "1\n2\n:4",
	} {
		got := d.start(strings.Split("__completeNoDesc "+typed, " ")...).expect(0).stdout.String()
		if !strings.Contains(got, want) || strings.Contains(want, ":") && got != want+"\n" {
			t.Errorf("%q gives:\n%s", typed, got)
		}
	}
	d.start("completion", "bahs").expect(2, "bash")
	if _, err := exec.LookPath("bash"); err == nil {
		expectContains(t, d.spawn("bash", "-c", "source <(autotune completion bash) && complete -p autotune").expect(0).stdout.String(), "__start_autotune")
	}
}
