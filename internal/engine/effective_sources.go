package engine

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

// askTimeout bounds all the questions to one server. It is idle then, so only a broken route takes this long.
const askTimeout = 3 * time.Second

// pageReader returns the body of a route, or "" if the route fails in any way.
type pageReader func(path string) string

// AskApplied asks a server that has just started what it made of the flags. What it will not say is left unknown.
func (e *Engine) AskApplied(ctx context.Context, url, apiKey string, asked Asked) *Applied {
	applied := asked.Expect()
	if len(asked) == 0 {
		return applied
	}
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	page := func(path string) string {
		response, err := get(ctx, url+path, apiKey)
		if err != nil {
			return ""
		}
		defer response.Body.Close()
		body, err := io.ReadAll(io.LimitReader(response.Body, maxScrapeBytes))
		if err != nil || response.StatusCode != http.StatusOK {
			return ""
		}
		return string(body)
	}
	switch e {
	case &vllm:
		applied.askVLLM(page)
	case &sglang:
		applied.askSGLang(page)
	case &llamacpp:
		applied.askLlamaCpp(page)
	}
	return applied
}

var (
	cacheConfigLine = regexp.MustCompile(`(?m)^vllm:cache_config_info\{.*`)
	cacheLabel      = regexp.MustCompile(`[{,](block_size|cache_dtype|enable_prefix_caching|gpu_memory_utilization)="([^"]*)"`)
)

func (a *Applied) askVLLM(page pageReader) {
	if a.asked["max-model-len"] != "" {
		a.saw("/v1/models", "max-model-len", gjson.Get(page("/v1/models"), "data.0.max_model_len").String(), "")
	}
	for _, label := range cacheLabel.FindAllStringSubmatch(cacheConfigLine.FindString(page("/metrics")), -1) {
		if label[2] != "None" {
			a.saw("/metrics", strings.Replace(Dashed(label[1]), "cache-dtype", "kv-cache-dtype", 1), label[2], "")
		}
	}
}

func (a *Applied) askSGLang(page pageReader) {
	route := "/server_info"
	info := page(route)
	if info == "" {
		route = "/get_server_info"
		info = page(route)
	}
	for flag := range a.asked {
		value := gjson.Get(info, strings.ReplaceAll(flag, "-", "_"))
		// These two are given back as asked; the scheduler's own figures are elsewhere, and are for one replica.
		own := map[string]string{"max-running-requests": "internal_states.0.effective_max_running_requests_per_dp", "max-total-tokens": "max_total_num_tokens"}[flag]
		if own != "" && gjson.Get(info, own).Exists() && max(gjson.Get(info, "dp_size").Int(), gjson.Get(info, "attn_dp_size").Int()) <= 1 {
			value = gjson.Get(info, own)
		}
		a.saw(route, flag, value.String(), "")
	}
}

func (a *Applied) askLlamaCpp(page pageReader) {
	route := "/props"
	props := page(route)
	slots, context := gjson.Get(props, "total_slots"), gjson.Get(props, "default_generation_settings.n_ctx")
	if context.Int() <= 0 {
		route = "/slots"
		list := page(route)
		slots, context = gjson.Get(list, "#"), gjson.Get(list, "0.n_ctx")
	}
	if context.Int() <= 0 {
		return
	}
	note := ""
	if slots.Int() > 1 {
		note = fmt.Sprintf("to each of %d slots", slots.Int())
	}
	a.saw(route, "parallel", slots.String(), "")
	a.saw(route, "ctx-size", context.String(), note)
	// The cut is certain, but no route tells of it, and the log only when it is verbose.
	batch, _ := strconv.Atoi(a.asked["batch-size"])
	if micro, _ := strconv.Atoi(a.asked["ubatch-size"]); batch > 0 && micro > batch {
		a.saw("it never exceeds --batch-size", "ubatch-size", strconv.Itoa(batch), "")
	}
}

// loggedSettings are read from lines that hold the cue. The value is the pattern's group, or else is implied by the cue.
var loggedSettings = []struct {
	cue, flag string
	pattern   *regexp.Regexp
	implied   string
}{
	{cue: "LLM engine (v", flag: "max-model-len", pattern: regexp.MustCompile(` max_seq_len=(\d+)`)},
	{cue: "LLM engine (v", flag: "kv-cache-dtype", pattern: regexp.MustCompile(` kv_cache_dtype=(\w+)`)},
	{cue: "LLM engine (v", flag: "enforce-eager", pattern: regexp.MustCompile(` enforce_eager=(True|False)`)},
	{cue: "LLM engine (v", flag: "enable-prefix-caching", pattern: regexp.MustCompile(` enable_prefix_caching=(True|False)`)},
	{cue: "LLM engine (v", flag: "enable-chunked-prefill", pattern: regexp.MustCompile(` (?:enable_chunked_prefill|chunked_prefill_enabled)=(True|False)`)},
	{cue: "LLM engine (v", flag: "max-cudagraph-capture-size", pattern: regexp.MustCompile(`max_cudagraph_capture_size['"]: ?(\w+)`)},
	{cue: "Chunked prefill is enabled with", flag: "max-num-batched-tokens", pattern: regexp.MustCompile(`max_num_batched_tokens=(\d+)`)},
	{cue: "Asynchronous scheduling is", flag: "async-scheduling", pattern: regexp.MustCompile(`scheduling is (enabled|disabled)`)},

	{cue: ": n_batch ", flag: "batch-size", pattern: regexp.MustCompile(`: n_batch += (\d+)`)},
	{cue: ": n_ubatch ", flag: "ubatch-size", pattern: regexp.MustCompile(`: n_ubatch += (\d+)`)},
	{cue: "setting n_batch = n_ubatch", flag: "batch-size", pattern: regexp.MustCompile(`n_ubatch = (\d+) to avoid`)},
	{cue: "--gpu-layers option will be ignored", flag: "n-gpu-layers", implied: "0"},
	{cue: "flash_attn is not compatible", flag: "flash-attn", implied: "off"},
	{cue: "cache_reuse is not supported", flag: "cache-reuse", implied: "0"},
	{cue: "ctx_shift is not supported", flag: "context-shift", implied: "false"},
	{cue: "swa_full is not supported", flag: "swa-full", implied: "false"},
}

// ReadLog takes the next line of the server's log.
func (a *Applied) ReadLog(line string) {
	const source = "its log"
	for _, setting := range loggedSettings {
		switch {
		case a.asked[setting.flag] == "" || !strings.Contains(line, setting.cue):
		case setting.pattern == nil:
			a.saw(source, setting.flag, setting.implied, "")
		default:
			if match := setting.pattern.FindStringSubmatch(line); match != nil {
				a.saw(source, setting.flag, match[1], "")
			}
		}
	}
}
