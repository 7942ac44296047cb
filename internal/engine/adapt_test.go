package engine

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"autotune/internal/record"
	"autotune/probe"
	"autotune/spaces"
)

// These helps have the layout of the real ones, at several ages.
const (
	oldVLLMHelp = `
  --port PORT           A port.
  --enable-chunked-prefill [ENABLE_CHUNKED_PREFILL]
                        Goes with
                        --max-num-batched-tokens, which is described below.
  --enable-prefix-caching
  --max-num-batched-tokens MAX_NUM_BATCHED_TOKENS
  --max-num-seqs MAX_NUM_SEQS
  --max-seq-len-to-capture MAX_SEQ_LEN_TO_CAPTURE
  --gpu-memory-utilization GPU_MEMORY_UTILIZATION
  --tensor-parallel-size TENSOR_PARALLEL_SIZE, -tp TENSOR_PARALLEL_SIZE
  --kv-cache-dtype {auto,fp8}
`
	sglangHelp = `
  --port PORT           A port.
  --tp-size TP_SIZE, --tensor-parallel-size TP_SIZE
  --mem-fraction-static MEM_FRACTION_STATIC
  --cuda-graph-max-bs-decode CUDA_GRAPH_MAX_BS_DECODE
  --cuda-graph-max-bs-prefill CUDA_GRAPH_MAX_BS_PREFILL
  --kv-cache-dtype {auto,fp8_e5m2}
  --disable-radix-cache
`
	llamaCppHelp = `
----- some params -----
-m,    --model FNAME                    a file
-hf,   --hf-repo <user>/<model>[:quant]
-c,    --ctx-size N                     tokens (default: 0, 0 = the model's)
-C,    --cpu-mask M                     a mask
-t,    --threads N                      threads (default: -1)
-b,    --batch-size N                   tokens (default:
                                        2048)
-np,   --parallel N                     slots
-fa,   --flash-attn [on|off|auto]       a switch (default: 'auto')
-kvo,  --kv-offload, -nkvo, --no-kv-offload
                                        a switch (default: enabled)
--no-mmap                               a switch
-ctk,  --cache-type-k TYPE              a type
                                        allowed values: f32, f16, q4_0
                                        (default: f16)
-ngl,  --gpu-layers, --n-gpu-layers N   layers
--draft, --draft-max N                  the argument has been removed
--spec-draft-n-max N                    tokens
`
)

func install(t *testing.T, text, help string) (*spaces.Space, *Adapter) {
	t.Helper()
	t.Chdir(t.TempDir())
	space, err := spaces.Load(text, nil)
	if !strings.HasSuffix(text, ".yaml") {
		space, err = spaces.Parse("s.yaml", []byte(text), nil)
	}
	if err != nil {
		t.Fatal(err)
	}
	engine, space, err := ForSpace(space)
	if err != nil {
		t.Fatal(err)
	}
	installed := &Installed{Engine: engine}
	if help != "" {
		installed.help = parseHelp(engine.CLI.Help, help)
	}
	ask := func(string) (string, error) { return "", errors.New("no answer") }
	return space, &Adapter{Adapted{Installed: installed, Space: space}, Machine{Host: probe.Host{Cores: 6, PhysicalCores: 3}}, ask}
}

func noteText(notes []Note) string {
	var lines []string
	for _, note := range notes {
		lines = append(lines, note.Text)
	}
	return strings.Join(lines, "\n")
}

func TestFlagsAreSpelledAsTheInstalledVersionSpellsThem(t *testing.T) {
	for _, c := range []struct{ help, command, name, value, want string }{
		{"", "vllm serve m --enable_prefix_caching", "enable-prefix-caching", "false", "vllm serve m --no-enable-prefix-caching"},
		{"", "vllm serve m -tp 2", "tensor-parallel-size", "4", "vllm serve m --tensor-parallel-size 4"},
		{oldVLLMHelp, "python -m vllm.entrypoints.openai.api_server --enable_chunked_prefill", "enable-chunked-prefill", "false", "python -m vllm.entrypoints.openai.api_server --enable-chunked-prefill=False"},
		{oldVLLMHelp, "vllm serve --enable-prefix-caching m", "enable-prefix-caching", "false", "vllm serve m"},
		{sglangHelp, "sglang serve m --tp 8 --mem-frac 0.9", "mem-fraction-static", "0.8", "sglang serve m --tp 8 --mem-fraction-static 0.8"},
		{sglangHelp, "sglang serve m --tp 8", "tensor-parallel-size", "2", "sglang serve m --tensor-parallel-size 2"},
		{sglangHelp, "sglang serve m --disable-radix-cache", "disable-radix-cache", "false", "sglang serve m"},
		{llamaCppHelp, "taskset -c 0-3 llama-server -C 3 -c 512", "ctx-size", "1024", "taskset -c 0-3 llama-server -C 3 --ctx-size 1024"},
		{llamaCppHelp, "llama-server -fa on", "flash-attn", "false", "llama-server --flash-attn off"},
		{llamaCppHelp, "llama-server -nkvo", "kv-offload", "true", "llama-server --kv-offload"},
		{llamaCppHelp, "llama-server", "mmap", "false", "llama-server --no-mmap"},
		{llamaCppHelp, "llama-server --no-mmap", "no-mmap", "false", "llama-server"},
		{llamaCppHelp, "llama-server --gpu-layers 1", "ngl", "2", "llama-server -ngl 2"},
		{"", "python -m serve --port={port} -m 1", "max_batch", "2", "python -m serve --port=8000 -m 1 --max_batch 2"},
	} {
		space, a := install(t, "command: "+c.command+"\nparams: {"+c.name+": ["+c.value+"]}", c.help)
		var config spaces.Config
		if err := errors.Join(a.run(), json.Unmarshal([]byte(`{"`+c.name+`":`+c.value+`}`), &config)); err != nil {
			t.Fatal(err)
		}
		if got := a.ForUser(space.Render(a, config)).Shell(nil); got != c.want {
			t.Errorf("got  %s\nwant %s", got, c.want)
		}
	}
}

func TestShippedSpacesAdaptToWhatIsInstalled(t *testing.T) {
	for _, c := range []struct {
		space, help   string
		kept, dropped []string
	}{
		{"vllm.yaml", oldVLLMHelp, []string{"max-seq-len-to-capture: 8192", "gpu-memory-utilization"}, []string{"max-cudagraph-capture-size"}},
		{"sglang.yaml", sglangHelp, []string{"cuda-graph-max-bs-decode: 16", "auto, fp8_e5m2 (lossy: fp8_e5m2)"}, []string{"fp8_e4m3", "schedule-policy"}},
		{"llamacpp.yaml", llamaCppHelp, []string{"threads: 1, 2, 4, 6, 3\n", "n-gpu-layers", "--hf-repo org/repo"}, []string{"parallel", "cache-type-k", "ubatch-size", "kv-unified"}},
	} {
		space, a := install(t, c.space, c.help)
		space.Command = space.Command.Fill(ModelPlaceholder, "org/repo")
		if err := a.run(); err != nil {
			t.Fatal(err)
		}
		left, said := space.Command.Shell(nil), noteText(a.Notes)
		for _, p := range space.Params {
			left += "\n" + p.Name + ": " + p.String()
		}
		for _, want := range c.kept {
			if !strings.Contains(left, want) {
				t.Errorf("%s lacks %q:\n%s", c.space, want, left)
			}
		}
		for _, gone := range c.dropped {
			if strings.Contains(left+strings.Join(space.Constraints(), ""), gone) || !strings.Contains(said, gone) {
				t.Errorf("%s should drop %s, aloud:\n%s\n%s", c.space, gone, left, said)
			}
		}
	}
}

func TestOwnSpaceIsRenamedButNeverTrimmed(t *testing.T) {
	space, a := install(t, "command: llama-server\nparams: {draft-max: [4, 8], batch-size: [512, 2048]}\nconstraints: draft_max < 8", llamaCppHelp)
	if err := a.run(); err != nil || space.Params[0].Name != "spec-draft-n-max" {
		t.Fatalf("%v, %v", err, a.Notes)
	}
	if _, allowed := space.Resolve(spaces.Config{"spec-draft-n-max": spaces.Number(8)}); allowed {
		t.Error("the constraint lost its parameter")
	}
	if command, config := space.Baseline(a); config.String() != "batch-size=2048" || len(command.Args) != 1 {
		t.Errorf("the help's default should be known but not passed: %v, %v", config, command)
	}
	for params, want := range map[string]string{
		"cache-type-k: [f16, Q4_0]": `did you mean "q4_0"?`,
		"kv-offload: [1, 2]":        "takes no value",
		"b: [1], batch-size: [2]":   "the same flag",
	} {
		if _, a := install(t, "command: llama-server\nparams: {"+params+"}", llamaCppHelp); !strings.Contains(errors.Join(a.run(), errors.New("")).Error(), want) {
			t.Errorf("%s gave %v", params, a.run())
		}
	}
}

func TestGPUCountFollowsParallelism(t *testing.T) {
	for command, want := range map[string]int{"vllm serve m": 1, "vllm serve m -tp 2 -pp 2": 4, "sglang serve m --tp 16": 8, "llama-server": 8} {
		space, a := install(t, "command: "+command+"\nparams: {a: [1]}", "")
		if got := a.GPUCount(space.Command, 8); got != want {
			t.Errorf("%s takes %d, want %d", command, got, want)
		}
	}
}

func TestConfigFileCountsAsPartOfTheCommand(t *testing.T) {
	space, a := install(t, "command: vllm serve m --config c.yaml\nparams: {max-num-seqs: {values: [8, 64], default: 64}}", "")
	if err := errors.Join(os.WriteFile("c.yaml", []byte("max_num_seqs: 8\ntensor-parallel-size: 2"), 0o600), a.run()); err != nil {
		t.Fatal(err)
	}
	if _, config := space.Baseline(a); config.String() != "max-num-seqs=8" || a.GPUCount(space.Command, 8) != 2 {
		t.Errorf("the baseline has %v on %d GPUs", config, a.GPUCount(space.Command, 8))
	}
}

func TestShellThatWouldSwallowTheFlagsIsNamed(t *testing.T) {
	for command, want := range map[string]int{`sh -c 'serve {port}'`: 1, `bash -c 'serve {port} "$@"'`: 1, `bash -c 'serve {port} "$@"' sh`: 0} {
		if _, a := install(t, "command: "+command+"\nparams: {a: [1, 2]}", ""); a.run() != nil || len(a.Notes) != want {
			t.Errorf("%s: %v", command, a.Notes)
		}
	}
}

func TestFallbackSuitsTheSymptom(t *testing.T) {
	space, a := install(t, "command: vllm serve m --max-model-len 8K\nparams: {max-num-seqs: [1], gpu-memory-utilization: [1], tp: [1]}", "")
	for symptom, want := range map[record.Symptom]string{record.MemoryFull: "[-1 -1 1] 4096", record.NoRoomForCache: "[-1 1 1] 4096", record.MemoryTaken: "[0 -1 0] 0", record.CacheFull: "[0 0 0] 0"} {
		var directions []int
		for _, p := range space.Params {
			directions = append(directions, a.FallbackDirection(p, symptom))
		}
		if got := fmt.Sprint(directions, a.FallbackContext(space.Command, symptom, 0)); got != want {
			t.Errorf("%s: %s, want %s", symptom, got, want)
		}
	}
}
