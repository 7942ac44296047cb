package feasibility

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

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
