package study

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hashicorp/go-hclog"

	"autotune/internal/plan"
	"autotune/internal/plan/plantest"
	"autotune/internal/record"
	"autotune/internal/workload"
)

func TestStudyWhoseFileIsNowReadDifferentlyResumesWithAWarning(t *testing.T) {
	p, _ := plantest.New(t, twoParams, plan.Options{})
	p.Space.Measure, p.Workload.File = "", filepath.Join(t.TempDir(), "requests.jsonl")
	err := os.WriteFile(p.Workload.File, []byte(`{"prompt": "a"}`+"\n"+`{"prompt": "b"}`), 0o600)
	if err == nil {
		p.Workload, err = p.Workload.Resolve("")
	}
	if err != nil {
		t.Fatal(err)
	}
	state, said := newState(p), &strings.Builder{}
	state.Study.Identity["workload file"] = "3" + strings.TrimPrefix(state.Study.Identity["workload file"], "2")
	state.Trials, state.Study.Outcome.Baseline = []record.Trial{{Number: 1, Phase: record.PhaseBaseline, State: record.OK}}, 1
	state.Trials[0].Calibration = &record.Calibration{Spec: workload.Spec{Contents: &workload.Contents{Requests: 3, Chosen: 3}}}
	if _, err := resume(p, state, hclog.New(&hclog.LoggerOptions{Output: said})); err != nil || !strings.Contains(said.String(), "gave 3 of 3 requests") {
		t.Errorf("%v: %s", err, said)
	}
}
