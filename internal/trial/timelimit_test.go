package trial

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
	"time"

	"autotune/internal/loadgen"
	"autotune/internal/workload"
)

func TestCalibrationRefusesOnlyWhatCannotFit(t *testing.T) {
	trace, rows := filepath.Join(t.TempDir(), "trace.csv"), "time_s,input_tokens,output_tokens\n"
	for second := range 300 {
		rows += fmt.Sprintf("%d,10,10\n", second)
	}
	if err := os.WriteFile(trace, []byte(rows), 0o600); err != nil {
		t.Fatal(err)
	}
	for name, c := range map[string]struct {
		load          workload.Spec
		maxRate, fits bool
	}{
		"a trace, cut to fit":           {workload.Spec{File: trace}, false, true},
		"a trace of the user's length":  {workload.Spec{File: trace, Requests: 100}, false, false},
		"one rate":                      {workload.Spec{Rate: 1, Requests: 10}, false, true},
		"a search through several such": {workload.Spec{Rate: 1, Requests: 10}, true, false},
	} {
		// Eight starts leave three minutes, and so 16 s for each load test.
		r := &runner{report: func(Progress) {}, spec: Spec{
			MaxRate: c.maxRate, Calibrate: &loadgen.Goal{Budget: 30 * time.Second}, TimeLimit: &TimeLimit{Left: 15 * time.Minute, Launches: 8, LongestStart: time.Hour},
		}}
		r.reading.StartSeconds, c.load.Warmup = 90, new(0) // without a warm-up, no request is sent
		got, err := r.calibrate(t.Context(), loadgen.Target{URL: serveNothing(t), Model: "m"}, c.load, loadgen.Options{})
		if err != nil || c.fits != (got.NeededSeconds == 0) || !c.fits && got.NeededSeconds < 15*60 {
			t.Errorf("%s: a load test of %.0f s needs %.0f s: %v", name, got.Seconds, got.NeededSeconds, err)
		}
	}
}

// serveNothing is a server that never answers.
func serveNothing(t *testing.T) (url string) {
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		<-r.Context().Done()
	}))
	t.Cleanup(server.Close)
	return server.URL
}
