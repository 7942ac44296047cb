package scaffold

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"autotune/spaces"
)

const (
	loraCommand = "CUDA_VISIBLE_DEVICES=7 python -m vllm.entrypoints.openai.api_server --model /models/glm-4-9b-chat/ --enable-lora --lora-modules summary=/models/sft/ " +
		"--trust-remote-code --max-lora-rank 64 --enable_chunked_prefill --max_num_seqs 32 --max_num_batched_tokens 2048"
	sglangDraftCommand = "python -m sglang.launch_server --model-path /models/Qwen3-VL-2B-Instruct --speculative-draft-model-path /models/Eagle3 " +
		"--speculative-algorithm EAGLE3 --speculative-num-steps 4 --speculative-eagle-topk 6 --speculative-num-draft-tokens 24 --trust-remote-code " +
		"--chunked-prefill-size -1 --cuda-graph-max-bs 1 --tp 1 --mem-fraction-static 0.7 --host 0.0.0.0 --port 8080"
	vllmDraftCommand = "vllm serve m -tp 1 --max-model-len=8192 --no-enable-prefix-caching " +
		`--speculative-config '{"method": "eagle3", "model": "/models/draft", "num_speculative_tokens": 3}'`
	agentCommand = "CUDA_VISIBLE_DEVICES=0 vllm serve /models/Qwen3.6-27B-FP8 --served-model-name gpt --port 8000 --max-model-len 220000 --reasoning-parser qwen3 " +
		"--max-num-seqs 32 --gpu-memory-utilization 0.92 --host 0.0.0.0 --tool-call-parser qwen3_coder --enable-auto-tool-choice --async-scheduling " +
		"--performance-mode throughput --enable-prefix-caching --kv-cache-dtype fp8 --enable-chunked-prefill"
)

func TestSpacesSuitTheirCommands(t *testing.T) {
	for _, c := range []struct {
		command    string
		has, lacks []string
	}{
		{"python server.py --port 8000 --max-batch-size 4", []string{"engine: openai", "max-batch-size: [2, 4, 8, 16]"}, nil},
		{"python server.py --port 8000", []string{"env.OMP_NUM_THREADS"}, nil},
		{loraCommand, []string{"models: [summary]", "max-seq-len-to-capture", "max-cudagraph-capture-size"}, []string{"speculative"}},
		{sglangDraftCommand, []string{"speculative-algorithm: [null, EAGLE3]", "preset: vision", "[-1, "}, nil},
		{vllmDraftCommand, []string{"speculative-config.num_speculative_tokens", "objective: mean-tpot"}, nil},
		{"python -m sglang.launch_server --model-path m --tp 8 --mem-fraction-static 0.9 --context-length 512 --quantization Marlin", []string{"engine: sglang"}, nil},
		{"sglang serve --model-path m --cuda-graph-max-bs-decode 3 --lora-paths a=/a", []string{"cuda-graph-max-bs-decode:", "m:a"}, []string{"cuda-graph-max-bs:"}},
		{agentCommand, []string{"preset: agent", "long-prefill-token-threshold", "objective: p99-itl"}, []string{"enable-chunked-prefill:", "enable-prefix-caching:"}},
		{"vllm serve m --gpu-memory-utilization 0.3 --enforce-eager", []string{"enforce-eager: [true, false]"}, []string{"gpu-memory-utilization:", "capture"}},
		{"llama-server -m m.gguf -np 3 -b 300 -ctk q4_0 -fa on", []string{"model: m.gguf", "lossy: [q8_0, q4_0]"}, []string{"parallel:", "kv-unified"}},
	} {
		w := write(t, c.command)
		if w.baseline() != c.command || !w.Adapt {
			t.Errorf("the baseline of\n%s\nis\n%s", c.command, w.baseline())
		}
		for _, part := range c.has {
			if !strings.Contains(w.text, part) {
				t.Errorf("%q is missing from:\n%s", part, w.text)
			}
		}
		for _, part := range append(c.lacks, "default:") {
			if strings.Contains(w.text, part) {
				t.Errorf("%q is in:\n%s", part, w.text)
			}
		}
		_, config := w.Baseline(w.dialect)
		if _, allowed := w.Resolve(config); !allowed {
			t.Errorf("the constraints exclude the command:\n%s", w.text)
		}
		for _, p := range w.Params {
			if own, isSet := p.In(w.Command, w.dialect); isSet && p.Range == nil && !slices.ContainsFunc(p.Values, own.Equal) {
				t.Errorf("%s lacks the command's own %s:\n%s", p.Name, own, w.text)
			}
		}
	}
}

func TestSpeculationIsWholeOrGone(t *testing.T) {
	for _, command := range []string{
		sglangDraftCommand, vllmDraftCommand,
		"vllm serve m --speculative-config.method ngram --speculative-config.prompt_lookup_max 4 --speculative-config.num_speculative_tokens 9",
		"vllm serve m --speculative-model '[ngram]' --num-speculative-tokens 5 --ngram-prompt-lookup-max 4",
		"llama-server -m m.gguf -md d.gguf -ngld 99 --draft-max 12",
	} {
		w, seen := write(t, command), map[bool]bool{}
		draftWords := func(command spaces.Command) (count int) {
			for _, word := range []string{"EAGLE3", "Eagle3", "eagle3", "/draft", "ngram", "lookup", "topk", "steps", "speculative", "d.gguf", "ngld", "draft-max"} {
				if strings.Contains(command.Shell(nil), word) {
					count++
				}
			}
			return count
		}
		rapid.Check(t, func(t *rapid.T) {
			config := spaces.Config{}
			for _, p := range w.Params {
				if p.Range == nil {
					config[p.Name] = rapid.SampledFrom(p.Values).Draw(t, p.Name)
				}
			}
			config, allowed := w.Resolve(config)
			if !allowed {
				return
			}
			rendered := w.Render(w.dialect, config)
			count := draftWords(rendered)
			if seen[count > 0] = true; count != 0 && count != draftWords(w.Command) {
				t.Fatalf("half on: %s", rendered.Shell(nil))
			}
			steps, _ := config["speculative-num-steps"].Float()
			if tokens, _ := config["speculative-num-draft-tokens"].Float(); config["speculative-eagle-topk"].String() == "1" && tokens != steps+1 {
				t.Fatalf("SGLang would change this: %s", rendered.Shell(nil))
			}
		})
		if len(seen) != 2 {
			t.Errorf("not both on and off:\n%s", w.text)
		}
	}
}
