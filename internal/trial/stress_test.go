package trial

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"autotune/internal/engine"
	"autotune/internal/loadgen"
	"autotune/internal/workload"
	"autotune/probe"
)

func TestUnfinishedStressTestIsNoWarningUnlessMemoryRanOut(t *testing.T) {
	for logged, fails := range map[string]bool{"all is well": false, "torch.OutOfMemoryError: CUDA out of memory.": true} {
		var notes []string
		r := &runner{spec: Spec{Stress: 200 * time.Millisecond, LogDir: t.TempDir()}, mask: strings.NewReplacer(), report: func(p Progress) { notes = append(notes, p.Notes...) }}
		r.gpuWatch = (&probe.Reader{}).Watch(nil, time.Hour, nil)
		var err error
		if r.engine, err = engine.Named("vllm"); err == nil {
			r.serverLog, err = r.createLog("server.log")
		}
		if err != nil {
			t.Fatal(err)
		}
		fmt.Fprintln(r.serverLog, logged)
		err = r.stress(t.Context(), loadgen.Target{URL: serveNothing(t), Model: "m"}, workload.Spec{})
		if err != nil || r.serverLog.close() != nil || r.reading.Warnings != nil || (r.reading.Failure != nil) != fails || (notes == nil) != fails {
			t.Errorf("%s: %v, failure %v, warnings %q, notes %q", logged, err, r.reading.Failure, r.reading.Warnings, notes)
		}
	}
}
