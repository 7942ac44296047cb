package e2e

import (
	"cmp"
	"encoding/csv"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
)

type checkJSON struct {
	Argv     []string
	Env      map[string]string
	Params   map[string]any
	Warnings []string
	Estimate struct {
		WeightsBytes       float64 `json:"weights_bytes"`
		WeightsPerGPUBytes float64 `json:"weights_per_gpu_bytes"`
		KVBytesPerToken    float64 `json:"kv_bytes_per_token"`
		KVTokens           float64 `json:"kv_tokens"`
	}
}

func (u *user) checkSpace(space string, flags ...string) (checked checkJSON) {
	u.Helper()
	u.start(append([]string{"check", "--space", space, "--json"}, flags...)...).expect(0).decode(&checked)
	return checked
}

// writeModel describes, in the folder "model", 32 GiB of weights that take 256 KiB of cache for each token.
func (u *user) writeModel() {
	check(u, os.Mkdir(filepath.Join(u.dir, "model"), 0o755))
	u.write("model/config.json", `{"num_hidden_layers": 64, "num_attention_heads": 32, "num_key_value_heads": 8, "hidden_size": 4096,
		"intermediate_size": 18432, "vocab_size": 1024, "max_position_embeddings": 8192}`)
}

func TestCheckPlansWithoutALaunch(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.writeModel()
	u.write("space.yaml", `env: {HF_TOKEN: not-a-real-token, A: b}
command: vllm serve model --port 9000 --api-key not-a-real-key --gpu-memory-utilization 0.5
params: {max-num-seqs: {values: [8, 64], default: 64}, kv-cache-dtype: [auto, fp8]}
workload: {rate: 2, duration: 10m}
objective: p99-ttft`)
	checked := u.checkSpace("space.yaml", "--gpu-memory", "80GiB")
	if got, want := strings.Join(checked.Argv, " "), "vllm serve model --port 9000 --api-key ${API_KEY} --gpu-memory-utilization 0.5 --max-num-seqs 64"; got != want {
		t.Errorf("argv is %s, want %s", got, want)
	}
	if checked.Env["HF_TOKEN"] != "${HF_TOKEN}" || checked.Env["A"] != "b" || checked.Params["max-num-seqs"] != 64.0 || len(checked.Warnings) > 0 {
		t.Errorf("%+v", checked)
	}
	// 8 GiB are left, less a step's activations.
	if e := checked.Estimate; math.Round(e.WeightsBytes/(1<<30)) != 32 || e.KVTokens < 6*4096 || e.KVTokens > 7*4096 {
		t.Errorf("%+v", e)
	}
	expectContains(t, u.start("check", "--space", "space.yaml", "--gpu-memory", "48GiB").expect(0).stdout.String(),
		"32 GiB of weights", "256 KiB of KV cache", "not expected to start", "roughly 2.8 h: around 14 launches")
	u.start("check", "--space", "space.yaml", "--gpu-memory", "80").expect(2, "80GiB")
	if _, err := os.Stat(filepath.Join(u.dir, "autotune-studies")); err == nil || len(u.launches()) > 0 {
		t.Errorf("a check made a study, or %d launches", len(u.launches()))
	}
}

func shippedSpaces(pattern string) (names []string) {
	for _, path := range must(filepath.Glob("../spaces/" + pattern + ".yaml")) {
		names = append(names, filepath.Base(path))
	}
	return names
}

func TestCheckOnlyWarnsOfWhatIsAbsent(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.env = append(u.env, "PATH="+u.dir)
	for _, space := range shippedSpaces("*") {
		expectContains(t, strings.Join(u.checkSpace(space).Warnings, "\n"), "not installed", "no model", "no objective", "no GPU")
	}
	expectContains(t, strings.Join(u.checkSpace("vllm.yaml", "--model", "org/absent").Warnings, "\n"), "not in the Hugging Face cache")
	u.start("check", "--space", "vllm.yaml", "--slo", "p99-tftt<1s").expect(2, `did you mean "p99-ttft"?`)
}

func TestRefusedValueInTheCommandStopsACheckAndAStudy(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.write("space.yaml", "command: vllm serve model --kv-cache-dtype FP8\nparams: {max-num-seqs: [1, 2]}"+quickLoad)
	u.start("check", "--space", "space.yaml").expect(2, "space.yaml:1:", `did you mean "fp8"?`)
	u.tune(2).expect(2, `did you mean "fp8"?`)
	if len(u.launches()) > 0 {
		t.Error("it was launched")
	}
}

func TestRemovedGraphFlagIsReplacedByItsSuccessor(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.write("space.yaml", "command: vllm serve model --max-seq-len-to-capture 8192\nparams: {max-seq-len-to-capture: [8192, 32768]}"+quickLoad)
	u.tune(2).expect(0, "removed --max-seq-len-to-capture from", "tuning max-cudagraph-capture-size")
	args := u.launches()[1].Args
	if size, _ := strconv.Atoi(flagOf(args, "--max-cudagraph-capture-size")); size < 64 || size > 1024 || slices.Contains(args, "--max-seq-len-to-capture") {
		t.Errorf("launched with %v", args)
	}
}

// The estimate gets each start-up's settings and its model's config.json, and nothing that was measured.
func TestEstimatesMatchRealStartUps(t *testing.T) {
	data := os.Getenv("AUTOTUNE_DATA")
	if data == "" {
		t.Skip("AUTOTUNE_DATA does not name a folder with kv/vllm_h100_startup.csv and models/; see docs/memory.md")
	}
	t.Parallel()
	u := newUser(t)
	u.env = append(u.env, "PATH="+u.dir)
	rows := must(csv.NewReader(strings.NewReader(string(must(os.ReadFile(filepath.Join(data, "kv", "vllm_h100_startup.csv")))))).ReadAll())
	var tokenErrors, weightErrors []float64
	for _, row := range rows[1:] {
		field := func(name string) string { return row[slices.Index(rows[0], name)] }
		if field("config") == "" {
			continue
		}
		command := "vllm serve {model}"
		for flag, column := range map[string]string{
			"tensor-parallel-size": "tp", "pipeline-parallel-size": "pp", "dtype": "dtype", "quantization": "quantization",
			"kv-cache-dtype": "kv_cache_dtype", "max-model-len": "max_model_len", "gpu-memory-utilization": "gpu_memory_utilization",
		} {
			if field(column) != "" {
				command += " --" + flag + " " + field(column)
			}
		}
		u.write("space.yaml", "command: "+command+"\nparams: {enable-prefix-caching: [true, false]}")
		estimate := u.checkSpace("space.yaml", "--model", filepath.Join(data, "models", field("config")), "--gpu-memory", cmp.Or(field("gpu_total_gib"), "79.19")+"GiB").Estimate
		tokens := estimate.KVTokens/must(strconv.ParseFloat(field("kv_tokens"), 64)) - 1
		weights := estimate.WeightsPerGPUBytes/(1<<30)/must(strconv.ParseFloat(field("weight_gib"), 64)) - 1
		t.Logf("%-22s %s tp %s pp %s: tokens %+.2f%%, weights %+.2f%%", field("config"), field("vllm_version"), field("tp"), field("pp"), 100*tokens, 100*weights)
		tokenErrors, weightErrors = append(tokenErrors, math.Abs(tokens)), append(weightErrors, math.Abs(weights))
	}
	slices.Sort(tokenErrors)
	slices.Sort(weightErrors)
	count := len(tokenErrors)
	median, worst := tokenErrors[count/2], tokenErrors[count-1]
	t.Logf("%d start-ups: tokens %.2f%% at the median, %.2f%% at worst; weights %.2f%%, %.2f%%", count, 100*median, 100*worst, 100*weightErrors[count/2], 100*weightErrors[count-1])
	if median > 0.03 || worst > 0.10 {
		t.Error("want 3% at the median and 10% at worst")
	}
}
