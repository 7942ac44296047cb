package feasibility

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"autotune/internal/device"
	"autotune/internal/engine"
	_ "autotune/internal/engine/all"
	"autotune/internal/record"
	"autotune/probe"
	"autotune/spaces"
)

// An 8B model of 15 GiB, whose cache takes 128 KiB for each token.
const llama = `{"model_type": "llama", "hidden_size": 4096, "intermediate_size": 14336, "num_hidden_layers": 32, "num_attention_heads": 32,
	"num_key_value_heads": 8, "vocab_size": 128256, "max_position_embeddings": 131072, "torch_dtype": "bfloat16"}`

func gpu(totalGiB, usedGiB uint64, capability string) probe.GPU {
	return probe.GPU{MemoryTotalBytes: new(totalGiB << 30), MemoryUsedBytes: new(usedGiB << 30), ComputeCapability: capability}
}

func inputFor(t *testing.T, flags, params string, gpus ...probe.GPU) Input {
	dir := t.TempDir()
	space, err := spaces.Parse("s.yaml", fmt.Appendf(nil, "command: vllm serve %s %s\nparams: {%s}", dir, flags, params), nil)
	if err = errors.Join(err, os.WriteFile(filepath.Join(dir, "config.json"), []byte(llama), 0o600)); err != nil {
		t.Fatal(err)
	}
	server, space, err := engine.ForSpace(space)
	if err != nil {
		t.Fatal(err)
	}
	in := Input{Space: space, Engine: server.Defaults(nil), GPUs: gpus}
	in.Sizer = in.Engine.Sizer(space)
	if in.Model, err = in.Sizer.FindModel(nil); err != nil {
		t.Fatal(err)
	}
	return in
}

func allowedValues(in Input) string {
	var allowed []string
	checker, p := New(in), in.Space.Params[0]
	for _, value := range p.Values {
		if checker.Allows(spaces.Config{p.Name: value}) {
			allowed = append(allowed, value.String())
		}
	}
	return strings.Join(allowed, " ")
}

func TestRules(t *testing.T) {
	h100 := gpu(80, 0, "9.0")
	for name, c := range map[string]struct {
		params string
		gpus   []probe.GPU
		want   string
	}{
		"heads and GPU count":        {"tensor-parallel-size: [1, 2, 3, 4, 8]", slices.Repeat([]probe.GPU{h100}, 4), "1 2 4"},
		"weights":                    {"gpu-memory-utilization: [0.1, 0.5, 0.9]", []probe.GPU{h100}, "0.5 0.9"},
		"another process's memory":   {"gpu-memory-utilization: [0.5, 0.9]", []probe.GPU{gpu(80, 20, "9.0")}, "0.5"},
		"fp8 on Volta":               {"kv-cache-dtype: [auto, fp8]", []probe.GPU{gpu(80, 0, "7.0")}, "auto"},
		"a rule that leaves nothing": {"gpu-memory-utilization: [0.05, 0.1]", []probe.GPU{h100}, "0.05 0.1"},
		"no GPU to judge by":         {"gpu-memory-utilization: [0.1, 0.9]", nil, "0.1 0.9"},
	} {
		if got := allowedValues(inputFor(t, "--max-model-len 4096", c.params, c.gpus...)); got != c.want {
			t.Errorf("%s: allowed %s, want %s", name, got, c.want)
		}
	}
}

func TestBaselineThatRanOverrulesARule(t *testing.T) {
	in := inputFor(t, "--max-model-len 4096", "tensor-parallel-size: [1, 2, 4]", gpu(80, 0, "9.0"))
	before := allowedValues(in)
	in.Baseline = &record.Trial{Params: spaces.Config{"tensor-parallel-size": spaces.Number(2)}}
	if after := allowedValues(in); before != "1" || after != "1 2 4" {
		t.Errorf("allowed %s, and then %s", before, after)
	}
}

func TestFallbackLowersTheFlagsAndThenTheContext(t *testing.T) {
	in := inputFor(t, "--max-model-len 8192 --max-num-seqs 256", "max-num-seqs: [64, 128, 256, 512]", gpu(80, 0, "9.0"))
	command, baseline := in.Space.Baseline(in.Engine)
	var tried []*record.Trial
	var context int
	for config := baseline; config != nil; config, context = New(in).Fallback(command, baseline, tried) {
		tried = append(tried, &record.Trial{Params: config, Reading: record.Reading{Symptom: record.MemoryFull}})
	}
	if len(tried) != 3 || tried[2].Params.String() != "max-num-seqs=64" || context != 4096 {
		t.Errorf("%d launches down to %s, and then a context of %d", len(tried), tried[len(tried)-1].Params, context)
	}
}

func TestBaselineThatStartsOverrulesTheEstimate(t *testing.T) {
	in := inputFor(t, "--max-model-len 4096 --gpu-memory-utilization 0.1", "gpu-memory-utilization: [0.05, 0.1, 0.9]", gpu(80, 0, "9.0"))
	_, baseline := in.Space.Baseline(in.Engine)
	warnings, before := fmt.Sprint(New(in).Warnings(baseline)), allowedValues(in)
	in.Baseline = &record.Trial{Params: baseline}
	if after := allowedValues(in); !strings.Contains(warnings, "not expected to start") || before != "0.9" || after != "0.05 0.1 0.9" {
		t.Errorf("warned %s; allowed %s, and then %s", warnings, before, after)
	}
}

func TestParallelismBeyondTheGPUsIsSkippedWithoutAModel(t *testing.T) {
	in := inputFor(t, "", "tensor-parallel-size: [1, 2, 4]", gpu(80, 0, "9.0"), gpu(80, 0, "9.0"))
	in.Model = nil
	if _, notes := New(in).Narrow(spaces.Config{}); allowedValues(in) != "1 2" || !strings.Contains(fmt.Sprint(notes), "it needs 4 GPUs, and sees 2") {
		t.Errorf("allowed %s: %v", allowedValues(in), notes)
	}
}

func TestAssumedGPUCountFollowsTheCommand(t *testing.T) {
	for devices, want := range map[string]string{"0": "[the baseline is not expected to start: it needs 2 GPUs, and sees 1]", "2,3": "[]"} {
		in := inputFor(t, "-tp 2", "max-num-seqs: [8, 64]")
		in.AssumedGPUBytes, in.Space.Command = 80<<30, in.Space.Command.WithEnv(device.VisibleVariable, devices)
		if got := fmt.Sprint(New(in).Warnings(spaces.Config{})); got != want {
			t.Errorf("with the devices %s: %s", devices, got)
		}
	}
}

func TestLongContextDoesNotNarrowASpaceToItsLossyValues(t *testing.T) {
	in := inputFor(t, "--max-model-len 640k", "kv-cache-dtype: [auto, fp8], gpu-memory-utilization: [0.1, 0.9, 0.92]", gpu(80, 0, "9.0"))
	in.Space.Adapt = true
	params, notes := New(in).Narrow(spaces.Config{})
	said := fmt.Sprint(New(in).Warnings(spaces.Config{}), notes)
	if len(params[0].Values) != 2 || !strings.Contains(said, "would not hold one full-length request") || !strings.Contains(said, "dropped 0.1 from gpu-memory-utilization") {
		t.Errorf("%s is left of kv-cache-dtype: %s", params[0], said)
	}
}

func TestStepMustHoldAnImageThatCannotBeSplit(t *testing.T) {
	gemma := `{"model_type": "gemma4", "text_config": ` + strings.Replace(llama, "{", `{"use_bidirectional_attention": "vision", `, 1) + "}"
	for flags, want := range map[string]bool{"": false, "--language-model-only": true} {
		in := inputFor(t, flags, "max-num-batched-tokens: [2048, 4096]")
		err := os.WriteFile(filepath.Join(in.Space.Command.Args[2], "config.json"), []byte(gemma), 0o600)
		if in.Model, in.ModelErr = in.Sizer.FindModel(nil); err != nil || in.ModelErr != nil {
			t.Fatal(err, in.ModelErr)
		}
		allows := func(tokens float64) bool {
			return New(in).Allows(spaces.Config{"max-num-batched-tokens": spaces.Number(tokens)})
		}
		if allows(2048) != want || !allows(4096) {
			t.Errorf("with %q: %s", flags, allowedValues(in))
		}
	}
}

func TestShippedSGLangSpaceKeepsItsReserveAndItsGraphs(t *testing.T) {
	space, err := spaces.Load("sglang.yaml", nil)
	if err != nil {
		t.Fatal(err)
	}
	server, space, _ := engine.ForSpace(space)
	in := Input{Space: space, Engine: server.Defaults(nil), GPUs: []probe.GPU{gpu(80, 0, "9.0")}}
	in.Sizer = in.Engine.Sizer(space)
	for c, want := range map[[4]float64]bool{
		{2048, 0.92, 128, 128}: true, {8192, 0.92, 128, 128}: false, {8192, 0.8, 128, 128}: true, {8192, 0.8, 32, 128}: false,
	} {
		config := spaces.Config{}
		for i, name := range []string{"chunked-prefill-size", "mem-fraction-static", "cuda-graph-max-bs", "max-running-requests"} {
			config[name] = spaces.Number(c[i])
		}
		if _, allowed := space.Resolve(config); (allowed && New(in).Allows(config)) != want {
			t.Errorf("%v: want %v", config, want)
		}
	}
}
