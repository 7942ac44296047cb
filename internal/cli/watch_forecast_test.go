package cli

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"autotune/internal/daemon/queue"
	"autotune/internal/plan"
	"autotune/internal/worker"
	"autotune/internal/workload"
	"autotune/objectives"
)

func TestTheModelAdvisesAWatch(t *testing.T) {
	model := t.TempDir()
	if err := os.WriteFile(filepath.Join(model, "config.json"), []byte(`{"num_hidden_layers": 32, "num_attention_heads": 32, "num_key_value_heads": 8, "hidden_size": 4096,
		"intermediate_size": 14336, "vocab_size": 128000, "max_position_embeddings": 32768, "tie_word_embeddings": false}`), 0o600); err != nil {
		t.Fatal(err)
	}
	type question struct {
		model, params, objective, slo string
		prompt                        int
		rate                          float64
		observed                      objectives.Metrics
	}
	ask := func(q question) queue.Forecast {
		recording := &workload.Recording{Rate: q.rate, Prompt: workload.Lengths{{Low: q.prompt, High: q.prompt, Share: 1}}, Output: workload.Lengths{{Low: 30, High: 30, Share: 1}}}
		options := plan.Options{
			Space: "s.yaml", Objective: cmp.Or(q.objective, "p99-itl"), SLOs: strings.Fields(q.slo), NoGuardRails: true, Workload: workload.Spec{Recording: recording, Requests: 100},
			SpaceText: []byte("command: vllm serve " + cmp.Or(q.model, model) + "\nparams: " + cmp.Or(q.params, "{max-num-batched-tokens: [1024, 8192]}")),
			OpenBackend: func(context.Context, worker.Options, worker.Setup) (worker.Backend, []worker.Host, error) {
				hosts := []worker.Host{{Name: "here"}}
				return worker.NewMachines(worker.Options{}, hosts), hosts, nil
			},
		}
		return forecast(t.Context(), options, queue.Question{Observed: q.observed, Rank: true, GPU: "H100", GPUBytes: 80 << 30})
	}
	chats, documents := ask(question{prompt: 100, rate: 2}), ask(question{prompt: 6000, rate: 2})
	if chats.Gain < 0.99 || chats.Gain > 1.05 || documents.Gain < 2 || documents.MaxRate < 2 || chats.MaxRate < 10*documents.MaxRate {
		t.Errorf("chats: %+v\ndocuments: %+v", chats, documents)
	}
	if slow := ask(question{prompt: 6000, rate: 2, observed: objectives.Metrics{"mean-ttft": 280, "mean-tpot": 20}}); slow.MaxRate == 0 || slow.MaxRate > 0.9*documents.MaxRate {
		t.Errorf("a server that was seen to be slow: %+v", slow)
	}
	for name, c := range map[string]struct {
		question
		holds func(queue.Forecast) bool
	}{
		"an SLO within reach": {question{slo: "p99-itl<80ms"}, func(f queue.Forecast) bool { return f.MeetsSLOs && !f.Overloaded }},
		"an SLO out of reach": {question{slo: "p99-ttft<10ms"}, func(f queue.Forecast) bool { return f.Overloaded && f.MaxRate == 0 }},
		"throughput":          {question{objective: "throughput", observed: objectives.Metrics{"mean-tpot": 12}}, func(f queue.Forecast) bool { return f.Gain > 0.9 && f.MaxRate > 0 }},
		"unknown parameters":  {question{params: "{enforce-something: [1, 2]}"}, func(f queue.Forecast) bool { return f.Unranked != "" && f.MaxRate > 0 }},
		"another server":      {question{observed: objectives.Metrics{"mean-ttft": 2000, "mean-tpot": 90}}, func(f queue.Forecast) bool { return strings.Contains(f.Unknown, "mean-tpot is 90 ms") }},
		"an unknown model":    {question{model: t.TempDir()}, func(f queue.Forecast) bool { return strings.Contains(f.Unknown, "config.json") }},
	} {
		c.prompt, c.rate = 6000, 2
		if got := ask(c.question); !c.holds(got) {
			t.Errorf("%s: %+v", name, got)
		}
	}
}
