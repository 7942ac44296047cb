package plan

import (
	"testing"

	"autotune/internal/record"
	"autotune/internal/workload"
	"autotune/objectives"
)

func TestNewObjectiveKeepsTheLoadOnlyIfItWouldBeTheSame(t *testing.T) {
	stored := &record.Snapshot{Study: record.Study{Objective: objectives.Objective{Metric: "p99-ttft"}}}
	for _, c := range []struct {
		objective string
		load      workload.Spec
		same      bool
	}{
		{"p50-tpot", workload.Spec{}, true},
		{"throughput", workload.Spec{}, false},
		{"throughput", workload.Spec{Concurrency: 8}, true},
		{"max-rate", workload.Spec{Rate: 4}, false},
	} {
		parsed, err := parseObjectives(c.objective, false)
		if p := (&Plan{Goal: Goal{Objectives: parsed}, Workload: c.load}); err != nil || (p.checkSameLoad(stored) == nil) != c.same {
			t.Errorf("%+v: %v, %v", c, err, p.checkSameLoad(stored))
		}
	}
}
