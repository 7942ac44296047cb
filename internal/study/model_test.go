package study

import (
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"autotune/internal/capacity"
	_ "autotune/internal/engine/all"
	"autotune/internal/plan"
	"autotune/internal/plan/plantest"
	"autotune/internal/predict"
	"autotune/internal/record"
	"autotune/internal/trial"
	"autotune/objectives"
	"autotune/spaces"
)

// A modelledServer is a GPU that is slower than the study is told, and is read with 4% noise.
type modelledServer struct {
	testing.TB
	command, workload string
	truths            map[string]objectives.Metrics
}

func newModelledServer(t testing.TB, requests int) *modelledServer {
	folder := t.TempDir()
	config := `{"num_hidden_layers": 32, "num_attention_heads": 32, "num_key_value_heads": 8, "hidden_size": 4096, "intermediate_size": 14336, "vocab_size": 128000}`
	if err := os.WriteFile(filepath.Join(folder, "config.json"), []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
	workload := fmt.Sprintf("workload: {prompt-tokens: 3000, output-tokens: 80, concurrency: 32, requests: %d}\n", requests)
	return &modelledServer{t, "command: vllm serve " + folder, workload, map[string]objectives.Metrics{}}
}

func on(gpu string) plan.Options { return plan.Options{AssumedGPUName: gpu, AssumedGPUBytes: 80 << 30} }

func (m *modelledServer) forecast(config spaces.Config, gpu string, evidence predict.Evidence) objectives.Metrics {
	command := m.command
	for name, value := range config {
		command += " --" + name + " " + value.String()
	}
	p, _ := plantest.New(m, command+"\n"+m.workload+"objective: throughput\nparams: {seed: [1]}", on(gpu))
	f, err := predict.Make(p, evidence, capacity.Demand{})
	if err != nil {
		m.Fatal(err)
	}
	return f.Metrics
}

func (m *modelledServer) truth(config spaces.Config) objectives.Metrics {
	if m.truths[config.String()] == nil {
		m.truths[config.String()] = m.forecast(config, "H100 PCIe", predict.Evidence{})
	}
	return m.truths[config.String()]
}

func (m *modelledServer) study(options plan.Options) *history {
	const space = `objective: throughput
slo: [p99-itl < 60ms]
params:
  max-num-batched-tokens: [256, 512, 1024, 2048, 4096, 8192]
  max-num-seqs: [4, 8, 16, 64, 256, 1024]
  gpu-memory-utilization: [0.8, 0.85, 0.9]`
	rng := rand.New(rand.NewPCG(1, 1))
	h, err := simulate(m, m.command+"\n"+m.workload+space, options, plantest.Host("here", func(spec trial.Spec) (result trial.Result, _ error) {
		result.Metrics = objectives.Metrics{}
		for _, metric := range []string{"throughput", "p99-itl", "mean-tpot", "mean-ttft"} {
			result.Metrics[metric] = m.truth(spec.Params)[metric] * math.Exp(0.04*rng.NormFloat64())
		}
		return result, nil
	}))
	if err != nil {
		m.Fatal(err)
	}
	return h
}

func TestTheModelSteersAStudyAndEndsIt(t *testing.T) {
	m := newModelledServer(t, 64)
	h := m.study(on("H100"))
	outcome := h.Study.Outcome
	best := h.Trial(outcome.Best)
	if len(h.Trials) > 7 || !strings.HasPrefix(outcome.Ended, "nothing is left in doubt") || best.Params["max-num-batched-tokens"].String() != "1024" || !outcome.Feasible {
		t.Fatalf("after %d launches, %s; the best is %s", len(h.Trials), outcome.Ended, best.Params)
	}
	for _, trial := range h.Trials[1:] {
		truth := m.truth(trial.Params)["throughput"]
		if math.Abs(trial.Predicted["throughput"]/truth-1) > 0.2 || truth < 0.6*m.truth(best.Params)["throughput"] {
			t.Errorf("trial %d, %s, serves %.0f tokens/s and was predicted at %.0f", trial.Number, trial.Params, truth, trial.Predicted["throughput"])
		}
	}
	for i, again := range m.study(on("H100")).Trials {
		if !again.Has(h.Trials[i].Params) {
			t.Errorf("the same readings give %s as trial %d, not %s", again.Params, i+1, h.Trials[i].Params)
		}
	}

	h.Baseline().Where.GPUs = []record.GPU{{Name: "NVIDIA H100 80GB HBM3"}}
	other := spaces.Config{"max-num-seqs": spaces.Number(24), "max-num-batched-tokens": spaces.Number(1536)}
	miss := func(evidence predict.Evidence) float64 {
		return math.Abs(m.forecast(other, "H100", evidence)["mean-tpot"]/m.truth(other)["mean-tpot"] - 1)
	}
	if cold, warm := miss(predict.Evidence{}), miss(predict.Evidence{Study: h.Snapshot}); cold < 0.15 || warm > 0.05 {
		t.Errorf("predict is %.0f%% off, and %.0f%% with the study", 100*cold, 100*warm)
	}
}

func TestTheModelShortensTheWinnerBeforeItsPairs(t *testing.T) {
	options := on("H100")
	options.Confirm, options.Try = 3, []string{"max-num-batched-tokens=1024,max-num-seqs=256,gpu-memory-utilization=0.85"}
	h := newModelledServer(t, 64).study(options)
	result, last := h.Study.Outcome.Confirmation, h.Trials[len(h.Trials)-1]
	if result.Verdict != record.Improved || result.Finalist.Params.String() != "max-num-batched-tokens=1024" || !last.Has(result.Finalist.Params) || len(h.Trials) != len(h.Ended())+6 {
		t.Errorf("after %d launches, %d of them in the search: %+v", len(h.Trials), len(h.Ended()), result)
	}
}

func TestNoPredictionSearchesBlind(t *testing.T) {
	options := on("H100")
	options.NoPrediction, options.Trials = true, 2
	if h := newModelledServer(t, 32).study(options); len(h.Trials) != 2 || h.Trials[1].Predicted != nil {
		t.Errorf("%+v", h.Trials)
	}
}

// BenchmarkGuidedProposal calibrates afresh on a finished study, and proposes.
func BenchmarkGuidedProposal(b *testing.B) {
	options := on("H100")
	options.Trials = 9
	h := newModelledServer(b, 500).study(options)
	for b.Loop() {
		h.model = model{sizing: h.model.sizing}
		_, _ = h.propose(h.domain(), nil) // it may find nothing left
	}
}
