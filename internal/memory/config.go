package memory

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

const maxLayers = 10_000

// config is an object in a Hugging Face config.json, where one thing goes by several names.
type config struct{ gjson.Result }

// number returns the first of the keys that holds a positive number, or 0.
func (c config) number(keys ...string) float64 {
	const largest = 1 << 32
	for _, key := range keys {
		if value := c.Get(key); value.Type == gjson.Number && value.Num > 0 && value.Num <= largest {
			return value.Num
		}
	}
	return 0
}

// parseConfig reads a config.json; path is for messages.
func parseConfig(path string, content []byte) (*Model, error) {
	if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(content, new(json.RawMessage))); ok {
		return nil, fmt.Errorf("%s:%d: %w", path, 1+bytes.Count(content[:syntax.Offset], []byte("\n")), syntax)
	}
	top := config{gjson.ParseBytes(content)}
	text := top
	for _, key := range []string{"text_config", "language_config", "llm_config"} {
		if nested := top.Get(key); nested.IsObject() {
			text = config{nested}
		}
	}
	m := &Model{
		Layers:     int(text.number("num_hidden_layers", "num_layers", "n_layer")),
		Heads:      int(text.number("num_attention_heads", "n_head")),
		Context:    int(text.number("max_position_embeddings", "seq_length", "n_positions")),
		hidden:     text.number("hidden_size", "n_embd"),
		vocabulary: text.number("vocab_size", "padded_vocab_size"),
	}
	if m.Layers == 0 || m.Layers > maxLayers || m.Heads == 0 || m.hidden == 0 || m.vocabulary == 0 {
		return nil, fmt.Errorf("%s: num_hidden_layers, num_attention_heads, hidden_size or vocab_size is missing or out of range", path)
	}
	m.readAttention(text, m.readLayerKinds(text))
	if m.fullLayers+m.windowLayers == 0 {
		return nil, fmt.Errorf("%s: no layer has a KV cache", path)
	}
	m.readFeedForward(text)
	m.readPrecision(top, text)

	m.parameters.table, m.parameters.tables = m.vocabulary*m.hidden, 1
	if top.Get("tie_word_embeddings").Type == gjson.False || text.Get("tie_word_embeddings").Type == gjson.False { // tied is the default
		m.parameters.tables = 2
	}
	vision := config{top.Get("vision_config")}
	width := vision.number("embed_dim", "hidden_size")
	m.parameters.vision = vision.number("depth", "num_hidden_layers") * width * (4*width + 2*cmp.Or(vision.number("intermediate_size"), 4*width))
	switch kind := top.Get("model_type").Str; {
	case kind == "gemma3":
		m.WholeImageTokens = int(top.number("mm_tokens_per_image"))
	case kind == "paligemma":
		m.WholeImageTokens = int(text.number("num_image_tokens"))
	case text.Get("use_bidirectional_attention").Str == "vision":
		m.WholeImageTokens = 32 * 78 // Gemma 4's video: so many frames of so many tokens
	}
	return m, nil
}

// readLayerKinds counts the layers of full and of sliding attention, and returns the number of the others.
func (m *Model) readLayerKinds(c config) (stateful float64) {
	layers := float64(m.Layers)
	if c.Get("use_sliding_window").Type != gjson.False {
		m.window = c.number("sliding_window", "attention_chunk_size")
	}
	kinds := append(c.Get("layer_types").Array(), c.Get("layers_block_type").Array()...)
	period := c.number("full_attention_interval", "attn_layer_period")
	switch pattern := c.Get("hybrid_override_pattern").Str; {
	case len(kinds) > 0:
		for _, kind := range kinds[:min(len(kinds), m.Layers)] {
			switch kind.Str {
			case "full_attention", "attention":
			case "sliding_attention", "chunked_attention":
				m.windowLayers++
			default:
				stateful++
			}
		}
	case pattern != "":
		stateful = max(layers-float64(strings.Count(pattern, "*")), 0)
	case period >= 1:
		stateful = layers - math.Floor(layers/period)
	case c.number("sliding_window_pattern") >= 1:
		m.windowLayers = layers - math.Floor(layers/c.number("sliding_window_pattern"))
	case c.Get("cache_implementation").Str == "hybrid": // every other layer slides
		m.windowLayers = math.Ceil(layers / 2)
	default:
		m.windowLayers = max(layers-c.number("max_window_layers"), 0)
	}
	if m.window == 0 {
		m.windowLayers = 0
	}
	m.fullLayers = layers - m.windowLayers - stateful
	return stateful
}

func (m *Model) readAttention(c config, stateful float64) {
	heads := float64(m.Heads)
	m.kvHeads = cmp.Or(c.number("num_key_value_heads", "multi_query_group_num", "num_kv_heads"), heads)
	if c.Get("multi_query").Bool() && !c.Get("new_decoder_architecture").Bool() {
		m.kvHeads = 1
	}
	m.keySize = cmp.Or(c.number("head_dim", "kv_channels"), m.hidden/heads)
	m.valueSize = cmp.Or(c.number("v_head_dim"), m.keySize)
	output := heads * m.valueSize * m.hidden
	inputs := m.hidden * (heads*m.keySize + m.kvHeads*(m.keySize+m.valueSize))
	if c.Get("attn_output_gate").Bool() {
		inputs += output
	}
	if rank := c.number("kv_lora_rank"); rank > 0 {
		rotary, plain := c.number("qk_rope_head_dim"), c.number("qk_nope_head_dim")
		m.latentSize = rank + rotary
		query := m.hidden * heads * (plain + rotary)
		if queryRank := c.number("q_lora_rank"); queryRank > 0 {
			query = queryRank * (m.hidden + heads*(plain+rotary))
		}
		inputs = query + m.hidden*m.latentSize + rank*heads*(plain+m.valueSize)
	}
	m.parameters.attention = (m.fullLayers + m.windowLayers) * (inputs + output)

	// A gated delta net keeps a matrix for each value head, and the last inputs of a short convolution.
	keySize := c.number("linear_key_head_dim")
	keys, values := c.number("linear_num_key_heads")*keySize, c.number("linear_num_value_heads")*c.number("linear_value_head_dim")
	convolution := (2*keys + values) * max(c.number("linear_conv_kernel_dim")-1, 0)
	m.stateBytes = stateful * (values*keySize*dtypeBytes(c.Get("mamba_ssm_dtype").Str) + convolution*halfBytes)
	m.parameters.attention += stateful * m.hidden * (2*keys + 3*values)

	unread := []string{"num_kv_shared_layers", "linear_attn_config", "block_configs", "attn_type_list", "global_head_dim", "compress_ratios"}
	m.unsupported = stateful > 0 && values == 0 || slices.ContainsFunc(unread, func(key string) bool { return c.number(key) > 0 || c.Get(key).Type == gjson.JSON })
}

func (m *Model) readFeedForward(c config) {
	matrices := 3.0 // gate, up and down
	if slices.Contains([]string{"gelu", "gelu_new", "gelu_fast", "relu", "relu2"}, cmp.Or(c.Get("hidden_act").Str, c.Get("activation_function").Str)) {
		matrices = 2
	}
	width := cmp.Or(c.number("intermediate_size", "ffn_hidden_size", "n_inner"), 4*m.hidden)
	denseWidth, denseLayers := cmp.Or(c.number("intermediate_size_mlp"), width), float64(m.Layers)
	if experts := c.number("n_routed_experts", "num_local_experts", "num_experts"); experts > 1 {
		m.expertWidth, m.activeExperts = cmp.Or(c.number("moe_intermediate_size"), width), c.number("num_experts_per_tok")
		sparseLayers := max(denseLayers-c.number("first_k_dense_replace")-float64(len(c.Get("mlp_only_layers").Array())), 0)
		sparseLayers = math.Floor(sparseLayers / max(c.number("decoder_sparse_step", "moe_layer_freq", "interleave_moe_layer_step", "expert_layer_period"), 1))
		shared := cmp.Or(c.number("shared_expert_intermediate_size"), c.number("n_shared_experts")*m.expertWidth)
		m.parameters.experts = sparseLayers * matrices * m.hidden * experts * m.expertWidth
		m.parameters.dense = sparseLayers * m.hidden * (matrices*shared + experts) // and the router
		denseLayers -= sparseLayers
	}
	if denseLayers > 0 {
		m.denseWidth = denseWidth
		m.parameters.dense += denseLayers * matrices * m.hidden * denseWidth
	}
}

func dtypeBytes(dtype string) float64 {
	if dtype == "float32" {
		return 4
	}
	return halfBytes
}

func (m *Model) readPrecision(top, text config) {
	m.stored.plain = dtypeBytes(cmp.Or(text.Get("dtype").Str, text.Get("torch_dtype").Str, top.Get("dtype").Str, top.Get("torch_dtype").Str))
	q := config{top.Get("quantization_config")}
	if !q.IsObject() {
		q = config{text.Get("quantization_config")}
	}
	if !q.IsObject() {
		return
	}
	if q.number("kv_cache_scheme.num_bits") == 8 || q.Get("kv_cache_quant_algo").Str == "FP8" {
		m.kvBytes = 1
	}
	bits := q.number("bits", "w_bit", "config_groups.*.weights.num_bits")
	switch method := strings.ToLower(q.Get("quant_method").Str + q.Get("quant_algo").Str); {
	case bits > 0:
	case strings.Contains(method, "fp4"), q.Get("load_in_4bit").Bool():
		bits = 4
	case strings.Contains(method, "fp8"), q.Get("load_in_8bit").Bool():
		bits = 8
	default:
		m.unsupported = true
		return
	}
	if bits < 8 {
		bits += 0.25 // the scale of each group of weights
	}
	m.stored.attention, m.stored.dense, m.stored.experts = bits/8, bits/8, bits/8
	for _, module := range append(q.Get("modules_to_not_convert").Array(), q.Get("ignore").Array()...) {
		if strings.HasSuffix(strings.TrimRight(module.Str, ".*"), "self_attn") {
			m.stored.attention = 0
		}
	}
}
