package loadgen

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

// Each server makes 40 tokens, one every 10 ms.
func TestTPOTWhereTokensComeLate(t *testing.T) {
	heldBack := func(tokens int, released string) func(*call) {
		return func(c *call) {
			c.wait(time.Duration(tokens) * 10 * ms)
			c.delta(`"content":"` + released + `"`)
			c.tokens(40-tokens, 10*ms, 10*ms)
			c.finish("length", 1, 40)
		}
	}
	for name, tc := range map[string]struct {
		known  bool
		script func(*call)
	}{
		"counted in each chunk": {true, func(c *call) {
			c.wait(290 * ms)
			for made := 30; made <= 40; made++ {
				c.wait(10 * ms)
				asked, _ := c.body["stream_options"].(map[string]any)["continuous_usage_stats"].(bool)
				c.event(`{"choices":[{"delta":{"tool_calls":[{"function":{"arguments":"x"}}]}}]%s}`,
					map[bool]string{true: fmt.Sprintf(`,"usage":{"completion_tokens":%d}`, made)}[asked])
			}
			c.finish("length", 1, 40)
		}},
		"released as words":      {true, heldBack(12, strings.Repeat(" word", 12))},
		"released as one string": {false, heldBack(12, strings.Repeat("wordy", 12))},
		"a quarter without text": {false, heldBack(10, " word")},
		"released as a run of chunks": {true, func(c *call) {
			c.tokens(30, 300*ms, 0)
			c.tokens(10, 10*ms, 10*ms)
			c.finish("length", 1, 40)
		}},
		"all released at the end": {false, func(c *call) { c.answer(400*ms, 0) }},
		"a short call at the end": {false, func(c *call) {
			c.wait(120 * ms)
			c.delta(`"tool_calls":[{"function":{"name":"f"}}]`)
			c.wait(3 * ms)
			c.delta(`"tool_calls":[{"function":{"arguments":"` + strings.Repeat("x ", 11) + `"}}]`)
			c.finish("tool_calls", 1, 12)
		}},
		"reasoning that is only counted": {true, func(c *call) {
			c.tokens(15, 260*ms, 10*ms)
			c.event(`{"choices":[{"finish_reason":"length"}],"usage":{"completion_tokens":40,"completion_tokens_details":{"reasoning_tokens":25}}}`)
		}},
		"silent in the middle": {true, func(c *call) {
			c.tokens(10, 10*ms, 10*ms)
			c.tokens(10, 210*ms, 10*ms)
			c.finish("length", 1, 40)
		}},
		"ten to a chunk": {true, func(c *call) {
			for range 4 {
				c.wait(100 * ms)
				c.delta(`"content":"` + strings.Repeat(" word", 10) + `"`)
			}
			c.finish("length", 1, 40)
		}},
		"speculated, in Chinese": {true, func(c *call) {
			c.delta(`"content":"你"`)
			for range 13 {
				c.wait(30 * ms)
				c.delta(`"content":"你好吗"`)
			}
			c.finish("length", 1, 40)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			r := measure(t, "concurrency=1 requests=2 warmup=1 output-tokens=40", tc.script)
			if tc.known {
				wantMetrics(t, r, map[string]float64{"mean-tpot": 10})
			} else {
				wantAbsent(t, r, "mean-tpot")
			}
			if mentions(r.Warnings, "no TPOT") == tc.known {
				t.Errorf("warnings %q", r.Warnings)
			}
		})
	}
}
