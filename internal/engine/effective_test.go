package engine

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"autotune/spaces"
)

func TestOverriddenSettings(t *testing.T) {
	const cacheInfo = "vllm:cache_config_info{block_size=\"128\",cache_dtype=\"fp8_e4m3\",enable_prefix_caching=\"True\",gpu_memory_utilization=\"0.9\",mamba_block_size=\"16\"} 1.0\n"
	vllmPages := map[string]string{"/metrics": cacheInfo, "/v1/models": `{"data":[{"max_model_len":8192}]}`}
	const sglangInfo = `{"api_key":"hush","chunked_prefill_size":2048,"enable_mixed_chunk":false,"kv_cache_dtype":"bfloat16","page_size":null,"max_running_requests":512,
		"dp_size":1,"internal_states":[{"effective_max_running_requests_per_dp":96}]}`
	props := func(slots, context int) map[string]string {
		return map[string]string{"/props": fmt.Sprintf(`{"total_slots":%d,"default_generation_settings":{"n_ctx":%d}}`, slots, context)}
	}
	for name, c := range map[string]struct {
		command, log string
		pages        map[string]string
		want         string
	}{
		"vLLM obeys": {
			command: "vllm serve m --max-model-len 8K --block-size 128 --kv-cache-dtype fp8 --gpu-memory-utilization 0.90 --enable-prefix-caching --max-num-batched-tokens 4k", pages: vllmPages,
			log: "Chunked prefill is enabled with max_num_batched_tokens=4000.\nChunked prefill is enabled with max_num_batched_tokens=2048.",
		},
		"vLLM chooses": {command: "vllm serve m --max-model-len -1 --kv-cache-dtype auto", pages: vllmPages},
		"vLLM overrides": {
			command: "vllm serve m --max_model_len=8k --block-size 16 --no-enable-chunked-prefill --max-cudagraph-capture-size 100", pages: vllmPages,
			log:  "Initializing a V1 LLM engine (v0.10.2) with config: chunked_prefill_enabled=True, {'max_cudagraph_capture_size': 96}",
			want: "block-size 16>128 enable-chunked-prefill false>true max-cudagraph-capture-size 100>96 max-model-len 8k>8192",
		},
		"no routes": {command: "vllm serve m --max-model-len 4096 --block-size 16"},
		"junk":      {command: "llama-server -c 4096", pages: map[string]string{"/props": "<html>", "/slots": `{"error":1}`}},
		"SGLang": {
			command: "python -m sglang.launch_server --api-key hush --chunked-prefill-size 8192 --enable-mixed-chunk --kv-cache-dtype bf16 --page-size 16 --max-running-requests 512",
			pages:   map[string]string{"/server_info": sglangInfo},
			want:    "chunked-prefill-size 8192>2048 enable-mixed-chunk true>false max-running-requests 512>96",
		},
		"old SGLang": {command: "python -m sglang.launch_server --chunked-prefill-size 4096", pages: map[string]string{"/get_server_info": sglangInfo}, want: "chunked-prefill-size 4096>2048"},
		"llama.cpp": {
			command: "llama-server -c 4096 -np 4 -b 64 -ub 512 -ngl 99", pages: map[string]string{"/slots": `[{"n_ctx":1024},{},{},{}]`},
			log:  "warning: no usable GPU found, --gpu-layers option will be ignored",
			want: "n-gpu-layers 99>0 ubatch-size 512>64",
		},
		"llama.cpp pads each slot":     {command: "llama-server -c 8192 -np 3", pages: props(3, 2816)},
		"llama.cpp shares the context": {command: "llama-server -c 8000 -np 4 -kvu", pages: props(4, 8192)},
		"llama.cpp caps each slot":     {command: "llama-server -c 25000 -np 3", pages: props(3, 8192), want: "ctx-size 25000>8192"},
		"llama.cpp caps a shared context to what looks like a share": {
			command: "llama-server -c 32768 -np 4 -kvu", pages: props(4, 8192), want: "ctx-size 32768>8192",
			log: "0.00.512.345 W srv    load_model: the slot context (32768) exceeds the training context of the model (8192) - capping",
		},
	} {
		t.Run(name, func(t *testing.T) {
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if page, has := c.pages[r.URL.Path]; has && r.Header.Get("Authorization") == "Bearer key" {
					fmt.Fprint(w, page)
				} else {
					http.Error(w, `{"chunked_prefill_size":1}`, http.StatusNotFound)
				}
			}))
			defer server.Close()
			command := spaces.Command{Args: strings.Fields(c.command)}
			installed := &Installed{Engine: detect(command.Args)}
			asked := installed.Asked(command)
			logged := installed.NewApplied(asked)
			parser := NewLogParser()
			parser.Settings = true
			parser.Parse(c.log, logged.Add)
			var got []string
			for _, override := range Overrides(installed.QueryApplied(t.Context(), server.URL, "key", asked), logged) {
				got = append(got, fmt.Sprintf("%s %s>%s", override.Flag, override.Asked, override.Applied))
			}
			if strings.Join(got, " ") != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}
