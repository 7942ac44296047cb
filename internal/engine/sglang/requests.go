package sglang

import (
	"strings"
	"time"

	"autotune/internal/engine"
	"autotune/internal/serverlog"
)

// newRequestReader reads the meta_info at the end of each request's "Finish" line, which is a Python dict or JSON.
// The prompt and the answer come before it, and may quote another.
func newRequestReader(emit func(engine.LoggedRequest)) engine.RequestReader {
	return func(entry string) {
		at := strings.LastIndex(entry, "meta_info")
		if at < 0 {
			return
		}
		field := func(name string) float64 { return serverlog.Number(entry[at:], "'"+name+"':", `"`+name+`":`) }
		prompt, output := int(field("prompt_tokens")), int(field("completion_tokens"))
		if prompt > 0 && output > 0 && !strings.Contains(entry[at:], "HEALTH_CHECK") {
			emit(engine.LoggedRequest{Prompt: prompt, Output: output, Cached: int(field("cached_tokens")), Took: time.Duration(max(field("e2e_latency"), 0) * float64(time.Second))})
		}
	}
}
