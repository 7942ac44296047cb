package engine

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"autotune/internal/record"
	"autotune/spaces"
)

const newVLLMHelp = `
  --port PORT           A port.
  --max-num-seqs MAX_NUM_SEQS
  --enable-prefix-caching, --no-enable-prefix-caching
  --speculative-config SPECULATIVE_CONFIG
  --max-cudagraph-capture-size MAX_CUDAGRAPH_CAPTURE_SIZE
`

func TestCommandIsCheckedAgainstTheHelp(t *testing.T) {
	const sglangMore = sglangHelp + "  --quantization {awq,marlin}\n  --disable-decode-cuda-graph\n  --disable-prefill-cuda-graph\n"
	for _, c := range []struct{ help, command, refused, noted, becomes string }{
		{help: sglangMore, command: "sglang serve m --tp 8 --mem-frac 0.9 --quant=marlin"},
		{help: sglangMore, command: "sglang serve m --quantization Marlin", refused: `s.yaml:1: sglang does not take "Marlin" for --quantization (it takes awq, marlin); did you mean "marlin"?`},
		{help: sglangMore, command: "sglang serve m --kv-cache=fp8", refused: `did you mean "fp8_e5m2"?`},
		{help: sglangMore, command: "sglang serve m --tp_size 2", refused: `did you mean "tp-size"?`},
		{help: sglangMore, command: "sglang serve m --mem-fraction-statik 1", refused: `did you mean "mem-fraction-static"?`},
		{help: sglangMore, command: "sglang serve m --ep-size 2", noted: "does not list --ep-size"},
		{help: sglangMore, command: "sglang serve m --cuda-graph 2", noted: "ambiguous"},
		{help: sglangMore, command: "sglang serve m --enable-dp-attention", noted: "--attn-dp-size"},
		{help: sglangMore, command: "sglang serve m --cuda-graph-max-bs 1", noted: "wrote", becomes: "sglang serve m --cuda-graph-max-bs-decode 1"},
		{help: sglangMore, command: "sglang serve m --disable-cuda-graph", noted: "wrote", becomes: "sglang serve m --disable-decode-cuda-graph --disable-prefill-cuda-graph"},
		{help: newVLLMHelp, command: "vllm serve m --max_num_seqs 1 --speculative-config.method ngram -O3"},
		{help: newVLLMHelp, command: "vllm serve m --enable-prefix-caching=False", refused: "off: --no-enable-prefix-caching"},
		{help: newVLLMHelp, command: "vllm serve --disable-log-requests m --max-seq-len-to-capture 32768", noted: "removed --max-seq-len-to-capture from", becomes: "vllm serve m"},
		{help: oldVLLMHelp, command: "vllm serve m --enable-chunked-prefill=False --max-seq-len-to-capture 32768 -tp 2"},
		{help: llamaCppHelp, command: "taskset -c 0 llama-server -fa 1 -C 3 -t -1"},
		{help: llamaCppHelp, command: "llama-server -ctk Q4_0", refused: `did you mean "q4_0"?`},
		{help: llamaCppHelp, command: "llama-server --ctx-size=512", refused: "use a space"},
	} {
		space, a := install(t, "command: "+c.command+"\nparams: {env.A: [1, 2]}", c.help)
		err, notes := a.run(), noteText(a.Notes)
		if (err == nil) != (c.refused == "") || !strings.Contains(fmt.Sprint(err), c.refused) || (notes == "") != (c.noted == "") || !strings.Contains(notes, c.noted) {
			t.Errorf("%s: error %v, notes %q", c.command, err, notes)
		}
		if got := space.Command.Shell(nil); got != c.becomes && (c.becomes != "" || got != c.command) {
			t.Errorf("%s became %s", c.command, got)
		}
	}
}

func TestGraphLimitIsTunedUnderWhicheverFlagTheVersionHas(t *testing.T) {
	const old, successor = "max-seq-len-to-capture: 9000, 20000", "max-cudagraph-capture-size: 64, 128, 256, 512, 1024"
	for help, want := range map[string]string{oldVLLMHelp: old, newVLLMHelp: successor} {
		space, a := install(t, "command: vllm serve m\nparams: {max-seq-len-to-capture: [9000, 20000]}\nconstraints: max_seq_len_to_capture > 8192", help)
		if err := a.run(); err != nil {
			t.Fatal(err)
		}
		p := space.Params[0]
		_, allowed := space.Resolve(spaces.Config{p.Name: p.Values[0]})
		if got := p.Name + ": " + p.String(); got != want || !allowed || (len(a.Notes) > 0) != (want == successor) {
			t.Errorf("tuning %s, allowed %v, with notes %v", got, allowed, a.Notes)
		}
	}
}

func TestModelIsFoundAmongTheFlags(t *testing.T) {
	for command, want := range map[string]string{"m -tp 2": "m", "-tp 2 --kv-cache-dtype=fp8 --enable-prefix-caching m": "m", "--unknown a": ""} {
		space, a := install(t, "command: vllm serve "+command+"\nparams: {a: [1]}", oldVLLMHelp)
		if got := a.positional(space.Command); got != want {
			t.Errorf("%s: %q, want %q", command, got, want)
		}
	}
}

func TestSGLangCountsEachReplicaOnce(t *testing.T) {
	scrape, err := parseMetrics(strings.NewReader(`sglang:num_running_reqs{pp_rank="0",priority=""} 4
sglang:num_running_reqs{pp_rank="0",priority="1"} 3
sglang:num_running_reqs{pp_rank="1",priority=""} 4
sglang:num_queue_reqs{tp_rank="0",dp_rank="0"} 1
sglang:num_queue_reqs{tp_rank="2",dp_rank="1"} 2
`))
	if want := (Scrape{Running: 4, Waiting: 3}); err != nil || !maps.Equal(scrape, want) {
		t.Errorf("got %v, %v; want %v", scrape, err, want)
	}
}

func TestSGLangsMemoryFailuresAskForTheRightCure(t *testing.T) {
	for line, want := range map[string]record.Symptom{
		"RuntimeError: Decode out of memory. Try to lower your batch size.":                   record.CacheFull,
		"RuntimeError: SWA pool cap (9 tokens, 1.00 GiB) leaves no room for the full KV pool": record.NoRoomForCache,
		"RuntimeError: Hybrid (mamba/linear-attention) state cache is too small to serve any": record.NoRoomForCache,
	} {
		if got := NewLogParser().Symptom(line); got != want {
			t.Errorf("%s: %s, want %s", line, got, want)
		}
	}
}

func TestAMemoryShareAboveOneIsWarnedOf(t *testing.T) {
	const help = newVLLMHelp + "  --gpu-memory-utilization SHARE\n  --mem-fraction-static SHARE\n"
	for text, want := range map[string]string{
		"vllm serve m --gpu_memory_utilization=90\nparams: {env.A: [1, 2]}":       "cannot start with 90",
		"sglang serve m --mem-fraction-static 1.5\nparams: {env.A: [1, 2]}":       "cannot start with 1.5",
		"vllm serve m\nparams: {gpu-memory-utilization: [0.9, 95]}":               "cannot start with 95",
		"vllm serve m\nparams: {gpu-memory-utilization: {min: 0.8, max: 1.1}}":    "cannot start with 1.1",
		"vllm serve m --gpu-memory-utilization 1\nparams: {max-num-seqs: [2, 4]}": "",
	} {
		_, a := install(t, "command: "+text, help)
		if err, notes := a.run(), noteText(a.Notes); err != nil || !strings.HasSuffix(notes, want) || (len(a.Notes) > 0 && a.Notes[0].Warning) != (want != "") {
			t.Errorf("%s: error %v, notes %q", text, err, notes)
		}
	}
}
