package diagnose

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"autotune/internal/record"
)

type fataler interface{ Fatalf(string, ...any) }

func findingsIn(t fataler, text string) []record.Finding {
	log, err := ReadLog(context.Background(), strings.NewReader(text))
	if err != nil {
		t.Fatalf("%v", err)
	}
	return log.Findings()
}

func codesOf(findings []record.Finding) record.Code {
	var codes []string
	for _, finding := range findings {
		codes = append(codes, string(finding.Code))
	}
	return record.Code(strings.Join(codes, " "))
}

func expectFindings(t *testing.T, findings []record.Finding, codes record.Code, said ...string) {
	t.Helper()
	if codesOf(findings) != codes {
		t.Fatalf("want %q, got %+v", codes, findings)
	}
	for _, words := range said {
		if !strings.Contains(fmt.Sprint(findings), words) {
			t.Errorf("%q is missing from %+v", words, findings)
		}
	}
}

func TestFaultsInLogs(t *testing.T) {
	repeat := strings.Repeat
	v1 := func(config string) string {
		return vllmLine("INFO", "Initializing a V1 LLM engine (v0.32.0) with config: device_config=cuda, "+config)
	}
	for name, c := range map[string]struct {
		log   string
		codes record.Code
		said  []string
	}{
		"stalled agents":                   {stalledAgents, "prefill-starves-decode kv-pressure prefix-cache-thrash", []string{"0.4 tokens/s", "--long-prefill-token-threshold", "usage: 99.1%", "from 54%"}},
		"a paste that begins in the stall": {stats(0, 2, 3, 0, 30, 0) + stats(0, 1, 3, 0, 45, 0) + stats(8000, 30, 3, 0, 50, 0), record.PrefillStarvesDecode, nil},
		"prefills in a row":                {times(12, func(i int) string { return prefillStep(2*i, 8192, 0, 3, 0.4) }), record.PrefillStarvesDecode, []string{"--chunked-prefill-size"}},
		"a queue after a full cache":       {stats(900, 80, 3, 0, 99, 0) + stats(900, 80, 3, 2, 70, 0), record.KVPressure, []string{"usage: 99.0%"}},
		"long requests find no room":       {steady + stats(0, 68, 4, 1, 71, 1), record.PrefixCacheThrash, nil},
		"llama.cpp's parser":               {"error: invalid argument: --fast\n", record.BadFlag, []string{"Try `llama-server --help`"}},
		"preemptions":                      {strings.Replace(steady, "GPU KV", "Preemptions: 4, GPU KV", 1), record.KVPressure, []string{"Preemptions: 4", "--max-num-seqs"}},
		"an old retraction":                {sglangLine(1, "Decode out of memory happened. #retracted_reqs: 2"), record.KVPressure, []string{"--mem-fraction-static"}},
		"llama.cpp's full pool":            {"1.02.003.004 W srv  update_slots: failed to find free space in the KV cache, retrying with smaller batch size, i = 0\n", record.KVPressure, []string{"--ctx-size"}},
		"a cooling radix cache":            {repeat(prefillStep(0, 100, 900, 0, 0.5), 32) + repeat(prefillStep(0, 1000, 0, 0, 0.92), 32), record.PrefixCacheThrash, []string{"from 90% to 0%", "lpm"}},
		"prompts redone":                   {repeat("slot update_slots: id  0 | task 9 | forcing full prompt re-processing due to lack of cache data\n", 3), record.PrefixCacheThrash, []string{"--swa-full"}},
		"SGLang's drafts":                  {uselessDrafts, record.SpeculationIneffective, []string{"accept len: 1.00", "--speculative-algorithm"}},
		"vLLM's drafts":                    {vllmLine("INFO", "SpecDecoding metrics: Mean acceptance length: 1.04, Accepted throughput: 1.20 tokens/s, Accepted: 12 tokens, Drafted: 900 tokens"), record.SpeculationIneffective, []string{"--speculative-config"}},
		"llama.cpp's drafts":               {"draft acceptance rate = 0.05000 (   10 accepted /   200 generated)\n", record.SpeculationIneffective, []string{"5% of"}},
		"batches beyond graphs":            {decodeStep(1, "cuda graph: True") + repeat(decodeStep(9, "cuda graph: False"), 3), record.GraphsMissed, []string{"3 of 4", "a higher --cuda-graph-max-bs"}},
		"drafts fill the graph":            {v1("speculative_config=SpeculativeConfig(num_spec_tokens=3), {'max_cudagraph_capture_size': 64}") + repeat(stats(10, 900, 20, 0, 9, 0), 3), record.GraphsMissed, []string{"cover 16 requests"}},
		"long sequences":                   {fmt.Sprintf(oldStart, 8192) + repeat(oldStats(11, 1, 1.3), 3), record.GraphsMissed, []string{"--max-seq-len-to-capture"}},
		"eager on a GPU":                   {v1("enforce_eager=True"), record.GraphsMissed, []string{"--enforce-eager"}},
		"layers on the CPU":                {"load_tensors: offloaded 20/33 layers to GPU\n", record.GPUUnderused, []string{"--n-gpu-layers"}},
		"a hot GPU":                        {"    HW Thermal Slowdown               : Active\n", record.Throttled, nil},
		"a neighbour":                      {asErrors("AssertionError: Error in memory profiling. Initial free memory 9 GiB, current free memory 70 GiB."), "crashed noisy-host", nil},

		"the root of a crash":  {schedulerCrash, record.Crashed, []string{"AttributeError: 'VisionModel'"}},
		"a crash, then a life": {schedulerCrash + sglangLine(30, "server_args=ServerArgs()") + listening + decodeStep(1, "cuda graph: True"), record.Crashed, []string{"AttributeError"}},
		"memory under load":    {memoryCrash, record.OutOfMemory, []string{"Tried to allocate 2.00 GiB", "a lower --gpu-memory-utilization"}},
		"too long a context":   {vllmStart + "ValueError: the estimated maximum model length is 9344.\n", record.OutOfMemory, []string{"9344 tokens would fit", "--max-model-len"}},
		"the host's memory":    {steady + "Mar 09 14:02:11 box systemd[1]: llm.service: Failed with result 'oom-kill'.\n", record.OutOfMemory, []string{"host memory"}},
		"a value's case":       {"usage: launch_server.py [-h]\nlaunch_server.py: error: argument --quantization: invalid choice: 'Marlin' (choose from 'marlin')\n", record.BadFlag, []string{"'Marlin'", "sglang.launch_server --help"}},
		"a bad restart":        {healthyLife + "vllm: error: unrecognized arguments: --fast\n", record.BadFlag, nil},
		"no model":             {"0.00.008.182 E gguf_init_from_file: failed to open GGUF file 'x.gguf'\n", record.Crashed, []string{"is missing"}},
		"a watchdog":           {sglangLine(5, "Watchdog timeout (self.watchdog_timeout=300)") + sglangLine(9, "Received sigquit from a child process."), record.Hung, nil},
		"no progress":          {repeat(oldStats(0, 1, 4), 8), record.Hung, nil},
		"a slow start":         {vllmStart + "TimeoutError: Timed out waiting for engine core processes to start.\n", record.StartTimeout, nil},
		"server errors":        {listening + repeat(traceback("render()", "KeyError: 'role'")+access(chat, 500), 3) + steady, record.RequestErrors, []string{"3 of 4", "KeyError: 'role'"}},
		"values that are NaN":  {strings.Replace(steady, "GPU KV", "Corrupted: 2 reqs, GPU KV", 1), record.BadOutput, nil},
	} {
		t.Run(name, func(t *testing.T) { expectFindings(t, findingsIn(t, c.log), c.codes, c.said...) })
	}
}

func TestHealthyLogsGiveNoFinding(t *testing.T) {
	repeat := strings.Repeat
	for name, log := range map[string]string{
		"nothing":                         "",
		"a start, idling and a stop":      healthyLife,
		"one long prompt alone":           steady + stats(0, 0, 1, 0, 30, 54) + stats(0, 0, 1, 0, 45, 54) + stats(0, 0, 1, 0, 60, 54) + stats(9000, 20, 1, 0, 61, 50),
		"a larger batch":                  steady + repeat(stats(6000, 900, 200, 0, 60, 54), 5),
		"a slow CPU":                      times(9, func(i int) string { return stats(float64(40*(i%2)), 5, 7, 0, float64(i), 0) }),
		"a queue with room in the cache":  repeat(stats(900, 800, 32, 50, 40, 0), 5),
		"a full cache and no queue":       repeat(stats(900, 800, 32, 0, 97, 0), 5),
		"other traffic":                   steady + stats(900, 70, 3, 0, 20, 2),
		"a restart empties the cache":     stats(900, 80, 3, 0, 85, 60) + vllmStart + listening + stats(900, 80, 3, 0, 5, 0),
		"replicas that differ":            repeat(stats(900, 80, 3, 0, 85, 60)+strings.Replace(stats(1900, 9, 3, 0, 5, 0), "Engine 000", "Engine 001", 1), 3),
		"drafts that pay":                 repeat(decodeStep(1, "accept len: 2.31, accept rate: 0.10, cuda graph: True"), 5),
		"prefills have no graphs":         times(40, func(i int) string { return prefillStep(i, 8192, 0, 3, 0.4) + decodeStep(4, "cuda graph: True") }),
		"sequences within the graphs":     fmt.Sprintf(oldStart, 32768) + repeat(oldStats(40, 1, 1.3), 3),
		"an idle slot gives way":          "0.09.000.001 W srv  try_clear_id: purging slot 1 with 900 tokens\n0.09.000.002 W srv  update_slots: failed to find free space in the KV cache\n",
		"every layer on the GPU":          "load_tensors: offloaded 33/33 layers to GPU\n",
		"a client's mistake":              listening + repeat(asErrors(traceback("check()", "ValueError: This model's maximum context length is 4096 tokens."))+access(chat, 400), 4),
		"a prompt that tells of failures": listening + sglangLine(3, "Receive: obj=GenerateReqInput(text='why CUDA out of memory?')"),
		"a prompt that quotes a log":      listening + "INFO 03-03 10:00:00 [logger.py:39] Received request c-1: prompt: 'fix: ERROR 03-01 09:00:00 [core.py:1] torch.OutOfMemoryError: CUDA out of memory', params: SamplingParams(n=1)\n",
		"a stop by systemd":               listening + "Mar 03 10:00:02 box systemd[1]: Stopping vllm.service - vLLM...\nERROR 03-03 10:00:02 [core_client.py:564] Engine core proc EngineCore_DP0 died unexpectedly, shutting down client.\n",
		"a cool GPU":                      "    HW Thermal Slowdown               : Not Active\n",
	} {
		t.Run(name, func(t *testing.T) { expectFindings(t, findingsIn(t, log), "") })
	}
}

func TestEvidenceHoldsNoSecret(t *testing.T) {
	secrets := []string{"opensesame1", "opensesame2", "opensesame3", "hf_" + strings.Repeat("k", 30), "opensesame5"}
	findings := findingsIn(t, fmt.Sprintf("vllm: error: unrecognized arguments: --api-key %s {'api_key': ['x', '%s']} admin_api_key='%s' %s https://me:%s@example.com\x1b]0;title\a\n",
		secrets[0], secrets[1], secrets[2], secrets[3], secrets[4]))
	expectFindings(t, findings, record.BadFlag, "--api-key ${SECRET}")
	if slices.ContainsFunc(append(secrets, "\x1b"), func(secret string) bool { return strings.Contains(findings[0].Evidence, secret) }) {
		t.Error(findings[0].Evidence)
	}
}

func TestQuoteMasksEveryFormOfAKey(t *testing.T) {
	const harmless = " max_tokens=16 eos_token='a' #new-token: 512"
	for _, text := range []string{
		"['serve', '--api-key', 's3cret']", "--api-key s3cret1 s3cret2 --port 1", "AWS_SECRET_ACCESS_KEY=s3cret OPENAI_KEY=s3cret",
		"--ssl-passphrase s3cret", "args='--auth-token s3cret'", "PGPASSWORD=s3cret", `{"accessToken": "s3cret"}`, "Authorization: Basic s3cret",
	} {
		if got := quote(text + harmless); strings.Contains(got, "s3cret") || !strings.Contains(got, harmless) {
			t.Error(got)
		}
	}
}
