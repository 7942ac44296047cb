package memory

import (
	"math"
	"path/filepath"
	"strings"
	"testing"
)

const (
	mamba        = `"mamba_num_heads": 4, "mamba_head_dim": 100, "ssm_state_size": 10, "n_groups": 2, "conv_kernel": 4, "mamba_ssm_cache_dtype": "float32",`
	mambaState   = 400*10*4 + (400+2*2*10)*3*2
	mambaWeights = 512 * (3*400 + 2*2*10)
	oneSlides    = `"sliding_window": 100, "layer_types": ["sliding_attention", "full_attention", "full_attention", "full_attention"],`
)

func TestCacheOfEachArchitecture(t *testing.T) {
	for name, c := range map[string]struct {
		config string
		want   float64
	}{
		"full layers have their own heads": {oneSlides + `"global_head_dim": 128, "num_global_key_value_heads": 1, "attention_k_eq_v": true,`, layerPerToken/10.0 + 3*2*128*2},
		"the same, by layer":               {oneSlides + `"per_layer_config": {"0": {"num_key_value_heads": 4}},`, layerPerToken/20.0 + 3*layerPerToken},
		"sliding layers have their own":    {`"sliding_window": 100, "hybrid_layer_pattern": [0, 1, 1, 1], "swa_num_key_value_heads": 4,`, layerPerToken * (1 + 3/20.0)},
		"a pattern of letters":             {`"sliding_window": 100, "sliding_window_pattern": "LLLG",`, layerPerToken * 1.3},
		"the model type's pattern":         {`"model_type": "llama4_text", "attention_chunk_size": 100,`, layerPerToken * 1.3},
		"null is not the type's default":   {`"model_type": "gemma2", "head_dim": 64, "sliding_window": null,`, 4 * layerPerToken},
		"shared caches":                    {`"num_kv_shared_layers": 3,`, layerPerToken},
		"an index in some layers":          {`"kv_lora_rank": 100, "index_head_dim": 128, "indexer_types": ["full", "shared", "shared", "full"],`, 4*100*2 + 2*132},
		"Mamba":                            {mamba + `"hybrid_override_pattern": "M*-M", "time_step_limit": [0, Infinity],`, layerPerToken + 2*mambaState/1000.0},
		"Mamba beside attention":           {mamba + `"mamba_d_ssm": 400,`, 4 * (layerPerToken + mambaState/1000.0)},
		"delta attention":                  {`"linear_attn_config": {"full_attn_layers": [4], "num_heads": 2, "head_dim": 10, "short_conv_kernel_size": 4},`, layerPerToken + 3*(200*4+60*3*2)/1000.0},
	} {
		if got := model(t, c.config).Estimate(Launch{}, GPU{}).BytesPerToken; math.Abs(got-c.want) > 1e-6 {
			t.Errorf("%s: %v, want %v", name, got, c.want)
		}
	}
}

func TestWeightsOfEachArchitecture(t *testing.T) {
	const (
		experts, routers = `"num_experts": 8,`, 4 * 512 * 8
		fourBits         = `"weights": {"num_bits": 4, "type": "float", "group_size": 16}`
	)
	for name, c := range map[string]struct {
		config string
		want   float64 // without the embedding
	}{
		"one block in each layer":       {mamba + experts + `"hybrid_override_pattern": "M*E-", "mlp_hidden_act": "relu2",`, 2 * (mambaWeights + attention/4 + 9*feedForward/6 + routers/4)},
		"gated whatever its activation": {`"model_type": "bitnet", "hidden_act": "relu2",`, 2 * (attention + feedForward)},
		"experts in some layers":        {experts + `"moe_layer_freq": [0, 0, 0, 1],`, 2 * (attention + 11*feedForward/4 + routers/4)},
		"experts beside a block":        {experts + `"enable_moe_block": true,`, 2 * (attention + 9*feedForward + routers)},
		"two precisions": {experts + `"quantization_config": {"config_groups": {"a": {"weights": {"num_bits": 8}, "targets": ["Linear"]},
			"b": {` + fourBits + `, "targets": ["model.layers.0.mlp.experts", "re:.*layers\\.[12]\\.mlp\\.experts.*"]}}},`, attention + 6*feedForward*4.5/8 + 2*feedForward + 2*routers},
		"excluded modules": {`"quantization_config": {"quant_method": "fp8", "ignore": ["model.layers.1*", "model.layers.*.self_attn", "visual.layers.2.mlp", "mlp.gate"]},`,
			2*attention + feedForward*5/4},
		"a method for each module": {`"tie_word_embeddings": false, "quantization_config": {"quant_algo": "MIXED_PRECISION", "quantized_layers":
			{"lm_head": {"quant_algo": "FP8"}, "model.layers.0.mlp.down_proj": {"quant_algo": "NVFP4"}}},`, table + 2*attention + feedForward*(22+4.5/8)/12},
	} {
		if got := model(t, c.config).Estimate(Launch{}, GPU{}).Weights - 2*table; math.Abs(got-c.want) > 1 {
			t.Errorf("%s: %v, want %v", name, got, c.want)
		}
	}
}

func TestTextConfigTakesItsTypesDefaults(t *testing.T) {
	m, err := parseConfig("config.json", []byte(`{"model_type": "gemma3", "text_config": {"hidden_size": 100, "num_hidden_layers": 12, "sliding_window": 64}}`))
	if err != nil || m.vocabulary != 262208 || m.keySize != 256 || m.kvHeads != 4 || m.fullLayers != 2 {
		t.Errorf("%+v, %v", m, err)
	}
}

func TestUnknownKeysGiveNoEstimate(t *testing.T) {
	for _, c := range []struct {
		config, named string
		filesSuffice  bool
	}{
		{`"compress_ratios": [0, 4, 128, 4],`, "compress_ratios", false},
		{`"kv_folding_factor": 2,`, "kv_folding_factor", false},
		{`"mamba_d_state": 16,`, "mamba_d_state", false}, // no layer is said to use it
		{`"layer_types": ["full_attention", "hyena"],`, `layer 1, "hyena"`, false},
		{`"full_attention_interval": 2,`, "the state that layer 0 keeps", false},
		{`"num_key_value_heads": [8, 8, 4, 8],`, "heads of layer 2", false},
		{`"model_type": "novel", "sliding_window": 100,`, "sliding_window", false}, // in which layers?
		{`"model_type": "jetmoe",`, "num_local_experts", true},
		{`"audio_config": {"hidden_size": 8, "num_blocks": 2},`, "audio_config", true},
		{`"expert_dtype": "fp4",`, "expert_dtype", true},
		{`"quantization_config": {"quant_method": "aqlm"},`, "quantization_config", true},
	} {
		folder := t.TempDir()
		write(t, filepath.Join(folder, "config.json"), "{"+c.config+shape+"}", 0)
		if _, err := Find(Location{Name: folder}); err == nil || !strings.Contains(err.Error(), c.named) {
			t.Errorf("%s: %v", c.config, err)
		}
		write(t, filepath.Join(folder, "model.safetensors"), "", 20e6)
		if _, err := Find(Location{Name: folder}); (err == nil) != c.filesSuffice {
			t.Errorf("%s with its weights: %v", c.config, err)
		}
	}
	model(t, `"compress_ratios": [], "kv_folding_factor": 0, "attention_dropout": 0.1, "is_llama_config": true, "use_flash_attn": true, "num_nextn_predict_layers": 1, "rope_scaling": {"factor": 8},`)
}

func TestQuantizationBesideTheConfig(t *testing.T) {
	folder := t.TempDir()
	write(t, filepath.Join(folder, "config.json"), "{"+shape+"}", 0)
	write(t, filepath.Join(folder, "hf_quant_config.json"), `{"quantization": {"quant_algo": "FP8", "kv_cache_quant_algo": "FP8"}}`, 0)
	m, err := Find(Location{Name: folder})
	if err != nil {
		t.Fatal(err)
	}
	if e := m.Estimate(Launch{}, GPU{}); e.Weights != 2*table+attention+feedForward || e.BytesPerToken != 2*layerPerToken {
		t.Errorf("%+v", e)
	}
}

func TestEncodingAnImageTakesRoomFromTheCache(t *testing.T) {
	m := model(t, `"vision_config": {"hidden_size": 1000, "intermediate_size": 2000, "spatial_merge_size": 2},`)
	if got := m.Estimate(Launch{}, GPU{}).Overhead - m.Estimate(Launch{TextOnly: true}, GPU{}).Overhead; got != 16384*4*8000*2 {
		t.Errorf("%v bytes", got)
	}
}
