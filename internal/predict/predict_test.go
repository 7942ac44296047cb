package predict

import (
	"context"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/go-hclog"

	"autotune/internal/capacity"
	_ "autotune/internal/engine/all"
	"autotune/internal/perfmodel"
	"autotune/internal/plan"
	"autotune/internal/record"
	"autotune/internal/worker"
	"autotune/internal/workload"
	"autotune/objectives"
)

const eightBillion = `{"num_hidden_layers": 32, "num_attention_heads": 32, "num_key_value_heads": 8, "hidden_size": 4096, "intermediate_size": 14336,
	"vocab_size": 128000, "max_position_embeddings": 32768, "tie_word_embeddings": false}`

func write(t testing.TB, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// draft plans a space, in which MODEL is one of 8 billion weights, on a machine with no engine.
func draft(t testing.TB, gpuName, space string) *plan.Plan {
	t.Helper()
	gpu, _ := perfmodel.FindGPU(gpuName)
	options := plan.Options{Space: "s.yaml", AssumedGPUName: gpuName, AssumedGPUBytes: gpu.Bytes()}
	options.SpaceText = []byte(strings.ReplaceAll(space, "MODEL", filepath.Dir(write(t, "config.json", eightBillion))))
	options.OpenBackend = func(context.Context, worker.Options, worker.Setup) (worker.Backend, []worker.Host, error) {
		hosts := []worker.Host{{Name: "here"}}
		return worker.NewMachines(options.Workers, hosts), hosts, nil
	}
	p, err := plan.Draft(t.Context(), options, hclog.NewNullLogger())
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func forecast(t *testing.T, p *plan.Plan, evidence Evidence, demand capacity.Demand) *Forecast {
	t.Helper()
	f, err := Make(p, evidence, demand)
	if err != nil {
		t.Fatal(err)
	}
	return f
}

func TestEachEngineFlagReachesTheModel(t *testing.T) {
	const vllm, sglang, llamacpp = "vllm serve MODEL", "python -m sglang.launch_server --model-path MODEL", "llama-server --model MODEL"
	for _, c := range []struct {
		command, flags string
		holds          func(server) bool
	}{
		{vllm, "", func(s server) bool {
			return s.StepTokens == 8192 && s.Sequences == 1024 && s.PrefixCaching && s.GraphTokens == 512
		}},
		{vllm, "--max-num-batched-tokens 2K --max-num-seqs 64", func(s server) bool { return s.StepTokens == 2048 && s.Sequences == 64 && s.GraphTokens == 128 }},
		{vllm, "--max-num-batched-tokens 512", func(s server) bool { return s.Sequences == 512 && s.refusal == nil }},
		{vllm, "--max-num-batched-tokens 256 --max-num-seqs 512", func(s server) bool { return s.refusal != nil }},
		{vllm, "--gpu-memory-utilization 0.2", func(s server) bool { return s.refusal != nil }},
		{vllm, "--long-prefill-token-threshold 512 --no-enable-prefix-caching --enforce-eager", func(s server) bool { return s.LongPrefill == 512 && !s.PrefixCaching && s.GraphTokens == 0 }},
		{vllm, "-tp 2 -dp 2 --kv-cache-dtype fp8", func(s server) bool { return s.GPUs() == 4 && s.Work.FullBytes == 32*8*128/2*2 }},
		{vllm, "--quantization fp8", func(s server) bool { return s.Work.WeightBytes == 1 && math.Abs(s.Work.DenseBytes/8.03e9-1) < 0.01 }},
		{sglang, "", func(s server) bool { return s.PrefillFirst && s.StepTokens == 8192 && s.Reserve == 0.7 && s.Overlap }},
		{sglang, "--chunked-prefill-size -1 --max-running-requests 48", func(s server) bool { return s.Unchunked && s.StepTokens == 16384 && s.Sequences == 48 }},
		{sglang, "--dp-size 2 --max-running-requests 48", func(s server) bool { return s.GPUs() == 2 && s.Sequences == 48 }},
		{sglang, "--tp-size 4 --dp-size 4 --enable-dp-attention", func(s server) bool { return s.GPUs() == 4 && s.GraphTokens == 512 }},
		{sglang, "--enable-mixed-chunk --disable-radix-cache", func(s server) bool { return !s.PrefillFirst && !s.PrefixCaching }},
		{llamacpp, "-b 1024 -ub 128 -np 2", func(s server) bool {
			return s.StepTokens == 1024 && s.MicroBatch == 128 && s.Sequences == 2 && s.CacheBytes == 0
		}},
	} {
		p := draft(t, "H100", "command: "+c.command+" "+c.flags)
		if s, err := serverOf(p.Sizing, p.Baseline); err != nil || !c.holds(s) {
			t.Errorf("%s %s: %+v, %v", c.command, c.flags, s, err)
		}
	}
}

func TestTheModelIsFoundBehindAScript(t *testing.T) {
	for _, command := range []string{"python3 -S run.py serve {model} -tp 2", "./run.sh serve {model} -tp 2", "./run.sh {model} -tp 2"} {
		p := draft(t, "H100", "engine: vllm\nmodel: MODEL\ncommand: "+command)
		if s, err := serverOf(p.Sizing, p.Baseline); err != nil || s.Tensor != 2 {
			t.Errorf("%s: %+v, %v", command, s, err)
		}
	}
}

func TestSharedPrefixesOfAWorkloadBecomeSegments(t *testing.T) {
	for preset, want := range map[string][2]float64{"chat": {0, 0}, "rag": {0.05, 0.6}, "agent": {0.6, 0.99}} {
		load, err := loadOf(workload.Workload{Spec: workload.Spec{Preset: preset, Concurrency: 4, Requests: 64}}, workload.Stream{Seed: 1}, 100, 0)
		shared, all := 0, 0
		for _, r := range load.Requests {
			all += r.Prompt
			for _, segment := range r.Prefix {
				shared += segment.Tokens
			}
		}
		if share := float64(shared) / float64(all); err != nil || len(load.Requests) != 64 || share < want[0] || share > want[1] {
			t.Errorf("%s: %.0f%% of the tokens of %d prompts are shared, %v", preset, 100*share, len(load.Requests), err)
		}
	}
}

func TestRunsCalibrate(t *testing.T) {
	const space = "command: vllm serve MODEL\nworkload: {concurrency: %d, requests: 32, prompt-tokens: 500, output-tokens: 100}"
	// The runs are those of a GPU that is not what it is said to be.
	var lines string
	for _, users := range []int{1, 32} {
		p := draft(t, "H100 PCIe", fmt.Sprintf(space, users))
		m := forecast(t, p, Evidence{}, capacity.Demand{}).Metrics
		lines += fmt.Sprintf(`{"command": %q, "workload": {"concurrency": %d, "requests": 32, "prompt-tokens": 500, "output-tokens": 100}, "metrics": {"Mean_TPOT": %g, "mean-ttft": %g}}`+"\r\n\r\n",
			p.Baseline.Shell(), users, m["mean-tpot"], m["mean-ttft"])
	}
	want, p := forecast(t, draft(t, "H100 PCIe", fmt.Sprintf(space, 8)), Evidence{}, capacity.Demand{}).Metrics["mean-tpot"], draft(t, "H100", fmt.Sprintf(space, 8))
	cold, warm := forecast(t, p, Evidence{}, capacity.Demand{}), forecast(t, p, Evidence{RunsFile: write(t, "runs.jsonl", "\ufeff"+lines)}, capacity.Demand{})
	width := func(f *Forecast) float64 { return f.Intervals["mean-tpot"].High / f.Intervals["mean-tpot"].Low }
	if cold.Calibrated || !warm.Calibrated || cold.Metrics["mean-tpot"] > 0.85*want || math.Abs(warm.Metrics["mean-tpot"]/want-1) > 0.05 || width(warm) >= width(cold) {
		t.Errorf("the truth is %.1f ms; uncalibrated %+v, calibrated %+v", want, cold, warm)
	}
	withLoRA := write(t, "runs.jsonl", strings.ReplaceAll(lines, `", "workload"`, ` --enable-lora", "workload"`))
	if notes := forecast(t, p, Evidence{RunsFile: withLoRA}, capacity.Demand{}).Notes; len(notes) != len(warm.Notes)+1 || !strings.Contains(fmt.Sprint(notes), "had --enable-lora, whose") {
		t.Errorf("notes %q", notes)
	}
}

func TestBadRunsNameTheirLine(t *testing.T) {
	p := draft(t, "H100", "command: vllm serve MODEL\nworkload: {rate: 1, requests: 10}")
	good := fmt.Sprintf(`{"command": %q, "workload": {"rate": 1, "requests": 10}, "metrics": {"mean-tpot": 7}}`, p.Baseline.Shell())
	for _, c := range [][3]string{
		{`"mean-tpot"`, `"mean-tpo"`, `runs.jsonl:2: unknown metric "mean-tpo"`},
		{`"mean-tpot"`, `"tpot"`, `runs.jsonl:2: "tpot" needs a statistic`},
		{`"mean-tpot"`, `"error-rate"`, `runs.jsonl:2: no metric is a latency`},
		{`: 7}`, `: 0}`, `runs.jsonl:2: mean-tpot must be positive`},
		{`"metrics"`, `"metric"`, `runs.jsonl:2: json: unknown field "metric"; each line must be`},
		{`"rate": 1, `, ``, `runs.jsonl:2: the workload needs the rate or the concurrency`},
		{`"rate"`, `"rat"`, `runs.jsonl:2: unknown key "rat" in workload`},
		{`vllm serve /`, `vllm serve /nowhere/`, `runs.jsonl:2: the model's architecture is not known`},
		{`vllm serve`, `llama-server --model`, `of another kind of engine or device`},
		{`", "workload"`, ` --gpu-memory-utilization 0.1", "workload"`, `runs.jsonl:2: the measured command would not start on H100`},
		{`: 7}`, `: 0.007}`, `times are in milliseconds`},
		{`}}`, `}`, `runs.jsonl:2: unexpected EOF`},
		{`}}`, `}}` + strings.Repeat("\n"+good, maxRuns), `more than the limit of 50 runs`},
	} {
		_, err := Make(p, Evidence{RunsFile: write(t, "runs.jsonl", good+"\n"+strings.Replace(good, c[0], c[1], 1))}, capacity.Demand{})
		if err == nil || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("with %.40s for %s: %v, want %s", c[1], c[0], err, c[2])
		}
	}
}

func TestNoPredictionWithoutGrounds(t *testing.T) {
	for _, c := range [][3]string{
		{"", "command: vllm serve MODEL", "no data sheet of the CPU"},
		{"T4", "command: vllm serve MODEL", "would not start on T4"},
		{"T4", "command: vllm serve MODEL\nobjective: throughput\nparams: {max-num-seqs: [8, 16]}", "nothing in the space would start on T4"},
		{"H100", "command: vllm serve MODEL\nworkload: {concurrency: 100000}", "a concurrency of 100000 is more than"},
		{"H100", "command: vllm serve {model}", "give --model"},
		{"H100", "command: my-server MODEL --port 1", "does not know the scheduler"},
		{"H100", "command: vllm serve MODEL\nobjective: tokens-per-joule", "tokens-per-joule is not predicted"},
	} {
		if _, err := Make(draft(t, c[0], c[1]), Evidence{}, capacity.Demand{}); err == nil || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("%s: %v, want %s", c[1], err, c[2])
		}
	}
	f := forecast(t, draft(t, "H100", "command: vllm serve MODEL --enable-lora --max-model-len 512\nworkload: {rate: 1, requests: 20}"), Evidence{}, capacity.Demand{})
	if notes := strings.Join(f.Notes, "\n"); !strings.Contains(notes, "does not know the effect of --enable-lora") || !strings.Contains(notes, "shortened to the context of 512") {
		t.Error(notes)
	}
}

func TestAContextThatDoesNotFitIsOnlyANote(t *testing.T) {
	f := forecast(t, draft(t, "RTX4090", "command: vllm serve MODEL --max-model-len 131072\nworkload: {rate: 1, requests: 20}"), Evidence{}, capacity.Demand{})
	if notes := strings.Join(f.Notes, "\n"); !strings.Contains(notes, "needs a shorter context than 131072 tokens") || f.Metrics["mean-tpot"] == 0 {
		t.Errorf("%+v", f)
	}
}

func TestRankingKeepsTheLimitsAndSizesEachLayout(t *testing.T) {
	p := draft(t, "H100", `
command: vllm serve MODEL --max-num-seqs 1024
load-per-gpu: true
params:
  tensor-parallel-size: [1, 2]
  max-num-batched-tokens: [512, 8192]
  max-num-seqs: [8, 256, 1024]
  kv-cache-dtype: {values: [auto, fp8], lossy: [fp8]}
  own-flag: [1, 2]
  data-parallel-size: {values: [1, 2, 3, 4], when: tensor_parallel_size > 2}
workload: {prompt-tokens: 4000, output-tokens: 50, requests: 60}
objective: max-rate-per-gpu
slo: [p99-itl < 30ms]`)
	f := forecast(t, p, Evidence{}, capacity.Demand{TargetRate: 100, GPUPrice: 2})
	if len(f.Ranking) != 4 || !strings.Contains(strings.Join(f.Notes, "\n"), "leaves them as they are: own-flag") {
		t.Fatalf("%+v", f)
	}
	for i, r := range f.Ranking {
		c, perGPU := r.Capacity, r.Metrics["max-rate-per-gpu"]
		// The small budget needs fewer sequences too.
		if r.Params["max-num-batched-tokens"].String() != "512" || r.Params["max-num-seqs"].String() != "256" || r.Unmet != nil ||
			c.GPUs != r.GPUs*int(math.Ceil(100/c.MaxRate)) || math.Abs(c.MaxRate/perGPU-float64(r.GPUs)) > 1e-6 || perGPU < 2*f.Capacity.MaxRate {
			t.Errorf("place %d: %+v, %+v; the command itself carries %g", i+1, r, c, f.Capacity.MaxRate)
		}
	}
	if f.Ranking[0].GPUs != 1 || f.Ranking[3].GPUs != 2 {
		t.Errorf("tensor parallelism costs nothing: %+v", f.Ranking)
	}
}

func TestRankingForATargetBeginsWithTheFewestGPUs(t *testing.T) {
	fp8 := filepath.Dir(write(t, "config.json", strings.Replace(eightBillion, "{", `{"quantization_config": {"quant_method": "fp8"}, `, 1)))
	p := draft(t, "H100", `
command: vllm serve {model}
model: [MODEL, `+fp8+`]
load-per-gpu: true
params: {tensor-parallel-size: [1, 2]}
workload: {prompt-tokens: 500, output-tokens: 20, requests: 60}
objective: max-rate-per-gpu
slo: [p99-ttft < 1s]`)
	var places []string
	for _, r := range forecast(t, p, Evidence{}, capacity.Demand{TargetRate: 1}).Ranking {
		places = append(places, fmt.Sprint(r.Capacity.GPUs, strings.Contains(r.Command, fp8)))
	}
	if want := []string{"1 true", "1 false", "2 true", "2 false"}; !slices.Equal(places, want) {
		t.Errorf("GPUs, and whether it is the FP8 checkpoint: %q", places)
	}
}

func TestNotesSayWhereAForecastMisleads(t *testing.T) {
	for space, want := range map[string]string{
		"workload: {rate: 5, requests: 100}":                              "",
		"workload: {concurrency: 2, duration: 2s}":                        "",
		"workload: {concurrency: 64, duration: 1h, output-tokens: 2}":     "only the first 5000 requests",
		"workload: {rate: 500, requests: 100}":                            "overloaded",
		"workload: {rate: 5, requests: 3}\nslo: [p99-ttft < 1s]":          "may overstate the capacity",
		"workload: {rate: 5, requests: 100}\nslo: [tokens-per-joule > 9]": "tokens-per-joule is not predicted",
	} {
		f := forecast(t, draft(t, "H100", "command: vllm serve MODEL\n"+space), Evidence{}, capacity.Demand{})
		if notes := strings.Join(f.Notes, "\n"); !strings.Contains(notes, want) || len(f.Notes) != min(len(want), 1) {
			t.Errorf("%s: the notes are %q, want %q", space, notes, want)
		}
	}
}

func TestAFloorOnThroughputDoesNotHideTheCapacity(t *testing.T) {
	rate := func(floor int) float64 {
		p := draft(t, "H100", fmt.Sprintf("command: vllm serve MODEL\nworkload: {rate: 1, requests: 100}\nslo: [p99-ttft < 1s, throughput > %d]", floor))
		return forecast(t, p, Evidence{}, capacity.Demand{}).Capacity.MaxRate
	}
	if free, within, beyond := rate(1), rate(2000), rate(50000); free == 0 || within != free || beyond != 0 {
		t.Errorf("the capacity is %g with no floor, %g with one that it reaches and %g with one that it cannot", free, within, beyond)
	}
}

func TestALayoutThatFitsGetsARealLoad(t *testing.T) {
	p := draft(t, "T4", "command: vllm serve MODEL --tensor-parallel-size 1\nobjective: throughput\nparams: {tensor-parallel-size: [1, 2]}")
	f := forecast(t, p, Evidence{}, capacity.Demand{})
	if strings.Contains(f.Workload, "concurrency 1,") || len(f.Ranking) != 1 || f.Ranking[0].GPUs != 2 {
		t.Errorf("%+v", f)
	}
}

func TestHowMuchOfALoadIsSimulated(t *testing.T) {
	for _, c := range []struct {
		spec        workload.Spec
		least, most int
	}{
		{workload.Spec{Rate: 1, Requests: 600}, 600, 600},
		{workload.Spec{Rate: 1, Requests: 601}, 600, 600},
		{workload.Spec{Concurrency: 512, Requests: 2048}, 2048, 2048}, // or it would be little but the first burst
		{workload.Spec{Concurrency: 5000, Requests: 20000}, 2400, 2400},
		{workload.Spec{Preset: "agent", PromptTokens: 1_000_000, Rate: 1, Requests: 600}, 8, 200},
	} {
		draws, err := drawsOf(workload.Workload{Spec: c.spec.WithDefaults()}, 1, 1, guideRequests, 0)
		if err != nil {
			t.Fatal(err)
		}
		if n := len(draws[0].Requests); n < c.least || n > c.most || draws[0].Partial != (n < c.spec.Requests) {
			t.Errorf("%s: %d requests, partial %t", c.spec, n, draws[0].Partial)
		}
	}
}

func TestAGuideForgetsReadingsThatWereCorrected(t *testing.T) {
	p := draft(t, "H100", "command: vllm serve MODEL\nobjective: mean-tpot\nparams: {max-num-seqs: [8, 16]}\nworkload: {rate: 1, requests: 10}")
	after := func(readings ...float64) float64 {
		sizing := p.Sizing
		sizing.Baseline = &record.Trial{}
		g, err := NewGuide(p, sizing, 1)
		if err != nil {
			t.Fatal(err)
		}
		for _, tpot := range readings {
			baseline := &record.Trial{}
			baseline.Metrics = objectives.Metrics{"mean-tpot": tpot}
			g.Learn(record.Study{}, []*record.Trial{baseline})
		}
		return g.Expect(nil)["mean-tpot"]
	}
	if running, resumed := after(10, 8), after(8); running != resumed || resumed == after(10) {
		t.Errorf("a study that ran on predicts %g, and one that was resumed %g", running, resumed)
	}
}

func TestManyKindsAreScreenedAndALosslessOneStays(t *testing.T) {
	p := draft(t, "H100", `
command: vllm serve MODEL
params:
  tensor-parallel-size: [1, 2, 4, 8]
  quantization: {values: [null, fp8], lossy: [fp8]}
  kv-cache-dtype: {values: [auto, fp8, fp8_e5m2], lossy: [fp8, fp8_e5m2]}
  max-num-seqs: [1, 256]
workload: {concurrency: 8, requests: 16}
objective: throughput`)
	ranking := forecast(t, p, Evidence{}, capacity.Demand{}).Ranking
	if len(ranking) > maxRanked || ranking[0].GPUs < 4 || ranking[0].Lossy == nil || !slices.ContainsFunc(ranking, func(r Ranked) bool { return r.Lossy == nil }) {
		t.Errorf("%+v", ranking)
	}
}

func TestTheRankingsBestIsNoWorseThanTheCommand(t *testing.T) {
	for rate := 20; rate < 32; rate++ {
		p := draft(t, "H100", fmt.Sprintf(`
command: vllm serve MODEL
params:
  max-num-batched-tokens: [1024, 2048, 8192]
  long-prefill-token-threshold: [0, 256, 512, 1024]
workload: {rate: %d, requests: 20}
objective: p90-ttft`, rate))
		if f := forecast(t, p, Evidence{}, capacity.Demand{}); f.Ranking[0].Metrics["p90-ttft"] > f.Metrics["p90-ttft"] {
			t.Errorf("at %d requests/s, the command has %g, and the best is %+v", rate, f.Metrics["p90-ttft"], f.Ranking[0])
		}
	}
}
