package plan

import (
	"os"
	"testing"

	"autotune/internal/record"
	"autotune/internal/workload"
	"autotune/objectives"
	"autotune/spaces"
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

func TestChangedBuiltInSpaceResumesWithoutItsFolderNamed(t *testing.T) {
	t.Chdir(t.TempDir())
	changes := []Change{{paramKeyPrefix + "enable-chunked-prefill", "true, false", ""}, {constraintsKey, "", "a > b"}}
	p := &Plan{Options: Options{Space: "vllm.yaml"}, Space: &spaces.Space{}}
	if err := p.CheckResume(&record.Snapshot{}, changes); err != nil {
		t.Error(err)
	}
	if err := os.WriteFile("vllm.yaml", nil, 0o600); err != nil || p.CheckResume(&record.Snapshot{}, changes) == nil {
		t.Errorf("the user's own file went on too (%v)", err)
	}
}

func TestCommandStoredWithASecretInItStillResumes(t *testing.T) {
	const stored = `DB_PASS=hunter2 serve 'https://host/m?token=hunter3' --api-key "${API_KEY}"`
	space, err := spaces.FromCommand("", stored, []string{"API_KEY=hunter4"})
	if err != nil {
		t.Fatal(err)
	}
	identity := map[string]string{"command": stored}
	if hideInStoredCommand(identity, space.Secrets); identity["command"] != space.Command.Shell(space.Secrets) || identity["command"] == stored {
		t.Error(identity)
	}
}
