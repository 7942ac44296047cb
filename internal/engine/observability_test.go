package engine

import (
	"strings"
	"testing"

	"autotune/internal/record"
	"autotune/internal/serverlog"
)

func TestRootCause(t *testing.T) {
	for _, c := range []struct {
		log  string
		want serverlog.Cause
	}{
		{`WARNING 12-01 10:00:00 [ops.py:1] Failed to import: No module named 'extra'
(EngineCore pid=7) ERROR 12-01 10:00:01 [core.py:2] Traceback (most recent call last):
(EngineCore pid=7) ERROR 12-01 10:00:01 [core.py:2]     raise ValueError("out of memory")
(EngineCore pid=7) ERROR 12-01 10:00:01 [core.py:2] ` + "\x1b[31m" + `KeyError: 'rope'` + "\x1b[0m" + `
(APIServer pid=6) RuntimeError: Engine core initialization failed. See root cause above.`, serverlog.Cause{Line: "KeyError: 'rope'"}},
		{`[2026-01-01 10:00:00 TP0] Scheduler hit an exception: Traceback (most recent call last):
AttributeError: no attribute 'eagle'
Killed`, serverlog.Cause{Line: "AttributeError: no attribute 'eagle'"}},
		{`Exception: Capture cuda graph failed: see above
torch.OutOfMemoryError: CUDA out of memory.`, serverlog.Cause{Symptom: record.MemoryFull, Line: "torch.OutOfMemoryError: CUDA out of memory."}},
		{"ValueError: larger than the available KV cache; the estimated maximum model length is 4096.",
			serverlog.Cause{Symptom: record.ContextTooLong, Line: "ValueError: larger than the available KV cache; the estimated maximum model length is 4096.", FittingContext: 4096}},
		{"0.00.1 W warning: failed to allocate pinned memory\n0.00.2 E gguf_init: failed to open GGUF file 'x'\n0.00.3 E main: exiting due to an error",
			serverlog.Cause{Symptom: record.NotInstalled, Line: "gguf_init: failed to open GGUF file 'x'"}},
		{"ERROR 12-01 10:00:01 [moe.py:2] Failed to import kernels. Error: No module named 'k'\nKeyError: 'rope'", serverlog.Cause{Line: "KeyError: 'rope'"}},
		{"ModuleNotFoundError: No module named 'k'\nCUDA out of memory", serverlog.Cause{Symptom: record.MemoryFull, Line: "CUDA out of memory"}},
		{"loading\nlayer 3\n\n", serverlog.Cause{Line: "layer 3"}},
	} {
		var finder serverlog.CauseFinder
		parser := NewLogParser()
		for line := range strings.SplitSeq(c.log, "\n") {
			finder.Add(parser.Classify(line))
		}
		if got, _ := finder.Cause(); got != c.want {
			t.Errorf("got  %+v\nwant %+v", got, c.want)
		}
	}
}
