//go:build linux && cgo

package e2e

import (
	"encoding/json"
	"strings"
	"testing"
)

// Two GPUs answer sooner than one or four, but only the load that each was sent shows what they do for each GPU.
func TestParallelismIsTunedOnFourGPUsAtTheSameLoadForEach(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.withGPUCount(4)
	u.write("help.txt", "  --host HOST\n  --port PORT\n  --tensor-parallel-size N, -tp N\n  --data-parallel-size N\n")
	u.script(rule{When: "--tensor-parallel-size 2", FirstTokenMS: 10}, rule{FirstTokenMS: 250})
	u.start("init", "-o", "space.yaml", "--objective", "throughput", "--concurrency", "2", "--requests", "4", "--warmup", "0", "--prompt-tokens", "32", "--output-tokens", "4",
		"--slo", "p50-ttft<1m", "--", "vllm", "serve", "m").expect(0)
	tuner := u.tune(9, "--no-early-stop", "--no-output-check").expect(0, "exhausted", "dropped 8 from tensor-parallel-size: a trial can have 4 GPUs", "p50-ttft < ",
		"This takes 2 times the baseline's GPUs, and was sent 2 times its load")
	if emitted := strings.TrimSpace(tuner.stdout.String()); emitted != "vllm serve m --tensor-parallel-size 2" {
		t.Errorf("emitted %q", emitted)
	}
	var trials []struct {
		trialJSON
		Requests struct{ Sent int }
		Client   struct {
			InFlight int `json:"peak_in_flight"`
		}
	}
	check(t, json.Unmarshal([]byte(u.start("trials", "--study", "study", "--json").expect(0).stdout.String()), &trials))
	widths := map[int]bool{}
	for _, trial := range trials {
		gpus := len(trial.GPUs)
		if widths[gpus] = true; trial.Requests.Sent != 4*gpus || trial.Client.InFlight > 2*gpus || gpus == 4 && trial.Client.InFlight <= 4 || trial.Metrics["throughput"] != trial.Metrics["throughput-per-gpu"] {
			t.Errorf("%+v", trial)
		}
	}
	if len(widths) != 3 {
		t.Errorf("trials ran on %v GPUs", widths)
	}
}

func TestModelTooLargeForOneGPUStartsOnAsManyAsItNeeds(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.withGPUCount(4)
	u.write("download.json", `{"hidden_size": 8192, "intermediate_size": 28672, "num_hidden_layers": 80, "num_attention_heads": 64,
		"num_key_value_heads": 8, "vocab_size": 128256, "max_position_embeddings": 131072}`)
	u.write("serve.sh", `case "$*" in *--port*) cp download.json config.json; esac; exec vllm serve "$@"`)
	u.write("space.yaml", "engine: vllm\ncommand: sh serve.sh --model .\nadapt: true\nload-per-gpu: true\nparams: {tensor-parallel-size: [1, 2, 4]}"+quickLoad)
	u.script(rule{Launch: 1, Say: "torch.OutOfMemoryError: CUDA out of memory.", Exit: 1})
	u.tune(2).expect(0)
	if trials := u.trials(); len(trials) != 2 || len(trials[1].GPUs) != 4 || trials[1].State != "ok" {
		t.Errorf("before the download: %+v", trials)
	}
	u.tune(2).expect(0, "resuming")
	u.tune(1, "--study", "second", "--gpus", "all").expect(0, "added --tensor-parallel-size 4 to the command")
	if launches := u.launches(); len(launches) != 3 || flagOf(launches[2].Args, "--tensor-parallel-size") != "4" {
		t.Errorf("after it: %+v", launches)
	}
}
