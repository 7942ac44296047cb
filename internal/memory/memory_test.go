package memory

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// shape has 4 layers of 8 heads of 64. Each has 4 x 512² attention weights and 3 x 512 x 2048 feed-forward ones.
const (
	shape         = `"num_hidden_layers": 4, "num_attention_heads": 8, "hidden_size": 512, "intermediate_size": 2048, "vocab_size": 1000, "max_position_embeddings": 1000`
	table         = 1000 * 512
	attention     = 4 * 4 * 512 * 512
	feedForward   = 4 * 3 * 512 * 2048
	layerPerToken = 2 * 512 * 2
)

func model(t *testing.T, more string) *Model {
	t.Helper()
	m, err := parseConfig("config.json", []byte("{"+more+shape+"}"))
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func TestBytesPerToken(t *testing.T) {
	const deltaNet = `"full_attention_interval": 4, "linear_num_key_heads": 2, "linear_num_value_heads": 4, "linear_key_head_dim": 10, "linear_value_head_dim": 25,`
	for _, c := range []struct {
		name, config string
		launch       Launch
		want         float64
	}{
		{"plain", "", Launch{}, 4 * layerPerToken},
		{"grouped", `"num_key_value_heads": 2,`, Launch{}, layerPerToken},
		{"a head is not divided", `"num_key_value_heads": 2,`, Launch{Tensor: 8}, layerPerToken / 2},
		{"pipeline", "", Launch{Pipeline: 2}, 2 * layerPerToken},
		{"8-bit keys", "", Launch{KeyBytes: 1}, 3 * layerPerToken},
		{"latent", `"kv_lora_rank": 100, "qk_rope_head_dim": 20,`, Launch{Tensor: 2}, 4 * 120 * 2},
		{"all slide", `"sliding_window": 200,`, Launch{StepTokens: 50}, layerPerToken},
		{"window off", `"sliding_window": 200, "use_sliding_window": false,`, Launch{}, 4 * layerPerToken},
		{"half slide", `"sliding_window": 500, "cache_implementation": "hybrid",`, Launch{}, 3 * layerPerToken},
		{"hybrid", deltaNet, Launch{}, layerPerToken + 3*4*10*25*2/1000},
	} {
		if got := model(t, c.config).Estimate(c.launch, GPU{}).BytesPerToken; math.Abs(got-c.want) > 1e-6 {
			t.Errorf("%s: %v, want %v", c.name, got, c.want)
		}
	}
}

func TestWeights(t *testing.T) {
	for _, c := range []struct {
		name, config string
		launch       Launch
		want         float64
	}{
		{"tied", "", Launch{}, 2 * (table + attention + feedForward)},
		{"tensor", `"tie_word_embeddings": false,`, Launch{Tensor: 2}, 2*table + attention + feedForward},
		{"pipeline", `"tie_word_embeddings": false,`, Launch{Pipeline: 2}, 2*table + attention + feedForward},
		{"quantized as it loads", "", Launch{WeightBytes: 1}, 2*table + attention + feedForward},
		{"awq", `"quantization_config": {"quant_method": "awq", "bits": 4},`, Launch{}, 2*table + (attention+feedForward)*4.25/8},
		{"compressed", `"quantization_config": {"config_groups": {"g": {"weights": {"num_bits": 8}}}},`, Launch{}, 2*table + attention + feedForward},
		{"experts", `"num_local_experts": 8,`, Launch{ExpertReplicas: 2}, 2 * (table + attention + 4*feedForward + 4*512*8)},
	} {
		if got := model(t, c.config).Estimate(c.launch, GPU{}).WeightsPerGPU; got != c.want {
			t.Errorf("%s: %v, want %v", c.name, got, c.want)
		}
	}
}

func TestUncertaintyShrinksOnlyAfterASimilarLaunch(t *testing.T) {
	m, gpu := model(t, ""), GPU{Total: 10 * GiB}
	at := func(share float64) Estimate {
		return m.Estimate(Launch{Share: share, StepTokens: 512, Sequences: 8}, gpu)
	}
	if !at(0.001).SurelyFails() || at(0.03).SurelyFails() || at(0.03).MissingBytes() <= 0 {
		t.Errorf("a sure failure and a doubtful one: %+v, %+v", at(0.001), at(0.03))
	}
	baseline, lower := at(0.9), at(0.5)
	if got := baseline.Corrected(baseline, 1234, true).Tokens(); got != 1234 {
		t.Errorf("the baseline's own estimate became %d", got)
	}
	if lower.SurelyFails() || !lower.Corrected(baseline, 1234, true).SurelyFails() || lower.Corrected(baseline, 1234, false).SurelyFails() {
		t.Error("a small reported cache should rule out a lower share, of a like configuration only")
	}
}

func write(t *testing.T, path, content string, size int64) {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), 0o644), os.Truncate(path, max(size, int64(len(content))))); err != nil {
		t.Fatal(err)
	}
}

func TestCachedRepositoryIsSizedByItsFiles(t *testing.T) {
	home := t.TempDir()
	repository := filepath.Join(home, "hub", "models--org--name")
	snapshot := filepath.Join(repository, "snapshots", "abc")
	write(t, filepath.Join(repository, "refs", "main"), "abc\n", 0)
	write(t, filepath.Join(snapshot, "config.json"), "{"+shape+"}", 0)
	expect := func(want float64) {
		t.Helper()
		m, err := Find(Location{Name: "org/name", Getenv: func(name string) string { return map[string]string{"HF_HOME": home}[name] }})
		if err != nil {
			t.Fatal(err)
		}
		if got := m.Estimate(Launch{}, GPU{}).Weights; math.Round(got) != want {
			t.Errorf("%v bytes, want %v", got, want)
		}
	}
	write(t, filepath.Join(snapshot, "model.safetensors"), "a pointer to a large file", 0)
	expect(2 * (table + attention + feedForward))
	write(t, filepath.Join(snapshot, "model.safetensors.index.json"),
		`{"metadata": {"total_size": 29000000}, "weight_map": {"a": "m-1-of-2.safetensors", "b": "m-1-of-2.safetensors", "c": "m-2-of-2.safetensors"}}`, 0)
	write(t, filepath.Join(snapshot, "m-1-of-2.safetensors"), "", 20e6)
	expect(29e6)
	write(t, filepath.Join(snapshot, "m-2-of-2.safetensors"), "", 10e6)
	write(t, filepath.Join(snapshot, "pytorch_model.bin"), "", 30e6)
	expect(30e6)
}

func TestGGUF(t *testing.T) {
	var file bytes.Buffer
	put := func(values ...any) {
		for _, value := range values {
			if text, isText := value.(string); isText {
				_ = binary.Write(&file, binary.LittleEndian, uint64(len(text)))
				value = []byte(text)
			}
			_ = binary.Write(&file, binary.LittleEndian, value)
		}
	}
	const uint32Type, stringType, float16Type = uint32(4), uint32(8), uint32(1)
	put([]byte("GGUF"), uint32(3), uint64(1), uint64(6), "general.architecture", stringType, "llama")
	for key, value := range map[string]uint32{"block_count": 30, "context_length": 8192, "embedding_length": 576, "attention.head_count": 9, "attention.head_count_kv": 3} {
		put("llama."+key, uint32Type, value)
	}
	put("token_embd.weight", uint32(1), uint64(4096), float16Type, uint64(0))
	file.Write(make([]byte, (32-file.Len()%32)%32+8192))
	path := filepath.Join(t.TempDir(), "m.gguf")
	write(t, path, file.String(), 0)
	m, err := Find(Location{Name: path})
	if err != nil {
		t.Fatal(err)
	}
	if e := m.Estimate(Launch{Policy: WholeContext}, GPU{}); e.BytesPerToken != 23040 || e.Tokens() != 8192 || e.Weights != 8192 {
		t.Errorf("%+v", e)
	}
}

func TestInvalidModelsGiveClearErrors(t *testing.T) {
	for file, c := range map[string][2]string{
		"a/config.json": {"{\n\"a\": 1,\n}", "config.json:3: invalid character"},
		"b/config.json": {`{"hidden_size": -1}`, "hidden_size"},
		"c/config.json": {"", "config.json:1: unexpected end"},
		"d/other.json":  {"{}", "config.json: no such file"},
		"e.gguf":        {"junk", "e.gguf: not a readable GGUF file"},
	} {
		dir := t.TempDir()
		write(t, filepath.Join(dir, file), c[0], 0)
		name, _, _ := strings.Cut(file, "/")
		if _, err := Find(Location{Name: filepath.Join(dir, name)}); err == nil || !strings.Contains(err.Error(), c[1]) {
			t.Errorf("%s: %v, want %s", file, err, c[1])
		}
	}
}
