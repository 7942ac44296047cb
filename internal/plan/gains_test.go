package plan

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/go-hclog"

	_ "autotune/internal/engine/all"
	"autotune/internal/feasibility"
	"autotune/internal/record"
	"autotune/internal/store"
	"autotune/internal/trial"
	"autotune/internal/worker"
	"autotune/internal/workload"
	"autotune/probe"
	"autotune/search"
	"autotune/spaces"
)

// The shapes of an 8B model of 15 GiB and a 70B one of 131 GiB, and keys to add to them.
const (
	small     = `"hidden_size": 4096, "intermediate_size": 14336, "num_hidden_layers": 32, "num_attention_heads": 32`
	large     = `"hidden_size": 8192, "intermediate_size": 28672, "num_hidden_layers": 80, "num_attention_heads": 64`
	experts   = `, "num_local_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 4096`
	mtp       = `, "num_nextn_predict_layers": 1`
	quantized = `, "quantization_config": {"quant_method": "awq", "bits": 4}`
)

func writeFile(t *testing.T, path, text string) string {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)); err != nil {
		t.Fatal(err)
	}
	return path
}

func writeModel(t *testing.T, name, keys string) string {
	config := `{"model_type": "llama", "num_key_value_heads": 8, "vocab_size": 128256, "max_position_embeddings": 131072, ` + keys + `}`
	return filepath.Dir(writeFile(t, filepath.Join(name, "config.json"), config))
}

func gpusOf(count int, capability string) (gpus []probe.GPU) {
	for i := range count {
		gpus = append(gpus, probe.GPU{Index: i, UUID: fmt.Sprint("GPU-", i), Name: "Stub", MemoryTotalBytes: new(uint64(80 << 30)), MemoryUsedBytes: new(uint64(0)), ComputeCapability: capability})
	}
	return gpus
}

func tryPlan(t *testing.T, options Options, gpus []probe.GPU) (*Plan, error) {
	hosts := []worker.Host{{Name: "here", Machine: trial.Machine{GPUs: gpus}}}
	options.OpenBackend = func(context.Context, worker.Options, worker.Setup) (worker.Backend, []worker.Host, error) {
		return worker.NewMachines(options.Workers, hosts), hosts, nil
	}
	if options.Objective == "" {
		options.Objective = "p99-ttft"
	}
	p, _, err := New(t.Context(), options, hclog.NewNullLogger())
	return p, err
}

func planOn(t *testing.T, options Options, gpus []probe.GPU) *Plan {
	t.Helper()
	p, err := tryPlan(t, options, gpus)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func described(p *Plan) (text string) {
	for _, line := range p.Describe(&record.Snapshot{Study: p.Definition(nil)}, feasibility.New(p.Sizing)) {
		text += line[1] + "\n"
	}
	return text
}

// sample returns launches that the search may make.
func sample(t *testing.T, p *Plan) (launches []Launch) {
	domain := p.Domain(feasibility.New(p.Sizing).Allows)
	for seed := range uint64(120) {
		point, err := search.Propose(domain.Domain, nil, search.Options{Sampler: "random", Seed: seed})
		if err != nil {
			t.Fatal(err)
		}
		launches = append(launches, p.Launch(record.PhaseSearch, domain.Config(point), 0))
	}
	return launches
}

// ownCopy is a shipped space with flags added to its command.
func ownCopy(t *testing.T, name, flags string) string {
	text, _ := spaces.ShippedText(name)
	return writeFile(t, "my.yaml", strings.Replace(string(text), "{model}\n", "{model} "+flags+"\n", 1))
}

func TestShippedSpacesOfferOnlyWhatCanGain(t *testing.T) {
	for _, c := range []struct {
		space, flags, model, capability string
		offered, absent, said           []string
	}{
		{"vllm.yaml", "", small, "9.0", []string{"--quantization fp8", "ngram", "FLASHINFER", "--no-async-scheduling", "--long-prefill-token-threshold 4096"},
			[]string{"mtp", "FLASH_ATTN", "expert"}, []string{"the model has no MTP head", "dropped enable-expert-parallel: the model has no experts", "cannot judge speculative-config"}},
		{"vllm.yaml", "", small + experts + mtp, "10.0", []string{"mtp", "--enable-expert-parallel", "FLASH_ATTN"}, []string{"FLASHINFER"}, nil},
		{"vllm.yaml", "", small + quantized, "9.0", nil, []string{"--quantization"}, []string{"dropped quantization: the checkpoint is already quantized"}},
		{"vllm.yaml", "", small, "8.0", nil, []string{"--quantization"}, []string{"fp8 needs compute capability 8.9"}},
		{"vllm.yaml", "", "", "9.0", nil, []string{"mtp", "expert"}, []string{"so it may have no MTP head"}},
		{"vllm.yaml", "--max-model-len 2048 -q gptq --spec-method eagle3", small, "9.0", []string{"-q gptq"},
			[]string{"threshold 4096", "--quantization", "speculative-config"}, []string{"the command sets it to gptq", "above the context length of 2048"}},
		{"sglang.yaml", "", small, "9.0", []string{"--quantization fp8", "NGRAM", "flashinfer", "--disable-overlap-schedule"}, []string{"NEXTN", "fa3", "ep-size"}, nil},
		{"sglang.yaml", "", small + experts + mtp, "8.0", []string{"NEXTN", "fa3", "--tp-size 2 --ep-size 2"}, []string{"flashinfer", "--quantization"}, nil},
	} {
		t.Chdir(t.TempDir())
		if c.model != "" {
			writeModel(t, "m", c.model)
		}
		if c.flags != "" {
			c.space = ownCopy(t, c.space, c.flags)
		}
		p, commands := planOn(t, Options{Space: c.space, Model: "m"}, gpusOf(2, c.capability)), ""
		for _, launch := range sample(t, p) {
			if commands += launch.Shell() + "\n"; strings.Contains(launch.Shell(), "ngram") && strings.Contains(launch.Shell(), " --async-scheduling") {
				t.Errorf("vLLM refuses %s", launch)
			}
		}
		for _, text := range slices.Concat(c.offered, c.absent) {
			if want := slices.Contains(c.offered, text); strings.Contains(commands, text) != want {
				t.Errorf("%+v: offers %q: want %v", c, text, want)
			}
		}
		for _, text := range c.said {
			if !strings.Contains(described(p), text) {
				t.Errorf("%q is not in:\n%s", text, described(p))
			}
		}
	}
}

func TestLayoutsAndTheirShareOfTheLoad(t *testing.T) {
	busy := gpusOf(4, "9.0")
	busy[2].MemoryUsedBytes = new(uint64(4 << 30))
	for name, c := range map[string]struct {
		space, flags, model string
		gpus                []probe.GPU
		baseline, layouts   string // tensor parallelism x replicas @ share
	}{
		"from one GPU":         {"vllm.yaml", "", small, gpusOf(4, "9.0"), "vllm serve m", "1x1@1 2x1@2 4x1@4"},
		"one GPU":              {"vllm.yaml", "", small, gpusOf(1, "9.0"), "vllm serve m", "1x1@1"},
		"a busy GPU":           {"vllm.yaml", "", small, busy, "vllm serve m", "1x1@1 2x1@2"},
		"replicas fill up":     {"vllm.yaml", "-tp 4", small, gpusOf(8, "9.0"), "vllm serve m -tp 4", "1x4@1 2x2@1 4x1@1 8x1@2"},
		"six GPUs":             {"vllm.yaml", "-tp 2 -dp 3", small, gpusOf(6, "9.0"), "vllm serve m -tp 2 -dp 3", "1x6@1 2x3@1"},
		"replicas of experts":  {"vllm.yaml", "", small + experts, gpusOf(2, "9.0"), "vllm serve m", "1x1@1 1x2@2 2x1@2"},
		"too large for one":    {"vllm.yaml", "", large, gpusOf(4, "9.0"), "vllm serve m --tensor-parallel-size 4", "2x1@0.5 4x1@1"},
		"only the weights fit": {"vllm.yaml", "", large, gpusOf(2, "9.0"), "vllm serve m --tensor-parallel-size 2", "2x1@1"},
		"SGLang":               {"sglang.yaml", "--tp 4", small, gpusOf(4, "9.0"), "python -m sglang.launch_server --model-path m --tp 4", "1x4@1 2x2@1 4x1@1"},
	} {
		t.Chdir(t.TempDir())
		p := planOn(t, Options{Space: ownCopy(t, c.space, c.flags), Model: writeModel(t, "m", c.model)}, c.gpus)
		var layouts []string
		for _, launch := range sample(t, p) {
			l := launch.Engine.Read(launch.Command).Parallelism()
			layouts = append(layouts, fmt.Sprintf("%dx%d@%g", max(l.Tensor, 1), max(l.Data, 1), p.ShareOf(p.Baseline, launch)))
		}
		slices.Sort(layouts)
		if got := strings.Join(slices.Compact(layouts), " "); got != c.layouts || p.Baseline.Shell() != c.baseline {
			t.Errorf("%s: %s has the layouts %s", name, p.Baseline, got)
		}
	}
}

func TestOwnSpaceKeepsOneLoadUnlessItAsks(t *testing.T) {
	t.Chdir(t.TempDir())
	const space = "command: vllm serve m\nadapt: true\nparams: {tensor-parallel-size: [1, 2]}\n"
	for _, c := range []struct {
		more, objective string
		share           float64
	}{
		{"", "throughput", 1},
		{"load-per-gpu: true", "throughput", 2},
		{"", "throughput-per-gpu", 2},
		{"workload: {rate: 3}", "throughput-per-gpu", 1},
	} {
		p := planOn(t, Options{Space: writeFile(t, "s.yaml", space+c.more), Objective: c.objective}, gpusOf(2, "9.0"))
		if got := p.LoadShare(p.Baseline.Config, spaces.Config{"tensor-parallel-size": spaces.Number(2)}); got != c.share {
			t.Errorf("%+v: %v", c, got)
		}
	}
}

func TestEnginesAndCheckpointsEachHaveTheirOwn(t *testing.T) {
	t.Chdir(t.TempDir())
	writeModel(t, "bf16", small)
	writeModel(t, "awq", small+quantized)
	space := writeFile(t, "s.yaml", `
engines:
  vllm: {model: [bf16, awq]}
  llamacpp:
    command: llama-server -m {model} -t 2
    model: m.gguf
    params: {threads: [2, 4]}`)
	p, seen := planOn(t, Options{Space: space}, gpusOf(1, "9.0")), map[string]bool{}
	for _, launch := range sample(t, p) {
		model := launch.Engine.Read(launch.Command).Model()
		seen[launch.Engine.Name+" "+model] = true
		isLossy := slices.ContainsFunc(launch.Space.Lossy(launch.Config), func(s string) bool { return s == "vllm.model=awq" || s == "engine=llamacpp" })
		if command := launch.Shell(); model != launch.Space.Model || isLossy != (model != "bf16") || model == "awq" && strings.Contains(command, "--quantization") ||
			strings.Contains(command, "--max-num-seqs") != (model != "m.gguf") {
			t.Errorf("%v gave %s", launch.Config, command)
		}
	}
	if fmt.Sprint(seen) != "map[llamacpp m.gguf:true vllm awq:true vllm bf16:true]" || p.Baseline.Shell() != "vllm serve bf16" {
		t.Errorf("%s against %v", p.Baseline, seen)
	}
	var first []string
	for _, changes := range p.Tries {
		config, _ := p.Try(p.Baseline.Config, changes)
		first = append(first, p.Launch(record.PhaseSearch, config, 0).Shell())
	}
	if want := []string{"vllm serve awq", "llama-server -m m.gguf -t 2"}; !slices.Equal(first, want) {
		t.Errorf("the first launches are %q", first)
	}
	if text := described(p); !strings.Contains(text, "with engine=vllm vllm.model=awq, dropped quantization") || !strings.Contains(text, "vllm.quantization: null, fp8") {
		t.Error(text)
	}
	if _, err := tryPlan(t, Options{Space: space, Model: "other"}, nil); err == nil {
		t.Error("--model was ignored in silence")
	}
	if p := planOn(t, Options{Space: "vllm.yaml", Model: "bf16, awq", Lossless: true}, nil); p.Tries != nil || p.Space.Param("model").String() != "bf16, awq (lossy: awq)" {
		t.Error(described(p))
	}
}

func TestEngineIsLossyUnlessItServesTheBaselinesModel(t *testing.T) {
	t.Chdir(t.TempDir())
	for entries, want := range map[string]bool{
		"vllm: {command: vllm serve m}, llamacpp: {command: llama-server -m q4.gguf}}":                 true,
		"vllm: {}, llamacpp: {command: 'llama-server -m {model}-q4.gguf'}}\nmodel: m":                  true,
		"vllm: {command: vllm serve m}, own: {engine: openai, command: 'serve --port {port}'}}":        true,
		"vllm: {command: vllm serve m}, sglang: {model: m}}":                                           false,
		"vllm: {}, own: {engine: openai, command: 'serve --weights {model} --port {port}'}}\nmodel: m": false,
	} {
		p := planOn(t, Options{Space: writeFile(t, "s.yaml", "engines: {"+entries)}, nil)
		if p.IsLossless(p.Space.Joined(1, nil)) == want || !p.IsLossless(p.Baseline.Config) {
			t.Errorf("%s: engine is %s", entries, p.Space.Param("engine"))
		}
	}
}

func TestRecheckAsksAnotherCheckpointForItsOwnModel(t *testing.T) {
	for commands, want := range map[[2]string]string{{"serve bf16", "serve awq"}: "", {"serve -n 1", "serve -n 2"}: "bf16"} {
		old := &record.Snapshot{Study: record.Study{Model: "bf16", FirstTrial: 1, Outcome: record.Outcome{Baseline: 1}}, Trials: []record.Trial{{Number: 1, State: record.OK, Command: commands[0]}}}
		if space, err := commandIn(nil, old, record.Configuration{Command: commands[1]}); err != nil || space.Model != want {
			t.Errorf("%q: %v: %+v", commands, err, space)
		}
	}
}

// begin stores a study whose baseline has been measured.
func begin(t *testing.T, p *Plan, change func(*record.Study)) record.Study {
	study := p.Definition(nil)
	study.FirstTrial, study.Outcome.Baseline = 1, 1
	change(&study)
	opened, err := store.Open(t.Context(), p.Dir)
	if err != nil {
		t.Fatal(err)
	}
	defer opened.Close()
	if err := opened.Save(&study, &record.Trial{Number: 1, State: record.OK, Phase: record.PhaseBaseline, Params: p.Baseline.Config}); err != nil {
		t.Fatal(err)
	}
	return study
}

func TestStudyResumesWithTheShippedSpaceThatItBeganWith(t *testing.T) {
	first, _ := released.ReadFile("released/vllm.yaml")
	const later = "command: vllm serve {model}\nparams: {max-num-seqs: [3, 5]}"
	for text, stored := range map[string]string{string(first): "", later: later} { // the first release stored none
		t.Chdir(t.TempDir())
		options, gpus := Options{Space: "vllm.yaml", Model: writeModel(t, "m", small)}, gpusOf(4, "9.0")
		earlier := options
		earlier.SpaceText = []byte(text)
		study := begin(t, planOn(t, earlier, gpus), func(study *record.Study) { study.ShippedSpace = stored })
		p := planOn(t, options, gpus)
		if next, changes := p.Redefine(study); changes != nil || next.ShippedSpace != text || !strings.Contains(described(p), "that it began with") {
			t.Errorf("%v:\n%s", changes, described(p))
		}
		if options.Dir = "new"; planOn(t, options, gpus).Space.Param("quantization") == nil {
			t.Error("a new study has the earlier space")
		}
	}
}

func TestResumedStudyKeepsParametersThatANewOneDrops(t *testing.T) {
	t.Chdir(t.TempDir())
	options := Options{Space: "vllm.yaml", Model: "m"}
	begin(t, planOn(t, options, nil), func(study *record.Study) {
		study.Identity[paramKeyPrefix+"enable-prefix-caching"], study.Identity[paramKeyPrefix+"enable-chunked-prefill"] = "true, false", "true, false"
	})
	for _, launch := range sample(t, planOn(t, options, nil)) {
		if _, tuned := launch.Config["enable-prefix-caching"]; !tuned || launch.Config["enable-chunked-prefill"].String() != "true" {
			t.Fatal(launch.Config)
		}
	}
}

func TestDownloadOfTheModelDoesNotStopAResume(t *testing.T) {
	t.Chdir(t.TempDir())
	options, gpus := Options{Space: ownCopy(t, "vllm.yaml", ""), Model: "m"}, gpusOf(4, "9.0")
	study := begin(t, planOn(t, options, gpus), func(*record.Study) {})
	writeModel(t, "m", large+mtp)
	if _, changes := planOn(t, options, gpus).Redefine(study); changes != nil {
		t.Error(changes)
	}
}

func TestOnlyASpaceForSpeculationSearchesItOnGeneratedText(t *testing.T) {
	for space, searches := range map[string]bool{"vllm.yaml": false, "sglang.yaml": false, "vllm-speculative.yaml": true, "sglang-speculative.yaml": true} {
		p := planOn(t, Options{Space: space, Model: "m"}, nil)
		if text := described(p); (p.SearchFilters() == nil) != searches || !strings.Contains(text, "cannot judge") || strings.Contains(text, "leaves that as it is") == searches {
			t.Errorf("%s:\n%s", space, text)
		}
	}
}

func TestTimesOfAFileWinOverAShippedLoad(t *testing.T) {
	t.Chdir(t.TempDir())
	trace := writeFile(t, "trace.csv", "timestamp,input_tokens,output_tokens\n0,10,5\n2,20,5\n")
	prompts := writeFile(t, "prompts.txt", "one\ntwo\n")
	for _, c := range []struct {
		space       string
		flags       workload.Spec
		concurrency int
		warns       bool
	}{
		{"vllm-speculative.yaml", workload.Spec{File: trace}, 0, true},
		{"vllm-speculative.yaml", workload.Spec{File: trace, Concurrency: 2}, 2, true},
		{"vllm-speculative.yaml", workload.Spec{File: prompts}, 4, false},
		{ownCopy(t, "vllm-speculative.yaml", ""), workload.Spec{File: trace}, 4, true},
	} {
		p := planOn(t, Options{Space: c.space, Model: "m", Workload: c.flags}, nil)
		if p.Workload.Concurrency != c.concurrency || p.Workload.Timed() != (c.concurrency == 0) || strings.Contains(described(p), "cannot judge") != c.warns {
			t.Errorf("%+v:\n%s", c, described(p))
		}
	}
}
