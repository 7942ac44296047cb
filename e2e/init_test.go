package e2e

import (
	"path/filepath"
	"strings"
	"testing"
)

var briefLoad = []string{"--concurrency", "2", "--requests", "8", "--warmup", "0", "--output-tokens", "4"}

func TestInitThenStudyLaunchesThePastedCommandFirst(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.write("pasted.txt", "me@box:~$ export HF_TOKEN=hunter2-hunter2\r\nme@box:~$ nohup vllm serve org/model \\\r\n> --max_num_seqs 48 \\\r\n"+
		`> --speculative-config '{"method": "ngram", "num_speculative_tokens": 3}' > log 2>&1 &`+"\r\n[1] 4242\r\n")
	u.spawn("sh", "-c", "autotune init -o space.yaml - < pasted.txt").expect(0, "Wrote space.yaml", "HF_TOKEN")
	space := u.read("space.yaml")
	if strings.Contains(space, "hunter2") || strings.Contains(space, "max-seq-len-to-capture") {
		t.Errorf("the space holds the secret, or a flag that this version lacks:\n%s", space)
	}
	expectContains(t, space, "vllm 0.32.0")

	u.tune(1).expect(2, "HF_TOKEN is not set")
	u.env = append(u.env, "HF_TOKEN=hunter2-hunter2")
	u.tune(10, append(briefLoad, "--sampler", "random", "--no-early-stop")...).expect(0)
	trials := u.trials()
	const want = `HF_TOKEN="${HF_TOKEN}" vllm serve org/model --max_num_seqs 48 --speculative-config '{"method": "ngram", "num_speculative_tokens": 3}'`
	if trials[0].Command != want {
		t.Errorf("the baseline is %s", trials[0].Command)
	}
	speculated := map[bool]bool{}
	for _, trial := range trials[1:] {
		speculated[strings.Contains(trial.Command, "--speculative-config")] = true
	}
	if len(speculated) != 2 {
		t.Errorf("speculation was not tried both on and off: %+v", trials)
	}
}

func TestInitKeepsAnExistingFileAndExplainsBadInput(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.write("mine.yaml", "precious")
	u.start("init", "-o", "mine.yaml", "--", "vllm", "serve", "m").expect(2, "mine.yaml exists", "--force")
	u.start("init", "-o", "mine.yaml", "--force", "vllm serve 'm").expect(2, "the command:1: not valid shell syntax")
	u.start("init", "vllm", "serve", "m", "--port", "1").expect(2, "put -- before")
	u.start("init", "mine.yaml").expect(2, "autotune init - < mine.yaml")
	u.start("init", "--objective", "p99-tft", "vllm serve m").expect(2, `unknown metric "p99-tft"`)
	if u.read("mine.yaml") != "precious" {
		t.Error("the file was overwritten")
	}
	printed := u.start("init", "--", "A=b c", "vllm", "serve", "m", "--kv-cache-dtype", "FP8").expect(0, `does not take "FP8"`, `"fp8"`).stdout.String()
	u.start("init", "-o", "mine.yaml", "--force", "A='b c' vllm serve m --kv-cache-dtype FP8").expect(0)
	if u.read("mine.yaml") != printed {
		t.Errorf("as words the command gave\n%s\nand as a string\n%s", printed, u.read("mine.yaml"))
	}
}

func TestInitNeedsNoEngine(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.env = append(u.env, "PATH="+filepath.Join(u.dir, "empty"))
	j := u.start("init", "--model", "other/model", "--objective", "throughput", "vllm serve m").expect(0, "vllm cannot be run here")
	expectContains(t, j.stdout.String(), "model: other/model", "objective: throughput", "max-num-seqs", "max-seq-len-to-capture")
}
