package e2e

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

type findingsJSON []struct{ Code, Evidence, Advice string }

// expect checks for one finding among others, as a busy machine adds its own.
func (findings findingsJSON) expect(t testing.TB, code string, said ...string) {
	t.Helper()
	for _, finding := range findings {
		if finding.Code == code {
			expectContains(t, finding.Evidence+" "+finding.Advice, said...)
			return
		}
	}
	t.Errorf("%s is missing from %+v", code, findings)
}

func (u *user) diagnose(log string) findingsJSON {
	u.Helper()
	var diagnosis struct{ Findings findingsJSON }
	if u.start("diagnose", log, "--json").expect(0).decode(&diagnosis); diagnosis.Findings == nil {
		u.Error("findings is not an array")
	}
	return diagnosis.Findings
}

func (u *user) expectHealthyLogs() {
	u.Helper()
	for _, trial := range u.trials() {
		if findings := u.diagnose(filepath.Join(trial.Logs, "server.log")); len(findings)+len(trial.Effective) > 0 {
			u.Errorf("%s: findings %+v, changed settings %+v", trial.Logs, findings, trial.Effective)
		}
	}
}

func agentsLog(rows ...[6]float64) string {
	var log strings.Builder
	for _, r := range rows {
		fmt.Fprintf(&log, "Mar 09 14:02:11 box llm[977]: (APIServer pid=41) INFO 03-09 14:02:11 [loggers.py:335] Engine 000: Avg prompt throughput: %.1f tokens/s, "+
			"Avg generation throughput: %.1f tokens/s, Running: %.0f reqs, Waiting: %.0f reqs, GPU KV cache usage: %.1f%%, Prefix cache hit rate: %.1f%%\n", r[0], r[1], r[2], r[3], r[4], r[5])
	}
	return log.String()
}

func TestDiagnoseAJournal(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	steady := agentsLog([6]float64{700, 95, 3, 0, 20, 54}, [6]float64{300, 38, 2, 0, 22, 54})
	u.write("healthy.log", steady)
	u.write("stalled.log", steady+agentsLog([6]float64{0, 4, 4, 0, 45, 54}, [6]float64{0, 0.3, 4, 1, 70, 40}, [6]float64{12000, 3, 5, 3, 99, 0}))
	findings := u.diagnose("stalled.log")
	findings.expect(t, "prefill-starves-decode", "0.3 tokens/s", "--max-num-batched-tokens")
	findings.expect(t, "kv-pressure", "99.0%", "--gpu-memory-utilization")
	findings.expect(t, "prefix-cache-thrash", "from 54% to 0%")
	if findings := u.diagnose("healthy.log"); len(findings) > 0 {
		t.Errorf("%+v", findings)
	}
	expectContains(t, u.spawn("sh", "-c", "autotune diagnose - < stalled.log").expect(0).stdout.String(), "kv-pressure\n  Evidence: ")

	u.start("diagnose").expect(2, "give one log file")
	u.start("diagnose", "absent.log").expect(2, "absent.log", "no such file")
	u.start("diagnose", ".").expect(2, "is a directory")
	u.start("diagnose", filepath.Join(binDir, "autotune")).expect(2, "not a text file")
}

func TestStudyReportsTheBaselinesFindings(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.write("space.yaml", "command: vllm serve model --max-model-len 16384 --max-num-seqs 1\nparams: {max-num-seqs: [1, 2]}"+quickLoad)
	u.script(
		rule{Launch: 1, Say: "INFO 01-07 09:00:00 api_server.py:652] args: Namespace(max_seq_len_to_capture=16)\nINFO 01-07 09:00:01 llm_engine.py:249] Initializing an LLM engine (v0.6.5)"},
		rule{Launch: 2, Say: "torch.OutOfMemoryError: CUDA out of memory", Exit: 1},
	)
	u.tune(2).expect(0, "Bottlenecks in the baseline", "--max-seq-len-to-capture", "asks for --max-model-len 16384, but the engine applied 8192")

	trials := u.trials()
	trials[0].Findings.expect(t, "graphs-missed", "sequences of 16 tokens")
	trials[0].Findings.expect(t, "kv-pressure", "preemptions")
	trials[1].Findings.expect(t, "out-of-memory", "CUDA out of memory", "--gpu-memory-utilization")
	if changed := fmt.Sprint(trials[0].Effective); changed != "[{max-model-len 16384 8192}]" {
		t.Errorf("effective is %s", changed)
	}
	var best struct{ Findings findingsJSON }
	if u.start("best", "--study", "study", "--json").expect(0).decode(&best); !slices.Equal(best.Findings, trials[0].Findings) {
		t.Errorf("best has %+v", best.Findings)
	}
}

func TestRealLlamaCppReportsEffectiveSettings(t *testing.T) {
	u, dir := withEngine(t, "llamacpp")
	u.write("space.yaml", "command: llama-server -m {model} -c 16384 -np 1 -b 256 -ub 256 -lv 4 --api-key real-key-123\nparams: {parallel: [1, 2]}\nworkload: {concurrency: 1}")
	u.tuneShipped("space.yaml", filepath.Join(dir, "model.gguf"), 2).expect(0, "asks for --ctx-size 16384, but the engine applied 8192")
	trials := u.trials()
	if changed := fmt.Sprint(trials[0].Effective, trials[1].Effective); changed != "[{ctx-size 16384 8192}] []" {
		t.Errorf("effective is %s", changed)
	}
	if findings := u.diagnose(filepath.Join(trials[1].Logs, "server.log")); len(findings) > 0 {
		t.Errorf("a verbose log gave %+v", findings)
	}
}
