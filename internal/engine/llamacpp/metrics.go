package llamacpp

import (
	"fmt"
	"strconv"

	"github.com/tidwall/gjson"

	"autotune/internal/engine"
)

var metrics = engine.Metrics{
	Names: map[string]engine.Metric{
		"llamacpp:requests_processing": engine.Running,
		"llamacpp:requests_deferred":   engine.Waiting,
	},
	Traffic: engine.Traffic{
		Names: map[string]engine.Metric{
			"llamacpp:prompt_tokens_total":    engine.PromptTokens, // without those that were cached
			"llamacpp:tokens_predicted_total": engine.OutputTokens,
		},
		VersionRoutes: []string{"/props"}, VersionField: "build_info",
		NewRequestReader: newRequestReader,
	},
}

var watchedFlags = []string{"ctx-size", "parallel", "batch-size", "ubatch-size", "n-gpu-layers", "flash-attn", "cache-reuse", "context-shift", "swa-full"}

// isPadded reports whether a slot's context is the one expected. The server rounds the whole context, and then each
// slot's share of it, up to a multiple of 256.
func isPadded(context, expected int) bool { return expected <= context && context < expected+2*256 }

// querySettings takes --ctx-size as applied if each slot has its share or, with a unified KV cache, all of it.
func querySettings(applied *engine.Applied, get func(path string) string) {
	route := "/props"
	props := get(route)
	slots, context := gjson.Get(props, "total_slots"), gjson.Get(props, "default_generation_settings.n_ctx")
	if context.Int() <= 0 {
		route = "/slots"
		list := get(route)
		slots, context = gjson.Get(list, "#"), gjson.Get(list, "0.n_ctx")
	}
	if context.Int() <= 0 {
		return
	}
	note := ""
	if slots.Int() > 1 {
		note = fmt.Sprintf("to each of %d slots", slots.Int())
	}
	applied.Set(route, "parallel", slots.String(), "")
	if asked := applied.Asked.Int("ctx-size"); !isPadded(int(context.Int()), asked) && !isPadded(int(context.Int()), asked/max(int(slots.Int()), 1)) {
		applied.Set(route, "ctx-size", context.String(), note)
	}
	// The server always caps this, but no route says so, and the log only when it is verbose.
	if batch := applied.Asked.Int("batch-size"); batch > 0 && applied.Asked.Int("ubatch-size") > batch {
		applied.Set("it never exceeds --batch-size", "ubatch-size", strconv.Itoa(batch), "")
	}
}
